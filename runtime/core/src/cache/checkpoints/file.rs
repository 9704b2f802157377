//! One checkpoint as a file: a line that names the format, a checksum, a head and the ranks' states.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::cache::Label;
use crate::task::checkpoint::{Checkpoint, Part};
use crate::task::{Digest, limits};
use crate::text::units::{KIB, MIB};

const FORMAT: &[u8] = b"wasmpi checkpoint 1\n";
const CHECKSUM_BYTES: usize = size_of::<Digest>();
/// More than any file takes: the largest states, and a head for a million ranks.
const FILE_BYTES: usize = limits::CHECKPOINT_BYTES + 32 * MIB;

#[derive(Serialize, Deserialize)]
struct Head {
    label: Label,
    /// The key of the call that saved it.
    key: Digest,
    type_name: Vec<u8>,
    /// For each rank, the length of its state and the words of random numbers that it had drawn.
    parts: Vec<(usize, u64)>,
}

pub(super) fn write(
    out: impl Write,
    key: Digest,
    label: Label,
    Checkpoint { type_name, parts }: &Checkpoint,
) -> io::Result<()> {
    let sizes = parts.iter().map(|part| (part.state.len(), part.random_words)).collect();
    let head = Head { label, key, type_name: type_name.clone(), parts: sizes };
    let head = postcard::to_stdvec(&head).map_err(io::Error::other)?;
    let body: Vec<_> =
        [&head[..]].into_iter().chain(parts.iter().map(|part| &*part.state)).collect();
    let mut out = BufWriter::new(out);
    [FORMAT, &Digest::of(&body).0]
        .iter()
        .chain(&body)
        .try_for_each(|bytes| out.write_all(bytes))?;
    out.flush()
}

/// Reads the checkpoint of the call with this key, or says what is wrong with it.
pub(super) fn read(path: &Path, key: Digest) -> io::Result<Checkpoint> {
    parse(start_of(path, FILE_BYTES)?.into(), key).map_err(io::Error::other)
}

pub(super) fn parse(file: Bytes, key: Digest) -> Result<Checkpoint, &'static str> {
    const DAMAGED: &str = "it is cut off or damaged";
    let rest =
        file.strip_prefix(FORMAT).ok_or("it is not a checkpoint that this version can read")?;
    let (checksum, body) = rest.split_at_checked(CHECKSUM_BYTES).ok_or(DAMAGED)?;
    if Digest::of(&[body]).0 != checksum {
        return Err(DAMAGED);
    }
    let (head, mut states): (Head, _) = postcard::take_from_bytes(body).map_err(|_| DAMAGED)?;
    if head.key != key {
        return Err("it is another call's");
    }
    let part = |(len, random_words)| {
        Some(Part { state: file.slice_ref(states.split_off(..len)?), random_words })
    };
    let parts = head.parts.into_iter().map(part).collect::<Option<_>>().ok_or(DAMAGED)?;
    Ok(Checkpoint { type_name: head.type_name, parts })
}

/// What a prune goes by, unless the file is no checkpoint.
pub(super) fn label(path: &Path) -> Option<Label> {
    let start = start_of(path, KIB).ok()?;
    postcard::from_bytes(start.strip_prefix(FORMAT)?.get(CHECKSUM_BYTES..)?).ok()
}

/// Whether a file is of this format as far as it goes, which one of a later version is not.
pub(super) fn may_be_ours(path: &Path) -> bool {
    start_of(path, FORMAT.len()).is_ok_and(|start| FORMAT.starts_with(&start))
}

fn start_of(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most as u64).read_to_end(&mut bytes).map(|_| bytes)
}
