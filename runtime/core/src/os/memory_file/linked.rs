//! Temporary files, for a system that has none without a name. Each user of one holds a link of its
//! own to it, in a private folder that goes when its process ends.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::{Builder, TempDir, TempPath};

use crate::os::cleanup_process::CleanupProcess;
use crate::os::machine;

pub(super) struct Backing {
    pub(super) file: File,
    link: TempPath,
}

fn folder() -> io::Result<&'static Path> {
    static FOLDER: LazyLock<io::Result<(CleanupProcess, TempDir)>> = LazyLock::new(|| {
        let private = Permissions::from_mode(0o700);
        let folder = Builder::new()
            .prefix("wasmpi-")
            .permissions(private)
            .tempdir_in(machine::temporary_folder())?;
        Ok((CleanupProcess::watch([folder.path()]), folder))
    });
    FOLDER.as_ref().map(|(_, folder)| folder.path()).map_err(|error| error.kind().into())
}

impl Backing {
    pub(super) fn create(name: &str) -> io::Result<Self> {
        let (file, link) = Builder::new().suffix(name).tempfile_in(folder()?)?.into_parts();
        Ok(Self { file, link })
    }

    /// Opens what another's [`shared_path`](Self::shared_path) leads to, if that has this name.
    pub(super) fn open(path: &Path, name: &str) -> io::Result<Self> {
        if !path.as_os_str().as_encoded_bytes().ends_with(name.as_bytes()) {
            return Err(io::Error::other("it is another file"));
        }
        let link =
            Builder::new().suffix(name).make_in(folder()?, |own| fs::hard_link(path, own))?;
        let link = link.into_temp_path();
        // One that is sealed cannot be opened for writing.
        let file = File::options().read(true).write(true).open(&link);
        Ok(Self { file: file.or_else(|_| File::open(&link))?, link })
    }

    pub(super) fn own_path(&self) -> PathBuf {
        self.link.to_path_buf()
    }

    pub(super) fn shared_path(&self) -> PathBuf {
        self.own_path()
    }

    pub(super) fn seal(&self) -> io::Result<()> {
        self.file.set_permissions(Permissions::from_mode(0o400))
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.permissions().readonly())
    }
}
