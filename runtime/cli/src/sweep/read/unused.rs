//! Names in the input that the task does not take. They may be notes, or the misspelt name of
//! an argument that can be left out.

use wasmpi_abi::Field;
use wasmpi_core::value::{Schema, listed};

use super::row::Row;
use crate::columns::Columns;
use crate::terminal;

/// The most names that are noted, since every row may have others.
const MOST_NOTED: usize = 20;

pub(crate) struct Unused<'a> {
    file: &'a str,
    schema: &'a Schema,
    noted: Vec<String>,
}

impl<'a> Unused<'a> {
    pub(crate) fn new(file: &'a str, schema: &'a Schema) -> Self {
        Self { file, schema, noted: Vec::new() }
    }

    /// Tells the user of these names. `left` are the fields that have no value.
    pub(crate) fn note(&self, names: &[&str], left: &[&Field]) {
        let is_near = |field: &&&Field| {
            names.iter().any(|name| {
                name.len() < 2 * field.name.len() && strsim::jaro(name, &field.name) > 0.85
            })
        };
        let guess =
            left.iter().find(is_near).map(|field| format!(". Did you mean `{}`?", field.name));
        if !names.is_empty() {
            let file = self.file;
            let task = self.schema.name();
            let names = listed(names.iter().copied());
            terminal::note(format_args!(
                "note: {file}: `{task}` does not take {names:.200}{}",
                guess.unwrap_or_default()
            ));
        }
    }

    /// Notes those of a row's unused names that have not been noted yet.
    pub(crate) fn note_those_of(&mut self, row: &Row) {
        let new = row.unused.iter().filter(|name| !self.noted.contains(name));
        let new: Vec<_> = new.take(MOST_NOTED - self.noted.len()).map(String::as_str).collect();
        let Some(given) = row.arguments.as_ref().ok().filter(|_| !new.is_empty()) else { return };
        let columns =
            Columns { fields_of_sole_struct: given.fields_of_sole_struct, matched: Vec::new() };
        let is_left = |field: &&Field| given.values.iter().all(|(given, _)| given != field);
        self.note(&new, &columns.fields(self.schema).iter().filter(is_left).collect::<Vec<_>>());
        self.noted.extend(new.into_iter().map(String::from));
    }
}
