//! Where rows come from, and which format a file is in.

use std::fs::File;
use std::io::{self, BufRead, Cursor, Read};
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, thread};

use serde::de::IgnoredAny;

use super::json_rows;
use super::lenient::{decode_text, quoted_non_finite, unix_lines};
use super::table::Table;
use crate::error::{Error, Result};
use crate::limits::MIB;
use crate::value::{Schema, Text, TextArguments, encode_arguments};

/// How much of a file is read to find its format and its header.
const HEAD_BYTES: usize = MIB;

#[derive(Clone, Copy)]
pub(super) enum Place {
    Line(u64),
    Item(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Item(item) => write!(f, "item {item}"),
        }
    }
}

pub(super) struct Row<'a> {
    pub(super) place: Option<Place>,
    pub(super) arguments: Result<TextArguments<'a>, String>,
    /// Makes the cells under [`Input::columns`], which only some outputs want.
    pub(super) echo: &'a dyn Fn() -> Vec<String>,
}

pub(super) type Emit<'e> = dyn FnMut(Row) -> ControlFlow<()> + 'e;

/// A file whose start can be looked at and then read again.
pub(super) struct Source {
    pub(super) head: Vec<u8>,
    rest: Box<dyn BufRead + Send>,
}

impl Source {
    /// Adds a line to `head`, and waits for no more than that. False if there is none.
    pub(super) fn peek_line(&mut self) -> io::Result<bool> {
        let room = HEAD_BYTES.saturating_sub(self.head.len()) as u64;
        Ok((&mut self.rest).take(room).read_until(b'\n', &mut self.head)? > 0)
    }

    /// Where the next line that is not blank lies in `head`.
    fn peek_text(&mut self) -> io::Result<Range<usize>> {
        loop {
            let start = self.head.len();
            if !self.peek_line()? || !self.head[start..].trim_ascii().is_empty() {
                return Ok(start..self.head.len());
            }
        }
    }

    pub(super) fn rewound(self) -> impl BufRead + Send {
        Cursor::new(self.head).chain(self.rest)
    }
}

enum Format {
    Range(Range<i128>),
    Table(Table),
    JsonLines(Source),
    Json(Source),
}

pub(super) struct Input {
    format: Format,
    schema: Arc<Schema>,
    name: String,
    /// Counts the rows of a file, for the progress bar.
    count: Option<Box<dyn FnOnce() -> Option<u64> + Send>>,
}

impl Input {
    pub(super) fn range(range: Range<i128>, schema: Arc<Schema>) -> Result<Self> {
        if schema.params().len() != 1 {
            return Err(Error::bad_input(format_args!(
                "{schema}: --range gives one argument; put rows in a file instead"
            )));
        }
        for end in [range.clone().next(), range.clone().next_back()].into_iter().flatten() {
            with_integer(&schema, end, |arguments, _| encode_arguments(&schema, &arguments, &[]))
                .map_err(Error::bad_input)?;
        }
        let total = range.end.abs_diff(range.start).try_into().ok();
        Ok(Self {
            format: Format::Range(range),
            schema,
            name: String::new(),
            count: Some(Box::new(move || total)),
        })
    }

    /// Reads as far as the header, and refuses a wrong one.
    pub(super) fn open(path: &Path, schema: Arc<Schema>) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "stdin".into() } else { path.display().to_string() };
        let format = Format::of(path, &schema)
            .map_err(|why| Error::bad_input(format_args!("{name}: {why}")))?;
        let (path, again) = (path.to_owned(), schema.clone());
        let can_reread = !is_stdin && path.is_file();
        let count = move || {
            let mut rows = 0u64;
            let counted = Format::of(&path, &again).ok()?.for_each(&again, &mut |_| {
                rows += 1;
                ControlFlow::Continue(())
            });
            counted.ok().map(|()| rows)
        };
        if let Format::Table(table) = &format {
            table.note_unused_columns(&name, &schema);
        }
        Ok(Self { format, schema, name, count: can_reread.then(|| Box::new(count) as _) })
    }

    pub(super) fn columns(&self) -> Vec<String> {
        match &self.format {
            Format::Range(_) => vec![self.schema.params()[0].name.clone()],
            Format::Table(table) => table.header().to_vec(),
            Format::JsonLines(_) | Format::Json(_) => json_rows::columns(&self.schema),
        }
    }

    /// Tells `total` how many rows there are, from another thread, if that can be known.
    pub(super) fn count_rows(&mut self, total: impl FnOnce(u64) + Send + 'static) {
        if let Some(count) = self.count.take() {
            let _ = thread::Builder::new().spawn(move || count().map(total));
        }
    }

    /// A bad row is a row like any other. An error means that the rest cannot be read.
    pub(super) fn for_each(self, emit: &mut Emit) -> Result<()> {
        let read = self.format.for_each(&self.schema, emit);
        read.map_err(|why| Error::bad_input(format_args!("{}: {why}", self.name)))
    }
}

impl Format {
    fn of(path: &Path, schema: &Schema) -> io::Result<Self> {
        let bytes: Box<dyn Read + Send> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        let mut source =
            Source { head: Vec::new(), rest: Box::new(unix_lines(decode_text(bytes))) };
        let first = source.peek_text()?;
        let first = source.head[first].trim_ascii().to_vec();
        if first.contains(&0) || first.starts_with(b"PK\x03\x04") {
            return Err(io::Error::other(
                "this is not text that wasmpi can read: save it as CSV or JSON, in UTF-8",
            ));
        }
        let is_json =
            serde_json::from_reader::<_, IgnoredAny>(quoted_non_finite(&first[..])).is_ok();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        Ok(match (extension.to_str(), first.first()) {
            (Some("csv" | "tsv"), _) => Self::Table(Table::open(source, schema)?),
            (_, None) => Self::JsonLines(source),
            // An array alone on its line is a whole file, unless rows follow or it can only be one.
            (extension, Some(b'[')) if is_json => {
                let is_list_of_rows =
                    matches!(first[1..].trim_ascii().first(), Some(b'{' | b'[' | b']'));
                let is_row = matches!(extension, Some("jsonl" | "ndjson"))
                    || (schema.params().len() > 1 && !is_list_of_rows)
                    || !source.peek_text()?.is_empty();
                if is_row { Self::JsonLines(source) } else { Self::Json(source) }
            }
            (_, Some(b'{' | b'-' | b'0'..=b'9')) if is_json => Self::JsonLines(source),
            (Some("jsonl" | "ndjson"), _) if first.len() > 1 || is_json => Self::JsonLines(source),
            (Some("json"), _) | (_, Some(b'{' | b'[')) => Self::Json(source),
            _ => Self::Table(Table::open(source, schema)?),
        })
    }

    fn for_each(self, schema: &Schema, emit: &mut Emit) -> io::Result<()> {
        match self {
            Self::Range(mut range) => {
                let _ = range.try_for_each(|integer| {
                    with_integer(schema, integer, |arguments, digits| {
                        emit(Row {
                            place: None,
                            arguments: Ok(arguments),
                            echo: &|| vec![digits.to_owned()],
                        })
                    })
                });
                Ok(())
            }
            Self::Table(table) => table.for_each(schema, emit),
            Self::JsonLines(source) => {
                json_rows::for_each_line(quoted_non_finite(source.rewound()), schema, emit)
            }
            Self::Json(source) => json_rows::for_each_value(source, schema, emit),
        }
    }
}

fn with_integer<R>(
    schema: &Schema,
    integer: i128,
    then: impl FnOnce(TextArguments, &str) -> R,
) -> R {
    let digits = integer.to_string();
    let values = [(&schema.params()[0], Text::Json(&digits))];
    then(TextArguments { schema, fields_of_sole_struct: false, values: &values }, &digits)
}

pub(super) fn range(text: &str) -> Result<Range<i128>, String> {
    let integer = |text: &str| text.trim().replace('_', "").parse::<i128>().ok();
    match text.split_once("..").map(|(start, end)| (integer(start), integer(end))) {
        Some((Some(start), Some(end))) if start <= end => Ok(start..end),
        _ => Err("write A..B, two integers with A no greater than B".into()),
    }
}
