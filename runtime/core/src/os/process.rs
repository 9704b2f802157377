//! This process and its children.

#![expect(unsafe_code, reason = "it runs code between fork and exec")]

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::net::SendFlags;

/// A path to the running program, which holds even if its file has been replaced since.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

/// Makes a write to a closed socket fail, where it would otherwise raise `SIGPIPE`.
pub(crate) const NO_SIGPIPE: SendFlags = SendFlags::NOSIGNAL;

/// Makes the command's process get `SIGTERM` when the thread that starts it ends.
pub(crate) fn end_with_this_thread(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    unsafe {
        use rustix::process::{Signal, set_parent_process_death_signal};
        command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?));
    }
}

/// Whether a path means another file to each process, as `/dev/stdin` does.
pub fn is_private_path(path: &Path) -> bool {
    ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|top| path.starts_with(top))
}
