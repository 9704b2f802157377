//! `wasmpi._native`, on which the Python package is built. `wasmpi/_native.pyi` gives its types.
//!
//! The driver's thread never takes the GIL: what it has for Python goes through a `Mailbox`. Every
//! wait releases the GIL, and looks for signals.

// Each module that needs it says so.
#![deny(unsafe_code)]

mod buffer;
mod call;
mod decode;
mod encode;
mod errors;
mod fork;
mod mailbox;
mod module;
mod options;
mod pool;
mod results;
mod task;
mod waiting;

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyModule;

/// The allocator, for this module alone. It uses a large buffer again, where glibc's maps fresh pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Names the `wasmpi` command, which runs every guest so that none runs in the interpreter.
#[pyfunction]
fn delegate_to(command: PathBuf) {
    wasmpi_core::wire::subprocess::delegate_to(command);
}

#[pymodule(gil_used = true)]
fn _native(native: &Bound<PyModule>) -> PyResult<()> {
    wasmpi_core::text::notice::listen(mailbox::keep_notice);
    native.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    native.add_class::<call::Call>()?;
    native.add_class::<encode::Shared>()?;
    native.add_class::<mailbox::Mailbox>()?;
    native.add_class::<module::Module>()?;
    native.add_class::<pool::Pool>()?;
    native.add_class::<results::Results>()?;
    native.add_class::<task::Task>()?;
    native.add_function(wrap_pyfunction!(delegate_to, native)?)?;
    native.add_function(wrap_pyfunction!(encode::share, native)?)?;
    native.add_function(wrap_pyfunction!(fork::note_fork, native)?)?;
    native.add_function(wrap_pyfunction!(mailbox::take_notices, native)?)
}
