//! What a cache keeps of each module that has results in it: its whole digest, and its tasks' types.
//!
//! With those, the results can be found and reused after a rebuild has overwritten the module.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use wasmpi_abi::Signature;

use crate::task::options::Identity;
use crate::task::{Digest, limits};

const EXTENSION: &str = ".module";
const HEADER: &[u8] = b"wasmpi module 1\n";

fn path(folder: &Path, module: Digest) -> PathBuf {
    folder.join(format!("{module}{EXTENSION}"))
}

/// Keeps a module's signatures, unless they are there.
pub(crate) fn keep(folder: &Path, module: Digest, tasks: &[&Signature]) -> io::Result<()> {
    let contents = postcard::to_extend(tasks, HEADER.to_vec()).map_err(io::Error::other)?;
    if contents_of(folder, module).is_ok_and(|kept| kept == contents) {
        return Ok(());
    }
    let ordinary = Permissions::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(ordinary).tempfile_in(folder)?;
    file.write_all(&contents)?;
    file.as_file().sync_data()?;
    Ok(file.persist(path(folder, module)).map(drop)?)
}

/// The modules of which a cache has the signatures.
pub(super) fn list(folder: &Path) -> io::Result<Vec<Digest>> {
    let digest_of = |entry: fs::DirEntry| {
        entry.file_type().ok().filter(fs::FileType::is_file)?;
        let digest = hex::decode(entry.file_name().to_str()?.strip_suffix(EXTENSION)?).ok()?;
        digest.try_into().ok().map(Digest)
    };
    fs::read_dir(folder)?.filter_map(|entry| entry.map(digest_of).transpose()).collect()
}

/// The module whose digest starts so, if the cache knows it.
pub(crate) fn find(folder: &Path, start: &[u8]) -> io::Result<Option<Identity>> {
    let Some(digest) = list(folder)?.into_iter().find(|digest| digest.0.starts_with(start)) else {
        return Ok(None);
    };
    let contents = contents_of(folder, digest)?;
    let tasks = contents.strip_prefix(HEADER).and_then(|tasks| postcard::from_bytes(tasks).ok());
    Ok(tasks.map(|tasks| Identity { digest, tasks }))
}

pub(super) fn remove(folder: &Path, module: Digest) -> io::Result<()> {
    fs::remove_file(path(folder, module))
}

fn contents_of(folder: &Path, module: Digest) -> io::Result<Vec<u8>> {
    let path = path(folder, module);
    let mut contents = Vec::new();
    // Opening a pipe could wait for ever.
    if path.is_file() {
        File::open(path)?.take(2 * limits::SIGNATURES_BYTES as u64).read_to_end(&mut contents)?;
    }
    Ok(contents)
}
