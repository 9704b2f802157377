//! What macOS says of this machine and this process.

#![expect(unsafe_code, reason = "no safe wrapper reads these")]

use std::ffi::CStr;
use std::{mem, ptr};

use super::Usage;

/// Bytes that are the same for just the processes that share their ids with this one.
pub(super) fn pid_space() -> Option<Vec<u8>> {
    setting::<64>(c"kern.bootsessionuuid").map(Vec::from)
}

pub(super) fn memory() -> usize {
    setting(c"hw.memsize").map_or(usize::MAX, usize::from_ne_bytes)
}

/// A setting of the kernel's that has at most so many bytes, with zeros after it.
fn setting<const N: usize>(name: &CStr) -> Option<[u8; N]> {
    let mut value = [0; N];
    let mut len = N;
    let to = value.as_mut_ptr().cast();
    // SAFETY: the kernel writes no more than `len` bytes.
    let status = unsafe { libc::sysctlbyname(name.as_ptr(), to, &mut len, ptr::null_mut(), 0) };
    (status == 0).then_some(value)
}

pub(super) fn usage() -> Usage {
    // SAFETY: the struct holds only integers, and the kernel writes no more than its size.
    let task = unsafe {
        let mut task: libc::proc_taskinfo = mem::zeroed();
        let len = size_of_val(&task) as libc::c_int;
        libc::proc_pidinfo(libc::getpid(), libc::PROC_PIDTASKINFO, 0, (&raw mut task).cast(), len);
        task
    };
    Usage {
        address_space: task.pti_virtual_size as usize,
        resident: task.pti_resident_size as usize,
    }
}

/// macOS binds no process to CPUs.
pub(super) fn has_fewer_cpus_than_parent() -> bool {
    false
}
