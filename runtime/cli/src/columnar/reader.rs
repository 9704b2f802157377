//! A Parquet file's rows, as its decoder gives them.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;

use wasmpi_core::os::process::own_program;
use wasmpi_core::text::units::{self, KIB};
use wasmpi_core::value::Schema;

use super::decoder::{self, Frame, Outline};
use super::footer::SweepFacts;
use super::parts;

/// A Parquet file that has been looked at.
pub(crate) struct ParquetFile {
    file: File,
    /// Its types, with a parameter for each column.
    pub(crate) schema: Arc<Schema>,
    pub(crate) rows: u64,
    pub(crate) sweep: Option<SweepFacts>,
}

impl ParquetFile {
    /// Whether a path names one. Only a plain file is looked into, since that would use up a pipe.
    pub(crate) fn is_at(path: &Path) -> bool {
        let mut head = [0; 8];
        let mut read_head = || File::open(path).and_then(|mut file| file.read_exact(&mut head));
        super::is_named(path) || path.is_file() && read_head().is_ok() && super::starts(&head)
    }

    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other(
                "Parquet has to be one plain file, and no folder or pipe",
            ));
        }
        let file = File::open(path)?;
        let (_, Outline { signature, rows, sweep }) = ParquetRows::start(&file, None, &[])?;
        let schema = Arc::new(Schema::new(signature).map_err(io::Error::other)?);
        Ok(Self { file, schema, rows, sweep })
    }

    /// Begins to read the columns at these positions, and refuses what is wrong with them as a whole.
    pub(crate) fn read(&self, columns: &[usize]) -> io::Result<ParquetRows> {
        let (rows, now) = ParquetRows::start(&self.file, Some(self.schema.clone()), columns)?;
        match (&now.signature, now.rows) == (self.schema.signature(), self.rows) {
            true => Ok(rows),
            false => Err(io::Error::other("it is being written: wait until it is complete")),
        }
    }
}

/// The rows of some columns. Dropping it ends their decoder.
pub(crate) struct ParquetRows {
    decoder: Child,
    frames: BufReader<ChildStdout>,
    frame: Vec<u8>,
    schema: Option<Arc<Schema>>,
    /// The column that the decoder has last worked on.
    column: Option<usize>,
}

impl ParquetRows {
    fn start(
        file: &File,
        schema: Option<Arc<Schema>>,
        columns: &[usize],
    ) -> io::Result<(Self, Outline)> {
        let mut command = Command::new(own_program()?);
        command.arg0("wasmpi").arg(decoder::MODE).args(columns.iter().map(usize::to_string));
        // In a group of its own, so that Ctrl-C is not taken for damage.
        command
            .process_group(0)
            .stdin(file.try_clone()?)
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut decoder = command.spawn()?;
        let frames =
            BufReader::with_capacity(64 * KIB, decoder.stdout.take().expect("it is piped"));
        let mut rows = Self { decoder, frames, frame: Vec::new(), schema, column: None };
        let (Frame::Outline(outline), _) = rows.next_frame()? else {
            return Err(io::Error::other("its decoder has not described it"));
        };
        Ok((rows, outline))
    }

    /// The next row's cells, in postcard.
    pub(crate) fn next(&mut self) -> io::Result<Option<Vec<&[u8]>>> {
        let (frame, cells) = self.next_frame()?;
        Ok(matches!(frame, Frame::Row).then(|| parts(&self.frame[cells..]).collect()))
    }

    /// The next frame that is neither news nor a failure, and where what follows it starts.
    fn next_frame(&mut self) -> io::Result<(Frame, usize)> {
        let why = loop {
            if self.receive().is_err() {
                break format!(
                    "decoding it takes more than the {} of memory that it may, or than `ulimit` leaves: it is \
                     damaged, or has to be saved with smaller pages and row groups",
                    units::size(decoder::MEMORY_BYTES)
                );
            }
            match postcard::take_from_bytes(&self.frame).map_err(io::Error::other)? {
                (Frame::Decoding(column), _) => self.column = Some(column),
                (Frame::Failed(why), _) => break why,
                (frame, rest) => return Ok((frame, self.frame.len() - rest.len())),
            }
        };
        let name =
            self.schema.as_ref().zip(self.column).and_then(|(schema, at)| schema.params().get(at));
        Err(io::Error::other(
            name.map(|column| format!("column `{}`: ", column.name)).unwrap_or_default() + &why,
        ))
    }

    fn receive(&mut self) -> io::Result<()> {
        let mut len = [0; 4];
        self.frames.read_exact(&mut len)?;
        let len = u32::from_le_bytes(len) as usize;
        self.frame.clear();
        self.frame.try_reserve(len)?;
        self.frame.resize(len, 0);
        self.frames.read_exact(&mut self.frame)
    }
}

impl Drop for ParquetRows {
    fn drop(&mut self) {
        let _ = self.decoder.kill().and_then(|()| self.decoder.wait());
    }
}
