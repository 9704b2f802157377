//! Bounds on what a guest or a file may make the host hold. `docs/limits.md` lists them.

use std::time::Duration;

use crate::text::units::{GIB, KIB, MIB};

pub(crate) const MODULE_BYTES: usize = GIB;
/// The base of the memory limit for compiling a module.
pub(crate) const COMPILE_BYTES: usize = 2 * GIB;
/// What each byte of the module adds to that limit.
pub(crate) const COMPILE_BYTES_PER_BYTE: usize = 256;
/// The CPU time for compiling each MiB of a module.
pub(crate) const COMPILE_TIME: Duration = Duration::from_secs(120);
pub(crate) const BUNDLE_BYTES: usize = 3 * GIB;
pub(crate) const DATA_FILES: usize = 100_000;
pub(crate) const DATA_PATH_BYTES: usize = KIB;
/// A guest's memory after its `#[init]`.
pub(crate) const SNAPSHOT_BYTES: usize = GIB;
pub(crate) const SIGNATURE_BYTES: usize = MIB;
/// The signatures of all of a module's tasks.
pub(crate) const SIGNATURES_BYTES: usize = 64 * MIB;
/// The gap between a module's data segments. wasmtime keeps an image of all that they span.
pub(crate) const DATA_GAP_BYTES: usize = 256 * MIB;
/// A module's DWARF line tables, and one of them. Larger ones are not read.
pub(crate) const LINE_TABLES_BYTES: usize = 256 * MIB;
pub(crate) const LINE_TABLE_BYTES: usize = 4 * MIB;
/// The name of a task, a type or a field.
pub const NAME_BYTES: usize = 256;
/// Encoded arguments or one encoded result: the largest allocation that a Rust guest can make.
pub const VALUE_BYTES: usize = 2 * GIB - 1;
/// The states that all the ranks of a call save as one checkpoint.
pub(crate) const CHECKPOINT_BYTES: usize = 2 * GIB;
/// How deep values may lie inside one another.
pub const VALUE_DEPTH: usize = 256;
/// One row of a sweep's input, as text.
pub const ROW_BYTES: usize = 128 * MIB;
/// A task's variables and the names of its folders.
pub(crate) const GRANTS_BYTES: usize = 16 * MIB;
/// The two parts of a frame. The other limits keep ours below these.
pub(crate) const FRAME_MESSAGE_BYTES: usize = 2 * SIGNATURES_BYTES;
pub(crate) const FRAME_PAYLOAD_BYTES: usize = BUNDLE_BYTES;
/// The name of a type that ranks send each other.
pub(crate) const LABEL_BYTES: usize = 4 * KIB;
/// An error or panic message. The rest is cut.
pub(crate) const MESSAGE_BYTES: usize = 16 * KIB;
/// What is kept of each of stdout and stderr.
pub(crate) const OUTPUT_BYTES: usize = 64 * KIB;
/// The standard output of a plain command, where that is its result.
pub(crate) const COMMAND_RESULT_BYTES: usize = 64 * MIB;
/// The arguments of a plain command.
pub(crate) const COMMAND_LINE_BYTES: usize = MIB / 2;
/// All that 32-bit WebAssembly can address.
pub(crate) const MEMORY_BYTES: usize = 4 * GIB;
pub(crate) const TABLE_ELEMENTS: usize = 1 << 18;
pub(crate) const GPU_HANDLES: usize = 1 << 16;
/// A GPU image, or the input of a plug-in.
pub(crate) const NATIVE_BYTES: usize = GIB;
pub(crate) const LISTING_BYTES: usize = 256 * MIB;
/// The different stacks in one rank's profile. Further ones count by their innermost function.
pub(crate) const PROFILE_STACKS: usize = 50_000;
pub(crate) const OPEN_FILES: usize = 256;

pub(crate) const VALUES_PER_BYTE: usize = 16;

/// How many values so many bytes may stand for. Some, such as `()`, take none.
pub(crate) fn values_in(bytes: usize) -> usize {
    (1 << 20) + VALUES_PER_BYTE * bytes
}
/// The longest FFT that the host does, since it cannot be stopped halfway.
pub(crate) const FFT_POINTS: usize = 1 << 20;
