//! Notes on rows that run, but perhaps not as their author meant. Each kind is noted once.

use std::mem::{Discriminant, discriminant};

use crate::sweep::read::row::Note;

#[derive(Clone)]
pub(super) enum Doubt {
    /// A row starts with `#`.
    MarkedRow,
    /// A line starts with `#` and has a row's number of cells, but does not fit the task.
    SkippedRow,
    /// A quoted cell goes on to this line, over what look like rows.
    QuotedRows {
        last_line: u64,
    },
    ShortRow {
        cells: usize,
        width: usize,
    },
    ShortLastRow {
        cells: usize,
        width: usize,
    },
    /// The point in this number may separate thousands.
    Thousands(String),
}

pub(super) struct Doubts<'a, 'n> {
    note: &'a mut Note<'n>,
    noted: Vec<Discriminant<Doubt>>,
}

impl<'a, 'n> Doubts<'a, 'n> {
    pub(super) fn new(note: &'a mut Note<'n>) -> Self {
        Self { note, noted: Vec::new() }
    }

    pub(super) fn raise(&mut self, line: u64, doubt: &Doubt) {
        if self.noted.contains(&discriminant(doubt)) {
            return;
        }
        self.noted.push(discriminant(doubt));
        let what = match doubt {
            Doubt::MarkedRow => {
                "starts with #, and runs as a row. --comment '#' skips such lines, and such a header".into()
            }
            Doubt::SkippedRow => {
                "starts with # and cannot be a call, so it is skipped, as are others like it".into()
            }
            Doubt::QuotedRows { last_line } => format!(
                "opens a quote that closes on line {last_line}, so those lines are one row. If \
                 they are several, remove the quotes"
            ),
            Doubt::ShortRow { cells, width } => format!(
                "has {cells} of the header's {width} cells. In it and in later short rows, the \
                 rest count as empty"
            ),
            Doubt::ShortLastRow { cells, width } => format!(
                "is the last row, and has {cells} of the header's {width} cells: the file may be \
                 cut off"
            ),
            Doubt::Thousands(number) => format!(
                "has {number:?}, whose point is read as a decimal point. If it separates \
                 thousands, write numbers without it"
            ),
        };
        (self.note)(&format!("line {line} {what}"));
    }
}
