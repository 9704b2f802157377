//! A table's header, and how it turns a record's cells into the text of arguments.

use std::borrow::Cow;

use csv::ByteRecord;
use wasmpi_abi::{Field, Type};
use wasmpi_core::value::{Schema, Text};

use super::decimals::Decimals;
use super::splitter::SPACES;
use crate::columns::Columns;

/// What R, spreadsheets, databases and Python write for a missing value.
const MISSING_MARKS: [&str; 5] = ["NA", "N/A", "#N/A", "NULL", "None"];

#[derive(Clone)]
pub(super) struct Header {
    pub(super) delimiter: u8,
    pub(super) names: Vec<String>,
    pub(super) columns: Columns,
}

impl Header {
    /// The same header over rows that start with a name of their own, as R writes them.
    pub(super) fn with_row_names(&self) -> Self {
        let mut shifted = self.clone();
        shifted.names.insert(0, String::new());
        shifted.columns.matched.iter_mut().for_each(|(_, column)| *column += 1);
        shifted
    }

    /// The parameter or field of each matched column.
    pub(super) fn fields<'a>(&self, schema: &'a Schema) -> impl Iterator<Item = &'a Field> {
        let fields = self.columns.fields(schema);
        self.columns.matched.iter().map(|(field, _)| &fields[*field])
    }

    /// How many cells a whole row has. A delimiter at the header's end adds none.
    pub(super) fn named_width(&self) -> usize {
        self.names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1)
    }

    /// Whether the task could be called with these cells.
    pub(super) fn fits(&self, record: &ByteRecord, schema: &Schema, decimals: &Decimals) -> bool {
        let fits = |(cell, field): (&Cow<str>, &Field)| {
            (cell.trim().is_empty() && !schema.is_required(field))
                || Text::Cell(cell).check(schema, field).is_ok()
        };
        self.cells(record, schema, &mut decimals.clone())
            .is_ok_and(|cells| cells.iter().zip(self.fields(schema)).all(fits))
    }

    /// The text for each matched column.
    pub(super) fn cells<'r>(
        &self,
        record: &'r ByteRecord,
        schema: &Schema,
        decimals: &mut Decimals,
    ) -> Result<Vec<Cow<'r, str>>, String> {
        let miscount = |advice: std::fmt::Arguments| {
            Err(format!("{} cells under a header of {}: {advice}", record.len(), self.names.len()))
        };
        if record.iter().skip(self.names.len()).any(|cell| !cell.trim_ascii().is_empty()) {
            let delimiter = char::from(self.delimiter);
            return miscount(format_args!("put quotes around a cell that holds a {delimiter:?}"));
        }
        if self.delimiter == SPACES && record.len() < self.names.len() {
            return miscount(format_args!("where spaces split cells, write \"\" for an empty one"));
        }
        let cell = |(field, &(_, column)): (&Field, &(usize, usize))| {
            // A header with a space after each delimiter says that the space is not text.
            let cell = record.get(column).unwrap_or_default();
            let is_padded = self.names[column].starts_with(' ');
            let text = match (
                str::from_utf8(if is_padded { cell.trim_ascii_start() } else { cell }),
                schema.without_option(field.ty),
            ) {
                (Ok(text), _) if marks_missing(text, schema, field) => missing(text, schema, field),
                (Ok(text), Type::Number(number)) => decimals.with_point(text, *number),
                (Ok(text), _) => Ok(text.into()),
                (Err(_), _) => Err("it is not UTF-8: save the file as CSV UTF-8".into()),
            };
            text.map_err(|why| format!("column `{}`: {why}", self.names[column].trim()))
        };
        self.fields(schema).zip(&self.columns.matched).map(cell).collect()
    }
}

/// Whether a cell is a mark for a missing value. It is not where the mark is a value of the field's
/// type, such as text or an enum's variant `None`.
fn marks_missing(text: &str, schema: &Schema, field: &Field) -> bool {
    MISSING_MARKS.iter().any(|mark| mark.eq_ignore_ascii_case(text.trim()))
        && Text::Cell(text).check(schema, field).is_err()
}

/// The cell that stands for a missing value, if the field can have one.
fn missing(mark: &str, schema: &Schema, field: &Field) -> Result<Cow<'static, str>, String> {
    let ty = schema.get(field.ty);
    let instead = match ty {
        Type::Option(_) => return Ok("".into()),
        _ if !schema.is_required(field) => "leave the cell empty for the default",
        Type::Number(number) if number.is_float() => "write a number or NaN",
        _ => "write a value",
    };
    let name = &field.name;
    let ty = schema.spell(ty);
    Err(format!("{mark:?} marks a missing value: {instead}, or make `{name}` an Option<{ty}>"))
}
