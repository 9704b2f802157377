//! Python objects as serde values, directed by a signature.
//!
//! The core's encoder writes them, and finds the path to what is wrong. This decides what an object
//! stands for where a type is wanted: `2` for an `f64`, a dict for a struct, a buffer for a list.

mod object;
mod shared;

use std::cell::RefCell;

use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use serde::ser::{Error, SerializeMap, SerializeTuple};
use serde::{Serialize, Serializer};
use wasmpi_abi::Type;
use wasmpi_core::value::{Dynamic, Schema};

use object::Object;
pub(crate) use shared::{Shared, share};

/// Whether an exception is no fault of the value that was being read, as Ctrl-C is not.
pub(crate) fn is_interruption(py: Python, error: &PyErr) -> bool {
    !error.is_instance_of::<PyException>(py) || error.is_instance_of::<PyMemoryError>(py)
}

/// What the objects of one call's arguments have in common.
struct Walk<'a> {
    schema: &'a Schema,
    /// An exception that is to be raised, which serde's errors cannot carry.
    interruption: RefCell<Option<PyErr>>,
}

impl Walk<'_> {
    fn object<'a, 'py>(&'a self, value: Bound<'py, PyAny>, ty: &'a Type) -> Object<'a, 'py> {
        Object { walk: self, value, ty, depth: 0, simplifications: 0 }
    }

    /// Turns an exception into an error of the value's.
    fn caught<T, E: Error>(&self, py: Python, result: PyResult<T>) -> Result<T, E> {
        result.map_err(|exception| {
            let error = E::custom(exception.value(py));
            if is_interruption(py, &exception) {
                self.interruption.replace(Some(exception));
            }
            error
        })
    }
}

/// The arguments of one call.
pub(crate) struct Arguments<'a, 'py> {
    walk: Walk<'a>,
    positional: &'a Bound<'py, PyTuple>,
    named: &'a Bound<'py, PyDict>,
}

impl<'a, 'py> Arguments<'a, 'py> {
    pub(crate) fn new(
        schema: &'a Schema,
        positional: &'a Bound<'py, PyTuple>,
        named: &'a Bound<'py, PyDict>,
    ) -> Self {
        Self { walk: Walk { schema, interruption: RefCell::default() }, positional, named }
    }

    /// The arguments as the core takes them.
    pub(crate) fn dynamic(&self) -> impl Serialize {
        Dynamic(self)
    }

    /// The exception that has cut their encoding short, if one has.
    pub(crate) fn into_interruption(self) -> Option<PyErr> {
        self.walk.interruption.into_inner()
    }
}

impl Serialize for Arguments<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let schema = self.walk.schema;
        let params = schema.params();
        let given = self.positional.len();
        if given > params.len() {
            let plural = if params.len() == 1 { "" } else { "s" };
            let why = format_args!("expected {} argument{plural}, found {given}", params.len());
            return Err(S::Error::custom(why));
        }
        let positional = params.iter().zip(self.positional);
        let objects =
            positional.map(|(param, value)| (param, self.walk.object(value, schema.get(param.ty))));
        if given == params.len() && self.named.is_empty() {
            let mut tuple = serializer.serialize_tuple(given)?;
            for (_, object) in objects {
                tuple.serialize_element(&object)?;
            }
            return tuple.end();
        }
        let mut map = serializer.serialize_map(None)?;
        for (param, object) in objects {
            map.serialize_entry(&param.name, &object)?;
        }
        self.walk
            .object(self.named.clone().into_any(), &Type::Unit)
            .write_fields(self.named, params, &mut map)?;
        map.end()
    }
}
