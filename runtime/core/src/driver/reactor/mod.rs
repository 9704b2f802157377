//! The driver's decisions, without I/O: events come in, and messages go to an [`Outbox`].
//!
//! Its owner calls [`Reactor::handle`] for each event, [`Reactor::tick`] at every tick, and
//! [`Reactor::dispatch`] after a batch of them. Calls are started only then, so that a batch's
//! cancellations come first.

mod bundles_by_node;
mod caching;
mod intake;
mod results;
mod sending;
mod stalls;
mod supplies;
mod team_run;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::admission::Admission;
use super::roster::Roster;
use super::{Call, EncodedCall, Origin, Promise};
use crate::error::{Error, Result, worker_lost};
use crate::scheduler::{Action, Booking, TaskScheduler};
use crate::task::{Digest, TaskId, TaskMap};
use crate::text::message::{Mention, Message, message};
use crate::wire::protocol::{ToDriver, ToRank};
use stalls::Stalls;
use supplies::Supplies;
use team_run::TeamRun;

pub(super) use caching::{CacheAnswer, Lookup, PendingStore};

/// The reactor's side effects, besides resolving promises.
pub(super) trait Outbox {
    /// Sends a message to a rank of the current world.
    fn send(&mut self, rank: u32, message: ToRank, payload: &Bytes);
    /// Has a cache asked for a call's result. The answer comes as [`ReactorEvent::Cache`].
    fn look_up(&mut self, lookup: Lookup) -> io::Result<()>;
    /// Has a result stored and its promise resolved. That is confirmed by [`ReactorEvent::Cache`].
    fn store(&mut self, result: PendingStore);
    /// Tells the user of something that has failed no call.
    fn notify(&mut self, notice: Message);
}

pub(super) enum ReactorEvent {
    Submit(Job),
    Cancel(TaskId),
    /// Some module has finished loading in the background.
    ModuleLoaded,
    /// A sweep's [`Backlog`](super::Backlog) lets calls start that it has held back.
    Resume,
    /// The reactor is to finish what has been submitted, and is then done.
    Drain,
    Cache(Vec<CacheAnswer>),
    /// Messages from a rank of the current world.
    Received(u32, Vec<(ToDriver, Bytes)>),
    World(WorldChange),
}

pub(super) enum WorldChange {
    Started(Arc<Roster>),
    /// Every rank is gone, and another world is being launched.
    Lost {
        /// The rank that went first, if that is known.
        culprit: Option<u32>,
        why: Message,
    },
    /// There will be no other world.
    Broken(Message),
}

/// A submitted call that has no result yet.
pub(super) struct Job {
    promise: Promise,
    call: Call,
    /// The key to store its result under, once its cache has been asked.
    key: Option<Box<Digest>>,
}

impl Job {
    pub(super) fn new(promise: Promise, call: Call) -> Self {
        Self { promise, call, key: None }
    }

    fn encoded(&self) -> Option<&EncodedCall> {
        match &self.call {
            Call::Encoded(call) => Some(call),
            Call::Deferred(_) => None,
        }
    }
}

/// What the reactor knows of the current world, and forgets when that is lost.
struct WorldState {
    roster: Arc<Roster>,
    supplies: Supplies,
    team_runs: FxHashMap<TaskId, TeamRun>,
    stalls: Stalls,
}

pub(super) struct Reactor<O> {
    pub(super) outbox: O,
    heartbeat_timeout: Duration,
    scheduler: TaskScheduler,
    jobs: TaskMap<Job>,
    /// The jobs to look at again when a module has loaded.
    loading: BTreeSet<TaskId>,
    /// How many results the outbox has yet to store.
    being_stored: usize,
    /// `None` before the first world, and between a loss and the next.
    world: Option<WorldState>,
    /// `None` before the first world.
    admission: Option<Admission>,
    /// The hosts of which the user has been told that they refuse calls.
    unfit_hosts: BTreeSet<String>,
    /// What happened to the last world that was lost.
    last_loss: Message,
    /// The error of every call, once there will be no other world.
    broken: Option<Error>,
    is_draining: bool,
    /// True if a call has been submitted or has ended since [`should_spin`](Self::should_spin).
    saw_call: bool,
}

impl<O: Outbox> Reactor<O> {
    pub(super) fn new(outbox: O, heartbeat_timeout: Duration) -> Self {
        Self {
            outbox,
            heartbeat_timeout,
            scheduler: TaskScheduler::default(),
            jobs: TaskMap::default(),
            loading: BTreeSet::new(),
            being_stored: 0,
            world: None,
            admission: None,
            unfit_hosts: BTreeSet::new(),
            last_loss: Message::default(),
            broken: None,
            is_draining: false,
            saw_call: false,
        }
    }

    pub(super) fn handle(&mut self, event: ReactorEvent) {
        match event {
            ReactorEvent::Submit(job) => self.submit(job),
            ReactorEvent::Cancel(id) => self.scheduler.cancel(id),
            ReactorEvent::ModuleLoaded => {
                for id in std::mem::take(&mut self.loading) {
                    self.advance(id);
                }
            }
            ReactorEvent::Resume => self.scheduler.resume(),
            ReactorEvent::Drain => {
                // Whoever waits for the end reads no results meanwhile.
                self.is_draining = true;
                self.scheduler.resume();
            }
            ReactorEvent::Cache(answers) => {
                for answer in answers {
                    self.take_cache_answer(answer);
                }
            }
            ReactorEvent::Received(rank, messages) => {
                for (message, payload) in messages {
                    self.receive(rank, message, payload);
                }
            }
            ReactorEvent::World(WorldChange::Started(roster)) => self.start_world(roster),
            ReactorEvent::World(WorldChange::Lost { culprit, why }) => {
                self.last_loss = why;
                self.world = None;
                self.scheduler.world_lost(culprit);
            }
            ReactorEvent::World(WorldChange::Broken(why)) => self.give_up(why),
        }
        // Before the next event, which may be a call that asks whether this one has failed.
        self.act_on_consequences();
    }

    /// Counts a tick and stops deadlocked teams. If a team has stood still for too long, it gives
    /// one of its ranks and what is wrong, and the owner has to give up the world.
    pub(super) fn tick(&mut self) -> Option<(u32, Message)> {
        self.scheduler.tick();
        let WorldState { team_runs, stalls, .. } = self.world.as_mut()?;
        for (id, team_run) in team_runs.iter_mut() {
            if team_run.look_for_deadlock() {
                self.scheduler.stop_team_run(*id);
            }
        }
        let unfinished_ranks = |id| {
            let finished = team_runs.get(&id).map_or(0, TeamRun::finished);
            self.scheduler.booking(id).map_or(0, Booking::len) - finished
        };
        let stalled = stalls.tick(self.heartbeat_timeout, unfinished_ranks);
        self.act_on_consequences();
        stalled
    }

    /// Starts every call that there is room for.
    pub(super) fn dispatch(&mut self) {
        loop {
            let must_wait = |id| {
                !self.is_draining
                    && self.jobs.get(id).is_some_and(|job| job.promise.handle().must_wait())
            };
            let Some(action) = self.scheduler.next_action(must_wait) else { return };
            self.act(action);
        }
    }

    /// True if calls come one at a time, so that the driver had better not sleep. It goes by the
    /// events since it was last asked.
    pub(super) fn should_spin(&mut self) -> bool {
        std::mem::take(&mut self.saw_call) && self.jobs.has_few()
    }

    /// True once it was told to drain and every call has ended.
    pub(super) fn is_done(&self) -> bool {
        self.is_draining && self.jobs.is_empty() && self.being_stored == 0
    }

    /// Resolves what is pending as cancelled. It gives back the outbox, and an error if the pool
    /// was lost for good.
    pub(super) fn end(self) -> (O, Result<()>) {
        (self.outbox, self.broken.map_or(Ok(()), Err))
    }

    fn act_on_consequences(&mut self) {
        while let Some(action) = self.scheduler.next_consequence() {
            self.act(action);
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Ready(id) => self.advance(id),
            Action::Run(id, booking) => self.send_call(id, &booking),
            Action::Stop(id, booking) => self.send_to_seats(&booking, || ToRank::Cancel(id)),
            Action::Drop(id) => self.fail(id, Error::Cancelled),
            Action::GiveUp(id, attempts) => {
                let why = message![
                    self.last_loss.clone(),
                    format_args!(" (attempt {attempts} of this task; "),
                    Mention::Retries,
                    " allows no more)"
                ];
                if let Some(job) = self.jobs.remove(id) {
                    job.promise.resolve(Err(worker_lost(why)), attempts, Origin::Nowhere);
                }
            }
        }
    }

    fn start_world(&mut self, roster: Arc<Roster>) {
        let layout = roster.topology.layout.clone();
        self.scheduler.world_started(&layout);
        match &mut self.admission {
            Some(admission) => admission.note_restart(layout),
            None => self.admission = Some(Admission::new(layout)),
        }
        self.world = Some(WorldState {
            supplies: Supplies::new(roster.clone()),
            roster,
            team_runs: FxHashMap::default(),
            stalls: Stalls::default(),
        });
        // The new world may be smaller.
        let refusal = |(id, job): (TaskId, &Job)| Some((id, self.admit(job.encoded()?).err()?));
        for (id, error) in self.jobs.iter().filter_map(refusal).collect::<Vec<_>>() {
            self.reject(id, error);
        }
    }

    /// Fails every call, now and from now on, since no world can be launched.
    fn give_up(&mut self, why: Message) {
        let why =
            message![self.last_loss.clone(), ", and the pool could not be started again: ", why];
        let error = self.broken.insert(worker_lost(why));
        for job in std::mem::take(&mut self.jobs).into_values() {
            job.promise.fail(error.clone());
        }
        self.scheduler = TaskScheduler::default();
    }

    /// Whether nothing is left of any call, as is right once all have ended.
    #[cfg(test)]
    pub(super) fn holds_nothing(&self) -> bool {
        let has_no_team = self.world.as_ref().is_none_or(|world| world.team_runs.is_empty());
        self.jobs.is_empty() && self.scheduler.holds_nothing() && has_no_team
    }
}
