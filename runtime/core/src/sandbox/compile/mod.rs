//! From WebAssembly to machine code: the engine, the compiler's process, snapshots and their cache.

pub(super) mod bulk_ops;
pub(super) mod code_cache;
mod compile_lock;
pub(crate) mod compiler;
pub(super) mod engine;
mod loading;
mod snapshot;
