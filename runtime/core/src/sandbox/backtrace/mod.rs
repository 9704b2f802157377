//! Turns wasmtime's error into a fault that a person can read.

pub(super) mod source_lines;

use wasmtime::component::ResourceTableError;
use wasmtime::{FrameInfo, PoolConcurrencyLimitError, ThrownException, Trap, WasmBacktrace};

use crate::task::{Fault, Stop, limits};
use source_lines::SourceLines;

/// Frames above the line that panicked or aborted, and between a task and the host.
const MACHINERY: [&str; 11] = [
    "wasmpi_guest::",
    "__rustc::",
    "rust_begin_unwind",
    "std::panicking::",
    "core::panicking::",
    "std::sys::backtrace::",
    "std::sys::pal::",
    "std::alloc::",
    "core::ops::function::",
    "wasmpi_v1_",
    "__wasi_",
];

pub(in crate::sandbox) fn explain(
    error: &wasmtime::Error,
    lines: Option<&SourceLines>,
    stop: &Stop,
) -> Fault {
    let mut fault = match (error.downcast_ref::<Fault>(), error.downcast_ref::<Trap>()) {
        (Some(fault), _) => fault.clone(),
        (_, Some(trap)) => Fault::trap(describe(*trap)),
        _ if error.is::<ThrownException>() => Fault::trap("an exception was thrown and not caught"),
        _ if error.is::<PoolConcurrencyLimitError>() => {
            Fault::trap("a module that has exceptions needs more address space: lift `ulimit -v`")
        }
        _ if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) => {
            Fault::trap(format_args!("a task may have at most {} files open", limits::OPEN_FILES))
        }
        _ => Fault::trap(error.root_cause()),
    };
    if let Fault::Panic { backtrace, .. } | Fault::Trap { backtrace, .. } = &mut fault {
        *backtrace = readable(error, lines, &|| stop.check().is_ok());
    }
    fault
}

fn describe(trap: Trap) -> String {
    match trap {
        Trap::MemoryOutOfBounds => {
            "out-of-bounds memory access: the stack overflowed (recurse less deeply, or keep large \
             arrays on the heap), a pointer is wrong, or a size wrapped at 32 bits"
                .into()
        }
        Trap::UnreachableCodeReached => "the task aborted (wasm `unreachable`)".into(),
        trap => trap.to_string().trim_start_matches("wasm trap: ").into(),
    }
}

/// The functions that a guest was in when it met an error. Their lines are looked for while `may_go_on`.
pub(in crate::sandbox) fn readable(
    error: &wasmtime::Error,
    lines: Option<&SourceLines>,
    may_go_on: &dyn Fn() -> bool,
) -> Vec<String> {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let has_names = frames.iter().any(|frame| frame.func_name().is_some());
    let name = |frame: &FrameInfo| {
        let is_shown = frame.func_name().is_some() || !has_names;
        is_shown.then(|| function_name(frame.func_index(), frame.func_name()))
    };
    let named = frames.iter().filter_map(|frame| Some((name(frame)?, frame)));
    let named: Vec<_> = named.filter(|(name, _)| !is_machinery(name)).collect();
    let runs: Vec<_> = named.chunk_by(|(a, _), (b, _)| a == b).collect();
    let innermost: Vec<_> = runs.iter().map(|run| run[0].1).collect();
    let mut places =
        lines.map(|lines| lines.find(&innermost, may_go_on)).unwrap_or_default().into_iter();
    let describe = |run: &[(String, _)]| {
        let recursively = if run.len() > 1 { " (recursively)" } else { "" };
        let place = places.next().flatten().map(|place| format!(" at {place}")).unwrap_or_default();
        format!("{}{recursively}{place}", run[0].0)
    };
    runs.into_iter().map(describe).collect()
}

/// A function's name as people know it, on one line.
pub(in crate::sandbox) fn function_name(index: u32, symbol: Option<&str>) -> String {
    let Some(symbol) = symbol else { return format!("function {index}") };
    let name = format!("{:#}", rustc_demangle::demangle(symbol));
    format!("{name:.*}", limits::NAME_BYTES).replace(char::is_control, " ")
}

pub(in crate::sandbox) fn is_machinery(name: &str) -> bool {
    MACHINERY.iter().any(|part| name.trim_start_matches('<').starts_with(part))
        || name.contains("::_::__wasmpi_")
}
