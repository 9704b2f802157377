//! The text of an input file.

use std::fs::File;
use std::io::{self, BufRead, Cursor, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use wasmpi_core::task::limits;
use wasmpi_core::text::units::{self, MIB};

use crate::normalize::{decode_text, unix_lines};

/// How much of a file is read to find its format and its header.
const HEAD_BYTES: usize = MIB;

/// A file whose start can be looked at and then read again.
pub(crate) struct Source {
    pub(crate) head: Vec<u8>,
    /// True for a plain file, in which reading ahead cannot block.
    pub(crate) is_file: bool,
    pub(crate) meter: Meter,
    head_limit: usize,
    rest: Box<dyn BufRead + Send>,
}

impl Source {
    /// Opens a file, or stdin for `-`.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::new(io::stdin(), false));
        }
        Ok(Self::new(File::open(path)?, path.is_file()))
    }

    pub(crate) fn new(bytes: impl Read + Send + 'static, is_file: bool) -> Self {
        let meter = Meter::default();
        let rest = Box::new(unix_lines(Metered(decode_text(bytes), meter.clone())));
        Self { head: Vec::new(), is_file, meter, head_limit: HEAD_BYTES, rest }
    }

    /// Adds a line to `head`, and waits for no more than that. False if there is none.
    pub(crate) fn peek_line(&mut self) -> io::Result<bool> {
        let room = self.head_limit.saturating_sub(self.head.len()) as u64;
        Ok((&mut self.rest).take(room).read_until(b'\n', &mut self.head)? > 0)
    }

    /// Where the next line that is not blank lies in `head`.
    pub(crate) fn peek_text(&mut self) -> io::Result<Range<usize>> {
        loop {
            let start = self.head.len();
            if !self.peek_line()? || !self.head[start..].trim_ascii().is_empty() {
                return Ok(start..self.head.len());
            }
        }
    }

    /// Reads to the end of the last line, if that could be a row, and leaves room to look at the next.
    pub(crate) fn finish_line(&mut self) -> io::Result<()> {
        if !self.head.ends_with(b"\n") {
            self.head_limit = limits::ROW_BYTES;
            self.peek_line()?;
        }
        self.head_limit = self.head.len() + HEAD_BYTES / 2;
        Ok(())
    }

    pub(crate) fn rewound(self) -> impl BufRead + Send {
        Cursor::new(self.head).chain(self.rest)
    }
}

/// A count of the text since the last row, so that no parser can be made to hold a whole file as
/// one.
#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<AtomicUsize>);

impl Meter {
    pub(crate) fn note_row(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

struct Metered<R>(R, Meter);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(text, Meter(since_row)) = self;
        // Parsers read ahead, and that must not count against a row.
        if since_row.load(Ordering::Relaxed) > limits::ROW_BYTES + HEAD_BYTES {
            return Err(io::Error::other(format!(
                "a row may take at most {}: see that its quotes and brackets are closed, or give \
                 the large value with --set NAME=@FILE",
                units::size(limits::ROW_BYTES)
            )));
        }
        text.read(buffer).inspect(|read| _ = since_row.fetch_add(*read, Ordering::Relaxed))
    }
}
