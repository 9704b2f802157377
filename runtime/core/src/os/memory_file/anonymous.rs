//! Linux's files without a name, which other processes open through `/proc`.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, memfd_create};

const UNCHANGEABLE: SealFlags = SealFlags::WRITE.union(SealFlags::SHRINK).union(SealFlags::GROW);

pub(super) struct Backing {
    pub(super) file: File,
}

impl Backing {
    pub(super) fn create(name: &str) -> io::Result<Self> {
        Ok(Self {
            file: memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into(),
        })
    }

    /// Opens what another's [`shared_path`](Self::shared_path) leads to, if that has this name.
    pub(super) fn open(path: &Path, name: &str) -> io::Result<Self> {
        let expected = format!("/memfd:{name} (deleted)");
        let check = |link: &Path| match fs::read_link(link)? == Path::new(&expected) {
            true => Ok(()),
            false => Err(io::Error::other("another file has taken its place")),
        };
        // Before as well as after, since opening a pipe or a device may block or do harm.
        check(path)?;
        let opened = Self { file: File::options().read(true).write(true).open(path)? };
        check(&opened.own_path()).map(|()| opened)
    }

    pub(super) fn own_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    pub(super) fn shared_path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd()).into()
    }

    pub(super) fn seal(&self) -> io::Result<()> {
        Ok(fcntl_add_seals(&self.file, UNCHANGEABLE)?)
    }

    pub(super) fn is_sealed(&self) -> bool {
        fcntl_get_seals(&self.file).is_ok_and(|seals| seals.contains(UNCHANGEABLE))
    }
}
