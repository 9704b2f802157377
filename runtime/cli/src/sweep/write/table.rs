//! A result as a line of CSV or TSV, beside its inputs.

use std::collections::HashSet;
use std::io::{self, Write};

use wasmpi_abi::{Field, Type};
use wasmpi_core::value::{Schema, Text};

use super::header::Header;
use crate::columns::{is_alike, sole_struct};
use crate::sweep::read::row::cell_of_json;
use crate::terminal;

pub(super) struct TableOutput {
    delimiter: u8,
    header: Vec<String>,
    /// The names of the columns that hold floats.
    floats: HashSet<String>,
    is_struct: bool,
}

impl TableOutput {
    pub(super) fn new(delimiter: u8, schema: &Schema, names: Vec<String>) -> Self {
        let is_float = |field: &Field| matches!(schema.without_option(field.ty), Type::Number(number) if number.is_float());
        let params = sole_struct(schema).map_or(schema.params(), |(_, fields)| fields);
        let is_float_input = |name: &&String| {
            params.iter().any(|field| is_float(field) && is_alike(name, &field.name))
        };
        let mut floats: HashSet<_> = names.iter().filter(is_float_input).cloned().collect();
        let Header { inputs, results, is_struct } = Header::new(schema, names);
        floats
            .extend(results.iter().filter(|field| is_float(field)).map(|field| field.name.clone()));
        let results = results.into_iter().map(|field| field.name);
        let header = inputs.into_iter().chain(results).chain([Header::ERROR.into()]).collect();
        Self { delimiter, header, floats, is_struct }
    }

    pub(super) fn write_header(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write(self.header.clone(), out)
    }

    /// Writes a row of input cells, the result's JSON, which is empty if there is none, and the error.
    pub(super) fn write_row(
        &self,
        mut cells: Vec<String>,
        json: &str,
        error: String,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match Text::members(json).ok().filter(|_| self.is_struct) {
            Some(fields) => cells.extend(fields.iter().map(|(_, json)| cell_of_json(json))),
            None => cells.push(cell_of_json(json)),
        }
        cells.resize(self.header.len() - 1, String::new());
        cells.push(error);
        self.write(cells, out)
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
