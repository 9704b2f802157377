//! Whose turn it is to write a segment.
//!
//! A segment at rest is `ID.results`. A writer takes it by renaming it to `ID.results.PID.PLACE`,
//! which only one can do, on NFS and Lustre too.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use rustix::io::Errno;
use rustix::process::test_kill_process;

use super::segment::{EXTENSION, Segment, header, new_id, parse};
use super::{Label, SYNC_INTERVAL, record};
use crate::os::machine;
use crate::task::Digest;
use crate::text::units::KIB;

/// How long a writer may leave its segment untouched. It touches it every few seconds, so this
/// leaves room for clocks that differ.
const ABANDONED: Duration = Duration::from_secs(3600);

/// Where a writer runs: its host's name, for people, and its [`machine::pid_space`].
fn own_place() -> Option<String> {
    Some(format!("{}.{}", machine::host_name(), machine::pid_space()?))
}

impl Segment {
    /// Whether it is certain that nobody will write to it under its present name.
    pub(super) fn has_no_writer(&self) -> bool {
        let name = self.name();
        let Some((_, Some((pid, place)))) = parse(&name) else { return true };
        own_place().is_some_and(|own| own == place) && test_kill_process(pid) == Err(Errno::SRCH)
    }

    /// Whether its writer has been silent for long. That one may only be suspended, so such a
    /// segment may be copied and removed, but never appended to.
    pub(super) fn is_abandoned(&self) -> bool {
        let age = fs::metadata(&self.path).and_then(|file| file.modified()).map(|at| at.elapsed());
        matches!(age, Ok(Ok(age)) if age > ABANDONED)
    }
}

/// The right to append to a segment, or to remove it. Dropping it puts the segment to rest.
pub(super) struct Claim {
    file: File,
    path: PathBuf,
    at_rest: PathBuf,
    end: u64,
    is_dirty: bool,
    tended: Instant,
}

impl Claim {
    fn paths(folder: &Path, id: &str) -> (PathBuf, PathBuf) {
        let pid = std::process::id();
        let place = own_place().unwrap_or_else(machine::host_name);
        (
            folder.join(format!("{id}{EXTENSION}.{pid}.{place}")),
            folder.join(format!("{id}{EXTENSION}")),
        )
    }

    fn new(file: File, (path, at_rest): (PathBuf, PathBuf)) -> Self {
        Self { file, path, at_rest, end: 0, is_dirty: false, tended: Instant::now() }
    }

    pub(super) fn create(folder: &Path) -> io::Result<(Segment, Self)> {
        let id = new_id()?;
        let paths = Self::paths(folder, &id);
        let mut claim = Self::new(File::create_new(&paths.0)?, paths);
        if let Err(error) = claim.file.write_all(header().as_bytes()) {
            return claim.remove().and(Err(error));
        }
        claim.end = header().len() as u64;
        // So that the file's name, too, outlasts a crash of the node.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok((Segment { scanned: claim.end, ..Segment::new(id, claim.path.clone()) }, claim))
    }

    /// Claims a segment that is free. It gives `None` if another process was faster, or if the file
    /// is not ours to write.
    pub(super) fn take(segment: &Segment) -> Option<Self> {
        let file = File::options().write(true).open(&segment.path).ok()?;
        // First, or it would look abandoned under its new name.
        file.set_modified(SystemTime::now()).ok()?;
        let id = if segment.is_copy { new_id().ok()? } else { segment.id.clone() };
        let paths = Self::paths(segment.path.parent()?, &id);
        fs::rename(&segment.path, &paths.0).ok()?;
        let mut claim = Self::new(file, paths);
        // NFS shows what others wrote only to an open that came after their close.
        claim.file = File::options().write(true).open(&claim.path).ok()?;
        claim.end = claim.file.metadata().ok()?.len();
        Some(claim)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    /// Appends all of these records or none, and gives each one's offset.
    pub(super) fn append<'a>(
        &mut self,
        results: impl Iterator<Item = (Digest, Label, &'a Bytes)>,
    ) -> io::Result<Vec<(Digest, u64)>> {
        let mut end = self.end;
        let mut offsets = Vec::new();
        let write = || {
            let mut out = BufWriter::with_capacity(64 * KIB, &self.file);
            out.seek(SeekFrom::Start(end))?;
            for (key, label, value) in results {
                offsets.push((key, end));
                end += record::write(&key, &label, value, &mut out)?;
            }
            out.flush()
        };
        write().inspect_err(|_| _ = self.file.set_len(self.end))?;
        (self.end, self.is_dirty) = (end, true);
        Ok(offsets)
    }

    /// Gives up all that was appended from `end` on.
    pub(super) fn truncate(&mut self, end: u64) -> io::Result<()> {
        self.end = end;
        self.file.set_len(end)
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.is_dirty) { self.file.sync_data() } else { Ok(()) }
    }

    /// Syncs the segment to the disk and touches it. It gives false if the segment was taken away,
    /// as after a long suspension.
    pub(super) fn sync_and_renew(&mut self) -> io::Result<bool> {
        if self.tended.elapsed() < SYNC_INTERVAL {
            return Ok(true);
        }
        if !fs::exists(&self.path)? {
            return Ok(false);
        }
        self.sync()?;
        self.file.set_modified(SystemTime::now())?;
        self.tended = Instant::now();
        Ok(true)
    }

    pub(super) fn remove(self) -> io::Result<()> {
        fs::remove_file(&self.path)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = self.sync();
        if !self.at_rest.exists() {
            let _ = fs::rename(&self.path, &self.at_rest);
        }
    }
}
