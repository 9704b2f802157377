//! A submitted call, as a future sees it.

use std::sync::OnceLock;
use std::task::Context;
use std::time::Instant;

use pyo3::exceptions::PyTimeoutError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use wasmpi_core::driver::CallHandle;
use wasmpi_core::error::Error;
use wasmpi_core::os::spin;

use crate::fork::ProcessLocal;
use crate::mailbox::Mailbox;
use crate::{decode, errors, waiting};

/// A call's value, or its exception.
pub(crate) type Outcome = Result<Py<PyAny>, Py<PyAny>>;

/// A submitted call.
#[pyclass(frozen, module = "wasmpi._native")]
pub(crate) struct Call {
    pub(crate) handle: ProcessLocal<CallHandle>,
    mailbox: Py<Mailbox>,
    /// Kept, so that a future gives the same object each time.
    outcome: OnceLock<Outcome>,
}

#[pymethods]
impl Call {
    fn result(&self, py: Python, timeout: Option<f64>) -> PyResult<Py<PyAny>> {
        match self.wait(py, timeout)? {
            Ok(value) => Ok(value.clone_ref(py)),
            Err(exception) => Err(PyErr::from_value(exception.bind(py).clone())),
        }
    }

    fn exception(&self, py: Python, timeout: Option<f64>) -> PyResult<Option<Py<PyAny>>> {
        Ok(self.wait(py, timeout)?.as_ref().err().map(|exception| exception.clone_ref(py)))
    }

    fn cancel(&self) -> PyResult<bool> {
        let handle = self.handle.get()?;
        if handle.result().is_none() {
            handle.cancel_and_resolve();
        }
        self.cancelled()
    }

    fn cancelled(&self) -> PyResult<bool> {
        Ok(matches!(self.handle.get()?.result(), Some(Err(Error::Cancelled))))
    }

    fn done(&self) -> PyResult<bool> {
        Ok(self.handle.get()?.result().is_some())
    }

    fn failed(&self) -> PyResult<bool> {
        Ok(matches!(self.handle.get()?.result(), Some(Err(_))))
    }

    /// Has `callback` made due when the call ends, and gives false if it already has.
    fn watch(&self, py: Python, callback: Py<PyAny>) -> PyResult<bool> {
        if self.done()? {
            return Ok(false);
        }
        let waker = Mailbox::waker(self.mailbox.clone_ref(py), callback);
        Ok(self.handle.get()?.poll(&mut Context::from_waker(&waker)).is_pending())
    }

    /// Its report as JSON, once it has ended.
    fn report(&self) -> PyResult<Option<String>> {
        let report = self.handle.get()?.report();
        Ok(report.map(|report| serde_json::to_string(&report).expect("a report serialises")))
    }

    /// A raised exception's traceback leads back to the future.
    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(self.outcome.get().map(|(Ok(object) | Err(object))| object))
    }
}

impl Call {
    pub(crate) fn new(handle: CallHandle, mailbox: Py<Mailbox>) -> Self {
        Self { handle: ProcessLocal::new(handle), mailbox, outcome: OnceLock::new() }
    }

    fn wait(&self, py: Python, timeout: Option<f64>) -> PyResult<&Outcome> {
        if let Some(outcome) = self.outcome.get() {
            return Ok(outcome);
        }
        let handle = self.handle.get()?;
        let deadline = waiting::deadline_after(timeout);
        wait_for(handle, self.mailbox.bind(py), deadline, |_| Ok(()))?;
        if self.cancelled()? {
            return Err(errors::raise(py, &Error::Cancelled));
        }
        let outcome = outcome_of(py, handle)?;
        Ok(self.outcome.get_or_init(|| outcome))
    }
}

/// Waits until a call has ended. Until then it shows what tasks print, and keeps calling `meanwhile`.
pub(crate) fn wait_for(
    handle: &CallHandle,
    mailbox: &Bound<Mailbox>,
    deadline: Option<Instant>,
    mut meanwhile: impl FnMut(&mut Context) -> PyResult<()>,
) -> PyResult<()> {
    let py = mailbox.py();
    let has_ended = || handle.result().is_some();
    if !has_ended() {
        py.detach(|| spin::briefly_until(has_ended));
    }
    if !has_ended() {
        let poll = |context: &mut Context| {
            Mailbox::show(mailbox)?;
            meanwhile(context).map(|()| handle.poll(context).map(drop))
        };
        let ended = mailbox.get().attend(|| waiting::poll_until(py, deadline, poll))?;
        ended.ok_or_else(|| PyTimeoutError::new_err("the task has not ended yet"))?;
    }
    Mailbox::show(mailbox)
}

/// The outcome of a call that has ended.
pub(crate) fn outcome_of(py: Python, handle: &CallHandle) -> PyResult<Outcome> {
    let error = match handle.result() {
        Some(Ok(value)) => match decode::to_python(py, value)? {
            Ok(object) => return Ok(Ok(object.unbind())),
            Err(error) => error,
        },
        Some(Err(error)) => error.clone(),
        None => Error::Cancelled,
    };
    Ok(Err(errors::exception(py, &error)?.unbind()))
}
