//! The records under a header. A stray quote spoils its own line, and swallows no other.

use std::io;

use csv::ByteRecord;

use super::lines::{Lines, Position, starts_with};
use super::splitter::{Splitter, plain_cells};

/// A cursor, whose methods speak of the record that it last advanced to.
pub(super) struct TableRecords<'a> {
    pub(super) lines: &'a mut Lines,
    delimiter: u8,
    /// How many cells the header has.
    width: usize,
    splitter: Splitter,
    start: Position,
    second_line: Position,
    /// True if the record is one line, which opens a quote that is not properly closed.
    pub(super) has_stray_quote: bool,
    /// The line before which an open quote would end as the last stray one did. Knowing that keeps
    /// the time for a file full of them linear.
    stray_before: u64,
}

impl<'a> TableRecords<'a> {
    pub(super) fn new(lines: &'a mut Lines, delimiter: u8, width: usize) -> Self {
        Self {
            start: lines.position(),
            second_line: lines.position(),
            lines,
            delimiter,
            width,
            splitter: Splitter::new(delimiter),
            has_stray_quote: false,
            stray_before: 0,
        }
    }

    /// Reads the next record, or gives false at the end of the file. A line that is skipped is a
    /// record without cells, so that a long run of them need not be held.
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        let Some(start) = self.lines.pass_line()? else { return Ok(false) };
        (self.start, self.second_line) = (start, self.lines.position());
        if self.lines.is_skipped(start) {
            self.splitter.cells.clear();
            return Ok(true);
        }
        self.splitter.start(self.lines.since(start));
        self.has_stray_quote = self.splitter.is_open && !self.read_to_closing_quote()?;
        if self.has_stray_quote {
            self.give_back_later_lines();
            self.splitter.cells = plain_cells(self.text(), self.delimiter);
        }
        Ok(true)
    }

    /// Reads on to the end of an open quoted cell, and gives false if it has no proper end.
    fn read_to_closing_quote(&mut self) -> io::Result<bool> {
        if self.start.line < self.stray_before {
            return Ok(false);
        }
        while self.splitter.is_open {
            let line = self.lines.pass_line()?;
            if !line.is_some_and(|line| self.splitter.resume(self.lines.since(line))) {
                return Ok(false);
            }
        }
        Ok(!self.is_between_ditto_marks())
    }

    /// Whether its first and last lines are whole rows, each with a quote alone in a cell.
    fn is_between_ditto_marks(&self) -> bool {
        let is_ditto_row = |cells: ByteRecord| {
            cells.len() == self.width && cells.iter().any(|cell| cell.trim_ascii() == b"\"")
        };
        let mut lines = self.plain_lines();
        self.width > 1 && lines.next().into_iter().chain(lines.next_back()).all(is_ditto_row)
    }

    /// Ends the record with its first line, so that the others are read again.
    pub(super) fn give_back_later_lines(&mut self) {
        self.stray_before = self.stray_before.max(self.lines.position().line - 1);
        self.lines.go_to(self.second_line);
    }

    pub(super) fn line(&self) -> u64 {
        self.start.line
    }

    pub(super) fn last_line(&self) -> u64 {
        self.lines.position().line - 1
    }

    pub(super) fn cells(&self) -> &ByteRecord {
        &self.splitter.cells
    }

    pub(super) fn text(&self) -> &[u8] {
        self.lines.since(self.start)
    }

    /// Each of its lines as a record of its own, as if there were no quoting.
    pub(super) fn plain_lines(&self) -> impl DoubleEndedIterator<Item = ByteRecord> {
        let lines = self.text().split_inclusive(|byte| *byte == b'\n');
        lines.map(|line| plain_cells(line, self.delimiter))
    }

    /// Whether it starts with a `#` that is not a spreadsheet's, as in `#N/A` or `#DIV/0!`.
    pub(super) fn may_be_comment(&self) -> bool {
        let is_error_value = |cell: &[u8]| match cell.trim_ascii() {
            [b'#', name @ .., b'!' | b'?'] => {
                name.iter().all(|byte| byte.is_ascii_uppercase() || b"/0".contains(byte))
            }
            // `#N/A` in several languages.
            b"#NV" | [b'#', b'A'..=b'Z', b'/', b'A'..=b'Z'] => true,
            // A number that was too wide for its column.
            cell => {
                let is_row = self.width > 1 && self.cells().len() == self.width;
                is_row && cell.len() > 2 && cell.iter().all(|byte| *byte == b'#')
            }
        };
        starts_with(self.text(), "#") && !self.cells().get(0).is_some_and(is_error_value)
    }
}
