//! Advice on what a program, or its user, meets when it first runs in a sandbox.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use wasmpi_core::error::Error;
use wasmpi_core::task::options::Options;

use crate::spelling::error_text;

/// The ways in which Rust's standard library words each trouble, and the advice for it. If the
/// wording changes, only the advice is lost.
const HINTS: [(&[&str], &str); 6] = [
    (
        &["(os error 44)", "code: 44,"],
        "a task sees only the folders that --dir grants, under the names given there",
    ),
    (
        &["(os error 63)", "code: 63,"],
        "a task can write only inside a folder that --dir grants with :rw",
    ),
    (
        &["NotPresent", "environment variable not found"],
        "a task sees only the variables that --env sets",
    ),
    (
        &["(os error 58)", "code: 58,", "not supported on this platform"],
        "a task has one thread, and no sockets or child processes. --ranks gives it more cores",
    ),
    (&["capacity overflow"], "one allocation may be at most 2 GiB, and `usize` has 32 bits"),
    (&["multiply with overflow"], "`usize` has 32 bits in a task: use `u64` for large counts"),
];

/// The error as the command prints it.
pub(crate) fn explain(error: &Error) -> String {
    let hint = hint(error).map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    format!("error[{}]: {}{hint}", error.kind(), error_text(error))
}

fn hint(error: &Error) -> Option<&'static str> {
    let (Error::Task { message, .. } | Error::Panic { message, .. }) = error else { return None };
    let known = HINTS.iter().find(|(signs, _)| signs.iter().any(|sign| message.contains(sign)));
    // cargo gives the crate's own files relative paths.
    let is_in_library = matches!(error, Error::Panic { location, backtrace, .. }
        if location.starts_with('/') && !backtrace.iter().any(|frame| frame.contains(" at ")));
    let inlined = "a module from `wasmpi build --debug` lists your own functions that were inlined, and the line of each call";
    known.map(|(_, hint)| *hint).or(is_in_library.then_some(inlined))
}

/// Whether a guest has ended itself with this error, as it may after a file would not open.
pub(crate) fn is_the_guests_own(error: &Error) -> bool {
    matches!(error, Error::Task { .. } | Error::Trap { .. })
}

/// clap's error, with a better tip where an unknown flag is a habit from another tool.
pub(crate) fn on_unknown_flag(mut error: clap::Error, words: &[OsString]) -> clap::Error {
    let is_unlike_ours = error.kind() == ErrorKind::UnknownArgument
        && error.get(ContextKind::SuggestedArg).is_none();
    let flag =
        error.get(ContextKind::InvalidArg).filter(|_| is_unlike_ours).map(ToString::to_string);
    let tip = match (words.get(1).and_then(|command| command.to_str()), flag.as_deref()) {
        (Some("exec"), Some("-n")) => {
            "give the number of ranks with --ranks, and the command's own flags after --"
        }
        (Some("run"), Some(flag)) if flag.starts_with("--") => {
            "name a task's argument as NAME=VALUE"
        }
        _ => return error,
    };
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

pub(crate) fn on_cache_hit(options: &Options) -> Option<&'static str> {
    let caveat = "note: the cache does not see changes to the files of a --dir";
    (!options.sandbox.grants.dirs.is_empty()).then_some(caveat)
}
