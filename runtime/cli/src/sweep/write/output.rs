//! A result as a line: of JSON, or of a table beside its inputs.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use wasmpi_abi::{Field, Type};
use wasmpi_core::error::{Error, bad_input, describe};
use wasmpi_core::text::message::Message;
use wasmpi_core::value::{Schema, Text, arguments_as_json, write_json};

use crate::columns::{is_alike, sole_struct};
use crate::records::error_as_json;
use crate::spelling::error_text;
use crate::sweep::in_flight::SubmittedRow;
use crate::sweep::read::row::cell_of_json;
use crate::terminal;

/// Endings that promise a format which is not written.
const OTHER_FORMATS: &[&str] = &[
    "7z", "arrow", "avro", "bson", "bz2", "cbor", "db", "dta", "duckdb", "feather", "fits", "gz",
    "h5", "hdf", "hdf5", "htm", "html", "jld2", "joblib", "lz4", "mat", "msgpack", "nc", "nc4",
    "npy", "npz", "ods", "orc", "parquet", "pdf", "pickle", "pkl", "png", "pq", "pt", "rda",
    "rdata", "rds", "sav", "sqlite", "sqlite3", "svg", "tar", "tgz", "toml", "xls", "xlsb", "xlsm",
    "xlsx", "xml", "xz", "yaml", "yml", "zarr", "zip", "zst",
];

pub(crate) fn check_name(path: &Path, with_arguments: bool) -> Result<(), Error> {
    let ending = ending(path);
    if with_arguments && delimiter(path).is_some() {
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
    match OTHER_FORMATS.contains(&ending.as_str()) {
        true => Err(bad_input(format_args!(
            "wasmpi does not write .{ending}: name a .csv, .tsv or .jsonl file"
        ))),
        false => Ok(()),
    }
}

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn delimiter(path: &Path) -> Option<u8> {
    match ending(path).as_str() {
        "csv" => Some(b','),
        "tsv" => Some(b'\t'),
        _ => None,
    }
}

pub(crate) struct OutputFormat {
    table: Option<TableOutput>,
    /// The signature to write each call's arguments by, if they are written.
    arguments: Option<Arc<Schema>>,
    json: Vec<u8>,
}

struct TableOutput {
    delimiter: u8,
    header: Vec<String>,
    /// The names of the columns that hold floats.
    floats: HashSet<String>,
    is_struct: bool,
}

impl OutputFormat {
    pub(crate) fn of(
        path: &Path,
        schema: &Arc<Schema>,
        inputs: Vec<String>,
        with_arguments: bool,
    ) -> Self {
        Self {
            table: delimiter(path).map(|delimiter| TableOutput::new(delimiter, schema, inputs)),
            arguments: with_arguments.then(|| schema.clone()),
            json: Vec::new(),
        }
    }

    pub(crate) fn repeats_input(&self) -> bool {
        self.table.is_some()
    }

    pub(crate) fn write_header(&self, out: &mut dyn Write) -> io::Result<()> {
        self.table.as_ref().map_or(Ok(()), |table| table.write(table.header.clone(), out))
    }

    /// Writes a row's line, and gives back the row's error if it has one.
    pub(crate) fn write(
        &mut self,
        row: &mut SubmittedRow,
        out: &mut Vec<u8>,
    ) -> io::Result<Option<Error>> {
        self.json.clear();
        let error = match row.handle.wait() {
            Ok(value) => {
                write_json(&value.schema, &value.bytes, &mut self.json).err().map(bad_input)
            }
            Err(error) => Some(error.clone()),
        };
        let error = error.map(|error| match (error, row.place) {
            (error @ Error::BadInput { .. }, Some(place)) => {
                bad_input(Message::from(format_args!("{place}: ")).and(describe(&error)))
            }
            (error, _) => error,
        });
        let Some(table) = &self.table else {
            if let Some(error) = &error {
                serde_json::to_writer(&mut self.json, &error_as_json(error))?;
            }
            write!(out, "{{\"index\":{},", row.index)?;
            if let Some(schema) = &self.arguments {
                let json = row
                    .arguments
                    .as_ref()
                    .and_then(|given| arguments_as_json(schema, &given.joined()));
                let member = format!("\"arguments\":{},", json.as_deref().unwrap_or("null"));
                terminal::write_json(member.as_bytes(), out)?;
            }
            write!(out, "\"{}\":", if error.is_some() { "error" } else { "result" })?;
            terminal::write_json(&self.json, out)?;
            return out.write_all(b"}\n").map(|()| error);
        };
        let mut cells = std::mem::take(&mut row.cells);
        let json = String::from_utf8_lossy(&self.json);
        match Text::members(&json).ok().filter(|_| table.is_struct) {
            Some(fields) => cells.extend(fields.iter().map(|(_, json)| cell_of_json(json))),
            None => cells.push(cell_of_json(&json)),
        }
        cells.resize(table.header.len() - 1, String::new());
        cells.push(
            error
                .as_ref()
                .map(|error| format!("{}: {}", error.kind(), error_text(error)))
                .unwrap_or_default(),
        );
        table.write(cells, out).map(|()| error)
    }
}

impl TableOutput {
    fn new(delimiter: u8, schema: &Schema, mut header: Vec<String>) -> Self {
        let whole = [Field { name: "result".into(), ty: schema.signature().result }];
        let (results, is_struct) = match schema.result() {
            Type::Struct(_, fields) => (&fields[..], true),
            _ => (&whole[..], false),
        };
        let is_float = |field: &Field| matches!(schema.without_option(field.ty), Type::Number(number) if number.is_float());
        let inputs = sole_struct(schema).map_or(schema.params(), |(_, fields)| fields);
        let is_float_input = |name: &&String| {
            inputs.iter().any(|field| is_float(field) && is_alike(name, &field.name))
        };
        let mut floats: HashSet<_> = header.iter().filter(is_float_input).cloned().collect();
        for column in 0..header.len() {
            if header[column] == "error" {
                header[column] = unused_name("error", "input.", &header);
            }
        }
        for field in results {
            let name = header.push_mut(unused_name(&field.name, "result.", &header));
            floats.extend(is_float(field).then(|| name.clone()));
        }
        header.push("error".into());
        Self { delimiter, header, floats, is_struct }
    }

    fn write(&self, cells: Vec<String>, out: &mut dyn Write) -> io::Result<()> {
        let quoted = cells
            .into_iter()
            .zip(&self.header)
            .map(|(cell, name)| defuse(cell, self.floats.contains(name)))
            .map(|cell| {
                // More than csv's writer quotes: a spreadsheet that splits at `;` could find a formula.
                let needs_quotes =
                    cell.contains([char::from(self.delimiter), ';', '\t', '"', '\n']);
                if needs_quotes { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
            });
        let line =
            quoted.collect::<Vec<_>>().join(char::from(self.delimiter).encode_utf8(&mut [0]));
        writeln!(out, "{line}")
    }
}

fn unused_name(name: &str, prefix: &str, header: &[String]) -> String {
    let mut name = name.to_owned();
    while name == "error" || header.contains(&name) {
        name.insert_str(0, prefix);
    }
    name
}

/// Keeps a spreadsheet from running text as a formula, and `cat` from driving a terminal with it.
fn defuse(cell: String, may_be_float: bool) -> String {
    let cell = if cell.contains(char::is_control) {
        terminal::escape_controls(&cell.replace("\r\n", "\n"))
    } else {
        cell
    };
    let starts_formula =
        cell.starts_with('\t') || cell.trim_start().starts_with(['=', '+', '-', '@']);
    // A spreadsheet takes `-inf` for a name, so it stays bare only where it is a number.
    let number = || cell.trim().replace(',', ".").replace(['D', 'd'], "e").parse::<f64>();
    let is_number = || cell == "-inf" && may_be_float || number().is_ok_and(f64::is_finite);
    if starts_formula && !is_number() { format!("'{cell}") } else { cell }
}
