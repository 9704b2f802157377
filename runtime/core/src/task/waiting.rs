//! What a rank that waits for its team tells the driver.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a rank says of itself when it has waited for a while.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Blocked {
    pub(crate) rank: u32,
    /// What it is doing, such as `waits in a barrier`.
    pub(crate) doing: String,
    /// How many frames it has sent to each rank.
    pub(crate) sent: BTreeMap<u32, u64>,
    /// The ranks that could end the wait, and how many frames it has had from each.
    pub(crate) awaited: Vec<(u32, u64)>,
}

/// A look at a rank's communication. Two that are equal mean that nothing has moved in between.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PulseReading {
    /// Counts the frames that have arrived and the waits that have ended.
    pub(crate) steps: u64,
    pub(crate) is_waiting: bool,
    /// What it was sending, or moving in a collective, when the wait began.
    pub(crate) moving_bytes: u64,
}
