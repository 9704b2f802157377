//! Rewrites a module so that bulk operations can be stopped.
//!
//! wasmtime runs `memory.fill` and `memory.copy` in libc, where a signal may not stop a guest,
//! and one of them can take seconds. So each becomes a call to a function, added to the module,
//! that works in chunks and lets the host look at the stop flag after each. It does that with
//! `memory.grow 0`, which reaches the store's call hook and needs no new import, so no index in
//! the module moves.

use wasm_encoder::{BlockType, Encode, Function, InstructionSink, RawSection, SectionId, ValType};
use wasmparser::{BinaryReader, FunctionBody, Operator, Parser, Payload, Validator};

use crate::sandbox::FEATURES;

/// The version of this rewrite. It is part of the code cache's key, so raise it with any change.
pub(in crate::sandbox) const VERSION: u32 = 1;

/// The length up to which an operation is so short that signals soon find the guest in its own
/// code.
const SHORT: i32 = 16 << 10;
const CHUNK: i32 = 16 << 20;

const TYPE_SECTION: u8 = SectionId::Type as u8;
const FUNCTION_SECTION: u8 = SectionId::Function as u8;

// The added functions' parameters and local.
const TO: u32 = 0;
const FROM: u32 = 1;
const LEN: u32 = 2;
const STEP: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
enum Bulk {
    Fill,
    Copy,
}

pub(in crate::sandbox) fn make_stoppable(wasm: &[u8]) -> wasmtime::Result<Vec<u8>> {
    let types = Validator::new_with_features(FEATURES).validate_all(wasm)?;
    let added_type = types.as_ref().core_type_count_in_module();
    let first_added = types.as_ref().function_count();

    let mut module = wasm_encoder::Module::new();
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        let Some((id, range)) = payload.as_section() else { continue };
        let original = &wasm[range.clone()];
        let mut data = Vec::new();
        match (id, payload) {
            (TYPE_SECTION, _) => {
                extend_list(original, 1, &mut data)?;
                data.push(0x60);
                [ValType::I32; 3].as_slice().encode(&mut data);
                0u32.encode(&mut data);
            }
            (FUNCTION_SECTION, _) => {
                extend_list(original, 2, &mut data)?;
                added_type.encode(&mut data);
                added_type.encode(&mut data);
            }
            (_, Payload::CodeSectionStart { count, .. }) => {
                (count + 2).encode(&mut data);
                for body in
                    wasmparser::CodeSectionReader::new(BinaryReader::new(original, range.start))?
                {
                    rewrite(wasm, &body?, first_added, |_, _| {})?.as_slice().encode(&mut data);
                }
                chunked(Bulk::Fill).encode(&mut data);
                chunked(Bulk::Copy).encode(&mut data);
            }
            _ => data.extend_from_slice(original),
        }
        module.section(&RawSection { id, data: &data });
    }
    Ok(module.finish())
}

/// Copies a section's entries under a count that leaves room for `more`.
fn extend_list(section: &[u8], more: u32, out: &mut Vec<u8>) -> wasmtime::Result<()> {
    let mut reader = BinaryReader::new(section, 0);
    (reader.read_var_u32()? + more).encode(out);
    out.extend_from_slice(&section[reader.current_position()..]);
    Ok(())
}

/// Where in `wasm` the instruction lies that is at `offset` of the rewritten `body`.
pub(in crate::sandbox) fn origin(
    wasm: &[u8],
    body: &FunctionBody,
    functions: u32,
    offset: usize,
) -> Option<usize> {
    let mut origin = None;
    let note = |new, old| origin = if new <= offset { Some(old) } else { origin };
    rewrite(wasm, body, functions, note).ok().and(origin)
}

/// Rewrites one function. `on_instruction` is told where each instruction starts, in the new body
/// and in `wasm`.
fn rewrite(
    wasm: &[u8],
    body: &FunctionBody,
    first_added: u32,
    mut on_instruction: impl FnMut(usize, usize),
) -> wasmtime::Result<Vec<u8>> {
    let mut operators = body.get_operators_reader()?;
    let mut out = wasm[body.range().start..operators.original_position()].to_vec();
    let mut known_short = false;
    while !operators.eof() {
        let (operator, start) = operators.read_with_offset()?;
        let original = &wasm[start..operators.original_position()];
        on_instruction(out.len(), start);
        match operator {
            Operator::MemoryFill { .. } if !known_short => {
                InstructionSink::new(&mut out).call(first_added + Bulk::Fill as u32);
            }
            Operator::MemoryCopy { .. } if !known_short => {
                InstructionSink::new(&mut out).call(first_added + Bulk::Copy as u32);
            }
            // The size of a segment or a table bounds these, so a check afterwards is enough.
            Operator::MemoryInit { .. }
            | Operator::TableInit { .. }
            | Operator::TableCopy { .. }
            | Operator::TableFill { .. } => {
                out.extend_from_slice(original);
                check_for_stop(&mut InstructionSink::new(&mut out));
            }
            _ => out.extend_from_slice(original),
        }
        known_short = matches!(operator, Operator::I32Const { value: 0..=SHORT });
    }
    Ok(out)
}

fn check_for_stop(code: &mut InstructionSink) {
    code.i32_const(0).memory_grow(0).drop();
}

/// The function that replaces a bulk instruction. It takes the same `(to, from or byte, len)`, and
/// means the same.
fn chunked(bulk: Bulk) -> Function {
    let operate = |code: &mut InstructionSink| match bulk {
        Bulk::Fill => _ = code.memory_fill(0),
        Bulk::Copy => _ = code.memory_copy(0, 0),
    };
    let pointers: &[u32] = if bulk == Bulk::Copy { &[TO, FROM] } else { &[TO] };
    let mut function = Function::new([(1, ValType::I32)]);
    let code = &mut function.instructions();

    // In one go if it is short, or if a range passes 4 GiB: that must trap, not wrap around.
    code.local_get(LEN).i32_const(SHORT).i32_le_u();
    for &pointer in pointers {
        code.local_get(pointer).i64_extend_i32_u().local_get(LEN).i64_extend_i32_u().i64_add();
        code.i64_const(1 << 32).i64_gt_u().i32_or();
    }
    code.if_(BlockType::Empty).local_get(TO).local_get(FROM).local_get(LEN);
    operate(code);
    code.return_().end();

    code.loop_(BlockType::Empty);
    code.local_get(LEN).i32_const(CHUNK).local_get(LEN).i32_const(CHUNK).i32_lt_u().select();
    code.local_set(STEP).local_get(LEN).local_get(STEP).i32_sub().local_set(LEN);
    // A copy to a higher address takes the last chunk first, in case the ranges overlap.
    match bulk {
        Bulk::Copy => code.local_get(TO).local_get(FROM).i32_gt_u(),
        Bulk::Fill => code.i32_const(0),
    };
    code.if_(BlockType::Empty);
    code.local_get(TO).local_get(LEN).i32_add().local_get(FROM).local_get(LEN).i32_add();
    operate(code.local_get(STEP));
    code.else_();
    operate(code.local_get(TO).local_get(FROM).local_get(STEP));
    for &pointer in pointers {
        code.local_get(pointer).local_get(STEP).i32_add().local_set(pointer);
    }
    code.end();
    check_for_stop(code);
    code.local_get(LEN).br_if(0).end().end();
    function
}
