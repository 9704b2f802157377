//! What a forked process inherits without the threads that it belongs to.

use std::sync::atomic::{AtomicU32, Ordering};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// How many forks lie between this process and the one that imported the package.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Tells a new child that it is one.
#[pyfunction]
pub(crate) fn note_fork() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// A value that only the process that made it may use or drop. In a child, dropping it would wait
/// for threads that are not there, or end the parent's ranks.
pub(crate) struct ProcessLocal<T> {
    /// It is `None` only while it is dropped.
    value: Option<T>,
    generation: u32,
}

impl<T> ProcessLocal<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: Some(value), generation: GENERATION.load(Ordering::Relaxed) }
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        self.value.as_ref().filter(|_| !self.is_inherited()).ok_or_else(|| {
            PyRuntimeError::new_err(
                "an executor and its futures cannot be used after a fork: start another in this process",
            )
        })
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.generation != GENERATION.load(Ordering::Relaxed)
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}
