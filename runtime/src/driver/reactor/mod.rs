//! Turns events into calls on the scheduler, and its actions into messages and results.

mod intake;
mod running;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::cache_thread::CacheThread;
use super::stalls::Stalls;
use super::supervisor::{Change, Supervisor};
use super::team_run::TeamRun;
use super::{Event, Events, Job};
use crate::error::{Error, worker_lost};
use crate::scheduler::{Action, Booking, TaskScheduler, WorldLayout};
use crate::task::{TaskId, TaskMap};
use crate::text::message::{Message, message};

pub(super) struct Reactor {
    pub(super) supervisor: Supervisor,
    scheduler: TaskScheduler,
    /// Of the first world, and of the latest.
    layouts: Option<(WorldLayout, WorldLayout)>,
    jobs: TaskMap<Job>,
    /// Those to look at again when a module has loaded.
    loading: BTreeSet<TaskId>,
    team_runs: FxHashMap<TaskId, TeamRun>,
    stalls: Stalls,
    /// The hosts of which the user has been told that they refuse tasks.
    unfit_hosts: BTreeSet<String>,
    cache_thread: CacheThread,
    /// What happened to the last world that was lost.
    last_loss: Message,
    /// Why there will be no other world.
    pub(super) broken: Option<Error>,
    draining: bool,
    /// The last events held the start or the end of a task.
    saw_task: bool,
}

impl Reactor {
    pub(super) fn new(supervisor: Supervisor, events: Events) -> Self {
        let (scheduler, jobs, loading, team_runs, last_loss) = Default::default();
        Self {
            supervisor,
            scheduler,
            layouts: None,
            cache_thread: CacheThread::new(events),
            jobs,
            loading,
            team_runs,
            stalls: Stalls::default(),
            unfit_hosts: BTreeSet::new(),
            last_loss,
            broken: None,
            draining: false,
            saw_task: false,
        }
    }

    /// A caller is likely waiting for each task before it submits the next.
    pub(super) fn is_in_lockstep(&self) -> bool {
        self.saw_task && self.jobs.has_few()
    }

    pub(super) fn is_done(&self) -> bool {
        self.draining && self.jobs.is_empty() && self.cache_thread.is_idle()
    }

    /// Resolves what is pending as cancelled, and waits until nothing of the pool is left.
    pub(super) async fn abandon(self, unread: impl Iterator<Item = Event>) {
        drop(self.jobs);
        tokio::join!(self.supervisor.end(unread), self.cache_thread.end());
    }

    pub(super) fn handle(&mut self, events: impl Iterator<Item = Event>) {
        self.saw_task = false;
        for event in events {
            match event {
                Event::Submit(job) => self.submit(job),
                Event::Cancel(id) => self.scheduler.cancel(id),
                Event::ModuleLoaded => {
                    std::mem::take(&mut self.loading).into_iter().for_each(|id| self.prepare(id))
                }
                Event::Cache(answers) => {
                    answers.into_iter().for_each(|answer| self.answered(answer))
                }
                Event::Resume => self.scheduler.resume(),
                Event::Drain => {
                    // Whoever waits for the end reads no results meanwhile.
                    self.draining = true;
                    self.scheduler.resume();
                }
                Event::Received(from, messages) if self.supervisor.heard(from) => {
                    messages
                        .into_iter()
                        .for_each(|(message, payload)| self.receive(from.rank, message, payload));
                }
                Event::Received(..) => {}
                Event::Tick => self.tick(),
                Event::World(event) => {
                    let change = self.supervisor.handle(event);
                    self.follow(change);
                }
            }
            // Before the next event, which may be a task that asks whether this one has failed.
            while let Some(action) = self.scheduler.next_consequence() {
                self.act(action);
            }
        }
        while let Some(action) = self.next_action() {
            self.act(action);
        }
        self.supervisor.flush();
        self.cache_thread.flush();
    }

    fn next_action(&mut self) -> Option<Action> {
        let must_wait = |id| self.jobs.get(id).is_some_and(|job| job.promise.slot().must_wait());
        self.scheduler.next_action(|id| !self.draining && must_wait(id))
    }

    fn restart(&mut self, layout: WorldLayout) {
        self.scheduler.world_started(&layout);
        let first = self.layouts.take().map_or_else(|| layout.clone(), |(first, _)| first);
        self.layouts = Some((first, layout));
        let refused = |(id, job): (TaskId, &Job)| Some((id, self.admit(job.encoded()?).err()?));
        for (id, error) in self.jobs.iter().filter_map(refused).collect::<Vec<_>>() {
            self.reject(id, error);
        }
    }

    fn tick(&mut self) {
        for (id, team_run) in &mut self.team_runs {
            if team_run.look_for_deadlock() {
                self.scheduler.cancel_attempt(*id);
            }
        }
        self.scheduler.tick();
        let unfinished = |id| {
            let finished = self.team_runs.get(&id).map_or(0, TeamRun::finished);
            self.scheduler.booking(id).map_or(0, Booking::len) - finished
        };
        let change = match self.stalls.tick(self.supervisor.heartbeat_timeout(), unfinished) {
            Some((rank, complaint)) => self.supervisor.lose_rank(rank, complaint),
            None => self.supervisor.tick(),
        };
        self.follow(change);
    }

    fn follow(&mut self, change: Option<Change>) {
        match change {
            None => {}
            Some(Change::Started(layout)) => self.restart(layout),
            Some(Change::Lost { culprit, why }) => {
                self.last_loss = why;
                self.team_runs.clear();
                self.stalls = Stalls::default();
                self.scheduler.world_lost(culprit);
            }
            Some(Change::Broken(why)) => {
                let why = message![
                    self.last_loss.clone(),
                    ", and the pool could not be started again: ",
                    why
                ];
                let error = self.broken.insert(worker_lost(why));
                std::mem::take(&mut self.jobs)
                    .into_values()
                    .for_each(|job| job.promise.fail(error.clone()));
                self.scheduler = TaskScheduler::default();
            }
        }
    }
}
