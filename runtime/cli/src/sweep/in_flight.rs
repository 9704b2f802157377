//! The rows between the reader, which submits them, and the writer, which takes them as they finish.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use wasmpi_core::driver::{Backlog, CallHandle, PreparedTask, Window};
use wasmpi_core::error::{Error, bad_input, describe};
use wasmpi_core::task::Arguments;
use wasmpi_core::text::message::Message;

use super::read::echo::Echoed;
use super::read::row::RowPosition;
use crate::records::ErrorRecord;

/// How long the writer waits for more rows, so that the driver does not wake it for each.
const GATHER: Duration = Duration::from_millis(2);
const LOOK_FOR_SIGNALS: Duration = Duration::from_millis(50);

/// What a row is to call.
pub(crate) struct RowCall {
    pub(crate) task: PreparedTask,
    pub(crate) arguments: Arguments,
    /// The file that it reads, if it is a plain command.
    pub(crate) stdin: Option<PathBuf>,
}

pub(crate) struct SubmittedRow {
    pub(crate) index: u64,
    pub(crate) handle: CallHandle,
    /// Its encoded arguments, or `None` if it could not be read.
    pub(crate) arguments: Option<Arguments>,
    /// The file that it reads, if it is a plain command.
    pub(crate) stdin: Option<PathBuf>,
    /// Where it is in the input, such as `line 7`, if that is worth saying.
    pub(crate) place: Option<RowPosition>,
    /// Its input cells, if the output repeats them.
    pub(crate) cells: Echoed,
    /// How it failed in a job of a detached sweep. It is then not run again.
    pub(crate) earlier_failure: Option<Box<ErrorRecord>>,
}

impl SubmittedRow {
    /// Its error, with its place in the input if that is where the fault lies.
    pub(crate) fn locate(&self, error: Error) -> Error {
        match (error, self.place) {
            (error @ Error::BadInput { .. }, Some(place)) => {
                bad_input(Message::from(format_args!("{place}: ")).and(describe(&error)))
            }
            (error, _) => error,
        }
    }
}

pub(crate) struct InFlightRows {
    state: Mutex<State>,
    has_room: Condvar,
    has_finished: Condvar,
}

struct State {
    window: Window,
    /// The rows that have finished, with their weights in the window.
    finished: Vec<(SubmittedRow, usize)>,
    running: usize,
    /// The calls that have printed while they run, by their rows' indices.
    printing: BTreeMap<u64, CallHandle>,
    /// True if no more rows will come, or none is wanted.
    is_closed: bool,
    /// How many finished rows the writer is waiting for.
    wanted: usize,
}

/// A waker that hands a row to the writer when its call has finished.
struct Watch(Mutex<Option<(SubmittedRow, usize)>>, Arc<InFlightRows>);

impl Wake for Watch {
    fn wake(self: Arc<Self>) {
        let mut watched = self.0.lock();
        let mut state = self.1.state.lock();
        let Some(row) = watched.take_if(|(row, _)| row.handle.result().is_some()) else {
            return state
                .printing
                .extend(watched.iter().map(|(row, _)| (row.index, row.handle.clone())));
        };
        state.finished.push(row);
        state.running -= 1;
        if state.is_worth_waking() {
            self.1.has_finished.notify_one();
        }
    }
}

impl State {
    fn is_worth_waking(&self) -> bool {
        self.finished.len() >= self.wanted.min(self.running / 2).max(1)
    }
}

impl InFlightRows {
    pub(crate) fn new(window: Window) -> Arc<Self> {
        let state = State {
            window,
            finished: Vec::new(),
            running: 0,
            printing: BTreeMap::new(),
            is_closed: false,
            wanted: 1,
        };
        Arc::new(Self {
            state: Mutex::new(state),
            has_room: Condvar::new(),
            has_finished: Condvar::new(),
        })
    }

    pub(crate) fn backlog(&self) -> Arc<Backlog> {
        self.state.lock().window.backlog()
    }

    /// Adds a row that has been submitted, and returns when there is room for the next.
    pub(crate) fn push(self: &Arc<Self>, row: SubmittedRow) -> ControlFlow<()> {
        let handle = row.handle.clone();
        let bytes = row.cells.bytes() + row.arguments.as_ref().map_or(0, Arguments::added_bytes);
        let mut state = self.state.lock();
        let weight = state.window.enter(&handle, Some(bytes));
        state.running += 1;
        drop(state);
        let waker = Waker::from(Arc::new(Watch(Mutex::new(Some((row, weight))), self.clone())));
        if handle.poll(&mut Context::from_waker(&waker)).is_ready() {
            waker.wake();
        }
        let mut state = self.state.lock();
        while !state.is_closed && !state.window.has_room() {
            self.has_room.wait(&mut state);
        }
        if state.is_closed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub(crate) fn close(&self) {
        self.state.lock().is_closed = true;
        self.has_room.notify_one();
        self.has_finished.notify_one();
    }

    pub(crate) fn take_printing(&self) -> BTreeMap<u64, CallHandle> {
        std::mem::take(&mut self.state.lock().printing)
    }

    /// Takes the rows that have finished, which may be none after a short wait. It gives `None`
    /// when the sweep is over.
    pub(crate) fn take_finished(&self) -> Option<Vec<SubmittedRow>> {
        let mut state = self.state.lock();
        for (wanted, limit) in [(usize::MAX, GATHER), (1, LOOK_FOR_SIGNALS)] {
            if state.is_closed && state.running == 0 && state.finished.is_empty() {
                return None;
            }
            state.wanted = wanted;
            if !state.is_worth_waking() {
                self.has_finished.wait_for(&mut state, limit);
            }
        }
        let finished = std::mem::take(&mut state.finished);
        finished.iter().for_each(|(row, weight)| state.window.leave(*weight, &row.handle));
        if state.window.wants_refill() {
            self.has_room.notify_one();
        }
        drop(state);
        Some(finished.into_iter().map(|(row, _)| row).collect())
    }
}
