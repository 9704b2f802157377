//! How many ranks a pool has and how they are started. Knows nothing of tasks.

mod allocation;
mod config;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod grouping;
mod launchers;
mod notes;
mod plan;
mod probe;
mod process;
pub mod queue;
mod run_for_output;
mod scratch;
mod sizing;
mod slurm_job;
mod spec;
mod switchboard;

use std::fmt;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use crate::error::{Result, cannot_start};

pub use allocation::{Allocation, Node, Scheduler, copies, mpi_copies};
pub use config::PoolConfig;
#[cfg(test)]
pub(crate) use grouping::NumberedNode;
pub(crate) use grouping::{CLUSTER_PATIENCE, Grouping};
pub(crate) use launchers::PoolRanks;
pub use launchers::find as find_launcher;
pub use launchers::find_worker;
pub use launchers::mpi_of_worker;
pub(crate) use plan::{LaunchPlan, canonical_path};
pub(crate) use process::{Process, Way};
pub use queue::{JobConfig, JobInfo};
pub use run_for_output::run_for_output;
pub use spec::{ClusterSpec, ClusterSpecOptions};
pub(crate) use switchboard::{Invitation, Switchboard};

/// What starts a pool's ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Launcher {
    /// `flux` or `srun` in their jobs. Elsewhere `mpiexec` if it and `wasmpi-worker` are installed,
    /// and otherwise `embedded`.
    #[default]
    Auto,
    /// Threads of this process, without MPI.
    Embedded,
    /// Processes started by `mpiexec`: here, over a Slurm or PBS job, or on hosts that its arguments name.
    Mpiexec,
    /// Steps of the Slurm job that this process is in.
    Srun,
    /// Jobs of the Flux instance that this process is in.
    Flux,
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Launcher {
    fn resolve(self, scheduler: Scheduler, in_slurm_job: bool) -> Result<Self> {
        match (self, scheduler) {
            (Self::Auto | Self::Flux, Scheduler::Flux) => Ok(Self::Flux),
            (Self::Auto, Scheduler::Slurm) => Ok(Self::Srun),
            (Self::Auto, _) if launchers::has_worker() && find_launcher(Self::Mpiexec).is_ok() => {
                Ok(Self::Mpiexec)
            }
            (Self::Auto, _) => Ok(Self::Embedded),
            (Self::Flux, _) => Err(cannot_start(
                "FLUX_URI is not set: run this inside `flux batch` or `flux alloc`",
            )),
            (Self::Srun, _) if !in_slurm_job => {
                Err(cannot_start("SLURM_JOB_ID is not set: run this inside `sbatch` or `salloc`"))
            }
            (chosen, _) => Ok(chosen),
        }
    }
}

/// A connection to a rank.
pub(crate) struct RankSocket {
    pub(crate) reader: Box<dyn AsyncRead + Send + Unpin>,
    pub(crate) writer: Box<dyn AsyncWrite + Send + Unpin>,
    /// The process at the other end, if it is on this node.
    pub(crate) process: Option<i32>,
}

impl From<tokio::net::UnixStream> for RankSocket {
    fn from(stream: tokio::net::UnixStream) -> Self {
        crate::wire::frame::grow_send_buffer(&stream);
        let process = stream.peer_cred().ok().and_then(|peer| peer.pid());
        let (reader, writer) = stream.into_split();
        Self { reader: Box::new(reader), writer: Box::new(writer), process }
    }
}

impl From<TlsStream<TcpStream>> for RankSocket {
    fn from(stream: TlsStream<TcpStream>) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self { reader: Box::new(reader), writer: Box::new(writer), process: None }
    }
}
