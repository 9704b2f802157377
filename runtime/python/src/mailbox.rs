//! What the driver's thread leaves for Python: calls that have ended, printed text and notices.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::{Wake, Waker};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use pyo3::prelude::*;
use wasmpi_core::task::Output;
use wasmpi_core::text::message::Message;
use wasmpi_core::text::units::MIB;

use crate::errors;

/// The most printed text that waits to be shown. Tasks never wait for a slow terminal.
const PRINTED_BYTES: usize = 16 * MIB;
/// The time between two looks at the mailbox while no watched call ends.
const POLL: Duration = Duration::from_millis(100);

static NOTICES: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(crate) fn keep_notice(notice: &Message) {
    let text = errors::text(notice);
    NOTICES.lock().push(text);
}

/// Takes what the process's pools have had to say since the last time.
#[pyfunction]
pub(crate) fn take_notices() -> Vec<String> {
    take(&mut NOTICES.lock())
}

/// One pool's mailbox.
#[pyclass(frozen, module = "wasmpi._native")]
#[derive(Default)]
pub(crate) struct Mailbox {
    /// The callbacks of the watched calls that have ended.
    due: Mutex<Vec<Py<PyAny>>>,
    has_due: Condvar,
    printed: Mutex<Printed>,
    /// True from when text arrives until all of it has been written.
    has_unshown: AtomicBool,
    /// How many threads wait for a result, and show what is printed meanwhile.
    readers: AtomicUsize,
}

#[derive(Default)]
struct Printed {
    stdout: String,
    stderr: String,
    bytes_left_out: usize,
}

#[pymethods]
impl Mailbox {
    /// Takes the callbacks that are due, after a short wait if there are none.
    fn take_callbacks(&self, py: Python, may_wait: bool) -> Vec<Py<PyAny>> {
        py.detach(|| {
            let mut due = self.due.lock();
            if due.is_empty() && may_wait {
                self.has_due.wait_for(&mut due, POLL);
            }
            take(&mut *due)
        })
    }

    /// Whether there is text that no waiting thread is about to show.
    fn has_unattended_text(&self) -> bool {
        self.has_unshown.load(Ordering::Acquire) && self.readers.load(Ordering::Relaxed) == 0
    }

    /// Takes the text for stdout and for stderr, and the number of bytes that found no room.
    fn take_text(&self) -> (String, String, usize) {
        let Printed { stdout, stderr, bytes_left_out } = take(&mut *self.printed.lock());
        (stdout, stderr, bytes_left_out)
    }

    /// Notes that what was taken has been written.
    fn note_shown(&self) {
        let printed = self.printed.lock();
        let has_more = !printed.stdout.is_empty() || !printed.stderr.is_empty();
        self.has_unshown.store(has_more, Ordering::Release);
    }
}

impl Mailbox {
    pub(crate) fn add_output(&self, output: &Output) {
        let printed = &mut *self.printed.lock();
        for (kept, text) in
            [(&mut printed.stdout, &output.stdout), (&mut printed.stderr, &output.stderr)]
        {
            if kept.len() + text.len() > PRINTED_BYTES {
                printed.bytes_left_out += text.len();
            } else if !text.is_empty() {
                kept.push_str(text);
                // The next text may be another task's.
                kept.extend((!text.ends_with('\n')).then_some('\n'));
            }
        }
        self.has_unshown.store(true, Ordering::Release);
    }

    /// Shows what has been printed, on this thread. A notebook then puts it under the cell that waits.
    pub(crate) fn show(mailbox: &Bound<Self>) -> PyResult<()> {
        if mailbox.get().has_unshown.load(Ordering::Acquire) {
            mailbox.py().import("wasmpi._output")?.call_method1("show_printed", (mailbox,))?;
        }
        Ok(())
    }

    /// Runs a wait that shows printed text itself.
    pub(crate) fn attend<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.readers.fetch_add(1, Ordering::Relaxed);
        let outcome = wait();
        self.readers.fetch_sub(1, Ordering::Relaxed);
        outcome
    }

    /// Ends a wait for callbacks.
    pub(crate) fn ring(&self) {
        self.has_due.notify_all();
    }

    /// A waker that makes a callback due.
    pub(crate) fn waker(mailbox: Py<Self>, callback: Py<PyAny>) -> Waker {
        Arc::new(Watch { mailbox, callback: Mutex::new(Some(callback)) }).into()
    }
}

struct Watch {
    mailbox: Py<Mailbox>,
    callback: Mutex<Option<Py<PyAny>>>,
}

impl Wake for Watch {
    fn wake(self: Arc<Self>) {
        let mailbox = self.mailbox.get();
        mailbox.due.lock().extend(self.callback.lock().take());
        mailbox.ring();
    }
}
