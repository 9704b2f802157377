//! Private folders for a launch's socket and for MPI's own files.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::os::cleanup_process::CleanupProcess;

/// The longest path of a folder to make ours in. A socket's path has room for about 100 bytes, and
/// MPI adds its own below ours.
const LONGEST_PARENT: usize = 40;

pub(super) struct Scratch {
    folder: TempDir,
    shared_memory: Option<TempDir>,
    _cleanup: CleanupProcess,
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
        let shared_memory = create(crate::os::machine::SHARED_MEMORY.into()).ok();
        let cleanup_process =
            CleanupProcess::watch([&folder].into_iter().chain(&shared_memory).map(TempDir::path));
        Ok(Self { folder, shared_memory, _cleanup: cleanup_process })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The file that exists while the launch's job waits in a scheduler's queue.
    pub(super) fn pending_mark(&self) -> PathBuf {
        self.path().join("pending")
    }

    pub(super) fn shared_memory(&self) -> &Path {
        self.shared_memory.as_ref().unwrap_or(&self.folder).path()
    }
}
