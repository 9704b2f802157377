//! One start of a world's ranks: as threads, through a launcher's process, or in a job of their own.

use rustix::process::{Pid, Signal, kill_process};

use super::embedded::Threads;
use super::in_job::JobLaunch;
use crate::cluster::{LaunchPlan, PoolRanks, Process, RankSocket, Switchboard, Way};
use crate::error::Result;

/// One launch of a world's ranks.
pub(super) enum Launch {
    Threads(Threads),
    Process(Box<Process>),
    InJob(JobLaunch),
}

impl Launch {
    /// Starts the ranks of a world, and says who they will be.
    pub(super) async fn start(
        plan: LaunchPlan,
        switchboard: Option<Switchboard>,
    ) -> Result<(Self, PoolRanks)> {
        if plan.is_in_process() {
            let pool_ranks = (0..plan.ranks()).map(Some).collect();
            return Ok((
                Self::Threads(Threads::start(plan.ranks(), plan.rank_share())?),
                pool_ranks,
            ));
        }
        let way = match switchboard {
            Some(switchboard) => Way::Port(switchboard.invite().await?),
            None => Way::Local,
        };
        let (process, pool_ranks) = Process::start(plan, way).await?;
        Ok((Self::Process(Box::new(process)), pool_ranks))
    }

    /// Whether its job still waits in the scheduler's queue.
    pub(super) fn is_pending(&self) -> bool {
        matches!(self, Self::Process(process) if process.is_pending())
    }

    /// The next rank to connect, or why none will.
    pub(super) async fn accept(&mut self) -> Result<RankSocket, String> {
        match self {
            Self::Threads(threads) => threads.accept().await.map(RankSocket::from),
            Self::Process(process) => process.accept().await,
            Self::InJob(launch) => launch.accept().await,
        }
    }

    /// Lets nobody else in once every rank is connected, so that nothing is left to knock at.
    pub(super) fn stop_listening(&mut self) {
        match self {
            Self::Threads(_) => {}
            Self::Process(process) => process.stop_listening(),
            Self::InJob(launch) => launch.stop_listening(),
        }
    }

    /// Says how the launcher ended, if it has.
    pub(super) fn exit(&mut self) -> Option<String> {
        match self {
            Self::Threads(_) => None,
            Self::Process(process) => process.exit(),
            Self::InJob(launch) => launch.exit(),
        }
    }

    /// Kills the process at the other end of one of this launch's connections, if it is a worker.
    pub(super) fn kill_rank(&self, process: i32) {
        if let (Self::Process(_), Some(process)) = (self, Pid::from_raw(process)) {
            let _ = kill_process(process, Signal::KILL);
        }
    }

    /// What the launcher has printed, as the end of a message.
    pub(super) fn printed(&self) -> String {
        match self {
            Self::Threads(_) => String::new(),
            Self::Process(process) => process.printed(),
            Self::InJob(launch) => launch.printed(),
        }
    }

    /// Waits, for a bounded time, until nothing of the launch is left. Ranks that were
    /// `dismissed` are given time to end by themselves.
    pub(super) async fn end(self, dismissed: bool) {
        match self {
            Self::Threads(threads) => threads.end().await,
            Self::Process(process) => process.end(dismissed).await,
            Self::InJob(launch) => launch.end(dismissed),
        }
    }
}
