//! What is kept of a row's input for an output that repeats it.

use std::cell::LazyCell;
use std::sync::{Arc, LazyLock};

use wasmpi_abi::{Field, Signature, Type, TypeRef};
use wasmpi_core::value::{Schema, Text, put};

use super::row::Row;

/// A signature whose first type is a string.
pub(crate) static TEXT: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    let signature = Signature {
        name: String::new(),
        doc: String::new(),
        params: Vec::new(),
        result: 0,
        types: vec![Type::String],
    };
    Arc::new(Schema::new(signature).expect("the signature is valid"))
});

/// One of the input's columns, or one that the command line adds.
#[derive(Clone)]
pub(crate) struct InputColumn {
    pub(crate) name: String,
    pub(crate) typing: Typing,
}

/// Where a column gets its type from.
#[derive(Clone)]
pub(crate) enum Typing {
    /// It has none, and is text.
    None,
    /// From the parameter or field that it gives.
    Task(Arc<Schema>, Field),
    /// From its file.
    File(Arc<Schema>, TypeRef),
}

impl Typing {
    pub(crate) fn ty(&self) -> (Arc<Schema>, TypeRef) {
        match self {
            Self::None => (TEXT.clone(), 0),
            Self::Task(schema, Field { ty, .. }) | Self::File(schema, ty) => (schema.clone(), *ty),
        }
    }
}

/// The form in which an output wants a row's input.
pub(crate) enum Echo {
    Nothing,
    Text,
    Typed(Vec<InputColumn>),
}

/// A row's input in one of those forms.
#[derive(Default)]
pub(crate) struct Echoed {
    pub(crate) text: Vec<String>,
    /// For each column, a bool for whether it has a value of its type, and then that, in postcard.
    pub(crate) typed: Vec<u8>,
}

impl Echoed {
    pub(crate) fn bytes(&self) -> usize {
        self.text.iter().map(String::len).sum::<usize>() + self.typed.len()
    }
}

impl Echo {
    pub(crate) fn of(&self, row: &Row) -> Echoed {
        match self {
            Self::Nothing => Echoed::default(),
            Self::Text => Echoed { text: (row.echo)(), typed: Vec::new() },
            Self::Typed(columns) => Echoed { text: Vec::new(), typed: typed(columns, row) },
        }
    }
}

fn typed(columns: &[InputColumn], row: &Row) -> Vec<u8> {
    let cells = LazyCell::new(row.echo);
    let given = row.arguments.as_ref().map_or(&[][..], |arguments| arguments.values);
    let mut out = Vec::with_capacity(64);
    for (position, column) in columns.iter().enumerate() {
        match &column.typing {
            Typing::None => put(&Some(&cells[position]), &mut out),
            Typing::File(..) => {
                [&[1], row.stored[position]].iter().for_each(|part| out.extend_from_slice(part))
            }
            Typing::Task(schema, field) => {
                let value = given
                    .iter()
                    .find(|(given, _)| *given == field)
                    .and_then(|(_, text)| text.bytes(schema, field));
                let value = value.or_else(|| Text::Cell(&cells[position]).bytes(schema, field));
                out.push(value.is_some().into());
                value.inspect(|value| out.extend_from_slice(&value.joined()));
            }
        }
    }
    out
}
