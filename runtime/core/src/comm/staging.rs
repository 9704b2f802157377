//! The memory that a transport's collectives work in.

use std::ops::{Deref, DerefMut};

/// The alignment of the widest number that is reduced.
const ALIGNMENT: usize = align_of::<u64>();

/// Bytes of the host's own, aligned for any number. A transport's collectives take no other kind.
///
/// MPI must never see guest memory. On an RDMA network it keeps pages pinned until its hooks see
/// them released, and wasmtime resets a guest's pages by system calls that bypass those hooks. The
/// network would then go on reading and writing the pages of an earlier task.
pub struct Staging {
    bytes: Vec<u8>,
    /// Where the first aligned byte is.
    start: usize,
}

impl Staging {
    /// Makes `len` zeroes. It allocates even for no bytes: an empty `Vec` has the address that Open
    /// MPI takes for `MPI_IN_PLACE`.
    pub(super) fn zeroed(len: usize) -> Self {
        let mut bytes = vec![0; len + ALIGNMENT];
        let start = bytes.as_ptr().align_offset(ALIGNMENT);
        bytes.truncate(start + len);
        Self { bytes, start }
    }

    pub(super) fn copy_of(bytes: &[u8]) -> Self {
        let mut staging = Self::zeroed(bytes.len());
        staging.copy_from_slice(bytes);
        staging
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.bytes.truncate(self.start + len);
    }

    pub(super) fn into_vec(mut self) -> Vec<u8> {
        self.bytes.drain(..self.start);
        self.bytes
    }
}

impl Deref for Staging {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl DerefMut for Staging {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}
