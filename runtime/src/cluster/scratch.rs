//! Private folders for a launch's socket and for MPI's own files.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::{Child, Command};

/// A socket's path has room for about 100 bytes, and MPI adds its own below ours.
const LONGEST_PARENT: usize = 40;

/// Waits for its input to close, which happens however the driver dies. The second attempt is
/// for a launcher that was still writing during the first.
const JANITOR: &str = r#"read -r _; rm -rf -- "$@"; sleep 1; rm -rf -- "$@""#;

pub(super) struct Scratch {
    folder: TempDir,
    shared_memory: Option<TempDir>,
    janitor: Option<Child>,
}

impl Scratch {
    pub(super) fn create() -> io::Result<Self> {
        let create = |parent: PathBuf| {
            let private = std::fs::Permissions::from_mode(0o700);
            tempfile::Builder::new().prefix("wasmpi-").permissions(private).tempdir_in(parent)
        };
        let usual =
            Some(std::env::temp_dir()).filter(|path| path.as_os_str().len() <= LONGEST_PARENT);
        let folder =
            usual.and_then(|path| create(path).ok()).map_or_else(|| create("/tmp".into()), Ok)?;
        let shared_memory = create("/dev/shm".into()).ok();
        let janitor = Command::new("/bin/sh")
            .args(["-c", JANITOR, "wasmpi-janitor"])
            .args([&folder].into_iter().chain(&shared_memory).map(TempDir::path))
            .env("PATH", "/usr/bin:/bin")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Ok(Self { folder, shared_memory, janitor: janitor.ok() })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn shared_memory(&self) -> &Path {
        self.shared_memory.as_ref().unwrap_or(&self.folder).path()
    }

    pub(super) async fn remove(self) {
        drop((self.folder, self.shared_memory));
        if let Some(mut janitor) = self.janitor {
            let _ = janitor.kill().await;
        }
    }
}
