//! The functions that a guest imports from wasmpi. WASI's are in [`wasi`](super::wasi).

pub(super) mod checkpoint_calls;
pub(super) mod comm_calls;
pub(super) mod host_calls;
pub(super) mod native_calls;
pub(super) mod numeric_calls;
