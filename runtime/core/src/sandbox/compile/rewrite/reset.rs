//! The function that puts a module's globals back as they were at its start.
//!
//! It is exported only if globals and memory are all of an instance that a call can change.

use wasm_encoder::{Function, InstructionSink};
use wasmparser::{Operator, Parser, Payload, Result};

/// The function's name. A module that has an export of this name itself is refused.
pub(in crate::sandbox) const EXPORT: &str = "\0wasmpi reset";

/// Gives the function, unless the module has other state.
pub(super) fn function(wasm: &[u8]) -> Result<Option<Function>> {
    let mut code = Vec::new();
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            // What a start function has done is in no initialiser, and exceptions have a heap.
            Payload::StartSection { .. } | Payload::TagSection(_) => return Ok(None),
            // A module imports only functions, so its own globals count from 0.
            Payload::GlobalSection(globals) => {
                for (index, global) in (0..).zip(globals) {
                    let global = global?;
                    if global.ty.mutable {
                        let with_end = global.init_expr.get_binary_reader().range();
                        code.extend_from_slice(&wasm[with_end.start..with_end.end - 1]);
                        InstructionSink::new(&mut code).global_set(index);
                    }
                }
            }
            Payload::CodeSectionEntry(body) => {
                for operator in body.get_operators_reader()? {
                    if changes_other_state(&operator?) {
                        return Ok(None);
                    }
                }
            }
            _ => {}
        }
    }
    let mut function = Function::new([]);
    function.raw(code).instructions().end();
    Ok(Some(function))
}

/// It has to be looked at again when a proposal is added to [`FEATURES`](crate::sandbox::FEATURES).
fn changes_other_state(operator: &Operator) -> bool {
    matches!(
        operator,
        Operator::DataDrop { .. }
            | Operator::ElemDrop { .. }
            | Operator::TableCopy { .. }
            | Operator::TableFill { .. }
            | Operator::TableGrow { .. }
            | Operator::TableInit { .. }
            | Operator::TableSet { .. }
    )
}
