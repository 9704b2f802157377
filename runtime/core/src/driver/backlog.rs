//! The results of one sweep that have arrived and have not been read.
//!
//! A sweep submits thousands of calls ahead, going by the size of its results so far. If the next
//! ones are far larger, only the driver can still hold them back.

use parking_lot::Mutex;

use crate::task::TaskId;

/// A count of one sweep's unread results, shared by its reader and the driver.
pub struct Backlog {
    /// How many results may wait whatever their size. Without that, large ones would leave ranks
    /// idle.
    least_results: usize,
    /// The size of unread results above which calls are held back.
    most_bytes: usize,
    state: Mutex<Unread>,
}

#[derive(Default)]
struct Unread {
    bytes: usize,
    results: usize,
    /// True if the driver has put tasks off, and has to be told when it may go on.
    is_blocking: bool,
    /// The call whose result the reader is waiting for.
    wanted: Option<TaskId>,
}

impl Backlog {
    pub(super) fn new(ranks: usize, most_bytes: usize) -> Self {
        Self { least_results: 2 * ranks, most_bytes, state: Mutex::default() }
    }

    fn exceeds(&self, state: &Unread, bytes: usize) -> bool {
        state.bytes > bytes && state.results >= self.least_results
    }

    pub(super) fn must_wait(&self, id: TaskId) -> bool {
        let mut state = self.state.lock();
        state.is_blocking |= self.exceeds(&state, self.most_bytes);
        state.is_blocking && state.wanted != Some(id)
    }

    pub(super) fn add(&self, bytes: usize) {
        let mut state = self.state.lock();
        state.bytes += bytes;
        state.results += 1;
    }

    /// Counts a result as read. It gives true if the driver has to look again at the tasks that it
    /// has put off.
    pub(super) fn remove(&self, bytes: usize) -> bool {
        let mut state = self.state.lock();
        state.bytes -= bytes;
        state.results -= 1;
        !self.exceeds(&state, self.most_bytes / 4 * 3) && std::mem::take(&mut state.is_blocking)
    }

    /// Lets one task pass. True if the driver has to look again at those that it has put off.
    pub(super) fn want(&self, id: TaskId) -> bool {
        let mut state = self.state.lock();
        state.wanted.replace(id) != Some(id) && state.is_blocking
    }
}
