//! Finds a table's header and delimiter, among titles and comments.

use std::io;

use csv::ByteRecord;
use wasmpi_core::text::units::{self, MIB};
use wasmpi_core::value::{Schema, listed};

use super::candidates::{Candidate, Candidates};
use super::header::Header;
use super::lines::{Lines, Position, starts_with};
use super::splitter::{SPACES, Splitter};
use crate::columns::Columns;
use crate::sweep::read::grid::Grid;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many lines are searched for the header, not counting those that start with `#`.
const HEADER_LINES: usize = 100;
const HEADER_BYTES: usize = MIB;

/// Finds the header, which is the first record that names what the task needs, and leaves `lines`
/// after it.
pub(super) fn find_header(lines: &mut Lines, schema: &Schema, grid: &Grid) -> io::Result<Header> {
    let top = lines.position();
    let mut search = Search { schema, grid, nearest: None };
    let mut found = search.run(lines, &DELIMITERS)?;
    let nearest = search.nearest.take();
    // Only as a last resort, since any title or name may hold spaces.
    if found.is_none() {
        lines.go_to(top);
        found = search.run(lines, &[SPACES])?;
    }
    if let Some((header, end)) = found {
        grid.check_columns(schema, &header.columns).map_err(io::Error::other)?;
        lines.go_to(end);
        return Ok(header);
    }
    let matches = |header: &Header| header.columns.matched.len();
    let nearest = match (nearest, search.nearest.take()) {
        (Some(uncut), Some(spaced))
            if uncut.names.len() == 1 && matches(&spaced) > matches(&uncut) =>
        {
            spaced
        }
        (Some(nearest), _) => nearest,
        (None, _) => {
            return Err(io::Error::other(
                "it is empty: it needs a header that names the arguments",
            ));
        }
    };
    let names = listed(nearest.names.iter().map(String::as_str));
    if search.is_complete(&nearest) {
        return Err(io::Error::other(format!(
            "{schema}: spaces split the header into {names:.200}, and no row has such cells"
        )));
    }
    let all = || listed(nearest.columns.fields(schema).iter().map(|field| field.name.as_str()));
    Err(io::Error::other(format!(
        "{schema}: the header has no column for {}. It has {names:.200}. --set NAME=VALUE can stand for one",
        grid.missing(schema, &nearest.columns).unwrap_or_else(all),
    )))
}

struct Search<'a> {
    schema: &'a Schema,
    grid: &'a Grid,
    /// What came closest to being the header, for the message if none is.
    nearest: Option<Header>,
}

impl Search<'_> {
    /// Searches with these delimiters, and gives the header and where it ends.
    fn run(
        &mut self,
        lines: &mut Lines,
        delimiters: &[u8],
    ) -> io::Result<Option<(Header, Position)>> {
        let mut readings: Vec<_> = delimiters.iter().copied().map(Reading::new).collect();
        let mut held = Candidates::default();
        let mut counted = 0;
        while counted < HEADER_LINES
            && let Some(start) = lines.pass_line()?
        {
            if lines.is_skipped(start) {
                continue;
            }
            let line = lines.since(start);
            let end = lines.position();
            if line.len() > HEADER_BYTES {
                if !held.is_empty() || self.nearest.is_some() {
                    break;
                }
                let limit = units::size(HEADER_BYTES);
                return Err(io::Error::other(format!("a header may take at most {limit}")));
            }
            let is_comment = starts_with(line, "#");
            let is_doubtful = is_comment || delimiters == [SPACES];
            counted += usize::from(!is_comment);
            readings.iter_mut().for_each(|reading| reading.take(line));
            let splits = readings
                .iter()
                .filter(|_| !is_comment)
                .flat_map(|reading| reading.records().map(|record| (reading.delimiter, record)));
            let row_of = held.best_for(splits, self.schema);
            // A row of text may happen to hold some of the names.
            let least_matches = match &row_of {
                Ok(Some(candidate)) => candidate.header.columns.matched.len(),
                _ => usize::from(!held.is_empty()),
            };
            let header = match self.best_header(&readings) {
                Err(_) if is_doubtful || !matches!(row_of, Ok(None)) => None,
                header => header?.filter(|header| header.columns.matched.len() >= least_matches),
            };
            match header {
                Some(header) if !is_doubtful || header.columns.matched.is_empty() => {
                    return Ok(Some((header, end)));
                }
                Some(header) => held.add(Candidate { header, end, is_comment }),
                None => {
                    if let Some(Candidate { header, end, .. }) = row_of? {
                        return Ok(Some((header.clone(), *end)));
                    }
                }
            }
        }
        // Spaces split prose too, so they need a row as proof unless there are only comments.
        let fullest = held.into_fullest().filter(|_| delimiters != [SPACES] || counted == 0);
        Ok(fullest.map(|Candidate { header, end, .. }| (header, end)))
    }

    /// Of the records that end with the last line, the best that names all that is needed.
    fn best_header(&mut self, readings: &[Reading]) -> io::Result<Option<Header>> {
        let rank = |header: &Header| (header.columns.matched.len(), header.names.len());
        let mut best = None;
        for reading in readings {
            for record in reading.records() {
                let Some(header) = self.as_header(record, reading.delimiter)? else { continue };
                if self.is_complete(&header) && best.as_ref().map(rank) < Some(rank(&header)) {
                    best = Some(header.clone());
                }
                if self.nearest.as_ref().map(rank) < Some(rank(&header)) {
                    self.nearest = Some(header);
                }
            }
        }
        Ok(best)
    }

    fn is_complete(&self, header: &Header) -> bool {
        self.grid.missing(self.schema, &header.columns).is_none()
            && (!header.columns.matched.is_empty() || self.grid.fields_left(self.schema).is_empty())
    }

    /// A record taken as a header, or `None` if every cell is blank.
    fn as_header(&self, record: &ByteRecord, delimiter: u8) -> io::Result<Option<Header>> {
        let has_mark = delimiter == SPACES && matches!(record.get(0), Some(b"#" | b"%"));
        let names = super::lossy(record.iter().skip(has_mark.into()));
        if names.iter().all(|name| name.trim().is_empty()) {
            return Ok(None);
        }
        // Split at the wrong character, `a,b` would pass for the name `a_b`.
        let whole: Vec<_> = names
            .iter()
            .map(|name| if name.bytes().any(|b| DELIMITERS.contains(&b)) { "" } else { name })
            .collect();
        let columns = Columns::of(self.schema, &whole)
            .map_err(|why| io::Error::other(format!("in the header, {why}")))?;
        Ok(Some(Header { delimiter, names, columns }))
    }
}

/// The top of a file as one delimiter splits it. A name may hold a line break, but a title may
/// also leave a quote open, so each line is tried both ways.
struct Reading {
    delimiter: u8,
    /// The last line, as a record of its own.
    alone: Splitter,
    /// The record that an earlier line left open, with its length so far.
    continued: Option<(Splitter, usize)>,
}

impl Reading {
    fn new(delimiter: u8) -> Self {
        Self { delimiter, alone: Splitter::new(delimiter), continued: None }
    }

    fn take(&mut self, line: &[u8]) {
        self.continued.take_if(|(splitter, _)| !splitter.is_open);
        if self.continued.is_none() && self.alone.is_open {
            let open = std::mem::replace(&mut self.alone, Splitter::new(self.delimiter));
            self.continued = Some((open, 0));
        }
        self.continued.take_if(|(splitter, len)| {
            *len += line.len();
            *len > HEADER_BYTES || !splitter.resume(line)
        });
        self.alone.start(line);
    }

    /// The records that end with the last line.
    fn records(&self) -> impl Iterator<Item = &ByteRecord> {
        let splitters = self.continued.iter().map(|(splitter, _)| splitter).chain([&self.alone]);
        splitters.filter(|splitter| !splitter.is_open).map(|splitter| &splitter.cells)
    }
}
