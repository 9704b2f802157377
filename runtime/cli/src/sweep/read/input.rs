//! Where rows come from, and which format a file is in.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::{io, thread};

use serde::de::IgnoredAny;
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::value::{Schema, TextArguments, listed};

use super::grid::Grid;
use super::json_rows;
use super::row::{Emit, Note, Row};
use super::source::Source;
use super::table::Table;
use super::unused::Unused;
use crate::normalize::quoted_non_finite;
use crate::terminal;

pub(crate) enum InputFormat {
    /// One row with nothing in it, for a grid to fill.
    None,
    Table(Box<Table>),
    JsonLines(Source),
    Json(Source),
}

pub(crate) struct RowSource {
    format: InputFormat,
    grid: Arc<Grid>,
    schema: Arc<Schema>,
    name: String,
    /// Counts the rows of a file, for the progress bar.
    count: Option<Box<dyn FnOnce() -> Option<u64> + Send>>,
}

impl RowSource {
    /// Reads as far as the header, and refuses a wrong one.
    pub(crate) fn open(
        path: Option<&Path>,
        comment: Option<char>,
        grid: Arc<Grid>,
        schema: Arc<Schema>,
    ) -> Result<Self> {
        let points = grid.points();
        let Some(path) = path else {
            let mut left = grid.fields_left(&schema);
            left.retain(|field| schema.is_required(field));
            if !left.is_empty() {
                let names = listed(left.iter().map(|field| field.name.as_str()));
                return Err(bad_input(format_args!("{schema}: give {names} with --grid or --set")));
            }
            let count = Some(Box::new(move || points) as _);
            return Ok(Self {
                format: InputFormat::None,
                grid,
                schema,
                name: String::new(),
                count,
            });
        };
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "stdin".into() } else { path.display().to_string() };
        let format = Source::open(path)
            .and_then(|source| InputFormat::of(source, path, comment, &schema, &grid))
            .map_err(|why| bad_input(format_args!("{name}: {why}")))?;
        let can_reread = !is_stdin && path.is_file();
        let again = (path.to_owned(), schema.clone(), grid.clone());
        let count = move || {
            let (path, schema, grid) = again;
            let mut rows = 0u64;
            let format =
                InputFormat::of(Source::open(&path).ok()?, &path, comment, &schema, &grid).ok()?;
            let count_row: &mut Emit = &mut |_| {
                rows += 1;
                ControlFlow::Continue(())
            };
            let counted = format.for_each(&schema, &grid, count_row, &mut |_| {});
            counted.ok().and_then(|()| rows.checked_mul(points?))
        };
        if let InputFormat::Table(table) = &format {
            let unused: Vec<_> = table.unused_columns().collect();
            Unused::new(&name, &schema).note(&unused, &table.fields_left(&schema));
        }
        Ok(Self { format, grid, schema, name, count: can_reread.then(|| Box::new(count) as _) })
    }

    pub(crate) fn has_unused_columns(&self) -> bool {
        matches!(&self.format, InputFormat::Table(table) if table.unused_columns().next().is_some())
    }

    pub(crate) fn columns(&self) -> Vec<String> {
        let own = match &self.format {
            InputFormat::None => Vec::new(),
            InputFormat::Table(table) => table.header().to_vec(),
            InputFormat::JsonLines(_) | InputFormat::Json(_) => {
                json_rows::columns(&self.schema, &self.grid)
            }
        };
        own.into_iter().chain(self.grid.names().cloned()).collect()
    }

    /// Tells `total` how many rows there are, from another thread, if that can be known.
    pub(crate) fn count_rows(&mut self, total: impl FnOnce(u64) + Send + 'static) {
        if let Some(count) = self.count.take() {
            let _ = thread::Builder::new().spawn(move || count().map(total));
        }
    }

    /// Emits every row, the bad ones too. An error means that the rest cannot be read.
    pub(crate) fn for_each(self, emit: &mut Emit) -> Result<()> {
        let mut last = None;
        let mut unused = Unused::new(&self.name, &self.schema);
        let expand: &mut Emit = &mut |row| {
            last = row.place;
            unused.note_those_of(&row);
            self.grid.expand(row, emit)
        };
        let note: &mut Note =
            &mut |remark| terminal::note(format_args!("note: {}: {remark}", self.name));
        let read = self.format.for_each(&self.schema, &self.grid, expand, note);
        let after = last.map(|place| format!(", after {place}")).unwrap_or_default();
        read.map_err(|why| bad_input(format_args!("{}{after}: {why}", self.name)))
    }
}

impl InputFormat {
    pub(crate) fn of(
        mut source: Source,
        path: &Path,
        comment: Option<char>,
        schema: &Schema,
        grid: &Grid,
    ) -> io::Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let mut first = source.peek_text()?;
        // Only its end tells a long row from a whole file, which a name ending in .json is taken for.
        if source.head[first.clone()].trim_ascii().starts_with(b"[") && extension != "json" {
            source.finish_line()?;
            first.end = source.head.len();
        }
        let first = source.head[first].trim_ascii().to_vec();
        if first.contains(&0) || first.starts_with(b"PK\x03\x04") {
            return Err(io::Error::other(
                "this is not text that wasmpi can read: save it as CSV or JSON, in UTF-8",
            ));
        }
        let is_json =
            serde_json::from_reader::<_, IgnoredAny>(quoted_non_finite(&first[..])).is_ok();
        let table = |source| Table::open(source, comment, schema, grid).map(Box::new);
        let format = match (extension.to_str(), first.first()) {
            (Some("csv" | "tsv"), _) => Self::Table(table(source)?),
            (_, None) => Self::JsonLines(source),
            // An array alone on its line is a whole file, unless rows follow or it can only be one.
            (extension, Some(b'[')) if is_json => {
                let is_list_of_rows =
                    matches!(first[1..].trim_ascii().first(), Some(b'{' | b'[' | b']'));
                let is_row = matches!(extension, Some("jsonl" | "ndjson"))
                    || (grid.fields_left(schema).len() > 1 && !is_list_of_rows)
                    || !source.peek_text()?.is_empty()
                    || (extension != Some("json")
                        && json_rows::is_only_one_row(&first, schema, grid));
                if is_row { Self::JsonLines(source) } else { Self::Json(source) }
            }
            (_, Some(b'{' | b'-' | b'0'..=b'9')) if is_json => Self::JsonLines(source),
            (Some("jsonl" | "ndjson"), _) if first.len() > 1 || is_json => Self::JsonLines(source),
            (Some("json"), _) | (_, Some(b'{' | b'[')) => Self::Json(source),
            _ => Self::Table(table(source)?),
        };
        if comment.is_some() && !first.is_empty() && !matches!(format, Self::Table(_)) {
            return Err(io::Error::other("--comment is for tables, and this is JSON"));
        }
        Ok(format)
    }

    pub(crate) fn for_each(
        self,
        schema: &Schema,
        grid: &Grid,
        emit: &mut Emit,
        note: &mut Note,
    ) -> io::Result<()> {
        match self {
            Self::None => {
                let fields_of_sole_struct = grid.gives_fields_of_sole_struct();
                let arguments = Ok(TextArguments { schema, fields_of_sole_struct, values: &[] });
                let _ = emit(Row { place: None, arguments, unused: &[], echo: &Vec::new });
                Ok(())
            }
            Self::Table(table) => table.for_each(schema, emit, note),
            Self::JsonLines(source) => {
                json_rows::Rows::new(schema, grid, &source, emit).of_lines(source)
            }
            Self::Json(source) => {
                json_rows::Rows::new(schema, grid, &source, emit).of_values(source)
            }
        }
    }
}
