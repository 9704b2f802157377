//! The time that the job of this process has left. Schedulers warn too early, too late or not at all.

use std::time::{Duration, Instant};

use super::{flux, slurm};
use crate::cluster::allocation::{Env, Scheduler};

/// How long before its limit we leave a job, so that it ends in order.
const MARGIN: Duration = Duration::from_secs(30);
/// How long before that checkpoints are asked for.
const LEAD: Duration = Duration::from_secs(120);
/// Neither takes more than one in so many parts of a short job.
const SHARE: u32 = 8;

/// The two moments of a job's end.
#[derive(Clone, Copy)]
pub struct JobClock {
    /// When its tasks are to save their checkpoints.
    pub near_end: Instant,
    /// When they are to be stopped.
    pub end: Instant,
}

impl JobClock {
    /// Asks the scheduler. It gives `None` outside a job, without a limit, or without an answer.
    pub fn of_this_job() -> Option<Self> {
        let env = Env::of_process();
        let left = match env.scheduler() {
            Scheduler::Slurm => slurm::time_left(env.get("SLURM_JOB_ID")?),
            Scheduler::Flux => flux::time_left(),
            Scheduler::Local | Scheduler::Pbs => None,
        };
        left.map(Self::with_time_left)
    }

    /// The clock of a job that has just started, and was asked for with this length.
    pub fn of_new_job(length: Duration) -> Self {
        let assumed = Self::with_time_left(length);
        Self::of_this_job().unwrap_or(assumed)
    }

    fn with_time_left(left: Duration) -> Self {
        let end = Instant::now() + (left - MARGIN.min(left / SHARE));
        Self { near_end: end - LEAD.min(left / SHARE), end }
    }
}
