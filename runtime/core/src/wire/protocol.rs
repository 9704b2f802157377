//! What a driver and its ranks say to each other. Private: both ends are the same version.
//!
//! A rank sends [`VERSION`] and a `Greeting`, and then messages flow both ways. The driver
//! dismisses a rank by closing the connection.

use std::ffi::OsString;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmpi_abi::Signature;

use crate::os::memory_file::Address;
use crate::task::console::{FromCommand, ToCommand};
use crate::task::options::SandboxOptions;
use crate::task::{
    Blocked, Digest, Fault, GpuDevice, Output, Profile, PulseReading, TaskId, checkpoint,
};

/// The version that a rank sends first, as a frame of its own, so that every version can read it.
/// Raise the last number whenever a message changes.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 14)");

pub(crate) fn wrong_version(version: &str) -> String {
    format!(
        "wasmpi-worker is version {version:.80} and this is {VERSION}: build both from the same source"
    )
}

/// The variable that tells a worker where its driver is: a socket's path, or with keys a list of
/// TCP addresses.
pub(crate) const ADDRESS_VARIABLE: &str = "WASMPI_DRIVER";
/// The words with which a worker says on stderr that it could not connect.
pub(crate) const UNREACHABLE: &str = "cannot reach the driver";
/// The variable that holds a [`RankShare`], as JSON.
pub(crate) const SHARE_VARIABLE: &str = "WASMPI_RANK_SHARE";
/// The variable that says for how long a worker goes on while its driver's machine does not answer.
pub(crate) const PATIENCE_VARIABLE: &str = "WASMPI_DRIVER_PATIENCE";
/// The first argument of a `wasmpi` command that is to be all the ranks of a node, without MPI.
/// Their number follows.
pub(crate) const NODE_MODE: &str = "--node";

/// How long a rank's process may take to end by itself once its driver has gone.
pub(crate) const RANK_EXIT_LIMIT: Duration = Duration::from_secs(2);
/// How often a rank shows that it is alive.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(400);

/// What a launch's plan leaves for each rank, which a rank cannot find out by itself.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RankShare {
    pub(crate) cpus: u32,
    /// True if ranks outnumber a node's CPUs.
    pub(crate) is_crowded: bool,
    /// Its part of the memory that the job was granted, if that is known.
    pub(crate) memory: Option<usize>,
}

/// Who a rank is, or why it cannot work.
pub(crate) type Greeting = Result<Hello, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    /// Its number in its world.
    pub(crate) rank: u32,
    pub(crate) size: u32,
    pub(crate) host: String,
    pub(crate) pid: u32,
    pub(crate) devices: Vec<GpuDevice>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToRank {
    /// What the rank must know of a module, besides its parcels.
    Load(Load),
    /// Keep the payload for the rank's node, and say where.
    Keep(Parcel),
    /// Take a parcel from where the node has it.
    Use(Parcel, Whereabouts),
    /// The payload is the rank's own copy of a parcel.
    Copy(Parcel),
    /// No further call needs this parcel, unless it is sent again.
    Drop(Parcel),
    /// Run this call once its parcels have come, which is after it. The payload is its own bytes.
    Run(Run),
    Cancel(TaskId),
    /// Every rank of this task has finished, so none waits for what this one has sent.
    Disband(TaskId),
    Console(TaskId, ToCommand),
    Checkpoint(TaskId, checkpoint::Reply),
}

/// Something that calls need, and that is sent to a node once for all its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Parcel {
    /// The WebAssembly of the module or bundle with this digest, after its `#[init]`.
    Code(Digest),
    /// A bundle's files. They travel as the whole bundle.
    Data(Digest),
    /// The shared value with this id.
    Value(u64),
}

impl fmt::Display for Parcel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(module) => write!(f, "the code of {module}"),
            Self::Data(bundle) => write!(f, "the data of {bundle}"),
            Self::Value(id) => write!(f, "shared value {id}"),
        }
    }
}

/// Where a node has a parcel, or why it does not.
pub(crate) type Whereabouts = Result<Place, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Place {
    Code([Address; 2]),
    Data(OsString),
    Value(Address),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Load {
    pub(crate) module: Digest,
    /// The digest of its WebAssembly.
    pub(crate) code: Digest,
    pub(crate) tasks: Vec<Signature>,
    /// The position of the task that stands for a plain command.
    pub(crate) command: Option<u32>,
    /// True for a bundle with data, whose calls need [`Parcel::Data`].
    pub(crate) has_data: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) id: TaskId,
    /// The receiver's number in the pool.
    pub(crate) pool_rank: u32,
    pub(crate) module: Digest,
    /// The task, as a position among the module's.
    pub(crate) task: u32,
    /// Where shared values stand among the call's own bytes, and their ids.
    pub(crate) splices: Vec<(usize, u64)>,
    pub(crate) sandbox: Arc<SandboxOptions>,
    pub(crate) devices: Vec<GpuDevice>,
    pub(crate) team: Option<Box<Team>>,
}

/// A rank's place in a task that has several.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Team {
    /// The team's ranks in the world, in ascending order.
    pub(crate) members: Vec<u32>,
    pub(crate) rank: u32,
    pub(crate) local_rank: u32,
    pub(crate) sends_result: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToDriver {
    /// A call has ended on this rank. The payload is its result.
    Finished(Finished),
    /// Tasks that waited too long behind another, and were not started.
    Unstarted(Vec<TaskId>),
    /// A rank of a team has failed. It finishes once the others have been stopped.
    Failing {
        id: TaskId,
        rank: u32,
    },
    /// A team's task was cancelled before it began here, and its guest will not start.
    CancelledBeforeStart(TaskId),
    Blocked(TaskId, Blocked),
    /// Lines of a task that streams its output and is still running.
    Printed(TaskId, Output),
    Kept(Parcel, Whereabouts),
    /// The rank cannot open what its node has, and needs a copy.
    Lacks(Parcel),
    Heartbeat(Option<Stall>),
    Console {
        id: TaskId,
        rank: u32,
        news: FromCommand,
    },
    Checkpoint(TaskId, checkpoint::Request),
}

/// A running task that waits for other ranks, or that has been told to stop and has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stall {
    pub(crate) id: TaskId,
    pub(crate) is_told_to_stop: bool,
    pub(crate) reading: PulseReading,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Finished {
    pub(crate) id: TaskId,
    /// The rank's number within the task.
    pub(crate) rank: u32,
    pub(crate) fault: Option<Box<Fault>>,
    /// True if it was ended while waiting for other ranks.
    pub(crate) was_waiting: bool,
    /// When its guest started, counted from the rank's greeting, since the clocks of nodes differ.
    pub(crate) started: Duration,
    pub(crate) run_time: Duration,
    pub(crate) peak_memory: u64,
    pub(crate) output: Output,
    /// What came after the last [`ToDriver::Printed`], if there may have been one.
    pub(crate) live_output: Option<Box<Output>>,
    pub(crate) findings: Option<Box<Findings>>,
}

/// What few calls have to report of their guest.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    /// Its backtrace, if it had a time limit and was stopped.
    pub(crate) stopped_in: Vec<String>,
    pub(crate) profile: Option<Box<Profile>>,
}
