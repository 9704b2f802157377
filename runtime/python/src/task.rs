//! A task with its options, ready for calls.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use wasmpi_core::driver::{Backlog, CallHandle, Expected};
use wasmpi_core::error::{self, Error};
use wasmpi_core::module::ModuleRef;
use wasmpi_core::task::options::{Options, OutputListener};
use wasmpi_core::value::Schema;

use crate::call::Call;
use crate::module::Module;
use crate::pool::Pool;
use crate::{decode, encode, errors, options};

/// A parameter's name, its type as Rust writes it, whether it may be left out, and what it then is.
type Parameter<'py> = (String, String, bool, Option<Bound<'py, PyAny>>);

/// A task that has been found, with options that have been checked.
#[pyclass(frozen, module = "wasmpi._native")]
pub(crate) struct Task {
    pub(crate) pool: Py<Pool>,
    module: ModuleRef,
    schema: Arc<Schema>,
    options: Arc<Options>,
    expected: Expected,
    /// Why its results could not be read here, which is better known before it has run.
    refusal: Option<Error>,
}

#[pymethods]
impl Task {
    #[new]
    fn new(
        pool: Py<Pool>,
        module: &Module,
        name: &str,
        keywords: &Bound<PyDict>,
    ) -> PyResult<Self> {
        let py = keywords.py();
        let raise = |error| errors::raise(py, &error);
        let core = pool.get().core.get()?;
        let (mut options, gather) = options::of_task(keywords, core)?;
        let mailbox = pool.get().mailbox.clone_ref(py);
        let listener: OutputListener = Arc::new(move |output| mailbox.get().add_output(output));
        options.output_listener = Some(listener);
        options.sandbox_mut().streams_output = true;
        let options = Arc::new(options);
        let expected = Expected::anything(gather);
        let schema = module.0.package().task(name).map_err(raise)?;
        // Without options of its own, a task can be looked at although this pool could not run it.
        if !keywords.is_empty() {
            core.prepare(&module.0, name, &options, expected).map_err(raise)?;
        }
        let refusal = (schema.returns_arrays() && py.import("numpy").is_err()).then(|| {
            error::bad_input(format_args!("{schema} gives arrays, which need numpy: install it"))
        });
        let module = ModuleRef::Loaded(module.0.clone());
        Ok(Self { pool, module, schema, options, expected, refusal })
    }

    fn submit(&self, positional: &Bound<PyTuple>, named: &Bound<PyDict>) -> PyResult<Call> {
        let (handle, _) = self.start(None, positional, named)?;
        Ok(Call::new(handle, self.pool.get().mailbox.clone_ref(positional.py())))
    }

    fn doc(&self) -> &str {
        &self.schema.signature().doc
    }

    /// Its signature as Rust writes it.
    fn spelled(&self) -> String {
        self.schema.to_string()
    }

    fn result_type(&self) -> String {
        self.schema.spell_ref(self.schema.signature().result)
    }

    fn parameters<'py>(&self, py: Python<'py>) -> Vec<Parameter<'py>> {
        let schema = &self.schema;
        let describe = |field: &wasmpi_abi::Field| {
            let default = decode::default_of(py, schema, field);
            (field.name.clone(), schema.spell_ref(field.ty), !schema.is_required(field), default)
        };
        schema.params().iter().map(describe).collect()
    }
}

impl Task {
    /// Submits a call, and also gives the size of its arguments. A wrong one fails the call.
    pub(crate) fn start(
        &self,
        backlog: Option<&Arc<Backlog>>,
        positional: &Bound<PyTuple>,
        named: &Bound<PyDict>,
    ) -> PyResult<(CallHandle, Option<usize>)> {
        let pool = self.pool.get().open()?;
        let arguments = encode::Arguments::new(&self.schema, positional, named);
        let mut bytes = Some(0);
        let handle = pool.submit(backlog, || {
            self.refusal.clone().map_or(Ok(()), Err)?;
            let Self { module, schema, options, expected, .. } = self;
            let call =
                pool.call(module, schema.name(), options, *expected, &arguments.dynamic())?;
            bytes = call.argument_bytes();
            Ok(call)
        });
        match arguments.into_interruption() {
            Some(interruption) => {
                handle.cancel();
                Err(interruption)
            }
            None => Ok((handle, bytes)),
        }
    }
}
