//! Where rows come from, and which format a file is in.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use serde::de::IgnoredAny;
use wasmpi_abi::Field;
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::value::{Schema, TextArguments, listed};

use super::echo::{InputColumn, Typing};
use super::grid::Grid;
use super::json_rows;
use super::parquet_rows::ParquetInput;
use super::row::{Emit, Note, Row};
use super::source::Source;
use super::table::Table;
use super::unused::Unused;
use crate::columnar::{self, reader::ParquetFile};
use crate::columns::Columns;
use crate::normalize::quoted_non_finite;
use crate::terminal;

pub(crate) enum InputFormat {
    /// One row with nothing in it, for a grid to fill.
    None,
    Table(Box<Table>),
    JsonLines(Source),
    Json(Source),
    Parquet(Box<ParquetInput>),
}

pub(crate) type RowCounter = Box<dyn FnOnce() -> Option<u64> + Send>;

pub(crate) struct RowSource {
    format: InputFormat,
    grid: Arc<Grid>,
    schema: Arc<Schema>,
    name: String,
    count: Option<RowCounter>,
}

impl RowSource {
    /// Reads as far as the header, and refuses a wrong one. `is_echoed` is true if the output repeats the input.
    pub(crate) fn open(
        path: Option<&Path>,
        comment: Option<char>,
        is_echoed: bool,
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
        let format = match ParquetFile::is_at(path) {
            true if comment.is_some() => {
                Err(io::Error::other("--comment is for text, and this is Parquet"))
            }
            true => ParquetInput::open(path, is_echoed, &schema, &grid)
                .map(|input| InputFormat::Parquet(input.into())),
            false => Source::open(path)
                .and_then(|source| InputFormat::of(source, path, comment, &schema, &grid)),
        };
        let format = format.map_err(|why| bad_input(format_args!("{name}: {why}")))?;
        let stated_rows =
            if let InputFormat::Parquet(input) = &format { Some(input.file.rows) } else { None };
        let can_reread = !is_stdin && path.is_file();
        let again = (path.to_owned(), schema.clone(), grid.clone());
        let count = move || {
            if let Some(rows) = stated_rows {
                return rows.checked_mul(points?);
            }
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
        if let Some((_, columns)) = format.header() {
            let unused = format.unused_columns(&schema);
            let unused: Vec<_> = unused.iter().map(String::as_str).collect();
            Unused::new(&name, &schema).note(&unused, &columns.fields_left(&schema));
        }
        Ok(Self { format, grid, schema, name, count: can_reread.then(|| Box::new(count) as _) })
    }

    pub(crate) fn has_unused_columns(&self) -> bool {
        !self.format.unused_columns(&self.schema).is_empty()
    }

    pub(crate) fn columns(&self) -> Vec<InputColumn> {
        let given = |field: &Field| Typing::Task(self.schema.clone(), field.clone());
        let column = |name: &str, typing| InputColumn { name: name.into(), typing };
        let own = match &self.format {
            InputFormat::None => Vec::new(),
            InputFormat::Table(table) => {
                let typing =
                    |at| table.columns().field_of(&self.schema, at).map_or(Typing::None, given);
                table
                    .header()
                    .iter()
                    .enumerate()
                    .map(|(at, name)| column(name, typing(at)))
                    .collect()
            }
            InputFormat::JsonLines(_) | InputFormat::Json(_) => {
                let fields = json_rows::columns(&self.schema, &self.grid);
                fields.iter().map(|field| column(&field.name, given(field))).collect()
            }
            InputFormat::Parquet(input) => {
                let types = &input.file.schema;
                types
                    .params()
                    .iter()
                    .map(|own| column(&own.name, Typing::File(types.clone(), own.ty)))
                    .collect()
            }
        };
        own.into_iter().chain(self.grid.columns(&self.schema)).collect()
    }

    /// The means to count its rows, if they can be. That may read the whole file.
    pub(crate) fn take_counter(&mut self) -> Option<RowCounter> {
        self.count.take()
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
    /// The names of a table's columns, and what they give.
    fn header(&self) -> Option<(Vec<String>, &Columns)> {
        match self {
            Self::Table(table) => Some((table.header().to_vec(), table.columns())),
            Self::Parquet(input) => Some((input.names(), &input.columns)),
            _ => None,
        }
    }

    /// The names of a table's columns that the task does not take, apart from a frame's index.
    fn unused_columns(&self, schema: &Schema) -> Vec<String> {
        let Some((names, columns)) = self.header() else { return Vec::new() };
        let unused =
            names.iter().enumerate().filter(|(at, _)| columns.field_of(schema, *at).is_none());
        let unused = unused.map(|(_, name)| name.trim().to_owned());
        unused.filter(|name| !name.is_empty() && !name.starts_with("__index_level_")).collect()
    }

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
        if columnar::starts(&first) {
            return Err(io::Error::other("Parquet cannot be read from a pipe: name its file"));
        }
        if first.starts_with(crate::npy::MAGIC) {
            return Err(io::Error::other(
                "an array has no named columns: save a table, or give it whole with --set NAME=@FILE",
            ));
        }
        if first.contains(&0) || first.starts_with(b"PK\x03\x04") {
            return Err(io::Error::other(
                "this is not text that wasmpi can read: save it as CSV or JSON, in UTF-8, or as Parquet",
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
                let _ =
                    emit(Row { place: None, arguments, unused: &[], echo: &Vec::new, stored: &[] });
                Ok(())
            }
            Self::Table(table) => table.for_each(schema, emit, note),
            Self::Parquet(input) => input.for_each(schema, emit),
            Self::JsonLines(source) => {
                json_rows::Rows::new(schema, grid, &source, emit).of_lines(source)
            }
            Self::Json(source) => {
                json_rows::Rows::new(schema, grid, &source, emit).of_values(source)
            }
        }
    }
}
