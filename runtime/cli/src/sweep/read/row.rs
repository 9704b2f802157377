//! One row of input, in any format.

use std::fmt;
use std::ops::ControlFlow;

use wasmpi_core::value::TextArguments;

#[derive(Clone, Copy)]
pub(crate) enum RowPosition {
    Line(u64),
    Item(u64),
    Row(u64),
}

impl fmt::Display for RowPosition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Item(item) => write!(f, "item {item}"),
            Self::Row(row) => write!(f, "row {row}"),
        }
    }
}

pub(crate) struct Row<'a> {
    pub(crate) place: Option<RowPosition>,
    pub(crate) arguments: Result<TextArguments<'a>, String>,
    /// Its own names that the task does not take. A table's are in its header instead.
    pub(crate) unused: &'a [String],
    /// Makes the cells under the input's columns, which only some outputs want.
    pub(crate) echo: &'a dyn Fn() -> Vec<String>,
    /// Those cells in postcard, if the input has types of its own.
    pub(crate) stored: &'a [&'a [u8]],
}

pub(crate) type Emit<'e> = dyn FnMut(Row) -> ControlFlow<()> + 'e;

/// Takes a remark on the input that is no error.
pub(crate) type Note<'n> = dyn FnMut(&str) + 'n;

/// A JSON value as a table's cell. A string stands for itself, `null` is empty, and anything else
/// stays JSON.
pub(crate) fn cell_of_json(json: &str) -> String {
    if !json.starts_with(['"', 'n']) {
        return json.to_owned();
    }
    serde_json::from_str::<Option<String>>(json)
        .map_or_else(|_| json.to_owned(), Option::unwrap_or_default)
}
