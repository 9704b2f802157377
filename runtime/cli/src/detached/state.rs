//! How far a run of a detached sweep has come. Only its running job writes this.

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// The number of the last job that has started, or 0.
    pub(super) job: u32,
    /// The number of rows, unless the input cannot be read to its end.
    pub(super) total: Option<u64>,
    pub(super) done: u64,
    pub(super) failed: u64,
    /// The rows that the last job has computed in each second.
    pub(super) rate: Option<f64>,
    pub(super) longest_running: Vec<RunningRow>,
    /// The jobs in a row, up to the last, that have not ended a row. Of those, so many in a row have
    /// not written a checkpoint either.
    pub(super) jobs_without_row: u32,
    pub(super) jobs_without_progress: u32,
    /// How the chain has ended, if it has.
    pub(super) outcome: Option<Outcome>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RunningRow {
    pub(super) index: u64,
    pub(super) host: String,
    pub(super) seconds: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Outcome {
    /// Every row has a result or has failed.
    Finished,
    /// It has stopped for this reason.
    Failed(String),
}
