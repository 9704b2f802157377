//! The files of a cache: their names, and how they are read.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::process::Pid;

use super::record::{self, HEAD_BYTES, Head};
use crate::task::Digest;
use crate::text::units::KIB;

pub(super) const EXTENSION: &str = ".results";
const ID_DIGITS: usize = 24;
const MAGIC: &str = "wasmpi cache ";
const VERSION: u32 = 1;

pub(super) fn header() -> String {
    format!("{MAGIC}{VERSION}\n")
}

pub(super) fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle)
}

pub(super) struct Segment {
    pub(super) id: String,
    pub(super) path: PathBuf,
    /// Where the first record that has not been seen starts, or 0.
    pub(super) scanned: u64,
    /// True if what lies at `scanned` is not a record.
    pub(super) is_torn: bool,
    /// True if another file has its ID, so that it goes by its whole name.
    pub(super) is_copy: bool,
}

/// A segment's ID, and the id and place of the process that has it, if any.
pub(super) fn parse(name: &str) -> Option<(&str, Option<(Pid, &str)>)> {
    let (id, owner) = name.split_once(EXTENSION)?;
    let owner = match owner {
        "" => None,
        owner => {
            let (pid, place) = owner.strip_prefix('.')?.split_once('.')?;
            Some((Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 0)?)?, place))
        }
    };
    (id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then_some((id, owner))
}

pub(super) fn new_id() -> io::Result<String> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32;
    Ok(format!("{now:08x}{:016x}", getrandom::u64().map_err(io::Error::other)?))
}

/// The segments in a folder, the oldest first. Other files there are none of our business.
pub(super) fn list(folder: &Path) -> io::Result<Vec<Segment>> {
    let mut segments = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some((id, _)) =
            parse(&name).filter(|_| entry.file_type().is_ok_and(|kind| kind.is_file()))
        {
            segments.push(Segment::new(id.into(), entry.path()));
        }
    }
    segments.sort_by(|a, b| a.path.cmp(&b.path));
    // Copying a cache during a run and again after it leaves one segment under two names.
    for copies in segments.chunk_by_mut(|a, b| a.id == b.id).filter(|copies| copies.len() > 1) {
        copies.iter_mut().for_each(|copy| (copy.id, copy.is_copy) = (copy.name(), true));
    }
    Ok(segments)
}

impl Segment {
    pub(super) fn new(id: String, path: PathBuf) -> Self {
        Self { id, path, scanned: 0, is_torn: false, is_copy: false }
    }

    pub(super) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Whether the file has a segment's name and something else inside.
    pub(super) fn is_foreign(&self) -> io::Result<bool> {
        Ok(self.open()?.is_none()
            && self.path.metadata().is_ok_and(|file| file.len() >= header().len() as u64))
    }

    /// Opens the file, or gives `None` if it is gone or has no header, as when its writer was
    /// killed at once.
    pub(super) fn open(&self) -> io::Result<Option<File>> {
        let file = match File::open(&self.path) {
            Err(error) if is_gone(&error) => return self.renamed()?.map_or(Ok(None), |s| s.open()),
            file => file?,
        };
        let mut line = Vec::new();
        BufReader::with_capacity(32, (&file).take(32)).read_until(b'\n', &mut line)?;
        let line = String::from_utf8_lossy(&line);
        match line.strip_prefix(MAGIC).and_then(|rest| rest.strip_suffix('\n')?.parse::<u32>().ok())
        {
            Some(VERSION) => Ok(Some(file)),
            Some(newer @ VERSION..) => Err(io::Error::other(format!(
                "it has format version {newer}, and this wasmpi reads up to {VERSION}: upgrade \
                 wasmpi, or name another folder"
            ))),
            _ => Ok(None),
        }
    }

    fn renamed(&self) -> io::Result<Option<Self>> {
        let all = list(self.path.parent().unwrap_or(Path::new(".")))?;
        Ok(all.into_iter().find(|other| other.id == self.id && other.path != self.path))
    }

    /// Visits the offset and key of each new record. Values are skipped, and so not checked.
    pub(super) fn scan(
        &mut self,
        mut visit: impl FnMut(&File, u64, &Digest) -> io::Result<()>,
    ) -> io::Result<()> {
        self.is_torn = true;
        let Some(file) = self.open()? else { return Ok(()) };
        let end = file.metadata()?.len();
        let mut reader = BufReader::with_capacity(64 * KIB, &file);
        self.scanned = reader.seek(SeekFrom::Start(self.scanned.max(header().len() as u64)))?;
        let mut head = Head::default();
        while self.scanned < end {
            match reader.read_exact(head.as_flattened_mut()) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof || is_gone(&error) => {
                    break;
                }
                read => read?,
            }
            let Some((len, key)) = record::outline(&head, end - self.scanned) else { break };
            visit(&file, self.scanned, &key)?;
            reader.seek_relative(len as i64 - HEAD_BYTES as i64)?;
            self.scanned += len;
        }
        self.is_torn = self.scanned != end;
        Ok(())
    }
}
