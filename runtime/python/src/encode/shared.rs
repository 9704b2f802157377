//! A Python object that many calls take.

use pyo3::prelude::*;
use serde::{Serialize, Serializer};
use wasmpi_core::value::SharedByType;

use super::Object;
use crate::errors;

/// A value that stands among the arguments of any number of calls, and reaches each node once.
///
/// `Executor.share` makes one. Nodes drop it once it is gone and its last call has ended.
#[pyclass(frozen, module = "wasmpi")]
pub(crate) struct Shared {
    pub(super) snapshot: Py<PyAny>,
    encodings: SharedByType,
}

/// Copies a value, for `Executor.share`.
#[pyfunction]
pub(crate) fn share(value: &Bound<PyAny>) -> PyResult<Shared> {
    let py = value.py();
    let snapshot = py.import("wasmpi._values")?.call_method1("snapshot", (value,));
    let snapshot = snapshot.map_err(|error| match super::is_interruption(py, &error) {
        true => error,
        false => errors::bad_input(py, format_args!("cannot share it: {}", error.value(py))),
    })?;
    Ok(Shared { snapshot: snapshot.unbind(), encodings: SharedByType::default() })
}

#[pymethods]
impl Shared {
    /// It never changes, so a copy of what holds it may hold the same one.
    fn __deepcopy__(this: Py<Self>, _memo: &Bound<PyAny>) -> Py<Self> {
        this
    }
}

impl Shared {
    /// Writes it in the place of `object`.
    pub(super) fn write<S: Serializer>(
        &self,
        object: &Object,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let snapshot = object.inner(self.snapshot.bind(object.value.py()).clone(), object.ty);
        match self.encodings.get(object.walk.schema, object.ty, &snapshot) {
            Some(encoded) => encoded.serialize(serializer),
            None => snapshot.serialize(serializer),
        }
    }
}
