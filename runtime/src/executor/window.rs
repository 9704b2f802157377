//! How far a sweep may run ahead of whoever reads its results.

use crate::driver::Slot;
use crate::limits::MIB;

/// Enough for the other ranks to stay busy for seconds behind one slow task among short ones.
const MIN_TASKS: usize = 8192;
const TASKS_PER_RANK: usize = 1024;
const BYTES: usize = 256 * MIB;

pub(crate) struct Window {
    ranks: usize,
    tasks: usize,
    /// Of the arguments in flight.
    bytes: usize,
    /// The largest of recent results, taken as the size of those to come.
    result_bytes: usize,
}

impl Window {
    pub(crate) fn new(ranks: usize) -> Self {
        Self { ranks, tasks: 0, bytes: 0, result_bytes: 0 }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.is_under(4)
    }

    /// Refilling in bursts wakes the driver once for many tasks.
    pub(crate) fn wants_refill(&self) -> bool {
        self.is_under(3)
    }

    fn is_under(&self, quarters: usize) -> bool {
        let most = MIN_TASKS.max(TASKS_PER_RANK * self.ranks);
        let bytes = self.bytes + self.tasks * self.result_bytes;
        self.tasks < 2 * self.ranks
            || (self.tasks < most / 4 * quarters && bytes < BYTES / 4 * quarters)
    }

    /// Returns the weight to give to [`leave`](Self::leave). Arguments of unknown size fill the
    /// window, so only a task or two for each rank goes out while a module loads.
    pub(crate) fn enter(&mut self, argument_bytes: Option<usize>) -> usize {
        let weight = argument_bytes.unwrap_or(BYTES);
        self.tasks += 1;
        self.bytes += weight;
        weight
    }

    pub(crate) fn leave(&mut self, weight: usize, task: &Slot) {
        self.tasks -= 1;
        self.bytes -= weight;
        self.result_bytes = task.bytes_held().max(self.result_bytes - self.result_bytes / 16);
    }
}
