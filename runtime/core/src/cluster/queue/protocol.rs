//! What a driver and the agent in one of its jobs say to each other.
//!
//! The agent finds a [`Ticket`] in a file, connects, and sends a [`Greeting`]. The driver ends the job
//! by closing the connection.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::cluster::switchboard::Pass;
use crate::cluster::{PoolConfig, PoolRanks};
use crate::task::WorldId;
use crate::text::message::Message;
use crate::wire::frame::FrameWriter;

/// The first argument of a `wasmpi` command that is to be an agent. Its ticket's path and digest
/// follow. Without them it prints its version.
pub(crate) const AGENT_MODE: &str = "--agent";

#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub(crate) pass: Pass,
    /// The pool that the job is to hold.
    pub(crate) config: PoolConfig,
    pub(crate) length: Duration,
}

/// How many ranks the job has room for, or why it cannot hold the pool.
pub(crate) type Greeting = Result<u32, Message>;

#[derive(Serialize, Deserialize)]
pub(crate) enum ToAgent {
    /// Start all of the job's ranks, or after a loss those of the nodes that answer.
    Launch { world: WorldId, pass: Pass, is_relaunch: bool },
    /// End the launcher. Ranks that were `dismissed` are given time to end by themselves.
    EndWorld { world: WorldId, dismissed: bool },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FromAgent {
    /// The time until the job's tasks have to be stopped. It is also the agent's heartbeat.
    Clock {
        left: Duration,
        is_near_end: bool,
    },
    Launch(LaunchState),
    /// The scheduler has warned of the job's end.
    Warned,
    /// The scheduler is ending the job now.
    Signalled,
}

/// How the agent's latest launch is doing.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LaunchState {
    pub(crate) world: WorldId,
    /// Its ranks, counted within the job. There are none if the launcher could not be started.
    pub(crate) ranks: PoolRanks,
    pub(crate) lacks_mpi: bool,
    /// How the launcher ended, if it has.
    pub(crate) exit: Option<String>,
    pub(crate) printed: String,
}

pub(crate) async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let mut outgoing = FrameWriter::default();
    outgoing.push(&message, &Bytes::new());
    while let Some(chunk) = outgoing.pop() {
        stream.write_all(&chunk).await?;
    }
    stream.flush().await
}
