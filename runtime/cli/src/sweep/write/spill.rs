//! Finished rows that wait on disk for an earlier one.
//!
//! They lie in several files, each freed once it has been read, so that the rows and the output
//! that they become need little more room together than the output alone. The files have no name,
//! and so cannot be left behind.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use serde::{Deserialize, Serialize};
use wasmpi_core::os::machine::temporary_folder;
use wasmpi_core::text::units::MIB;

use super::tally::Tally;

const LEAST_FILE_BYTES: u64 = 2 * MIB as u64;
/// The fraction of all that waits at which a file is full, so that even terabytes need few
/// descriptors.
const FILE_SHARE: u64 = 8;
/// The most that a [`Head`] takes, which is seven varints.
const HEAD_BYTES: usize = 70;

/// The lines of consecutive rows.
pub(crate) struct SortedRun {
    pub(crate) first: u64,
    pub(crate) tally: Tally,
    pub(crate) lines: Vec<u8>,
}

/// What precedes a run's lines in a file, as postcard.
#[derive(Serialize, Deserialize)]
struct Head {
    first: u64,
    tally: Tally,
    len: usize,
}

/// The runs of one [`Spill::put`] that have not been taken. Only the next is known in memory.
struct Batch {
    file: Rc<File>,
    next: Head,
    /// Where the lines of `next` start.
    offset: u64,
    end: u64,
}

pub(crate) struct Spill {
    /// Where to try to make files, the best first.
    folders: Vec<PathBuf>,
    /// The batches, by the index of their next row.
    batches: BTreeMap<u64, Batch>,
    newest_file: Weak<File>,
    waiting_bytes: u64,
}

impl Spill {
    pub(crate) fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders, batches: BTreeMap::new(), newest_file: Weak::new(), waiting_bytes: 0 }
    }

    #[cfg(test)]
    pub(crate) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// Writes runs to the disk. They have to be in order.
    pub(crate) fn put(&mut self, runs: &[SortedRun]) -> io::Result<()> {
        let file = self.file_with_room()?;
        let mut out = BufWriter::new(&*file);
        let start = out.stream_position()?;
        for SortedRun { first, tally, lines } in runs {
            let head = Head { first: *first, tally: *tally, len: lines.len() };
            out.write_all(
                postcard::to_slice(&head, &mut [0; HEAD_BYTES]).map_err(io::Error::other)?,
            )?;
            out.write_all(lines)?;
            self.waiting_bytes += lines.len() as u64;
        }
        let end = out.into_inner()?.stream_position()?;
        self.queue(file, start, end)
    }

    fn file_with_room(&mut self) -> io::Result<Rc<File>> {
        let full = LEAST_FILE_BYTES.max(self.waiting_bytes / FILE_SHARE);
        if let Some(file) = self.newest_file.upgrade()
            && (&*file).stream_position()? < full
        {
            return Ok(file);
        }
        let beside = self.folders.iter().map(tempfile::tempfile_in).find(Result::is_ok);
        let file = Rc::new(beside.unwrap_or_else(|| tempfile::tempfile_in(temporary_folder()))?);
        self.newest_file = Rc::downgrade(&file);
        Ok(file)
    }

    /// Remembers the runs from `start` to `end` of a file, if there are any.
    fn queue(&mut self, file: Rc<File>, start: u64, end: u64) -> io::Result<()> {
        let bytes = &mut [0; HEAD_BYTES][..HEAD_BYTES.min((end - start) as usize)];
        if !bytes.is_empty() {
            file.read_exact_at(bytes, start)?;
            let (next, rest) =
                postcard::take_from_bytes::<Head>(bytes).map_err(io::Error::other)?;
            let offset = start + (bytes.len() - rest.len()) as u64;
            self.batches.insert(next.first, Batch { file, next, offset, end });
        }
        Ok(())
    }

    /// The run that starts with this row, if it is here.
    pub(crate) fn take(&mut self, first: u64) -> io::Result<Option<SortedRun>> {
        let Some(Batch { file, next, offset, end }) = self.batches.remove(&first) else {
            return Ok(None);
        };
        let mut lines = vec![0; next.len];
        file.read_exact_at(&mut lines, offset)?;
        self.waiting_bytes -= next.len as u64;
        self.queue(file, offset + next.len as u64, end)?;
        Ok(Some(SortedRun { first, tally: next.tally, lines }))
    }
}
