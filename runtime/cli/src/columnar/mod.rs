//! Parquet files. Their rows are postcard values here, with types of the kind that tasks have.
//!
//! The `parquet` crate gives and takes each innermost column as its values and their levels: how many
//! of the options and lists around a value are there, and which of those lists it continues.

mod assemble;
pub(crate) mod decoder;
pub(crate) mod footer;
mod leaf;
pub(crate) mod reader;
mod shred;
pub(crate) mod writer;

use std::path::Path;

/// Whether a file's name says that it is Parquet.
pub(crate) fn is_named(path: &Path) -> bool {
    matches!(crate::files::ending(path).as_str(), "parquet" | "parq" | "pq")
}

/// Whether a file starts as Parquet with rows does, and as no text does.
pub(crate) fn starts(head: &[u8]) -> bool {
    head.starts_with(b"PAR1\x15")
}

/// Appends what `write` does, after its length.
pub(crate) fn put_part<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = out.len() + size_of::<u32>();
    out.resize(start, 0);
    let written = write(out);
    let len = (out.len() - start) as u32;
    out[start - size_of::<u32>()..start].copy_from_slice(&len.to_le_bytes());
    written
}

/// What [`put_part`] has appended, part by part.
fn parts(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = bytes.split_first_chunk()?;
        let part;
        (part, bytes) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        Some(part)
    })
}
