//! Counts of rows by outcome.

use serde::{Deserialize, Serialize};

/// What became of some rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) done: u64,
    pub(super) cached: u64,
    pub(super) failed: u64,
    /// They have no line.
    pub(super) interrupted: u64,
}

impl Tally {
    pub(super) fn rows(self) -> u64 {
        self.done + self.cached + self.failed + self.interrupted
    }

    pub(super) fn add(&mut self, more: Self) {
        self.done += more.done;
        self.cached += more.cached;
        self.failed += more.failed;
        self.interrupted += more.interrupted;
    }
}
