//! Removes temporary folders if this process is killed before it can.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::ending_signals::ENDING_SIGNALS;

/// What the cleanup process runs. It waits for its input to close, which happens however we die,
/// and outlives the signals that a scheduler sends to a whole job. The second attempt is for a
/// launcher that was still writing.
const SCRIPT: &str = r#"read -r _; rm -rf -- "$@"; sleep 1; rm -rf -- "$@""#;

/// A shell that removes folders when this process ends. Dropping this dismisses it, and leaves the
/// folders.
pub(crate) struct CleanupProcess(Option<Child>);

impl CleanupProcess {
    pub(crate) fn watch<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Self {
        let signals = ENDING_SIGNALS.map(|(_, name)| name).join(" ");
        let child = Command::new("/bin/sh")
            .args(["-c", &format!("trap '' {signals}; {SCRIPT}"), "wasmpi-cleanup"])
            .args(folders)
            .env("PATH", "/usr/bin:/bin")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Self(child.ok())
    }
}

impl Drop for CleanupProcess {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
