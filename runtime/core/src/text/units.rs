//! Sizes and times, as people write them.

use std::time::Duration;

/// The bytes in a kibibyte.
pub const KIB: usize = 1 << 10;
/// The bytes in a mebibyte.
pub const MIB: usize = 1 << 20;
/// The bytes in a gibibyte.
pub const GIB: usize = 1 << 30;

/// A size as people write it, such as `256.0 MiB`.
pub fn size(bytes: usize) -> String {
    bytesize::ByteSize(bytes as u64).display().iec().to_string()
}

/// A size as a flag takes it, with nothing rounded.
pub fn exact_size(bytes: u64) -> String {
    let units = [(GIB as u64, "GiB"), (MIB as u64, "MiB"), (KIB as u64, "KiB")];
    let unit = units.into_iter().find(|(unit, _)| bytes.is_multiple_of(*unit));
    unit.map_or_else(|| format!("{bytes}B"), |(unit, name)| format!("{}{name}", bytes / unit))
}

/// Parses a time as people write it. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if has_unit(text, "M") {
        return Err("`M` could be minutes or months: write `min` or `months`".into());
    }
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or_else(|| "write a time such as 500ms, 1.5s, 10min or 2h".into())
}

/// Whether a time is written with this unit.
pub fn has_unit(text: &str, unit: &str) -> bool {
    text.split(|c: char| !c.is_alphabetic()).any(|word| word == unit)
}

/// Parses a size. `8G` is 8 GiB, as it is to Slurm. A bare number is refused, since Slurm would
/// take it for MiB.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = match text.trim_end().chars().next_back().map(|unit| unit.to_ascii_uppercase()) {
        Some('K' | 'M' | 'G' | 'T') => format!("{}iB", text.trim_end()).parse().ok(),
        Some('B' | 'I') => text.parse::<bytesize::ByteSize>().ok(),
        _ => None,
    };
    size.map(|size| size.as_u64())
        .ok_or_else(|| "write a size with its unit, such as 256MiB or 2G".into())
}

/// Parses a variable, or gives `None` if it is unset or empty.
pub fn from_env<T>(name: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    let text = std::env::var_os(name).filter(|text| !text.is_empty());
    text.map(|text| parse(&text.to_string_lossy()).map_err(|why| format!("{name}: {why}")))
        .transpose()
}

#[test]
fn sizes_mean_what_they_do_to_slurm() {
    let sizes =
        ["8G", "500m", "1.5GiB", "1GB", "7B", "2000", "G"].map(|text| parse_size(text).ok());
    assert_eq!(
        sizes,
        [Some(8 << 30), Some(500 << 20), Some(3 << 29), Some(1_000_000_000), Some(7), None, None]
    );
    assert_eq!(parse_size(&exact_size(1025)), Ok(1025));
}
