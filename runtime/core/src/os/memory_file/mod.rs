//! Files in memory that a user's other processes on the machine can open. They vanish with their last
//! user, however that ends, and on Linux they need no disk.

#![expect(unsafe_code, reason = "it maps a file")]

#[cfg(target_os = "linux")]
mod anonymous;
#[cfg(any(test, not(target_os = "linux")))]
mod linked;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use bytes::Bytes;
use rustix::process::{Resource, geteuid, getrlimit};
use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use anonymous::Backing;
#[cfg(not(target_os = "linux"))]
use linked::Backing;

pub(crate) struct MemoryFile {
    backing: Backing,
    /// A random number in its name, since its path may come to mean another file.
    mark: u64,
}

/// Where another process finds a [`MemoryFile`], while its maker holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Address {
    path: PathBuf,
    mark: u64,
}

/// A hold on a file, which is given up when this is dropped or its process ends.
pub(crate) struct Lock(File);

impl MemoryFile {
    /// Makes an empty file, which opens only for those who give the same `label`.
    pub(crate) fn new(label: &str) -> io::Result<Self> {
        let mark = getrandom::u64().map_err(io::Error::other)?;
        Ok(Self { backing: Backing::create(&name(label, mark))?, mark })
    }

    pub(crate) fn address(&self) -> Address {
        Address { path: self.backing.shared_path(), mark: self.mark }
    }

    /// Opens another process's file. That fails between containers, and once it has been let go.
    pub(crate) fn open(address: &Address, label: &str) -> io::Result<Self> {
        let backing = Backing::open(&address.path, &name(label, address.mark))?;
        match backing.file.metadata()?.uid() == geteuid().as_raw() {
            true => Ok(Self { backing, mark: address.mark }),
            false => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }

    /// Opens it again, with a position and a lock of its own.
    pub(crate) fn reopen(&self) -> io::Result<File> {
        File::open(self.backing.own_path())
    }

    /// Replaces its contents with these parts. After a failure it is empty.
    pub(crate) fn write(&self, parts: &[&[u8]]) -> io::Result<()> {
        if self.is_sealed() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut file = &self.backing.file;
        file.set_len(0).and_then(|()| file.rewind())?;
        // Passing `ulimit -f` would raise a signal that ends the process.
        let bytes: u64 = parts.iter().map(|part| part.len() as u64).sum();
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| bytes > limit) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        parts.iter().try_for_each(|part| file.write_all(part)).inspect_err(|_| _ = file.set_len(0))
    }

    pub(crate) fn read(&self) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        self.reopen()?.read_to_end(&mut contents).map(|_| contents)
    }

    /// Makes its contents final.
    pub(crate) fn seal(&self) -> io::Result<()> {
        self.backing.seal()
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.backing.is_sealed()
    }

    /// The contents of a sealed file, in pages that all its readers share.
    pub(crate) fn map(&self) -> io::Result<Bytes> {
        if !self.is_sealed() {
            return Err(io::Error::other("it may still change"));
        }
        // SAFETY: a sealed file is neither changed nor shortened.
        unsafe { memmap2::MmapOptions::new().map_copy_read_only(&self.backing.file) }
            .map(Bytes::from_owner)
    }
}

impl Lock {
    /// Waits for the lock on a file that [`MemoryFile::reopen`] has given.
    pub(crate) fn wait(file: File) -> io::Result<Self> {
        loop {
            match file.lock() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                locked => return locked.map(|()| Self(file)),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started has the descriptor too.
        let _ = self.0.unlock();
    }
}

fn name(label: &str, mark: u64) -> String {
    format!("wasmpi-{label}-{mark:016x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_file_that_was_meant_opens_and_only_a_final_one_maps() {
        let made = MemoryFile::new("value").unwrap();
        made.write(&[b"ab", b"c"]).unwrap();
        let opened = MemoryFile::open(&made.address(), "value").unwrap();
        assert!(opened.map().is_err());
        made.seal().unwrap();
        assert_eq!(opened.map().unwrap(), &b"abc"[..]);
        assert!(opened.write(&[b"d"]).is_err());

        assert!(MemoryFile::open(&made.address(), "code").is_err());
        let other = MemoryFile::new("value").unwrap();
        let stale = Address { path: other.address().path, ..made.address() };
        assert!(MemoryFile::open(&stale, "value").is_err());
    }

    #[test]
    fn a_linked_file_outlives_its_maker_and_goes_with_its_last_user() {
        let mut made = linked::Backing::create("name").unwrap();
        made.file.write_all(b"abc").unwrap();
        assert!(linked::Backing::open(&made.shared_path(), "other").is_err());
        let opened = linked::Backing::open(&made.shared_path(), "name").unwrap();
        assert!(!opened.is_sealed());
        made.seal().unwrap();
        let paths = [made.own_path(), opened.own_path()];
        drop(made);
        assert!(opened.is_sealed());
        assert_eq!(std::fs::read(opened.own_path()).unwrap(), b"abc");
        drop(opened);
        assert!(paths.iter().all(|path| !path.exists()));
    }
}
