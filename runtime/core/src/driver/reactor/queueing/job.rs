//! One job of a pool: what is heard of it, what it is told, and what is known of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::cluster::JobInfo;
use crate::driver::roster::Roster;
use crate::task::WorldId;
use crate::text::message::Message;

/// A job's number in its pool. No two have the same.
pub(in crate::driver) type JobNumber = u32;

pub(in crate::driver) enum JobOrder {
    Submit,
    /// The outcome comes as any launch's does. No rank's number reaches `pool_size`.
    Launch {
        order: LaunchInJob,
        pool_size: u32,
    },
    /// Cancel the job. Its world, if it has one, is then reported as lost.
    End(Option<WorldId>),
}

/// A world of all of one job's ranks.
pub(in crate::driver) struct LaunchInJob {
    pub(in crate::driver) world: WorldId,
    pub(in crate::driver) first_rank: u32,
    pub(in crate::driver) is_relaunch: bool,
}

pub(in crate::driver) enum JobNews {
    /// The scheduler has taken it, under this id.
    Accepted(String),
    /// What the scheduler says of it while its agent has not connected.
    Listed(JobInfo),
    Joined {
        ranks: u32,
    },
    /// The time until its calls have to be stopped.
    Clock {
        left: Duration,
        is_near_end: bool,
    },
    /// The scheduler has warned of its end.
    Warned,
    Ended(JobEnd, Message),
    /// It has been cancelled, and counts no longer. This is the last news of every job.
    Gone,
}

/// Why a job has ended, as far as its own task can tell.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::driver) enum JobEnd {
    /// The reactor had ordered it.
    Dismissed,
    /// The scheduler did not take it.
    Refused,
    /// No job like it can be of use.
    Hopeless,
    /// It could not connect to the driver.
    Unreachable,
    /// It was cancelled or preempted.
    ByScheduler,
    Failed,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Idle,
    /// It was idle while calls waited, so it could not run them.
    Unfit,
    AtLimit,
    Reported(JobEnd),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Phase {
    /// Its agent has not connected.
    #[default]
    Queued,
    Running,
    /// It takes no more calls.
    Draining,
    Ending(Ending),
}

pub(super) struct JobWorld {
    pub(super) id: WorldId,
    /// Its ranks, once it has started.
    pub(super) roster: Option<Arc<Roster>>,
    pub(super) is_lost: bool,
    pub(super) stopped_at: Option<Duration>,
}

impl JobWorld {
    pub(super) fn launching(id: WorldId) -> Self {
        Self { id, roster: None, is_lost: false, stopped_at: None }
    }
}

#[derive(Default)]
pub(super) struct QueuedJob {
    pub(super) id: Option<String>,
    pub(super) listed: Option<JobInfo>,
    pub(super) phase: Phase,
    pub(super) submitted_at: Duration,
    /// True once the user has been told that it waits.
    pub(super) is_known_to_wait: bool,
    /// The numbers that its ranks have in the pool, once it has joined.
    pub(super) ranks: Range<u32>,
    pub(super) world: Option<JobWorld>,
    /// Its launches since a call last ended or saved in it.
    pub(super) futile_launches: u32,
    /// True once a call has ended or saved in it.
    pub(super) has_achieved: bool,
    pub(super) used_at: Duration,
    pub(super) longest_run: Duration,
    /// When a call last ended or saved, by its first rank.
    pub(super) last_achievements: BTreeMap<u32, Duration>,
    /// The time that it had left when it joined, and has now.
    pub(super) first_left: Option<Duration>,
    pub(super) left: Option<Duration>,
    pub(super) is_near_end: bool,
    pub(super) was_warned: bool,
    pub(super) has_asked_for_checkpoints: bool,
    /// Why it has ended.
    pub(super) last_words: Message,
    pub(super) is_gone: bool,
}

impl QueuedJob {
    pub(super) fn new(now: Duration) -> Self {
        Self { submitted_at: now, used_at: now, ..Self::default() }
    }

    pub(super) fn name(&self) -> String {
        format!("job {}", self.id.as_deref().unwrap_or_default())
    }

    pub(super) fn ending(&self) -> Option<Ending> {
        if let Phase::Ending(ending) = self.phase { Some(ending) } else { None }
    }

    pub(super) fn live_roster(&self) -> Option<&Arc<Roster>> {
        self.world.as_ref().filter(|world| !world.is_lost)?.roster.as_ref()
    }

    /// Whether it has no ranks yet, and will.
    pub(super) fn is_coming(&self) -> bool {
        matches!(self.phase, Phase::Queued | Phase::Running) && self.live_roster().is_none()
    }

    pub(super) fn set_clock(&mut self, left: Duration, is_near_end: bool) {
        self.first_left.get_or_insert(left);
        self.left = Some(left);
        self.is_near_end = is_near_end;
    }

    /// Whether a further call might not fit. One long call does not close more than half of a job.
    pub(super) fn must_drain(&self) -> bool {
        let Some((left, whole)) = self.left.zip(self.first_left) else { return false };
        self.phase == Phase::Draining || self.is_near_end || left < self.longest_run.min(whole / 2)
    }

    /// What the user is shown of it, once it has an id.
    pub(super) fn info(&self) -> Option<JobInfo> {
        let known =
            |state: &str| Some(JobInfo { id: self.id.clone()?, state: state.into(), reason: None });
        match self.phase {
            Phase::Queued => self.listed.clone().or_else(|| known("queued")),
            Phase::Running => known("running"),
            Phase::Draining | Phase::Ending(_) => known("draining"),
        }
    }
}
