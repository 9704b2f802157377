//! A result as a line: of JSON, or of a table beside its inputs.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;
use wasmpi_abi::Type;

use super::flight::Call;
use crate::cli::terminal;
use crate::error::Error;
use crate::value::{Schema, Text, write_json};

pub(super) struct Format {
    table: Option<Table>,
    json: Vec<u8>,
}

struct Table {
    delimiter: u8,
    header: Vec<String>,
    is_struct: bool,
}

impl Format {
    pub(super) fn of(path: &Path, schema: &Schema, inputs: Vec<String>) -> Self {
        let delimiter = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => Some(b','),
            Some("tsv") => Some(b'\t'),
            _ => None,
        };
        Self {
            table: delimiter.map(|delimiter| Table::new(delimiter, schema, inputs)),
            json: Vec::new(),
        }
    }

    pub(super) fn repeats_input(&self) -> bool {
        self.table.is_some()
    }

    pub(super) fn write_header(&self, out: &mut dyn Write) -> io::Result<()> {
        self.table.as_ref().map_or(Ok(()), |table| table.write(table.header.clone(), out))
    }

    /// Gives back the row's error, if it has one.
    pub(super) fn write(
        &mut self,
        call: &mut Call,
        out: &mut Vec<u8>,
    ) -> io::Result<Option<Error>> {
        self.json.clear();
        let error = match call.task.wait() {
            Ok(value) => {
                write_json(&value.schema, &value.bytes, &mut self.json).err().map(Error::bad_input)
            }
            Err(error) => Some(error.clone()),
        };
        let error = error.map(|error| match (error, call.place) {
            (Error::BadInput { message }, Some(place)) => {
                Error::bad_input(format_args!("{place}: {message}"))
            }
            (error, _) => error,
        });
        let Some(table) = &self.table else {
            if let Some(error) = &error {
                serde_json::to_writer(
                    &mut self.json,
                    &json!({"kind": error.kind(), "message": error.to_string()}),
                )?;
            }
            write!(
                out,
                "{{\"index\":{},\"{}\":",
                call.index,
                if error.is_some() { "error" } else { "result" }
            )?;
            terminal::write_json(&self.json, out)?;
            return out.write_all(b"}\n").map(|()| error);
        };
        let (mut cells, json) =
            (std::mem::take(&mut call.cells), String::from_utf8_lossy(&self.json));
        match Text::members(&json).ok().filter(|_| table.is_struct) {
            Some(fields) => cells.extend(fields.iter().map(|(_, json)| cell_of_json(json))),
            None => cells.push(cell_of_json(&json)),
        }
        cells.resize(table.header.len() - 1, String::new());
        cells.push(
            error.as_ref().map(|error| format!("{}: {error}", error.kind())).unwrap_or_default(),
        );
        table.write(cells, out).map(|()| error)
    }
}

impl Table {
    fn new(delimiter: u8, schema: &Schema, mut header: Vec<String>) -> Self {
        let (results, is_struct): (Vec<&str>, _) = match schema.result() {
            Type::Struct(_, fields) => {
                (fields.iter().map(|field| field.name.as_str()).collect(), true)
            }
            _ => (vec!["result"], false),
        };
        header
            .iter_mut()
            .filter(|name| *name == "error")
            .for_each(|name| name.insert_str(0, "input."));
        for name in results {
            let is_taken = name == "error" || header.iter().any(|taken| taken == name);
            header.push(if is_taken { format!("result.{name}") } else { name.to_owned() });
        }
        header.push("error".into());
        Self { delimiter, header, is_struct }
    }

    fn write(&self, cells: Vec<String>, out: &mut dyn Write) -> io::Result<()> {
        let quoted = cells.into_iter().map(defuse).map(|cell| {
            // More than csv's writer quotes: a spreadsheet that splits at `;` could find a formula.
            let needs_quotes = cell.contains([char::from(self.delimiter), ';', '\t', '"', '\n']);
            if needs_quotes { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
        });
        let line =
            quoted.collect::<Vec<_>>().join(char::from(self.delimiter).encode_utf8(&mut [0]));
        writeln!(out, "{line}")
    }
}

/// A string stands for itself, `null` is empty, and anything else stays JSON.
pub(super) fn cell_of_json(json: &str) -> String {
    if !json.starts_with(['"', 'n']) {
        return json.to_owned();
    }
    serde_json::from_str::<Option<String>>(json)
        .map_or_else(|_| json.to_owned(), Option::unwrap_or_default)
}

/// Keeps a spreadsheet from running text as a formula, and `cat` from driving a terminal with it.
fn defuse(cell: String) -> String {
    let cell = if cell.contains(char::is_control) {
        terminal::harmless(&cell.replace("\r\n", "\n"))
    } else {
        cell
    };
    let starts_formula =
        cell.starts_with('\t') || cell.trim_start().starts_with(['=', '+', '-', '@']);
    let is_number = || cell.trim().replace([',', 'D', 'd'], "0").parse::<f64>().is_ok();
    if starts_formula && !is_number() { format!("'{cell}") } else { cell }
}
