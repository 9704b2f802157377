//! How far a sweep may run ahead of whoever reads its results.

use std::sync::Arc;

use super::gauges::Gauges;
use super::{Backlog, CallHandle};
use crate::text::units::MIB;

/// The memory that a sweep's arguments and unread results may take.
const BACKLOG_BYTES: usize = 256 * MIB;
/// The width that a window may grow to in a small pool. It lets the other ranks stay busy for
/// seconds behind one slow task among short ones.
const SMALL_POOL_TASKS: usize = 8192;
const TASKS_PER_RANK: usize = 1024;

/// The calls of a sweep that have been submitted and not read, and how many more there may be.
pub struct Window {
    pool: Arc<Gauges>,
    tasks: usize,
    /// How many calls may be in flight. It starts small and grows as they finish, since nothing is
    /// known of their results before that.
    allowed: usize,
    /// The size of the arguments in flight.
    bytes: usize,
    /// The largest of recent results, taken as the size of those to come.
    result_bytes: usize,
    newest: Option<CallHandle>,
    backlog: Arc<Backlog>,
}

impl Window {
    /// An empty window. One for a pool that `may_grow` starts wide, since it is filled again only
    /// when a result is read, and a job that starts meanwhile should find enough to do.
    pub(super) fn new(pool: Arc<Gauges>, may_grow: bool) -> Self {
        let ranks = pool.ranks();
        Self {
            pool,
            tasks: 0,
            allowed: if may_grow { SMALL_POOL_TASKS } else { 4 * ranks },
            bytes: 0,
            result_bytes: 0,
            newest: None,
            backlog: Arc::new(Backlog::new(ranks, BACKLOG_BYTES)),
        }
    }

    /// The backlog to submit the sweep's calls with. It bounds their results if those turn out to
    /// be far larger than earlier ones.
    pub fn backlog(&self) -> Arc<Backlog> {
        self.backlog.clone()
    }

    /// The call whose end would widen the window, though the reader may be stuck on an earlier one.
    pub fn newest(&self) -> Option<&CallHandle> {
        self.newest.as_ref()
    }

    /// Whether another call may be submitted.
    pub fn has_room(&mut self) -> bool {
        if let Some(finished) = self.newest.take_if(|task| task.result().is_some()) {
            self.learn(&finished, self.allowed);
        }
        self.is_under(4)
    }

    /// Whether there is room for a burst of calls, which wakes the driver once for many.
    pub fn wants_refill(&self) -> bool {
        self.is_under(3)
    }

    fn is_under(&self, quarters: usize) -> bool {
        let bytes = self.bytes + self.tasks * self.result_bytes;
        self.tasks < 2 * self.pool.ranks()
            || (self.tasks < self.allowed / 4 * quarters && bytes < BACKLOG_BYTES / 4 * quarters)
    }

    /// Counts a submitted call, and returns the weight to give to [`leave`](Self::leave). Arguments
    /// of unknown size weigh so much that only a few calls go out while a module loads.
    pub fn enter(&mut self, handle: &CallHandle, argument_bytes: Option<usize>) -> usize {
        let weight = argument_bytes.unwrap_or(BACKLOG_BYTES / (8 * self.pool.ranks()));
        self.tasks += 1;
        self.bytes += weight;
        self.newest = Some(handle.clone());
        weight
    }

    /// Counts a call whose result has been read.
    pub fn leave(&mut self, weight: usize, handle: &CallHandle) {
        self.tasks -= 1;
        self.bytes -= weight;
        self.learn(handle, 1);
    }

    fn learn(&mut self, finished: &CallHandle, growth: usize) {
        self.result_bytes = finished.bytes_held().max(self.result_bytes - self.result_bytes / 16);
        self.allowed =
            (self.allowed + growth).min(SMALL_POOL_TASKS.max(TASKS_PER_RANK * self.pool.ranks()));
    }
}
