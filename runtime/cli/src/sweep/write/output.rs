//! A sweep's output: its format, each row in that format, and the file that takes them.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use wasmpi_abi::Type;
use wasmpi_core::driver::Value;
use wasmpi_core::error::{Error, bad_input};
use wasmpi_core::task::limits;
use wasmpi_core::text::units;
use wasmpi_core::value::{Schema, arguments_as_json, check_result, put, write_json};

use super::header::{Header, take_name};
use super::table::TableOutput;
use crate::columnar::footer::SweepFacts;
use crate::columnar::writer::{Column, Layout, ParquetWriter};
use crate::columnar::{self, put_part};
use crate::records::ErrorRecord;
use crate::row_file::RowFile;
use crate::sweep::in_flight::SubmittedRow;
use crate::sweep::read::echo::{Echo, InputColumn, TEXT};
use crate::{Failure, files, terminal};

/// What the name of an output asks for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OutputKind {
    JsonLines,
    Table { delimiter: u8 },
    Parquet,
}

impl OutputKind {
    pub(crate) fn of(path: &Path) -> Self {
        match files::ending(path).as_str() {
            "csv" => Self::Table { delimiter: b',' },
            "tsv" => Self::Table { delimiter: b'\t' },
            _ if columnar::is_named(path) => Self::Parquet,
            _ => Self::JsonLines,
        }
    }
}

pub(crate) fn check_name(path: &Path, with_arguments: bool) -> Result<(), Error> {
    let ending = files::ending(path);
    let is_json = OutputKind::of(path) == OutputKind::JsonLines;
    if with_arguments && !is_json {
        return Err(bad_input(
            "--with-arguments is for JSON Lines: a table has the input's columns without it",
        ));
    }
    if ending == "json" {
        terminal::note(format_args!(
            "note: {} will be JSON Lines, with one value on each line",
            path.display()
        ));
    }
    match is_json && files::promises_other_format(path) {
        true => Err(bad_input(format_args!(
            "wasmpi does not write .{ending} for a sweep: name a .csv, .tsv, .parquet or .jsonl file"
        ))),
        false => Ok(()),
    }
}

pub(crate) enum OutputFile {
    Text(RowFile),
    Parquet(Box<ParquetWriter>),
}

impl OutputFile {
    /// Adds one or more whole rows that [`OutputFormat::write`] has made.
    pub(crate) fn add(&mut self, rows: &[u8]) -> io::Result<()> {
        match self {
            Self::Text(file) => file.add(rows),
            Self::Parquet(file) => file.add(rows),
        }
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Text(file) => file.flush(),
            Self::Parquet(file) => file.flush(),
        }
    }

    pub(crate) fn finish(&mut self, is_complete: bool) -> io::Result<()> {
        match self {
            Self::Text(file) => file.flush(),
            Self::Parquet(file) => file.finish(is_complete),
        }
    }
}

pub(crate) struct OutputFormat {
    form: Form,
    json: Vec<u8>,
}

enum Form {
    /// With the signature to write each call's arguments by, if they are written.
    JsonLines(Option<Arc<Schema>>),
    Table(TableOutput),
    Parquet {
        needs_json: bool,
    },
}

/// Begins the output that this path asks for in a file, with its header. It also gives what that
/// wants of each row's input.
pub(crate) fn begin(
    file: File,
    path: &Path,
    schema: &Arc<Schema>,
    inputs: Vec<InputColumn>,
    with_arguments: bool,
    is_ordered: bool,
) -> Result<(OutputFile, OutputFormat, Echo), Failure> {
    let name = if path == Path::new("-") { "stdout".into() } else { path.display().to_string() };
    let (file, form, echo) = match OutputKind::of(path) {
        OutputKind::JsonLines => (
            OutputFile::Text(RowFile::new(file, name)),
            Form::JsonLines(with_arguments.then(|| schema.clone())),
            Echo::Nothing,
        ),
        OutputKind::Table { delimiter } => {
            let table = TableOutput::new(
                delimiter,
                schema,
                inputs.into_iter().map(|column| column.name).collect(),
            );
            let mut file = RowFile::new(file, name);
            let mut header = Vec::new();
            table.write_header(&mut header).and_then(|()| file.add(&header))?;
            (OutputFile::Text(file), Form::Table(table), Echo::Text)
        }
        OutputKind::Parquet => {
            let layout = parquet_layout(schema, &inputs)?;
            let form = Form::Parquet { needs_json: layout.needs_json };
            let result_is_struct = matches!(schema.result(), Type::Struct(..));
            let facts = SweepFacts { complete: false, ordered: is_ordered, result_is_struct };
            let file = ParquetWriter::new(file, path, facts, layout)?;
            (OutputFile::Parquet(file.into()), form, Echo::Typed(inputs))
        }
    };
    Ok((file, OutputFormat { form, json: Vec::new() }, echo))
}

fn parquet_layout(schema: &Arc<Schema>, inputs: &[InputColumn]) -> io::Result<Layout> {
    // Readers refuse a file in which two columns have one name.
    let mut taken = HashSet::new();
    let names = inputs.iter().enumerate().map(|(position, column)| {
        let name = if taken.contains(&column.name) {
            &format!("{}.{position}", column.name)
        } else {
            &column.name
        };
        take_name(name, "input.", &mut taken)
    });
    let header = Header::new(schema, names.collect());
    let input = |(name, column): (String, &InputColumn)| {
        let (schema, ty) = column.typing.ty();
        vec![Column { name, schema, ty }]
    };
    let mut runs: Vec<_> = header.inputs.into_iter().zip(inputs).map(input).collect();
    let results = header.results.into_iter();
    runs.push(
        results
            .map(|field| Column { name: field.name, schema: schema.clone(), ty: field.ty })
            .collect(),
    );
    runs.push(vec![Column { name: Header::ERROR.into(), schema: TEXT.clone(), ty: 0 }]);
    Layout::of(&runs)
}

impl OutputFormat {
    /// Writes a row, and gives back its error if it has one.
    pub(crate) fn write(
        &mut self,
        row: &mut SubmittedRow,
        out: &mut Vec<u8>,
    ) -> io::Result<Option<Error>> {
        self.json.clear();
        let result = row.handle.wait().as_ref().map_err(Error::clone);
        let result = result.and_then(|value| self.accept(value).map(|()| value).map_err(bad_input));
        let result = result.map_err(|error| row.locate(error));
        let earlier = row.earlier_failure.take().map(|failure| *failure);
        let error = earlier.or_else(|| result.as_ref().err().map(ErrorRecord::of));
        let error_cell =
            || error.as_ref().map(|error| format!("{}: {}", error.kind, error.message));
        match &self.form {
            Form::Table(table) => {
                let json = String::from_utf8_lossy(&self.json);
                table.write_row(
                    std::mem::take(&mut row.cells.text),
                    &json,
                    error_cell().unwrap_or_default(),
                    out,
                )?;
            }
            Form::Parquet { .. } => put_part(out, |out| {
                out.extend_from_slice(&row.cells.typed);
                out.push(result.is_ok().into());
                out.extend_from_slice(result.as_ref().map_or(&[][..], |value| &value.bytes));
                put(&error_cell(), out);
            }),
            Form::JsonLines(arguments) => {
                if let Some(error) = &error {
                    serde_json::to_writer(&mut self.json, error)?;
                }
                write!(out, "{{\"index\":{},", row.index)?;
                if let Some(schema) = arguments {
                    let json = row
                        .arguments
                        .as_ref()
                        .and_then(|given| arguments_as_json(schema, &given.joined()));
                    let member = format!("\"arguments\":{},", json.as_deref().unwrap_or("null"));
                    terminal::write_json(member.as_bytes(), out)?;
                }
                write!(out, "\"{}\":", if error.is_some() { "error" } else { "result" })?;
                terminal::write_json(&self.json, out)?;
                out.write_all(b"}\n")?;
            }
        }
        Ok(result.err())
    }

    /// Refuses a result that cannot be written. It leaves the JSON of one that is to be written so.
    fn accept(&mut self, Value { schema, bytes }: &Value) -> Result<(), String> {
        match self.form {
            Form::Parquet { .. } if bytes.len() > limits::ROW_BYTES => Err(format!(
                "a row of Parquet may take at most {}: have `wasmpi run -o FILE.npy` write this result",
                units::size(limits::ROW_BYTES)
            )),
            Form::Parquet { needs_json: false } => check_result(schema, bytes),
            _ => write_json(schema, bytes, &mut self.json),
        }
    }
}
