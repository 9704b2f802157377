//! Results as JSON Lines, or as a table beside their inputs.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::json;
use wasmpi_abi::Type;

use super::Pending;
use crate::cli::terminal;
use crate::error::{Error, Result};
use crate::value::{Schema, Text, write_json};

enum Sink {
    JsonLines(BufWriter<Box<dyn Write>>),
    Table { writer: Box<csv::Writer<File>>, inputs: usize, results: usize, is_struct: bool },
}

pub(super) struct Output {
    sink: Sink,
    json: Vec<u8>,
}

/// Refuses an output that is one of the inputs, under any name.
pub(super) fn protect<'a>(
    output: Option<&Path>,
    inputs: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    let identity = |path: &Path, dash: &dyn AsFd| {
        let file = match path == Path::new("-") {
            true => File::from(dash.as_fd().try_clone_to_owned().ok()?).metadata(),
            false => path.metadata(),
        };
        file.ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
    };
    let Some(output) = identity(output.unwrap_or(Path::new("-")), &io::stdout()) else {
        return Ok(());
    };
    match inputs.into_iter().find(|input| identity(input, &io::stdin()) == Some(output)) {
        Some(input) => Err(Error::bad_input(format_args!(
            "the output is the same file as the input {}: name another",
            input.display()
        ))),
        None => Ok(()),
    }
}

impl Output {
    pub(super) fn create(
        path: Option<&Path>,
        schema: &Schema,
        inputs: Vec<String>,
    ) -> Result<Self> {
        let sink = match path.filter(|path| *path != Path::new("-")) {
            None => Sink::JsonLines(BufWriter::new(Box::new(io::stdout().lock()))),
            Some(path) => Sink::file(path, schema, inputs).map_err(|error| {
                Error::bad_input(format_args!("cannot write {}: {error}", path.display()))
            })?,
        };
        Ok(Self { sink, json: Vec::new() })
    }

    pub(super) fn repeats_input(&self) -> bool {
        matches!(self.sink, Sink::Table { .. })
    }

    /// Gives back the row's error, if it has one.
    pub(super) fn write(&mut self, index: u64, row: &Pending) -> io::Result<Option<Error>> {
        self.json.clear();
        let error = match row.task.wait() {
            Ok(value) => {
                write_json(&value.schema, &value.bytes, &mut self.json).err().map(Error::bad_input)
            }
            Err(error) => Some(error.clone()),
        };
        let error = error.map(|error| match (error, row.place) {
            (Error::BadInput { message }, Some(place)) => {
                Error::bad_input(format_args!("{place}: {message}"))
            }
            (error, _) => error,
        });
        match &mut self.sink {
            Sink::JsonLines(out) => {
                if let Some(error) = &error {
                    serde_json::to_writer(
                        &mut self.json,
                        &json!({"kind": error.kind(), "message": error.to_string()}),
                    )?;
                }
                write!(
                    out,
                    "{{\"index\":{index},\"{}\":",
                    if error.is_some() { "error" } else { "result" }
                )?;
                terminal::write_json(&self.json, out)?;
                out.write_all(b"}\n")?;
            }
            Sink::Table { writer, inputs, results, is_struct } => {
                let mut cells = row.cells.clone();
                cells.resize(*inputs, String::new());
                let json = String::from_utf8_lossy(&self.json);
                match Text::members(&json).ok().filter(|_| *is_struct) {
                    Some(fields) => cells.extend(fields.iter().map(|(_, json)| cell_of_json(json))),
                    None => cells.push(cell_of_json(&json)),
                }
                cells.resize(*inputs + *results, String::new());
                cells.push(
                    error
                        .as_ref()
                        .map(|error| format!("{}: {error}", error.kind()))
                        .unwrap_or_default(),
                );
                writer.write_record(cells.into_iter().map(defuse))?;
            }
        }
        Ok(error)
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        match &mut self.sink {
            Sink::JsonLines(out) => out.flush(),
            Sink::Table { writer, .. } => writer.flush(),
        }
    }
}

impl Sink {
    fn file(path: &Path, schema: &Schema, mut names: Vec<String>) -> io::Result<Self> {
        let file = File::create(path)?;
        let delimiter = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => b',',
            Some("tsv") => b'\t',
            _ => return Ok(Self::JsonLines(BufWriter::new(Box::new(file)))),
        };
        let (results, is_struct): (Vec<&str>, _) = match schema.result() {
            Type::Struct(_, fields) => {
                (fields.iter().map(|field| field.name.as_str()).collect(), true)
            }
            _ => (vec!["result"], false),
        };
        let inputs = names.len();
        for name in &results {
            let is_taken = *name == "error" || names.iter().any(|taken| taken == name);
            names.push(if is_taken { format!("result.{name}") } else { (*name).to_owned() });
        }
        names[..inputs]
            .iter_mut()
            .filter(|name| *name == "error")
            .for_each(|name| name.insert_str(0, "input."));
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(file);
        writer.write_record(names.into_iter().chain(["error".into()]).map(defuse))?;
        Ok(Self::Table { writer: Box::new(writer), inputs, results: results.len(), is_struct })
    }
}

/// A string stands for itself, `null` is empty, and anything else stays JSON.
pub(super) fn cell_of_json(json: &str) -> String {
    serde_json::from_str::<Option<String>>(json)
        .map_or_else(|_| json.to_owned(), Option::unwrap_or_default)
}

/// Keeps a spreadsheet from running text as a formula.
fn defuse(cell: String) -> String {
    let starts_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    let is_number = || cell.trim().replace([',', 'D', 'd'], "0").parse::<f64>().is_ok();
    if starts_formula && !is_number() { format!("'{cell}") } else { cell }
}
