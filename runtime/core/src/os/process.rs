//! This process and its children.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::SendFlags;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A path to the running program. On Linux it holds even if its file has been replaced since.
pub fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Makes a write to a closed socket fail, where it would otherwise raise `SIGPIPE`.
pub(crate) const NO_SIGPIPE: SendFlags = SendFlags::from_bits_retain(libc::MSG_NOSIGNAL as u32);

/// Makes a write to a full socket fail. macOS ignores the usual flag there, and has `MSG_NBIO` for that.
pub(crate) const NO_WAIT_TO_SEND: SendFlags = SendFlags::DONTWAIT
    .union(SendFlags::from_bits_retain(if cfg!(target_os = "macos") { 0x2_0000 } else { 0 }));

/// Limits the memory that this process may take. macOS refuses such a limit, and goes without.
pub fn limit_memory(bytes: u64) -> io::Result<()> {
    let current = getrlimit(Resource::Data);
    let limit = Rlimit { current: Some(bytes.min(current.current.unwrap_or(bytes))), ..current };
    if cfg!(target_os = "macos") { Ok(()) } else { Ok(setrlimit(Resource::Data, limit)?) }
}

/// Makes the command's process get `SIGTERM` when the thread that starts it ends. macOS has no such
/// signal, and there a launch ends when its ranks lose their connections.
#[cfg_attr(target_os = "linux", expect(unsafe_code, reason = "it runs between fork and exec"))]
#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "see above"))]
pub(crate) fn end_with_this_thread(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    unsafe {
        use std::os::unix::process::CommandExt;

        use rustix::process::{Signal, set_parent_process_death_signal};
        command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?));
    }
}

/// Returns once the other end of a pipe or a socket has gone. It reads nothing.
pub fn wait_for_hangup(stream: impl AsFd) {
    // It asks again and again, since macOS forgets the question once data arrives.
    let limit = Timespec { tv_sec: 2, tv_nsec: 0 };
    while poll(&mut [PollFd::new(&stream, PollFlags::HUP)], Some(&limit)) != Ok(1) {}
}

/// Whether a path means another file to each process, as `/dev/stdin` does.
pub fn is_private_path(path: &Path) -> bool {
    ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|top| path.starts_with(top))
}
