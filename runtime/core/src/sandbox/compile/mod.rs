//! From WebAssembly to machine code: the engine, the compiler's process, snapshots and their cache.

pub(super) mod code_cache;
pub(crate) mod compiler;
pub(super) mod engine;
mod loading;
pub(super) mod node_code;
pub(super) mod rewrite;
mod snapshot;
