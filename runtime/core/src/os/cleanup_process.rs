//! Cleans up if this process is killed before it can.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::ending_signals::ENDING_SIGNALS;

/// The script that removes folders. The second attempt is for a launcher that was still writing.
const REMOVE: &str = r#"PATH=/usr/bin:/bin; rm -rf -- "$@"; sleep 1; rm -rf -- "$@""#;
/// The script that runs a command, and again in case a job was just being submitted. A scheduler
/// that does not answer is tried for ten minutes.
const INSIST: &str =
    r#""$@"; sleep 2; tries=0; until "$@" || [ $((tries += 1)) = 20 ]; do sleep 30; done"#;

/// A shell that acts when this process ends. Dropping this dismisses it, with nothing done.
pub struct CleanupProcess(Option<Child>);

impl CleanupProcess {
    /// One that removes files and folders.
    pub fn watch<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Self {
        Self::start(REMOVE, paths)
    }

    /// One that runs a command until it succeeds.
    pub(crate) fn insist_on(words: &[String]) -> Self {
        Self::start(INSIST, words)
    }

    /// Starts a shell that waits for its input to close, which happens however we die. It outlives
    /// the signals that a scheduler sends to a whole job.
    fn start(script: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let signals = ENDING_SIGNALS.map(|(_, name)| name).join(" ");
        let child = Command::new("/bin/sh")
            .args(["-c", &format!("trap '' {signals}; read -r _; {script}"), "wasmpi-cleanup"])
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Self(child.ok())
    }

    /// Has it act now, and does not wait for that.
    pub(crate) fn trigger(mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = std::thread::Builder::new().spawn(move || child.wait());
        }
    }
}

impl Drop for CleanupProcess {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
