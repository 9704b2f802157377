//! Files in memory that a user's other processes on the machine can open. They need no disk, and
//! vanish with their last user, however that ends.

#![expect(unsafe_code, reason = "it maps a file")]

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bytes::Bytes;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, memfd_create};
use rustix::process::{Resource, geteuid, getrlimit};
use serde::{Deserialize, Serialize};

const UNCHANGEABLE: SealFlags = SealFlags::WRITE.union(SealFlags::SHRINK).union(SealFlags::GROW);

pub(crate) struct MemoryFile {
    file: File,
    /// A random number in its name, since a descriptor may come to mean another file.
    mark: u64,
}

/// Where another process finds a [`MemoryFile`], while its maker holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Address {
    process: u32,
    descriptor: i32,
    mark: u64,
}

/// A hold on a file, which is given up when this is dropped or its process ends.
pub(crate) struct Lock(File);

impl MemoryFile {
    /// Makes an empty file, which opens only for those who give the same `label`.
    pub(crate) fn new(label: &str) -> io::Result<Self> {
        let mark = getrandom::u64().map_err(io::Error::other)?;
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        Ok(Self { file: memfd_create(name(label, mark), flags)?.into(), mark })
    }

    pub(crate) fn address(&self) -> Address {
        Address { process: std::process::id(), descriptor: self.file.as_raw_fd(), mark: self.mark }
    }

    /// Opens another process's file. That fails between containers, and once it has been let go.
    pub(crate) fn open(address: &Address, label: &str) -> io::Result<Self> {
        let Address { process, descriptor, mark } = *address;
        let expected = format!("/memfd:{} (deleted)", name(label, mark));
        let check = |link: &str| match fs::read_link(link)? == Path::new(&expected) {
            true => Ok(()),
            false => Err(io::Error::other("another file has taken its place")),
        };
        let link = format!("/proc/{process}/fd/{descriptor}");
        // Before as well as after, since opening a pipe or a device may block or do harm.
        check(&link)?;
        let file = File::options().read(true).write(true).open(link)?;
        check(&own_link(&file))?;
        match file.metadata()?.uid() == geteuid().as_raw() {
            true => Ok(Self { file, mark }),
            false => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }

    /// Opens it again, with a position and a lock of its own.
    pub(crate) fn reopen(&self) -> io::Result<File> {
        File::open(own_link(&self.file))
    }

    /// Replaces its contents with these parts. After a failure it is empty.
    pub(crate) fn write(&self, parts: &[&[u8]]) -> io::Result<()> {
        let mut file = &self.file;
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
        Ok(fcntl_add_seals(&self.file, UNCHANGEABLE)?)
    }

    pub(crate) fn is_sealed(&self) -> bool {
        fcntl_get_seals(&self.file).is_ok_and(|seals| seals.contains(UNCHANGEABLE))
    }

    /// The contents of a sealed file, in pages that all its readers share.
    pub(crate) fn map(&self) -> io::Result<Bytes> {
        if !self.is_sealed() {
            return Err(io::Error::other("it may still change"));
        }
        // SAFETY: the seals keep anyone from changing or shortening it.
        unsafe { memmap2::MmapOptions::new().map_copy_read_only(&self.file) }.map(Bytes::from_owner)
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

fn own_link(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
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
        let stale = Address { descriptor: other.address().descriptor, ..made.address() };
        assert!(MemoryFile::open(&stale, "value").is_err());
    }
}
