//! Lines that might be a table's header, until the first row shows which one is.
//!
//! A line that starts with `#` may be numpy's header or a mere comment, and one that is split by
//! spaces may be a title.

use std::io;

use csv::ByteRecord;
use wasmpi_core::value::Schema;

use super::decimals::Decimals;
use super::header::Header;
use super::lines::Position;

/// How many different candidates are kept. Past that the earliest is dropped.
const MAX_CANDIDATES: usize = 16;

pub(super) struct Candidate {
    pub(super) header: Header,
    /// Where the line after it starts.
    pub(super) end: Position,
    pub(super) is_comment: bool,
}

impl Candidate {
    fn takes_same_columns(&self, other: &Self) -> bool {
        self.header.columns.matched == other.header.columns.matched
    }

    /// Whether a record would be a row under this header, or at least a bad one with a number in it.
    fn has_row(&self, record: &ByteRecord, schema: &Schema) -> bool {
        let decimals = Decimals::new(self.header.delimiter);
        let fits = |header: &Header| header.fits(record, schema, &decimals);
        let is_number =
            |cell: &[u8]| str::from_utf8(cell).is_ok_and(|text| text.trim().parse::<f64>().is_ok());
        fits(&self.header)
            || fits(&self.header.with_row_names())
            || (record.len() == self.header.names.len() && record.iter().any(is_number))
    }
}

#[derive(Default)]
pub(super) struct Candidates(Vec<Candidate>);

impl Candidates {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, new: Candidate) {
        let shape = |of: &Candidate| (of.header.delimiter, of.header.names.len(), of.is_comment);
        if !self.0.iter().any(|old| shape(old) == shape(&new) && old.takes_same_columns(&new)) {
            self.0.drain(..usize::from(self.0.len() == MAX_CANDIDATES));
            self.0.push(new);
        }
    }

    /// The likeliest header of a line, if it is a row under any. `readings` are that line's cells
    /// as each delimiter splits it. It fails if two comments are as likely and mean different things.
    pub(super) fn best_for<'r>(
        &self,
        readings: impl Iterator<Item = (u8, &'r ByteRecord)>,
        schema: &Schema,
    ) -> io::Result<Option<&Candidate>> {
        let mut ranked = Vec::new();
        for (delimiter, record) in readings {
            for candidate in &self.0 {
                let Header { names, columns, .. } = &candidate.header;
                if candidate.header.delimiter == delimiter && candidate.has_row(record, schema) {
                    let is_as_wide = names.len() == record.len();
                    let rank = (is_as_wide, !candidate.is_comment, columns.matched.len());
                    ranked.push((rank, candidate));
                }
            }
        }
        let Some((top, best)) = ranked.iter().max_by_key(|(rank, _)| rank) else { return Ok(None) };
        let is_rival =
            |(rank, other): &&(_, &Candidate)| rank == top && !other.takes_same_columns(best);
        match ranked.iter().find(is_rival).filter(|_| best.is_comment) {
            Some((_, rival)) => Err(io::Error::other(format!(
                "lines {} and {} could each be the header, and order the columns differently: \
                 take the # off the one that is",
                rival.end.line - 1,
                best.end.line - 1
            ))),
            None => Ok(Some(best)),
        }
    }

    /// The candidate that names the most arguments, for a table in which no line has been a row.
    pub(super) fn into_fullest(self) -> Option<Candidate> {
        self.0.into_iter().max_by_key(|candidate| candidate.header.columns.matched.len())
    }
}
