//! A bundle's data as real files: where it is packed from, and where guests read it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use walkdir::WalkDir;

use super::{Data, add, too_large_to_write};
use crate::os::cleanup_process::CleanupProcess;
use crate::os::machine;
use crate::task::limits;

/// The age below which a folder may be another process's that it has not locked yet.
const JUST_MADE: Duration = Duration::from_secs(60);

/// Reads a folder's files as a bundle's data.
pub fn read_folder(root: &Path) -> io::Result<Data> {
    if !root.is_dir() {
        return Err(io::Error::other(format!("{} is not a folder", root.display())));
    }
    let mut data = Data::new();
    let mut total = 0;
    for entry in WalkDir::new(root).min_depth(1) {
        let entry = entry?;
        let refuse = |why: &str| io::Error::other(format!("{} {why}", entry.path().display()));
        let contents = match entry.file_type() {
            kind if kind.is_dir() => None,
            kind if kind.is_file() => {
                total += entry.metadata()?.len();
                if total > limits::BUNDLE_BYTES as u64 {
                    return Err(too_large_to_write());
                }
                let read = fs::read(entry.path());
                Some(read.map_err(|error| refuse(&format!("cannot be read: {error}")))?.into())
            }
            kind if kind.is_symlink() => {
                return Err(refuse("is a link: put a copy in its place, as `cp -rL` does"));
            }
            _ => return Err(refuse("is not a plain file or folder")),
        };
        let path = entry.path().strip_prefix(root).ok().and_then(Path::to_str);
        let path = path.ok_or_else(|| refuse("has a name that is not UTF-8, as WASI's must be"))?;
        add(&mut data, path, contents).map_err(refuse)?;
    }
    Ok(data)
}

/// A private copy of a bundle's data on this node's own disk, which lasts as long as this value.
pub(crate) struct Unpacked {
    folder: TempDir,
    _in_use: File,
    _cleanup: CleanupProcess,
}

impl Unpacked {
    pub(crate) fn new(data: &Data) -> Result<Self, String> {
        let parent = machine::temporary_folder();
        Self::in_folder(&parent, data).map_err(|error| {
            format!(
                "cannot unpack the bundle's data in {} on {}: {error}. Set TMPDIR to a folder with room",
                parent.display(),
                machine::host_name()
            )
        })
    }

    fn in_folder(parent: &Path, data: &Data) -> io::Result<Self> {
        // With the host's name, since a lock on a shared file system may hold only on its node.
        let prefix = format!("wasmpi-data-{}@", machine::host_name());
        remove_abandoned(parent, &prefix);
        let private = fs::Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix(&prefix).permissions(private).tempdir_in(parent)?;
        let cleanup_process = CleanupProcess::watch([folder.path()]);
        let in_use = File::open(folder.path())?;
        let _ = in_use.try_lock_shared();
        let unpacked = Self { folder, _in_use: in_use, _cleanup: cleanup_process };
        for (path, contents) in data {
            match contents {
                Some(contents) => fs::write(unpacked.path().join(path), contents)?,
                None => fs::create_dir(unpacked.path().join(path))?,
            }
        }
        Ok(unpacked)
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Removes the folders that dead processes have left. A scheduler may kill a cleanup process along
/// with its worker.
fn remove_abandoned(parent: &Path, prefix: &str) {
    let is_ours_and_old = |folder: fs::Metadata| {
        folder.is_dir()
            && folder.uid() == rustix::process::geteuid().as_raw()
            && folder.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age > JUST_MADE))
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            && entry.metadata().is_ok_and(is_ours_and_old)
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_folders_that_nobody_uses_are_swept() {
        let parent = tempfile::tempdir().unwrap();
        let live = Unpacked::in_folder(parent.path(), &Data::new()).unwrap();
        let [dead, other] = [live.path().with_added_extension("dead"), parent.path().join("other")];
        for path in [live.path(), &dead, &other] {
            fs::create_dir_all(path).unwrap();
            File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        drop(Unpacked::in_folder(parent.path(), &Data::new()).unwrap());
        assert_eq!([live.path(), &dead, &other].map(Path::exists), [true, false, true]);
    }
}
