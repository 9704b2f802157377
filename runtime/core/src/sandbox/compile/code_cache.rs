//! Compiled code and snapshots on disk, so that a module is compiled once for a kind of CPU.
//!
//! An entry is native code that is run unchecked, so the folder must be the user's alone. Its
//! name covers the module, wasmtime's version and settings and the CPU's features, and it
//! starts with a checksum of that name and the rest. Whatever is wrong with one, it is a miss.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;

use crate::task::Digest;
use crate::text::units::GIB;

const MAX_BYTES: u64 = 4 * GIB as u64;
const EXTENSION: &str = "cwasm";

pub(in crate::sandbox) struct CodeCache {
    folder: PathBuf,
}

/// The cache's folder. There is none if the cache is turned off, or if there is no folder that only
/// this user can write.
pub fn folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
    let folder = match variable("WASMPI_CODE_CACHE") {
        Some(folder) if folder == Path::new("off") => return None,
        Some(folder) => folder,
        None => variable("XDG_CACHE_HOME")
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))?
            .join("wasmpi/code"),
    };
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    is_private(&fs::metadata(&folder).ok()?).then_some(folder)
}

impl CodeCache {
    pub(in crate::sandbox) fn open() -> Option<Self> {
        Some(Self { folder: folder()? })
    }

    pub(in crate::sandbox) fn get_or_insert<E>(
        &self,
        key: Digest,
        make: impl FnOnce() -> Result<Bytes, E>,
    ) -> Result<Bytes, E> {
        let path = self.folder.join(format!("{key}.{EXTENSION}"));
        if let Some(found) = self.read(&path, key) {
            return Ok(found.into());
        }
        log::debug!("{} is not there, and is being made", path.display());
        let made = make()?;
        // A full disk costs only the next compilation.
        let _ = self.write(&path, key, &made).and_then(|()| self.trim());
        Ok(made)
    }

    fn read(&self, path: &Path, key: Digest) -> Option<Vec<u8>> {
        fs::metadata(path).ok().filter(|entry| entry.is_file() && entry.len() <= MAX_BYTES)?;
        let mut file = File::open(path).ok()?;
        file.metadata().ok().filter(is_private)?;
        let mut checksum = Digest([0; 32]);
        let mut contents = Vec::new();
        file.read_exact(&mut checksum.0).and_then(|()| file.read_to_end(&mut contents)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        (Digest::of(&[&key.0, &contents]) == checksum).then_some(contents)
    }

    fn write(&self, path: &Path, key: Digest, code: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&Digest::of(&[&key.0, code]).0)?;
        file.write_all(code)?;
        file.persist(path)?;
        Ok(())
    }

    /// Removes the entries used longest ago.
    fn trim(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for path in fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path()) {
            let ours = path.extension().is_some_and(|extension| extension == EXTENSION)
                && path.file_stem().is_some_and(|stem| stem.len() == 64);
            if let (true, Ok(entry)) = (ours, fs::metadata(&path)) {
                entries.push((entry.modified()?, entry.len(), path));
            }
        }
        entries.sort_unstable();
        let mut total = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            total += bytes;
            if total > MAX_BYTES {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn is_private(file: &fs::Metadata) -> bool {
    file.uid() == rustix::process::geteuid().as_raw() && file.mode() & 0o022 == 0
}
