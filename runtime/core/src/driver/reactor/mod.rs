//! The driver's decisions, without I/O: events come in, and messages go to an [`Outbox`].
//!
//! Its owner calls [`Reactor::handle`] for each event, [`Reactor::tick`] at every tick, and
//! [`Reactor::dispatch`] after a batch of them. Calls are started only then, so that a batch's
//! cancellations come first.

mod caching;
mod checkpoints;
mod encoding;
mod fleet;
mod intake;
mod losses;
mod queueing;
mod results;
mod sending;
mod stalls;
mod supplies;
mod team_run;
mod worlds;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::channel::oneshot;
use rustc_hash::FxHashMap;

use super::admission::Admission;
use super::roster::Roster;
use super::{Call, EncodedCall, Info, Origin, Promise, Survey};
use crate::cluster::{Grouping, PoolConfig};
use crate::error::{Error, Result, worker_lost};
use crate::scheduler::{Action, Booking, TaskScheduler};
use crate::task::console::ToCommand;
use crate::task::{Digest, TaskId, TaskMap, WorldId};
use crate::text::message::{Mention, Message, message};
use crate::wire::protocol::{ToDriver, ToRank};
use checkpoints::Saver;
use fleet::Fleet;
use queueing::Queueing;
use stalls::Stalls;
use supplies::Supplies;
use team_run::TeamRun;
use worlds::Troubles;

pub(super) use caching::{CacheAnswer, Lookup, PendingStore};
pub(super) use checkpoints::{CheckpointReply, CheckpointRequest};
pub(super) use encoding::{Encoded, PendingEncoding};
pub(super) use fleet::LaunchOrder;
pub(super) use losses::Loss;
pub(super) use queueing::{JobEnd, JobNews, JobNumber, JobOrder, LaunchInJob};
pub(super) use worlds::{PoolStatus, WorldChange};

/// The reactor's side effects, besides resolving promises.
pub(super) trait Outbox {
    /// Sends a message to the rank that has this number in the pool, unless its world is lost.
    fn send(&mut self, rank: u32, message: ToRank, payload: &Bytes);
    /// Has a world launched. The outcome comes as [`ReactorEvent::World`].
    fn launch(&mut self, order: LaunchOrder);
    /// Ends a world that is idle. Nothing more is heard of it.
    fn dismiss(&mut self, world: WorldId);
    /// Has something done about one of the pool's own jobs. What follows comes as [`ReactorEvent::Job`].
    fn order_job(&mut self, number: JobNumber, order: JobOrder);
    /// Tells the pool's handle what the pool is now, or why it has not started.
    fn announce(&mut self, status: Result<PoolStatus>);
    /// Has a call encoded on another thread. The outcome comes as [`ReactorEvent::Encoded`].
    fn encode(&mut self, call: PendingEncoding) -> io::Result<()>;
    /// Has a cache asked for a call's result. The answer comes as [`ReactorEvent::Cache`].
    fn look_up(&mut self, lookup: Lookup) -> io::Result<()>;
    /// Has a result stored and its promise resolved. That is confirmed by [`ReactorEvent::Cache`].
    fn store(&mut self, result: PendingStore);
    /// Has a checkpoint loaded or saved. The answer comes as [`ReactorEvent::Checkpoint`].
    fn keep_checkpoint(&mut self, request: CheckpointRequest) -> io::Result<()>;
    /// Tells the user of something that has failed no call.
    fn notify(&mut self, notice: Message);
}

pub(super) enum ReactorEvent {
    Submit(Job),
    Cancel(TaskId),
    /// A console answers one rank of a command.
    Answer {
        id: TaskId,
        rank: u32,
        answer: ToCommand,
        payload: Bytes,
    },
    /// Some module has finished loading in the background.
    ModuleLoaded,
    /// A sweep's [`Backlog`](super::Backlog) lets calls start that it has held back.
    Resume,
    /// The reactor is to finish what has been submitted, and is then done.
    Drain,
    /// A caller wants to know what is running.
    Survey(oneshot::Sender<Survey>),
    /// The pool is about to end, so every call that uses checkpoints is to save one.
    AskForCheckpoints,
    Checkpoint(Box<CheckpointReply>),
    Encoded(Box<Encoded>),
    Cache(Vec<CacheAnswer>),
    /// Messages from a rank whose world is not lost.
    Received(u32, Vec<(ToDriver, Bytes)>),
    World(WorldChange),
    Job(JobNumber, JobNews),
}

/// A submitted call that has no result yet.
pub(super) struct Job {
    promise: Promise,
    call: Call,
    /// The key to store its result under, once its cache has been asked.
    key: Option<Box<Digest>>,
    /// The tick at which it was last sent to ranks.
    sent: u32,
}

impl Job {
    pub(super) fn new(promise: Promise, call: Call) -> Self {
        Self { promise, call, key: None, sent: 0 }
    }

    fn encoded(&self) -> Option<&EncodedCall> {
        match &self.call {
            Call::Encoded(call) => Some(call),
            Call::Deferred(_) => None,
        }
    }
}

pub(super) struct Reactor<O> {
    pub(super) outbox: O,
    config: PoolConfig,
    /// What the pool says of itself, apart from its ranks.
    settings: Info,
    /// The nodes of its allocation, which are none if it queues its own jobs.
    fleet: Fleet,
    queueing: Queueing,
    scheduler: TaskScheduler,
    jobs: TaskMap<Job>,
    /// The jobs to look at again when a module has loaded.
    loading: BTreeSet<TaskId>,
    /// How many results the outbox has yet to store.
    being_stored: usize,
    /// For each of the pool's ranks, the world that it is in.
    rosters: Vec<Option<Arc<Roster>>>,
    supplies: Supplies,
    team_runs: FxHashMap<TaskId, TeamRun>,
    stalls: Stalls,
    savers: FxHashMap<TaskId, Saver>,
    /// True once the driver has been warned of its own end.
    is_near_end: bool,
    /// `None` until the pool has started, or its first job has.
    admission: Option<Admission>,
    /// The hosts of which the user has been told that they refuse calls.
    unfit_hosts: BTreeSet<String>,
    /// The lost worlds whose ranks have yet to stop.
    stopping: Vec<(WorldId, Loss)>,
    troubles: Troubles,
    /// The error of every call, once there will be no other world.
    broken: Option<Error>,
    is_draining: bool,
    /// True if a call has been submitted or has ended since [`should_spin`](Self::should_spin).
    saw_call: bool,
    ticks: u32,
}

impl<O: Outbox> Reactor<O> {
    /// Makes the reactor, and has the pool's first worlds launched.
    pub(super) fn new(
        mut outbox: O,
        grouping: Grouping,
        settings: Info,
        config: PoolConfig,
    ) -> Self {
        let rosters = vec![None; grouping.ranks() as usize];
        let mut fleet = Fleet::new(grouping);
        fleet.due_launches().into_iter().for_each(|order| outbox.launch(order));
        let mut reactor = Self {
            outbox,
            config,
            settings,
            fleet,
            queueing: Queueing::default(),
            scheduler: TaskScheduler::default(),
            jobs: TaskMap::default(),
            loading: BTreeSet::new(),
            being_stored: 0,
            rosters,
            supplies: Supplies::default(),
            team_runs: FxHashMap::default(),
            stalls: Stalls::default(),
            savers: FxHashMap::default(),
            is_near_end: false,
            admission: None,
            unfit_hosts: BTreeSet::new(),
            stopping: Vec::new(),
            troubles: Troubles::default(),
            broken: None,
            is_draining: false,
            saw_call: false,
            ticks: 0,
        };
        if reactor.rosters.is_empty() {
            reactor.update_queued_pool();
        }
        reactor
    }

    pub(super) fn handle(&mut self, event: ReactorEvent) {
        match event {
            ReactorEvent::Submit(job) => self.submit(job),
            ReactorEvent::Cancel(id) => self.scheduler.cancel(id),
            ReactorEvent::Answer { id, rank, answer, payload } => {
                self.answer_command(id, rank, answer, &payload)
            }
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
            ReactorEvent::Survey(asker) => _ = asker.send(self.survey()),
            ReactorEvent::AskForCheckpoints => {
                self.is_near_end = true;
                self.ask_for_checkpoints(|_, _| true)
            }
            ReactorEvent::Checkpoint(reply) => self.pass_checkpoint_reply(*reply),
            ReactorEvent::Encoded(encoded) => self.take_encoded(*encoded),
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
            ReactorEvent::World(change) => self.change_world(change),
            ReactorEvent::Job(number, news) => self.take_job_news(number, news),
        }
        // Before the next event, which may be a call that asks whether this one has failed.
        self.act_on_consequences();
    }

    /// Counts a tick and stops deadlocked teams. If a team has stood still for too long, it gives
    /// one of its ranks and what is wrong, and the owner has to give up that rank's world.
    pub(super) fn tick(&mut self) -> Option<(u32, Message)> {
        self.ticks += 1;
        self.scheduler.tick();
        self.tick_fleet();
        self.forget_ended_savers();
        self.supplies.drop_unused_values(&mut self.outbox);
        let Self { team_runs, stalls, .. } = self;
        for (id, team_run) in team_runs.iter_mut() {
            if team_run.look_for_deadlock() {
                self.scheduler.stop_team_run(*id);
            }
        }
        let unfinished_ranks = |id| {
            let finished = team_runs.get(&id).map_or(0, TeamRun::finished);
            self.scheduler.booking(id).map_or(0, Booking::len) - finished
        };
        let stalled = stalls.tick(self.config.heartbeat_timeout, unfinished_ranks);
        self.act_on_consequences();
        stalled
    }

    /// Starts every call that there is room for, and makes worlds for those that need one.
    pub(super) fn dispatch(&mut self) {
        self.regroup();
        self.start_calls();
        // Those that have started may have left a wide call first in line.
        while self.regroup() {
            self.start_calls();
        }
        if self.queues_jobs() {
            self.steer_jobs();
        }
    }

    fn start_calls(&mut self) {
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
                let Some(job) = self.jobs.remove(id) else { return };
                let limit = match job.encoded().is_some_and(|call| call.needs().runs_once) {
                    true => " (the command is not run again, since its output is out)".into(),
                    false => message![
                        format_args!(" (attempt {attempts} of this task; "),
                        Mention::Retries,
                        " allows no more)"
                    ],
                };
                let why = self.troubles.last_loss.clone().and(limit);
                job.promise.resolve(Err(worker_lost(why)), attempts, Origin::Nowhere);
            }
        }
    }

    /// The world of a rank that has been given a call, or has sent a message.
    fn roster(&self, rank: u32) -> &Arc<Roster> {
        self.rosters[rank as usize].as_ref().expect("a rank is used only while it has a world")
    }

    /// Whether nothing is left of any call, as is right once all have ended.
    #[cfg(test)]
    pub(super) fn holds_nothing(&self) -> bool {
        self.jobs.is_empty() && self.scheduler.holds_nothing() && self.team_runs.is_empty()
    }
}
