//! Bounds on what a guest or a file may make the host hold. `docs/limits.md` lists them.

use std::time::Duration;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;
pub(crate) const GIB: usize = 1 << 30;

pub(crate) const MODULE_BYTES: usize = GIB;
pub(crate) const BUNDLE_BYTES: usize = 3 * GIB;
pub(crate) const DATA_FILES: usize = 100_000;
pub(crate) const DATA_PATH_BYTES: usize = KIB;
/// A guest's memory after its `#[init]`.
pub(crate) const SNAPSHOT_BYTES: usize = GIB;
pub(crate) const SIGNATURE_BYTES: usize = MIB;
pub(crate) const NAME_BYTES: usize = 256;
/// Encoded arguments or one encoded result: the largest allocation that a Rust guest can make.
pub(crate) const VALUE_BYTES: usize = 2 * GIB - 1;
pub(crate) const VALUE_DEPTH: usize = 256;
/// The name of a type that ranks send each other.
pub(crate) const LABEL_BYTES: usize = 4 * KIB;
/// An error or panic message. The rest is cut.
pub(crate) const MESSAGE_BYTES: usize = 16 * KIB;
/// What is kept of each of stdout and stderr.
pub(crate) const OUTPUT_BYTES: usize = 64 * KIB;
/// All that 32-bit WebAssembly can address.
pub(crate) const MEMORY_BYTES: usize = 4 * GIB;
pub(crate) const TABLE_ELEMENTS: usize = 1 << 18;
pub(crate) const GPU_HANDLES: usize = 1 << 16;
/// A GPU image, or the input of a plug-in.
pub(crate) const NATIVE_BYTES: usize = GIB;
pub(crate) const LISTING_BYTES: usize = 256 * MIB;
pub(crate) const OPEN_FILES: usize = 256;

/// A size as people write it, such as `256.0 MiB`.
pub(crate) fn size(bytes: usize) -> String {
    bytesize::ByteSize(bytes as u64).display().iec().to_string()
}

/// A guest's name for a type, fit for a message.
pub(crate) fn label(bytes: &[u8]) -> String {
    format!("{:.*}", NAME_BYTES, String::from_utf8_lossy(bytes))
}

/// A size as a flag takes it, with nothing rounded.
pub(crate) fn exact_size(bytes: u64) -> String {
    let units = [(GIB as u64, "GiB"), (MIB as u64, "MiB"), (KIB as u64, "KiB")];
    let unit = units.into_iter().find(|(unit, _)| bytes.is_multiple_of(*unit));
    unit.map_or_else(|| bytes.to_string(), |(unit, name)| format!("{}{name}", bytes / unit))
}

/// A time as people write it. A bare number is seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or_else(|| "write a time such as 500ms, 1.5s, 10min or 2h".into())
}
