//! The keys of guests' random numbers. Published results depend on every byte here.

use super::{Schema, call_digest};
use crate::task::{Arguments, Digest};

/// The key for a call of a task. Rebuilding the module does not change it.
pub(crate) fn of_call(seed: u64, task: &Schema, arguments: &Arguments) -> Digest {
    call_digest(&("wasmpi seed 1", seed), task, arguments)
}

/// The key for a plain WASI command.
pub(crate) fn of_command(seed: u64, arguments: &[String]) -> Digest {
    Digest::of_value(&("wasmpi command seed 1", seed, arguments), &[])
}
