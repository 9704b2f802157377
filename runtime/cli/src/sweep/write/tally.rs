//! Counts of rows by outcome.

use serde::{Deserialize, Serialize};

/// What became of some rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) done: u64,
    pub(crate) cached: u64,
    /// The rows that took an earlier module's result.
    pub(crate) reused: u64,
    pub(crate) failed: u64,
    /// The rows that were cut short, and have no line.
    pub(crate) interrupted: u64,
}

impl Tally {
    pub(crate) fn rows(self) -> u64 {
        self.done + self.cached + self.reused + self.failed + self.interrupted
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.done += more.done;
        self.cached += more.cached;
        self.reused += more.reused;
        self.failed += more.failed;
        self.interrupted += more.interrupted;
    }
}
