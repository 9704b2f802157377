//! What wasmpi's host and its guests agree on: names, signatures and bulk values.
//!
//! Depend on `wasmpi` or `wasmpi-guest` instead; they re-export what users need. The ABI is
//! specified in `docs/guest-abi.md`, and is only ever added to.

#![forbid(unsafe_code)]

mod bulk;
mod comm;
mod gpu;
mod shaped;
mod signature;

pub use bulk::{Array, Bytes, Element, RAW_MARKER, Raw};
pub use comm::{ANY, ExhaustiveOp, Op, Pattern};
pub use gpu::Gpu;
pub use shaped::{NdArray, ShapeError};
pub use signature::{Field, Number, Signature, Type, TypeRef, Variant};

/// The module that a guest imports host calls from.
pub const IMPORT_MODULE: &str = "wasmpi_v1";
/// The prefix that, followed by a task's name, is the export that runs the task.
pub const CALL_PREFIX: &str = "wasmpi_v1_call_";
/// The prefix that, followed by a task's name, is the export that returns its [`Signature`].
pub const DESCRIBE_PREFIX: &str = "wasmpi_v1_describe_";
/// The export that runs once for a module, before a snapshot is taken of it.
pub const INIT_EXPORT: &str = "wasmpi_v1_init";
/// A custom section that holds one [`Signature`]. A module may have many.
pub const SIGNATURE_SECTION: &str = "wasmpi_v1_signature";
