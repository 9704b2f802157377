//! Matches the names in a file or on the command line to a task's parameters.

use wasmpi_abi::{Field, Type};
use wasmpi_core::value::Schema;

/// Which column gives which parameter, or which field of a task's sole struct parameter.
#[derive(Clone, Default)]
pub(crate) struct Columns {
    pub(crate) fields_of_sole_struct: bool,
    /// The matches, each a position among [`Columns::fields`] and one among the names.
    pub(crate) matched: Vec<(usize, usize)>,
}

impl Columns {
    pub(crate) fn of(schema: &Schema, names: &[impl AsRef<str>]) -> Result<Self, String> {
        let mut columns = Self::default();
        if let Some((param, fields)) = sole_struct(schema) {
            let named =
                |field: &Field| names.iter().any(|name| is_alike(name.as_ref(), &field.name));
            columns.fields_of_sole_struct = !named(param) || fields.iter().any(named);
        }
        let fields = columns.fields(schema);
        for (index, field) in fields.iter().enumerate() {
            // `t` and `T` may both be parameters, and then each keeps its own column.
            let exact = |name: &str| name.trim() == field.name;
            let is_anothers = |name: &str| fields.iter().any(|other| name.trim() == other.name);
            let has_exact = names.iter().any(|name| exact(name.as_ref()));
            let fits = |name: &str| {
                if has_exact {
                    exact(name)
                } else {
                    is_alike(name, &field.name) && !is_anothers(name)
                }
            };
            let mut found = (0..names.len()).filter(|column| fits(names[*column].as_ref()));
            match (found.next(), found.next()) {
                (Some(column), None) => columns.matched.push((index, column)),
                (Some(_), Some(_)) => {
                    return Err(format!("`{}` is given twice: keep one", field.name));
                }
                (None, _) => {}
            }
        }
        Ok(columns)
    }

    /// The parameter or field that the column at this position gives.
    pub(crate) fn field_of<'a>(&self, schema: &'a Schema, column: usize) -> Option<&'a Field> {
        let (field, _) = self.matched.iter().find(|(_, used)| *used == column)?;
        Some(&self.fields(schema)[*field])
    }

    /// The parameters or fields that have no column.
    pub(crate) fn fields_left<'a>(&self, schema: &'a Schema) -> Vec<&'a Field> {
        let is_left = |(field, _): &(usize, _)| self.matched.iter().all(|(used, _)| used != field);
        self.fields(schema).iter().enumerate().filter(is_left).map(|(_, field)| field).collect()
    }

    pub(crate) fn fields<'a>(&self, schema: &'a Schema) -> &'a [Field] {
        match sole_struct(schema) {
            Some((_, fields)) if self.fields_of_sole_struct => fields,
            _ => schema.params(),
        }
    }
}

pub(crate) fn sole_struct(schema: &Schema) -> Option<(&Field, &[Field])> {
    let [param] = schema.params() else { return None };
    match schema.get(param.ty) {
        Type::Struct(_, fields) => Some((param, fields)),
        _ => None,
    }
}

/// Whether two names differ only in style, as `Time Step`, `time-step`, `timeStep` and `time_step`
/// do.
pub(crate) fn is_alike(a: &str, b: &str) -> bool {
    let plain =
        |text| str::chars(text).filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
    plain(a).eq(plain(b))
}
