//! Waits that release the GIL, and that Ctrl-C ends.

use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// The longest time for which a wait does not look for signals.
const NAP: Duration = Duration::from_millis(20);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local! {
    /// One for each thread, so that a call that is polled again and again keeps only one.
    static WAKER: Waker = Arc::new(Unpark(thread::current())).into();
}

/// The time at which a wait of so many seconds ends, if it ever does.
pub(crate) fn deadline_after(seconds: Option<f64>) -> Option<Instant> {
    Instant::now().checked_add(Duration::try_from_secs_f64(seconds?.max(0.0)).ok()?)
}

/// Calls `poll`, with the GIL, until it is ready. It gives `None` at the deadline.
pub(crate) fn poll_until<T>(
    py: Python,
    deadline: Option<Instant>,
    mut poll: impl FnMut(&mut Context) -> PyResult<Poll<T>>,
) -> PyResult<Option<T>> {
    let waker = WAKER.with(Waker::clone);
    loop {
        if let Poll::Ready(value) = poll(&mut Context::from_waker(&waker))? {
            return Ok(Some(value));
        }
        let left = deadline.map_or(NAP, |end| end.saturating_duration_since(Instant::now()));
        if left.is_zero() {
            return Ok(None);
        }
        py.detach(|| thread::park_timeout(left.min(NAP)));
        py.check_signals()?;
    }
}

/// Waits for a future of the core's.
pub(crate) fn block_on<F: Future>(py: Python, future: F) -> PyResult<F::Output> {
    let mut future = pin!(future);
    let output = poll_until(py, None, |context| Ok(future.as_mut().poll(context)))?;
    Ok(output.expect("there is no deadline"))
}

/// Does blocking work on a thread, which is left to finish if the wait is interrupted.
pub(crate) fn on_a_thread<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (done, mut outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || drop(done.send(work())))?;
    loop {
        let outcome = &mut outcome;
        match py.detach(move || outcome.recv_timeout(NAP)) {
            Ok(value) => return Ok(value),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("a thread of wasmpi's has panicked"));
            }
        }
    }
}
