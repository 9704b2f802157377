//! The names of a table's columns: the input's, the result's, and the error's.

use std::collections::HashSet;

use wasmpi_abi::{Field, Type};
use wasmpi_core::value::Schema;

pub(crate) struct Header {
    pub(super) inputs: Vec<String>,
    /// The result's fields if it is a struct, or else the whole of it, under their columns' names.
    pub(super) results: Vec<Field>,
    pub(super) is_struct: bool,
}

impl Header {
    pub(crate) const ERROR: &str = "error";
    pub(crate) const RESULT: &str = "result";
    /// What goes before the name of a result's column for as long as another has that name.
    pub(crate) const RESULT_PREFIX: &str = "result.";

    pub(super) fn new(schema: &Schema, mut inputs: Vec<String>) -> Self {
        let whole = [Field { name: Self::RESULT.into(), ty: schema.signature().result }];
        let (results, is_struct) = match schema.result() {
            Type::Struct(_, fields) => (&fields[..], true),
            _ => (&whole[..], false),
        };
        let mut taken: HashSet<_> = inputs.iter().cloned().chain([Self::ERROR.into()]).collect();
        for name in inputs.iter_mut().filter(|name| *name == Self::ERROR) {
            *name = take_name(name, "input.", &mut taken);
        }
        let column = |field: &Field| Field {
            name: take_name(&field.name, Self::RESULT_PREFIX, &mut taken),
            ty: field.ty,
        };
        Self { results: results.iter().map(column).collect(), inputs, is_struct }
    }
}

/// The name, after as many of the prefix as make it a new one.
pub(super) fn take_name(name: &str, prefix: &str, taken: &mut HashSet<String>) -> String {
    let mut name = name.to_owned();
    while !taken.insert(name.clone()) {
        name.insert_str(0, prefix);
    }
    name
}
