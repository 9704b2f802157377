//! Large buffers in huge pages. Touching fresh memory 4 KiB at a time costs more than copying it.

#![cfg_attr(target_os = "linux", expect(unsafe_code, reason = "it calls madvise"))]

use std::collections::TryReserveError;

use crate::text::units::{KIB, MIB};

const HUGE_PAGE: usize = 2 * MIB;

/// Reserves room as `try_reserve_exact` does, in huge pages if it is large.
pub fn reserve(buffer: &mut Vec<u8>, more: usize) -> Result<(), TryReserveError> {
    let before = buffer.capacity();
    buffer.try_reserve_exact(more)?;
    if buffer.capacity() > before.max(2 * HUGE_PAGE) {
        advise(buffer.as_ptr().addr(), buffer.capacity());
    }
    Ok(())
}

/// Whether they are worth asking for. Where a page has 16 or 64 KiB, faults are few already, and a
/// huge one has 32 or 512 MiB, all of which one touch would clear.
pub(crate) fn are_wanted() -> bool {
    rustix::param::page_size() == 4 * KIB
}

/// Whether this process can have them. A scheduler may turn them off for its jobs alone.
pub(crate) fn are_available() -> bool {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let setting = read("/sys/kernel/mm/transparent_hugepage/enabled");
    (setting.contains("[always]") || setting.contains("[madvise]"))
        && !read("/proc/self/status").contains("THP_enabled:\t0")
}

/// Asks for huge pages wherever one fits in the range. A kernel may decline.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux takes advice"))]
pub(crate) fn advise(start: usize, len: usize) {
    #[cfg(target_os = "linux")]
    if are_wanted() {
        // Whole small pages and not whole huge ones, since a buffer in several mappings cannot be
        // grown in place.
        let first = start - start % rustix::param::page_size();
        let address = std::ptr::without_provenance_mut(first);
        // SAFETY: this advice changes neither the contents nor the protection of any memory.
        unsafe { libc::madvise(address, start + len - first, libc::MADV_HUGEPAGE) };
    }
}
