//! One call for each input, and their results in order, without a future for each.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Context;
use std::time::Instant;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};
use wasmpi_core::driver::{CallHandle, Window};

use crate::fork::ProcessLocal;
use crate::task::Task;
use crate::{call, waiting};

/// The number of calls after which other threads and signal handlers get a turn.
const CALLS_AT_A_STRETCH: usize = 1024;

/// The results of a map. It has one reader, but any thread may cancel it.
#[pyclass(frozen, weakref, module = "wasmpi._native")]
pub(crate) struct Results {
    task: Py<Task>,
    /// Tuples of positional arguments.
    inputs: Py<PyIterator>,
    named: Py<PyDict>,
    has_inputs: AtomicBool,
    deadline: Option<Instant>,
    /// Never locked while Python code runs, which could let a thread in that wants it too.
    flight: ProcessLocal<Mutex<Flight>>,
}

/// The calls that have been submitted and not read.
struct Flight {
    /// Each with its weight in the window.
    calls: VecDeque<(CallHandle, usize)>,
    limit: Limit,
    /// What the inputs raised, which comes after the results before it.
    input_error: Option<PyErr>,
}

enum Limit {
    Calls(usize),
    Window(Window),
}

impl Flight {
    fn has_room(&mut self) -> bool {
        match &mut self.limit {
            Limit::Calls(most) => self.calls.len() < *most,
            Limit::Window(window) => window.has_room(),
        }
    }

    fn wants_refill(&self) -> bool {
        match &self.limit {
            Limit::Calls(most) => self.calls.len() < *most,
            Limit::Window(window) => window.wants_refill(),
        }
    }

    fn window(&mut self) -> Option<&mut Window> {
        match &mut self.limit {
            Limit::Calls(_) => None,
            Limit::Window(window) => Some(window),
        }
    }
}

#[pymethods]
impl Results {
    /// Submits the first calls: at most `ahead`, or without that as many as keep the pool busy.
    #[new]
    fn new(
        py: Python,
        task: Py<Task>,
        inputs: Py<PyIterator>,
        named: Py<PyDict>,
        ahead: Option<usize>,
        timeout: Option<f64>,
    ) -> PyResult<Self> {
        let window = task.get().pool.get().open()?.window();
        let limit = ahead.map_or(Limit::Window(window), Limit::Calls);
        let flight = Flight { calls: VecDeque::new(), limit, input_error: None };
        let results = Self {
            task,
            inputs,
            named,
            has_inputs: AtomicBool::new(true),
            deadline: waiting::deadline_after(timeout),
            flight: ProcessLocal::new(Mutex::new(flight)),
        };
        let mut filled = results.refill(py);
        if ahead.is_some() {
            filled = filled.and_then(|()| results.raise_input_error());
        }
        filled.inspect_err(|_| results.cancel())?;
        Ok(results)
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// The next call's value or exception. A value is never an exception.
    fn __next__(&self, py: Python) -> PyResult<Option<Py<PyAny>>> {
        let flight = self.flight.get()?;
        if flight.lock().wants_refill() {
            self.refill(py)?;
        }
        let Some(first) = flight.lock().calls.front().map(|(handle, _)| handle.clone()) else {
            return self.raise_input_error().map(|()| None);
        };
        if first.result().is_none() {
            first.let_pass();
        }
        let mailbox = self.task.get().pool.get().mailbox.bind(py);
        call::wait_for(&first, mailbox, self.deadline, |context| self.widen(py, context))?;
        {
            let flight = &mut *flight.lock();
            if let (Some((_, weight)), Some(window)) = (flight.calls.pop_front(), flight.window()) {
                window.leave(weight, &first);
            }
        }
        let (Ok(object) | Err(object)) = call::outcome_of(py, &first)?;
        Ok(Some(object))
    }

    /// Cancels the calls that are under way.
    fn cancel(&self) {
        if let Ok(flight) = self.flight.get() {
            // From the back, so that no queued task starts in the place of a cancelled one.
            flight.lock().calls.iter().rev().for_each(|(handle, _)| handle.cancel());
        }
    }
}

impl Results {
    fn refill(&self, py: Python) -> PyResult<()> {
        let flight = self.flight.get()?;
        let backlog = flight.lock().window().map(|window| window.backlog());
        let mut inputs = self.inputs.bind(py).clone();
        let mut count = 0;
        while self.has_inputs.load(Ordering::Relaxed) && flight.lock().has_room() {
            let start = |input: Bound<PyAny>| {
                self.task.get().start(backlog.as_ref(), input.cast()?, self.named.bind(py))
            };
            match inputs.next().map(|input| input.and_then(start)).transpose() {
                Ok(Some((handle, bytes))) => {
                    let flight = &mut *flight.lock();
                    let weight = flight.window().map_or(0, |window| window.enter(&handle, bytes));
                    flight.calls.push_back((handle, weight));
                }
                Err(error) if crate::encode::is_interruption(py, &error) => return Err(error),
                end => {
                    self.has_inputs.store(false, Ordering::Relaxed);
                    flight.lock().input_error = end.err();
                }
            }
            count += 1;
            if count % CALLS_AT_A_STRETCH == 0 {
                py.detach(|| ());
            }
            py.check_signals()?;
        }
        Ok(())
    }

    /// Submits more while the reader waits behind a slow call, as the calls after that one end.
    fn widen(&self, py: Python, context: &mut Context) -> PyResult<()> {
        let flight = self.flight.get()?;
        let mut newest_has_ended = || {
            let mut flight = flight.lock();
            let newest = flight.window().and_then(|window| window.newest());
            newest.is_some_and(|handle| handle.poll(context).is_ready())
        };
        while self.has_inputs.load(Ordering::Relaxed) && newest_has_ended() {
            self.refill(py)?;
        }
        Ok(())
    }

    fn raise_input_error(&self) -> PyResult<()> {
        let error = self.flight.get()?.lock().input_error.take();
        error.map_or(Ok(()), Err)
    }
}
