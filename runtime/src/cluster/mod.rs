//! How many ranks a pool has and how they are started. Knows nothing of tasks.

mod embedded;
mod mpiexec;
mod process;
mod scratch;
mod settings;

use std::fmt;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;

use crate::error::{Error, Result};
use embedded::Threads;
use process::Process;

pub(crate) use settings::{Request, Settings};

/// What starts a pool's ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Launcher {
    /// `mpiexec` if it and `wasmpi-worker` are installed, and otherwise `embedded`.
    #[default]
    Auto,
    /// Threads of this process, without MPI.
    Embedded,
    /// Processes on this machine, started by `mpiexec`.
    Mpiexec,
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Launcher {
    fn resolve(self) -> Result<Self> {
        if self != Self::Auto {
            return Ok(self);
        }
        let is_set = |name: &&str| std::env::var_os(name).is_some();
        if let Some(variable) = ["FLUX_URI", "SLURM_JOB_ID"].into_iter().find(is_set) {
            return Err(Error::start(format_args!(
                "{variable} is set, but wasmpi cannot yet spread over an allocation: pass \
                 --launcher mpiexec or --launcher embedded to use this node alone"
            )));
        }
        let wants_mpi = is_set(&WORKER_VARIABLE) || find_worker().is_ok();
        Ok(if wants_mpi && mpiexec::find().is_ok() { Self::Mpiexec } else { Self::Embedded })
    }
}

const WORKER: &str = "wasmpi-worker";
const WORKER_VARIABLE: &str = "WASMPI_WORKER";

fn find_worker() -> Result<PathBuf> {
    if let Some(named) = std::env::var_os(WORKER_VARIABLE) {
        return which::which(&named).map_err(|_| {
            Error::start(format_args!(
                "{WORKER_VARIABLE} is {}, which is not a program",
                named.display()
            ))
        });
    }
    let beside =
        std::env::current_exe().ok().and_then(|own| which::which(own.with_file_name(WORKER)).ok());
    beside.or_else(|| which::which(WORKER).ok()).ok_or_else(|| {
        Error::start(format_args!(
            "{WORKER} is neither beside this program nor on PATH: install it (`cargo install \
             --path runtime/mpi`), set {WORKER_VARIABLE}, or use --launcher embedded"
        ))
    })
}

/// One launch of a pool's ranks.
pub(crate) enum Launch {
    Threads(Threads),
    Process(Box<Process>),
}

impl Launch {
    pub(crate) fn start(settings: &Settings) -> Result<Self> {
        match settings.launcher {
            Launcher::Mpiexec => mpiexec::start(settings).map(Box::new).map(Self::Process),
            _ => Threads::start(settings.ranks()).map(Self::Threads),
        }
    }

    /// The next rank to connect, or why none will.
    pub(crate) async fn accept(&mut self) -> Result<UnixStream, String> {
        match self {
            Self::Threads(threads) => threads.accept().await,
            Self::Process(process) => process.accept().await,
        }
    }

    /// Says how the launcher ended, if it has.
    pub(crate) fn exit(&mut self) -> Option<String> {
        match self {
            Self::Threads(_) => None,
            Self::Process(process) => process.exit(),
        }
    }

    /// Kills the process at the other end of one of this launch's connections, if it is a worker.
    pub(crate) fn kill_rank(&self, process: i32) {
        if let (Self::Process(_), Some(process)) = (self, Pid::from_raw(process)) {
            let _ = kill_process(process, Signal::KILL);
        }
    }

    /// What the launcher has printed, as the end of a message.
    pub(crate) fn printed(&self) -> String {
        match self {
            Self::Threads(_) => String::new(),
            Self::Process(process) => process.printed(),
        }
    }

    /// Waits, for a bounded time, until nothing of the launch is left. Ranks that were
    /// `dismissed` are given time to end by themselves.
    pub(crate) async fn end(self, dismissed: bool) {
        match self {
            Self::Threads(threads) => threads.end().await,
            Self::Process(process) => process.end(dismissed).await,
        }
    }
}
