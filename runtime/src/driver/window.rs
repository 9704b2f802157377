//! How far a sweep may run ahead of whoever reads its results.

use std::sync::Arc;

use super::{BACKLOG_BYTES, Backlog, Slot};

/// Enough for the other ranks to stay busy for seconds behind one slow task among short ones.
const MIN_TASKS: usize = 8192;
const TASKS_PER_RANK: usize = 1024;

pub(crate) struct Window {
    ranks: usize,
    tasks: usize,
    /// It starts small and grows as tasks finish, since nothing is known of results before that.
    allowed: usize,
    /// Of the arguments in flight.
    bytes: usize,
    /// The largest of recent results, taken as the size of those to come.
    result_bytes: usize,
    newest: Option<Arc<Slot>>,
    /// For the sweep's calls. It bounds their results when `result_bytes` proves too small.
    pub(crate) backlog: Arc<Backlog>,
}

impl Window {
    pub(crate) fn new(ranks: usize) -> Self {
        Self {
            ranks,
            tasks: 0,
            allowed: 4 * ranks,
            bytes: 0,
            result_bytes: 0,
            newest: None,
            backlog: Arc::new(Backlog::new(ranks)),
        }
    }

    /// The task whose end would widen the window, though the reader may be stuck on an earlier one.
    pub(crate) fn newest(&self) -> Option<&Slot> {
        self.newest.as_deref()
    }

    pub(crate) fn has_room(&mut self) -> bool {
        if let Some(finished) = self.newest.take_if(|task| task.result().is_some()) {
            self.learn(&finished, self.allowed);
        }
        self.is_under(4)
    }

    /// Refilling in bursts wakes the driver once for many tasks.
    pub(crate) fn wants_refill(&self) -> bool {
        self.is_under(3)
    }

    fn is_under(&self, quarters: usize) -> bool {
        let bytes = self.bytes + self.tasks * self.result_bytes;
        self.tasks < 2 * self.ranks
            || (self.tasks < self.allowed / 4 * quarters && bytes < BACKLOG_BYTES / 4 * quarters)
    }

    /// Returns the weight to give to [`leave`](Self::leave). Arguments of unknown size weigh so
    /// much that only a few calls go out while a module loads.
    pub(crate) fn enter(&mut self, task: &Arc<Slot>, argument_bytes: Option<usize>) -> usize {
        let weight = argument_bytes.unwrap_or(BACKLOG_BYTES / (8 * self.ranks));
        self.tasks += 1;
        self.bytes += weight;
        self.newest = Some(task.clone());
        weight
    }

    pub(crate) fn leave(&mut self, weight: usize, task: &Slot) {
        self.tasks -= 1;
        self.bytes -= weight;
        self.learn(task, 1);
    }

    fn learn(&mut self, finished: &Slot, growth: usize) {
        self.result_bytes = finished.bytes_held().max(self.result_bytes - self.result_bytes / 16);
        self.allowed = (self.allowed + growth).min(MIN_TASKS.max(TASKS_PER_RANK * self.ranks));
    }
}
