//! A pool, as an executor sees it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Waker};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use wasmpi_core::driver;
use wasmpi_core::module::{LoadedModule, ModuleFiles};

use crate::fork::ProcessLocal;
use crate::mailbox::Mailbox;
use crate::module::Module;
use crate::{errors, options, waiting};

/// Ranks that run calls.
#[pyclass(frozen, module = "wasmpi._native")]
pub(crate) struct Pool {
    pub(crate) core: ProcessLocal<driver::Pool>,
    #[pyo3(get)]
    pub(crate) mailbox: Py<Mailbox>,
    files: Arc<ModuleFiles>,
    is_closed: AtomicBool,
}

#[pymethods]
impl Pool {
    /// Starts a pool, and waits until every rank is ready.
    #[new]
    fn start(py: Python, keywords: &Bound<PyDict>) -> PyResult<Self> {
        let raise = |error| errors::raise(py, &error);
        let starting = driver::Pool::start(options::of_pool(keywords)?).map_err(raise)?;
        let mut ready = Box::pin(starting.ready());
        let started = waiting::block_on(py, &mut ready);
        // After Ctrl-C this ends the launch, which can take seconds.
        std::thread::Builder::new().spawn(move || drop(ready))?;
        Ok(Self {
            core: ProcessLocal::new(started?.map_err(raise)?),
            mailbox: Py::new(py, Mailbox::default())?,
            files: Arc::default(),
            is_closed: AtomicBool::new(false),
        })
    }

    /// Its settings and present ranks, as JSON.
    fn info(&self, py: Python) -> PyResult<String> {
        serde_json::to_string(&*self.core.get()?.info()).map_err(|why| errors::bad_input(py, why))
    }

    /// The number of its workers at the start.
    fn workers(&self) -> PyResult<u32> {
        Ok(self.core.get()?.info_at_start().workers)
    }

    /// The module in a file, which is loaded again only if it has changed.
    fn load_file(&self, py: Python, path: PathBuf) -> PyResult<Module> {
        self.core.get()?;
        let files = self.files.clone();
        let loaded = waiting::on_a_thread(py, move || files.load(&path))?;
        loaded.map(Module).map_err(|error| errors::raise(py, &error))
    }

    fn load_bytes(&self, py: Python, bytes: &[u8]) -> PyResult<Module> {
        let bytes = bytes.to_vec();
        let loaded = waiting::on_a_thread(py, move || LoadedModule::from_bytes(bytes))?;
        loaded.map(Module).map_err(|error| errors::raise(py, &error))
    }

    /// Takes no more calls, and lets the pool end once it has none. It does not wait.
    fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        if let Ok(core) = self.core.get() {
            core.begin_to_drain();
        }
    }

    /// Stops the ranks, and cancels what is pending. It does not wait.
    fn abort(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        if let Ok(core) = self.core.get() {
            core.abort();
        }
    }

    /// Whether every call has been resolved and every rank is gone.
    fn has_ended(&self) -> PyResult<bool> {
        let ended = std::pin::pin!(self.core.get()?.ended());
        Ok(ended.poll(&mut Context::from_waker(Waker::noop())).is_ready())
    }

    /// Waits for that. The futures of a pool that was lost say so themselves.
    fn wait(&self, py: Python) -> PyResult<()> {
        let mailbox = self.mailbox.bind(py);
        let mut ended = std::pin::pin!(self.core.get()?.ended());
        let poll = |context: &mut Context| {
            let progress = ended.as_mut().poll(context);
            Mailbox::show(mailbox).map(|()| progress)
        };
        mailbox.get().attend(|| waiting::poll_until(py, None, poll))?;
        mailbox.get().ring();
        Ok(())
    }

    fn is_inherited(&self) -> bool {
        self.core.is_inherited()
    }
}

impl Pool {
    /// The core's pool, if it still takes calls.
    pub(crate) fn open(&self) -> PyResult<&driver::Pool> {
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(PyRuntimeError::new_err("cannot schedule new futures after shutdown"));
        }
        self.core.get()
    }
}
