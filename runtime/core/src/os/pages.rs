//! The pages of a private mapping: which are in use, and giving them back.

#![expect(unsafe_code, reason = "it calls madvise")]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Has whole pages read as their file has them again, or as zeros if they have none.
pub(crate) fn discard(pages: &mut [u8]) -> io::Result<()> {
    // Elsewhere the advice may leave the contents as they are.
    if !cfg!(target_os = "linux") || !pages.len().is_multiple_of(rustix::param::page_size()) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    // SAFETY: it changes only these bytes, as a write could. A start within a page is an error.
    match unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_DONTNEED) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// For each of some whole pages, whether it is mapped now.
pub(crate) fn find_mapped(pages: &[u8]) -> io::Result<Vec<bool>> {
    let page = rustix::param::page_size();
    let mut entries = vec![0u64; pages.len() / page];
    let first = (pages.as_ptr().addr() / page * size_of::<u64>()) as u64;
    File::open("/proc/self/pagemap")?
        .read_exact_at(bytemuck::cast_slice_mut(&mut entries), first)?;
    Ok(entries.into_iter().map(|entry| entry >> 63 == 1).collect())
}
