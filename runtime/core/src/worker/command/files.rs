//! The files that stand for a command's standard input and output.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tempfile::TempPath;

use crate::module::command_task::Written;
use crate::sandbox::{Sink, Source, stoppably};
use crate::task::{Fault, Lack, Stop};
use crate::text::units::KIB;

/// How much is read or written at a time, since each time takes a turn on another thread.
const BLOCK: usize = 256 * KIB;

fn trouble(doing: &str, path: &Path, error: &io::Error) -> String {
    format!("cannot {doing} {}: {error}", path.display())
}

/// A node may lack a folder that others have.
fn cannot_open(doing: &str, path: &Path, error: &io::Error) -> Fault {
    Fault::Unfit(Lack::Folder, trouble(doing, path, error).into())
}

pub(super) fn source(path: PathBuf, stop: &Arc<Stop>) -> Result<Source, Fault> {
    let opened = path.clone();
    let file = stoppably(stop, || File::open(opened))?;
    let file = Arc::new(file.map_err(|error| cannot_open("read", &path, &error))?);
    let stop = stop.clone();
    Ok(Arc::new(move || {
        let mut next = file.clone().take(BLOCK as u64);
        let mut block = Vec::with_capacity(BLOCK);
        let read = stoppably(&stop, move || next.read_to_end(&mut block).map(|_| block.into()))?;
        read.map_err(|error| Fault::Task(trouble("read", &path, &error)))
    }))
}

/// A file that appears under its name only once it is whole. Dropping it removes what was written.
pub(in crate::worker) struct OutputFile {
    writer: Arc<Mutex<Writer>>,
    temporary: TempPath,
    /// Its path, or what that links to.
    target: PathBuf,
}

struct Writer {
    path: PathBuf,
    file: Arc<File>,
    stop: Arc<Stop>,
    unwritten: Vec<u8>,
    hasher: Sha256,
    bytes: u64,
}

impl OutputFile {
    pub(super) fn create(path: PathBuf, stop: &Arc<Stop>) -> Result<Self, Fault> {
        let named = path.clone();
        let created = stoppably(stop, move || {
            let target = named.canonicalize().unwrap_or(named);
            let folder = target.parent().unwrap_or(&target);
            fs::create_dir_all(folder)?;
            let ordinary = fs::Permissions::from_mode(0o666);
            let draft = tempfile::Builder::new()
                .prefix(".wasmpi-")
                .permissions(ordinary)
                .tempfile_in(folder)?;
            io::Result::Ok((draft.into_parts(), target))
        })?;
        let ((file, temporary), target) =
            created.map_err(|error| cannot_open("write", &path, &error))?;
        let writer = Writer {
            path,
            file: Arc::new(file),
            stop: stop.clone(),
            unwritten: Vec::new(),
            hasher: Sha256::new(),
            bytes: 0,
        };
        Ok(Self { writer: Arc::new(Mutex::new(writer)), temporary, target })
    }

    pub(super) fn sink(&self) -> Sink {
        let writer = self.writer.clone();
        Arc::new(move |bytes, _| {
            let mut writer = writer.lock();
            writer.unwritten.extend_from_slice(bytes);
            if writer.unwritten.len() < BLOCK { Ok(()) } else { writer.write(|_| Ok(())) }
        })
    }

    /// Waits until everything is on the disk, which is when a network file system reports errors.
    pub(super) fn finish(&self) -> Result<Written, Fault> {
        let mut writer = self.writer.lock();
        writer.write(File::sync_data)?;
        Ok(Written {
            file: writer.path.display().to_string(),
            bytes: writer.bytes,
            sha256: hex::encode(writer.hasher.finalize_reset()),
        })
    }

    pub(super) fn commit(self) -> Result<(), Fault> {
        let path = &self.writer.lock().path;
        let renamed = self.temporary.persist(self.target);
        renamed.map_err(|failure| Fault::Task(trouble("write", path, &failure.error)))
    }
}

impl Writer {
    fn write(&mut self, afterwards: fn(&File) -> io::Result<()>) -> Result<(), Fault> {
        let block = std::mem::take(&mut self.unwritten);
        self.hasher.update(&block);
        self.bytes += block.len() as u64;
        let mut file = self.file.clone();
        let write = move || file.write_all(&block).and_then(|()| afterwards(&file));
        let written = stoppably(&self.stop, write)?;
        written.map_err(|error| Fault::Task(trouble("write", &self.path, &error)))
    }
}
