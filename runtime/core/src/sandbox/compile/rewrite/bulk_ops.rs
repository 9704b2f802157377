//! The functions that stand for `memory.fill` and `memory.copy`, so that those can be stopped.
//!
//! wasmtime runs them in libc, where a signal may not stop a guest, and one of them can take seconds.
//! So they work in chunks, and let the host look at the stop flag after each. They do that with
//! `memory.grow 0`, which reaches the store's call hook and needs no new import, so no index in the
//! module moves. Short ones stay out of libc, since the way there takes longer than they do.

use wasm_encoder::{BlockType, Function, InstructionSink, MemArg, ValType};

/// The length up to which an operation is so short that signals soon find the guest in its own
/// code.
pub(super) const SHORT: i32 = 16 << 10;
const CHUNK: i32 = 16 << 20;
/// An operation of up to twice one of these lengths is done as its first and its last so many bytes.
const WIDTHS: [i32; 7] = [64, 32, 16, 8, 4, 2, 1];

// The functions' parameters and local.
const TO: u32 = 0;
const FROM: u32 = 1;
const LEN: u32 = 2;
const STEP: u32 = 3;

/// An operation, as its function's position among [`functions`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bulk {
    Fill,
    Copy,
}

/// The functions to add, of which the first will have this index. Each takes three `i32`.
pub(super) fn functions(first: u32) -> [Function; 4] {
    [
        by_ends(Bulk::Fill, first + 2),
        by_ends(Bulk::Copy, first + 3),
        chunked(Bulk::Fill),
        chunked(Bulk::Copy),
    ]
}

/// The function that replaces a bulk instruction. It takes the same `(to, from or byte, len)`, and
/// means the same. It leaves what is long to the function `rest`.
fn by_ends(bulk: Bulk, rest: u32) -> Function {
    let mut function = Function::new([]);
    let code = &mut function.instructions();
    code.local_get(LEN).i32_const(1).i32_sub().i32_const(2 * WIDTHS[0]).i32_lt_u();
    // Near 4 GiB the address of an end could wrap around.
    code.local_get(TO);
    if bulk == Bulk::Copy {
        code.local_get(FROM).i32_or();
    }
    code.i32_const(-2 * WIDTHS[0]).i32_lt_u().i32_and().if_(BlockType::Empty);
    for width in WIDTHS {
        code.local_get(LEN).i32_const(width).i32_ge_u().if_(BlockType::Empty);
        write_ends(code, bulk, width);
        code.return_().end();
    }
    code.end().local_get(TO).local_get(FROM).local_get(LEN).call(rest).end();
    function
}

/// Every piece is loaded before any is stored, in case the ranges overlap.
fn write_ends(code: &mut InstructionSink, bulk: Bulk, width: i32) {
    let offsets =
        (0..width as u64).step_by(16).map(|offset| MemArg { offset, align: 0, memory_index: 0 });
    let pieces: Vec<_> = [false, true]
        .into_iter()
        .flat_map(|is_end| offsets.clone().map(move |at| (is_end, at)))
        .collect();
    for &(is_end, at) in &pieces {
        let address = |code: &mut InstructionSink, pointer| {
            code.local_get(pointer);
            if is_end {
                code.local_get(LEN).i32_add().i32_const(width).i32_sub();
            }
        };
        address(code, TO);
        match bulk {
            Bulk::Copy => address(code, FROM),
            Bulk::Fill => _ = code.local_get(FROM).i8x16_splat(),
        }
        match (bulk, width) {
            (Bulk::Fill, 16..) => continue,
            (Bulk::Fill, _) => code.i64x2_extract_lane(0),
            (Bulk::Copy, 16..) => code.v128_load(at),
            (Bulk::Copy, 8) => code.i64_load(at),
            (Bulk::Copy, 4) => code.i64_load32_u(at),
            (Bulk::Copy, 2) => code.i64_load16_u(at),
            (Bulk::Copy, _) => code.i64_load8_u(at),
        };
    }
    for &(_, at) in pieces.iter().rev() {
        match width {
            16.. => code.v128_store(at),
            8 => code.i64_store(at),
            4 => code.i64_store32(at),
            2 => code.i64_store16(at),
            _ => code.i64_store8(at),
        };
    }
}

pub(super) fn check_for_stop(code: &mut InstructionSink) {
    code.i32_const(0).memory_grow(0).drop();
}

/// The function that does an operation of any length.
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
