//! A loaded module.

use pyo3::prelude::*;
use wasmpi_core::module::LoadedModule;

/// A module that stays as it was loaded.
#[pyclass(frozen, module = "wasmpi._native")]
pub(crate) struct Module(pub(crate) LoadedModule);

#[pymethods]
impl Module {
    fn task_names(&self) -> Vec<&str> {
        self.0.package().tasks.iter().map(|task| task.name()).collect()
    }

    fn digest(&self) -> String {
        self.0.digest().to_string()
    }

    /// What its `#[init]` printed to stdout and to stderr.
    fn init_output(&self) -> (&str, &str) {
        let output = self.0.init_output();
        (&output.stdout, &output.stderr)
    }
}
