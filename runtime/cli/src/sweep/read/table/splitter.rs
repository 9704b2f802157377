//! Splits lines into cells. A quoted cell may go on over several.

use csv::ByteRecord;
use csv_core::{ReadFieldResult, ReaderBuilder, Terminator};

/// The delimiter that stands for a run of spaces.
pub(super) const SPACES: u8 = b' ';

pub(super) struct Splitter {
    delimiter: u8,
    parser: csv_core::Reader,
    /// The cell that is being read.
    cell: Vec<u8>,
    pub(super) cells: ByteRecord,
    /// True if the last line ended inside quotes, so that `cells` is not whole.
    pub(super) is_open: bool,
}

impl Splitter {
    pub(super) fn new(delimiter: u8) -> Self {
        let parser =
            ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build();
        Self { delimiter, parser, cell: Vec::new(), cells: ByteRecord::new(), is_open: false }
    }

    /// Begins a record with a line that is not blank.
    pub(super) fn start(&mut self, line: &[u8]) {
        if self.is_open {
            self.parser.reset();
            self.cell.clear();
        }
        self.cells.clear();
        self.split(line);
    }

    /// Goes on with an open record. False if the line ends the quotes in the middle of a cell,
    /// which no program writes: the first quote was then a stray one.
    pub(super) fn resume(&mut self, line: &[u8]) -> bool {
        let mut rest = line;
        while let Some(quote) = memchr::memchr(b'"', rest) {
            rest = &rest[quote + 1..];
            if let Some(after_pair) = rest.strip_prefix(b"\"") {
                rest = after_pair;
                continue;
            }
            let next = rest.iter().find(|byte| **byte != b' ' || self.delimiter == SPACES);
            if next.is_some_and(|byte| ![self.delimiter, b'\n'].contains(byte)) {
                return false;
            }
            break;
        }
        self.split(line);
        true
    }

    fn split(&mut self, mut line: &[u8]) {
        let mut piece = [0; 256];
        self.is_open = true;
        while !line.is_empty() {
            let (result, read, written) = self.parser.read_field(line, &mut piece);
            line = &line[read..];
            self.cell.extend_from_slice(&piece[..written]);
            if let ReadFieldResult::Field { record_end } = result {
                let is_gap = self.delimiter == SPACES && self.cell.is_empty() && read == 1;
                if !is_gap {
                    self.cells.push_field(&self.cell);
                }
                self.cell.clear();
                self.is_open = !record_end;
            }
        }
    }
}

/// The cells of one line, with quotes taken for ordinary text.
pub(super) fn plain_cells(line: &[u8], delimiter: u8) -> ByteRecord {
    let cells = line.strip_suffix(b"\n").unwrap_or(line).split(|byte| *byte == delimiter);
    cells.filter(|cell| delimiter != SPACES || !cell.is_empty()).collect()
}
