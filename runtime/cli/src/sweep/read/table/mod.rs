//! Rows of a CSV or TSV file, as spreadsheets and scripts really save them.

mod candidates;
mod decimals;
mod doubts;
mod header;
mod lines;
mod records;
mod row_names;
mod search;
mod splitter;

use std::io;

use csv::ByteRecord;
use wasmpi_abi::Type;
use wasmpi_core::text::units::MIB;
use wasmpi_core::value::{Schema, Text, TextArguments};

use super::grid::Grid;
use super::row::{Emit, Note, Row, RowPosition};
use super::source::Source;
use crate::columns::Columns;
use decimals::Decimals;
use doubts::{Doubt, Doubts};
use header::Header;
use lines::Lines;
use records::TableRecords;

/// How much of a file is searched for its decimal mark and for row names, before the first row is read.
const LOOK_AHEAD_BYTES: usize = MIB;

const STRAY_QUOTE: &str = "a quote opens here and is not closed at the end of a cell: remove it, \
                           or put quotes around the cell and write its own as \"\"";
const EMPTY_ROW: &str =
    "every cell is empty: delete the row, or fill one in if it is meant as a call";

pub(crate) struct Table {
    /// The file's lines, from the first after the header.
    lines: Lines,
    header: Header,
    has_row_names: bool,
    /// True for a plain file, in which reading ahead cannot block.
    is_file: bool,
}

fn lossy<'a>(cells: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
    cells.into_iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()
}

impl Table {
    /// Reads as far as the header. Lines that start with `comment` are skipped.
    pub(crate) fn open(
        source: Source,
        comment: Option<char>,
        schema: &Schema,
        grid: &Grid,
    ) -> io::Result<Self> {
        let is_file = source.is_file;
        let mut lines = Lines::new(source, comment);
        let header =
            search::find_header(&mut lines, schema, grid).map_err(|why| match comment {
                Some(mark) => io::Error::other(format!(
                    "{why}. --comment also skips a header that starts with {mark}"
                )),
                None => why,
            })?;
        lines.forget_earlier();
        let has_row_names = row_names::has_row_names(&mut lines, &header, schema);
        let header = if has_row_names { header.with_row_names() } else { header };
        Ok(Self { lines, header, has_row_names, is_file })
    }

    pub(crate) fn header(&self) -> &[String] {
        &self.header.names
    }

    pub(crate) fn columns(&self) -> &Columns {
        &self.header.columns
    }

    /// What the top of a file shows of its decimal mark, so that the first rows are read in the
    /// light of later ones.
    fn decimals(&mut self, schema: &Schema) -> Decimals {
        let Self { lines, header, is_file, .. } = self;
        let body = lines.position();
        let mut decimals = Decimals::new(header.delimiter);
        let mut records = TableRecords::new(lines, header.delimiter, header.names.len());
        while *is_file
            && records.lines.since(body).len() < LOOK_AHEAD_BYTES
            && records.advance().unwrap_or(false)
        {
            let _ = header.cells(records.cells(), schema, &mut decimals);
        }
        lines.go_to(body);
        decimals.doubtful = None;
        decimals
    }

    pub(crate) fn for_each(
        mut self,
        schema: &Schema,
        emit: &mut Emit,
        note: &mut Note,
    ) -> io::Result<()> {
        if self.has_row_names {
            note(
                "the rows have one cell more than the header, so their first is taken for a row's \
                 name, as R writes it",
            );
        }
        let mut decimals = self.decimals(schema);
        let mut doubts = Doubts::new(note);
        let header = &self.header;
        let width = self.header.named_width();
        let mut records = TableRecords::new(&mut self.lines, header.delimiter, header.names.len());
        // Spreadsheets leave rows of empty cells, and so does pandas for a row of missing values.
        let takes_empty_rows = !header.columns.matched.is_empty()
            && header
                .fields(schema)
                .all(|field| !schema.is_required(field) || *schema.get(field.ty) == Type::String);
        // The line and the cells of the row before, if it was short.
        let mut short = None;
        while {
            records.lines.forget_earlier();
            records.advance()?
        } {
            let record = records.cells();
            let line = records.line();
            if record.is_empty() {
                continue;
            }
            let fits = |cells: &_| header.fits(cells, schema, &decimals);
            let is_empty = record.iter().all(|cell| cell.trim_ascii().is_empty());
            let is_line_of_spaces = record.len() == 1 && !record[0].is_empty();
            if is_empty && records.last_line() == line && (is_line_of_spaces || !takes_empty_rows) {
                continue;
            }
            if records.may_be_comment() {
                if records.has_stray_quote || !fits(record) {
                    if width > 1 && record.len() == width {
                        doubts.raise(line, &Doubt::SkippedRow);
                    }
                    records.give_back_later_lines();
                    continue;
                }
                doubts.raise(line, &Doubt::MarkedRow);
            }
            if records.last_line() > line {
                let is_row = |line: ByteRecord| line.len() > 1 && fits(&line);
                let mut lines = records.plain_lines();
                // Delimiters in quotes, which are the usual reason for one, add to the first's cells.
                let is_whole = |first: ByteRecord| first.len() >= width || is_row(first);
                if lines.next().is_some_and(is_whole) && lines.any(is_row) {
                    doubts.raise(line, &Doubt::QuotedRows { last_line: records.last_line() });
                }
            }
            let is_short = record.len() < width && header.delimiter != splitter::SPACES;
            let earlier = std::mem::replace(&mut short, is_short.then_some((line, record.len())));
            if let Some((line, cells)) = earlier {
                doubts.raise(line, &Doubt::ShortRow { cells, width });
            }
            let cells = match records.has_stray_quote {
                true => Err(STRAY_QUOTE.into()),
                false if is_empty && record.len() > 1 => Err(EMPTY_ROW.into()),
                false => header.cells(record, schema, &mut decimals),
            };
            if let Some(number) = decimals.doubtful.take() {
                doubts.raise(line, &Doubt::Thousands(number));
            }
            let texts = cells.iter().flatten().map(|cell| Text::Cell(cell));
            let values: Vec<_> = header.fields(schema).zip(texts).collect();
            let fields_of_sole_struct = header.columns.fields_of_sole_struct;
            let arguments = TextArguments { schema, fields_of_sole_struct, values: &values };
            let row = Row {
                place: Some(RowPosition::Line(line)),
                arguments: cells.as_ref().map(|_| arguments).map_err(String::clone),
                unused: &[],
                stored: &[],
                echo: &|| {
                    let mut cells = lossy(record.iter().take(header.names.len()));
                    cells.resize(header.names.len(), String::new());
                    cells
                },
            };
            if emit(row).is_break() {
                return Ok(());
            }
        }
        if let Some((line, cells)) = short {
            doubts.raise(line, &Doubt::ShortLastRow { cells, width });
        }
        Ok(())
    }
}
