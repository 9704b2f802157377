//! Rows of a Parquet file.

use std::io;
use std::path::Path;

use wasmpi_abi::{Field, Type};
use wasmpi_core::value::{Schema, Stored, Text, TextArguments, json_of, listed};

use super::grid::Grid;
use super::row::{Emit, Row, RowPosition, cell_of_json};
use crate::columnar::reader::{ParquetFile, ParquetRows};
use crate::columns::Columns;

pub(crate) struct ParquetInput {
    pub(super) file: ParquetFile,
    pub(super) columns: Columns,
    /// The positions of the columns that are read, in order.
    read: Vec<usize>,
    rows: ParquetRows,
}

impl ParquetInput {
    /// Opens a file, and refuses one that lacks a column. Those that the task does not take are read
    /// only if `is_echoed`.
    pub(super) fn open(
        path: &Path,
        is_echoed: bool,
        schema: &Schema,
        grid: &Grid,
    ) -> io::Result<Self> {
        let file = ParquetFile::open(path)?;
        let names: Vec<_> =
            file.schema.params().iter().map(|column| column.name.as_str()).collect();
        let columns = Columns::of(schema, &names).map_err(io::Error::other)?;
        grid.check_columns(schema, &columns).map_err(io::Error::other)?;
        if let Some(missing) = grid.missing(schema, &columns) {
            let known = listed(names);
            return Err(io::Error::other(format!(
                "{schema}: there is no column for {missing}, only {known:.400}"
            )));
        }
        let is_read =
            |column: &usize| is_echoed || columns.matched.iter().any(|(_, used)| used == column);
        let read: Vec<_> = (0..names.len()).filter(is_read).collect();
        Ok(Self { rows: file.read(&read)?, file, columns, read })
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.file.schema.params().iter().map(|column| column.name.clone()).collect()
    }

    pub(super) fn for_each(mut self, schema: &Schema, emit: &mut Emit) -> io::Result<()> {
        let types = &*self.file.schema;
        let fields = self.columns.fields(schema);
        let cell_of = |(field, column): &(usize, usize)| {
            (&fields[*field], self.read.partition_point(|read| read < column))
        };
        let given: Vec<_> = self.columns.matched.iter().map(cell_of).collect();
        let ty_of = |cell: usize| types.get(types.params()[self.read[cell]].ty);
        let mut count = 0;
        while let Some(cells) = self.rows.next()? {
            count += 1;
            let value = |&(field, cell): &(_, usize)| -> (&Field, _) {
                match (ty_of(cell), cells[cell]) {
                    (Type::Option(_), [0]) => (field, Text::Cell("")),
                    (ty, bytes) => (field, Text::Stored(Stored { schema: types, ty, bytes })),
                }
            };
            let values: Vec<_> = given.iter().map(value).collect();
            let text = |(cell, bytes): (usize, &&[u8])| {
                cell_of_json(&json_of(types, ty_of(cell), bytes).unwrap_or_default())
            };
            let row = Row {
                place: Some(RowPosition::Row(count)),
                arguments: Ok(TextArguments {
                    schema,
                    fields_of_sole_struct: self.columns.fields_of_sole_struct,
                    values: &values,
                }),
                unused: &[],
                echo: &|| cells.iter().enumerate().map(text).collect(),
                stored: &cells,
            };
            if emit(row).is_break() {
                break;
            }
        }
        Ok(())
    }
}
