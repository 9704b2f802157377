//! The state that a call saves so that a later attempt can go on from there.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Fault, TaskId};

/// The time between checkpoints, unless a call's options give one.
pub(crate) const USUAL_INTERVAL: Duration = Duration::from_secs(600);

/// What all the ranks of a call saved together.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Checkpoint {
    /// The guest's name for the type of the state.
    pub(crate) type_name: Vec<u8>,
    /// One for each rank, in order.
    pub(crate) parts: Vec<Part>,
}

/// What one rank saved.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Part {
    pub(crate) state: Bytes,
    /// How many 32-bit words of random numbers it had drawn.
    pub(crate) random_words: u64,
}

impl Checkpoint {
    pub(crate) fn bytes(&self) -> usize {
        self.parts.iter().map(|part| part.state.len()).sum()
    }
}

/// What a rank asks of the driver. A state travels as the message's payload.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// The guest wants its part, if that has this type, and this length if it knows one.
    Load {
        type_name: Vec<u8>,
        len: Option<u32>,
    },
    Save {
        type_name: Vec<u8>,
        random_words: u64,
    },
}

/// What the driver says to a rank.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Found {
        random_words: u64,
    },
    NotFound,
    /// Every rank's part has been stored.
    Saved,
    /// The job is about to end. This answers no request.
    SaveSoon,
}

/// A rank's way to the driver, which keeps checkpoints.
pub(crate) trait Line: Send + Sync {
    /// Sends a request, and waits for its reply or a stop.
    fn ask(&self, id: TaskId, request: Request, state: Bytes) -> Result<(Reply, Bytes), Fault>;
    /// Whether the driver has asked this call for a checkpoint since its last one.
    fn is_urgent(&self, id: TaskId) -> bool;
}

/// What a call needs in order to have checkpoints.
pub(crate) struct Access {
    pub(crate) line: Arc<dyn Line>,
    pub(crate) id: TaskId,
    pub(crate) interval: Duration,
}
