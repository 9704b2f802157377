//! One result in a segment: a length, a checksum, a key, a label and the value.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::task::Digest;

pub(super) const HEAD_BYTES: usize = size_of::<Head>();
/// The size of a label without the text of the task's name.
const LABEL_NUMBERS_BYTES: usize = 16;
/// How much of a record is read at first, which for most is all of it.
const SMALL: usize = 256;

/// The length of the label and the value, the checksum, and the key in four parts.
pub(super) type Head = [[u8; 8]; 6];

/// What `wasmpi cache` lists and prunes by.
#[derive(Clone, Serialize, Deserialize)]
pub struct Label {
    /// The start of the digest of the module or bundle.
    pub module: [u8; 8],
    /// The task's name.
    pub task: String,
    /// When it was stored, in seconds since 1970.
    pub written: u64,
}

impl Label {
    /// The label of a result that is stored now.
    pub fn now(module: Digest, task: &str) -> Self {
        let written = SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO).as_secs();
        Self { module: bytemuck::pod_read_unaligned(&module.0[..8]), task: task.into(), written }
    }
}

pub(super) struct Record {
    pub(super) key: Digest,
    pub(super) label: Label,
    pub(super) value: Bytes,
}

impl Record {
    /// The most bytes that it takes in a segment.
    pub(super) fn len(&self) -> usize {
        HEAD_BYTES + LABEL_NUMBERS_BYTES + self.label.task.len() + self.value.len()
    }
}

/// The record's whole length and its key, unless it cannot be one within `room` bytes.
pub(super) fn outline([len, _, key @ ..]: &Head, room: u64) -> Option<(u64, Digest)> {
    let len =
        Some(u64::from_le_bytes(*len)).filter(|len| *len > 0)?.checked_add(HEAD_BYTES as u64)?;
    (len <= room).then(|| (len, Digest(bytemuck::cast(*key))))
}

/// Writes a record, and gives its length.
pub(super) fn write(
    key: &Digest,
    label: &Label,
    value: &[u8],
    out: &mut impl Write,
) -> io::Result<u64> {
    let label = postcard::to_stdvec(label).map_err(io::Error::other)?;
    let len = (label.len() + value.len()) as u64;
    let checksum = Digest::of(&[&key.0, &label, value]);
    for part in [&len.to_le_bytes(), &checksum.0[..8], &key.0, &label, value] {
        out.write_all(part)?;
    }
    Ok(len + HEAD_BYTES as u64)
}

/// Reads the record at an offset, or gives `None` if it is damaged.
pub(super) fn read(file: &File, offset: u64) -> io::Result<Option<Record>> {
    let mut bytes = vec![0; SMALL];
    let have = file.read_at(&mut bytes, offset)?;
    let head: Head = bytemuck::pod_read_unaligned(&bytes[..HEAD_BYTES]);
    let mut found = outline(&head, have as u64);
    if found.is_none() {
        found = outline(&head, file.metadata()?.len().saturating_sub(offset));
    }
    let Some((len, key)) = found else { return Ok(None) };
    if bytes.try_reserve_exact((len as usize).saturating_sub(SMALL)).is_err() {
        return Ok(None);
    }
    bytes.resize(len as usize, 0);
    if let Some(rest) = bytes.get_mut(have..) {
        match file.read_exact_at(rest, offset + have as u64) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            read => read?,
        }
    }
    if Digest::of(&[&key.0, &bytes[HEAD_BYTES..]]).0[..8] != head[1] {
        return Ok(None);
    }
    let bytes = Bytes::from(bytes);
    let parts = postcard::take_from_bytes(&bytes[HEAD_BYTES..]).ok();
    Ok(parts.map(|(label, value)| Record { key, label, value: bytes.slice_ref(value) }))
}
