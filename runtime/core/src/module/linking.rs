//! Ways of linking a module that let it run, and compute the wrong numbers.

use wasmparser::{ConstExpr, DataKind, Operator, Parser, Payload};
use wasmpi_abi::CALL_PREFIX;

use crate::sandbox::{COMMAND_EXPORT, REACTOR_EXPORT};
use crate::text::units::KIB;

/// The smallest stack that is believed. Below it, a global that points past the data is more likely
/// a hand-written heap's.
const LEAST_STACK_BYTES: usize = 4 * KIB;
const STACK_ALIGNMENT: usize = 16;

/// What to tell the user of a valid module.
pub(super) fn warnings(wasm: &[u8]) -> Vec<&'static str> {
    let mut stack_top = None;
    let mut first_data_end = None;
    let mut exports = Vec::new();
    for payload in Parser::new(0).parse_all(wasm).flatten() {
        match payload {
            // LLVM's linker makes the stack pointer the first global.
            Payload::GlobalSection(globals) => {
                let first = globals.into_iter().flatten().next().filter(|first| first.ty.mutable);
                stack_top = first.and_then(|first| address(&first.init_expr));
            }
            Payload::DataSection(segments) => {
                let ends =
                    segments.into_iter().flatten().filter_map(|segment| match segment.kind {
                        DataKind::Active { offset_expr, .. } => {
                            Some(address(&offset_expr)? + segment.data.len())
                        }
                        DataKind::Passive => None,
                    });
                first_data_end = ends.min();
            }
            Payload::ExportSection(section) => {
                exports.extend(section.into_iter().flatten().map(|export| export.name));
            }
            _ => {}
        }
    }
    let is_stack_above_data = stack_top.zip(first_data_end).is_some_and(|(top, end)| {
        top.is_multiple_of(STACK_ALIGNMENT) && top >= end + LEAST_STACK_BYTES
    });
    let has_tasks_in_a_program = exports.iter().any(|name| name.starts_with(CALL_PREFIX))
        && exports.contains(&COMMAND_EXPORT)
        && !exports.contains(&REACTOR_EXPORT);
    let warnings = [
        is_stack_above_data.then_some(
            "the module's stack lies above its data, so an overflow would silently change its \
             results: link it with -Wl,--stack-first,-z,stack-size=1048576",
        ),
        has_tasks_in_a_program.then_some(
            "the module is linked as a program, so its constructors may not run before a task: \
             link it with -mexec-model=reactor",
        ),
    ];
    warnings.into_iter().flatten().collect()
}

/// The address that an expression gives, if it is a constant.
pub(super) fn address(expression: &ConstExpr) -> Option<usize> {
    match expression.get_operators_reader().read() {
        Ok(Operator::I32Const { value }) => Some(value as u32 as usize),
        _ => None,
    }
}
