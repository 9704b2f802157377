//! An output that holds only whole rows, even if the disk fills. Half a number would still parse.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use wasmpi_core::error::Result;
use wasmpi_core::text::units::KIB;

use crate::files;

const BUFFER_BYTES: usize = 64 * KIB;

pub(crate) struct RowFile {
    file: File,
    /// What errors call it.
    name: String,
    buffer: Vec<u8>,
    /// Where each row in the buffer ends.
    ends: Vec<usize>,
}

impl RowFile {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        Ok(Self::new(files::create(path)?, path.display().to_string()))
    }

    pub(crate) fn stdout() -> io::Result<Self> {
        Ok(Self::new(files::stdout()?, "stdout".into()))
    }

    pub(crate) fn new(file: File, name: String) -> Self {
        Self { file, name, buffer: Vec::new(), ends: Vec::new() }
    }

    /// Adds one or more rows, which will be written whole or not at all.
    pub(crate) fn add(&mut self, rows: &[u8]) -> io::Result<()> {
        if self.buffer.len() + rows.len() > BUFFER_BYTES {
            self.flush()?;
        }
        if rows.len() > BUFFER_BYTES {
            return self.write(rows, &[]);
        }
        self.buffer.extend_from_slice(rows);
        self.ends.push(self.buffer.len());
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        let written = self.write(&self.buffer, &self.ends);
        self.buffer.clear();
        self.ends.clear();
        written
    }

    fn write(&self, rows: &[u8], ends: &[usize]) -> io::Result<()> {
        let mut out = Counted { file: &self.file, written: 0 };
        out.write_all(rows).map_err(|error| {
            let whole = ends.iter().rfind(|end| **end <= out.written).unwrap_or(&0);
            // A pipe or a device cannot be cut, and the first error is the one that matters.
            let _ = self.cut_off((out.written - whole) as u64);
            io::Error::new(error.kind(), format!("{}: {error}", self.name))
        })
    }

    /// Takes back the last bytes written, unless another process has appended to them.
    fn cut_off(&self, bytes: u64) -> io::Result<()> {
        let end = (&self.file).stream_position()?;
        if end == self.file.metadata()?.len() {
            self.file.set_len((&self.file).seek(io::SeekFrom::Current(-(bytes as i64)))?)?;
        }
        Ok(())
    }
}

impl Drop for RowFile {
    fn drop(&mut self) {
        let _ = self.flush();
    }
}

struct Counted<'a> {
    file: &'a File,
    written: usize,
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|written| self.written += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
