//! What a driver and its ranks say to each other. Private: both ends are the same version.
//!
//! A rank sends [`VERSION`] and a [`Greeting`], and then messages flow both ways. The driver
//! dismisses a rank by closing the connection.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::fault::Fault;
use crate::gpu::Card;
use crate::sandbox::{Grants, Output};

/// A frame of its own, so that every version can read it. Raise the last number whenever a
/// message changes.
pub(crate) const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 1)");

/// Where a worker finds its driver.
pub(crate) const ADDRESS_VARIABLE: &str = "WASMPI_DRIVER";

/// Tasks are numbered in the order of their submission.
pub(crate) type TaskId = u64;

/// Who a rank is, or why it cannot work.
pub(crate) type Greeting = Result<Hello, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) rank: u32,
    pub(crate) size: u32,
    pub(crate) host: String,
    pub(crate) pid: u32,
    pub(crate) cards: Vec<Card>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToRank {
    /// The payload is the module.
    Load {
        module: Digest,
        tasks: Vec<String>,
    },
    Forget(Digest),
    /// The payload is the arguments.
    Run(Run),
    Cancel(TaskId),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) id: TaskId,
    pub(crate) module: Digest,
    /// A position among the module's tasks.
    pub(crate) task: u32,
    pub(crate) terms: Arc<Terms>,
    /// Positions among the rank's cards.
    pub(crate) cards: Vec<u32>,
}

/// The options of a task that its ranks enforce.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) timeout: Option<Duration>,
    pub(crate) memory: Option<u64>,
    pub(crate) grants: Grants,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToDriver {
    /// The payload is the result.
    Finished(Finished),
    /// Tasks that waited too long behind another, and were not started.
    Returned(Vec<TaskId>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Finished {
    pub(crate) id: TaskId,
    pub(crate) fault: Option<Box<Fault>>,
    pub(crate) run_time: Duration,
    pub(crate) peak_memory: u64,
    pub(crate) output: Output,
}
