//! What becomes of calls, and what the user is told, as worlds start or fail to.

use std::sync::Arc;

use super::fleet::{HostNews, Regrouping};
use super::{Job, Loss, Outbox, Reactor};
use crate::driver::Info;
use crate::driver::admission::Admission;
use crate::driver::roster::Roster;
use crate::error::{Error, bad_input, describe, worker_lost};
use crate::scheduler::{Needs, TaskScheduler};
use crate::task::{TaskId, WorldId};
use crate::text::message::{Message, message};

/// The most hosts that one line names.
const HOSTS_NAMED: usize = 8;

pub(in crate::driver) enum WorldChange {
    Started(Arc<Roster>),
    NotStarted(WorldId, Error),
    /// Nothing more reaches the world's ranks or comes from them, but they may still be running.
    Lost(WorldId, Loss),
    /// The ranks of a lost world have stopped, so that its calls can run elsewhere.
    Stopped(WorldId),
}

/// What a pool's handle knows of it.
#[derive(Clone)]
pub(in crate::driver) struct PoolStatus {
    pub(in crate::driver) info: Arc<Info>,
    /// There is none if the pool's size is not known in advance.
    pub(in crate::driver) admission: Option<Admission>,
}

/// What has gone wrong with worlds lately.
#[derive(Default)]
pub(super) struct Troubles {
    /// What happened to the last world that was lost.
    pub(super) last_loss: Message,
    /// Why the last launch that failed did so.
    last_failure: Message,
}

impl<O: Outbox> Reactor<O> {
    pub(super) fn change_world(&mut self, change: WorldChange) {
        if self.queues_jobs() {
            return self.change_world_in_job(change);
        }
        match change {
            WorldChange::Started(roster) if self.broken.is_some() => {
                self.outbox.dismiss(roster.world)
            }
            _ if self.broken.is_some() => {}
            WorldChange::Started(roster) => self.add_world(roster),
            WorldChange::NotStarted(world, error) => self.note_failed_launch(world, error),
            WorldChange::Lost(world, loss) => self.close_lost_world(world, loss),
            WorldChange::Stopped(world) => self.requeue_calls_of(world),
        }
        self.launch_what_is_due();
    }

    pub(super) fn tick_fleet(&mut self) {
        let given_up = self.fleet.tick();
        if !given_up.is_empty() && self.broken.is_none() {
            self.update_pool();
            if self.broken.is_none() {
                self.outbox.notify(message![format_args!(
                    "still no answer from {}: tasks that do not fit the rest of the pool now fail",
                    listed(&given_up)
                )]);
            }
        }
        self.launch_what_is_due();
    }

    fn launch_what_is_due(&mut self) {
        if self.broken.is_none() {
            self.fleet.due_launches().into_iter().for_each(|order| self.outbox.launch(order));
        }
    }

    fn add_world(&mut self, roster: Arc<Roster>) {
        let HostNews { dropped, returned } = self.fleet.note_started(&roster);
        self.seat_world(&roster);
        self.update_pool();
        if !dropped.is_empty() {
            self.outbox.notify(self.news_of_dropped(&dropped));
        }
        if !returned.is_empty() {
            let news = format!("{} came back: the pool has {}", listed(&returned), self.extent());
            self.outbox.notify(news.into());
        }
    }

    /// Lets calls run on a world that has started.
    pub(super) fn seat_world(&mut self, roster: &Arc<Roster>) {
        self.scheduler.add_world(roster.world, &roster.layout, self.config.tasks_per_gpu);
        self.supplies.add_world(roster);
        roster.ranks().for_each(|rank| self.rosters[rank as usize] = Some(roster.clone()));
    }

    fn note_failed_launch(&mut self, world: WorldId, error: Error) {
        if self.admission.is_none() {
            self.broken = Some(error.clone());
            return self.outbox.announce(Err(error));
        }
        let why = describe(&error);
        let merged_for = self.fleet.merged_for(world);
        let dropped = self.fleet.note_not_started(world);
        self.troubles.last_failure = why.clone();
        self.update_pool();
        if !dropped.is_empty() {
            let news = message![self.news_of_dropped(&dropped), " (", why.headline(), ")"];
            self.outbox.notify(news);
        }
        let Some(needs) = merged_for else { return };
        let why = message!["the nodes for a wide task did not start as one world: ", why];
        match self.fleet.gives_up_merging(needs) {
            true => self.reject_queued(needs, &worker_lost(why)),
            false => self.outbox.notify(message![why.headline(), ". They are tried again"]),
        }
    }

    fn news_of_dropped(&self, hosts: &[String]) -> Message {
        let patience = humantime::format_duration(self.fleet.grouping().patience);
        Message::from(match self.fleet.live().ranks() {
            0 => format!("the pool has no ranks left, and is tried again for up to {patience}"),
            _ => {
                format!("no answer from {}: the pool goes on with {}", listed(hosts), self.extent())
            }
        })
    }

    fn extent(&self) -> String {
        format!("{} of its {} ranks", self.fleet.live().ranks(), self.fleet.grouping().ranks())
    }

    pub(super) fn ranks_of(&self, world: WorldId) -> Vec<u32> {
        let roster = self.rosters.iter().flatten().find(|roster| roster.world == world);
        roster.map(|roster| roster.ranks().collect()).unwrap_or_default()
    }

    pub(super) fn vacate(&mut self, world: WorldId) {
        for rank in self.ranks_of(world) {
            self.supplies.vacate(rank);
            self.rosters[rank as usize] = None;
        }
    }

    /// Draws the consequences of a change in which nodes the pool has.
    fn update_pool(&mut self) {
        if !self.fleet.has_started() {
            return;
        }
        let hoped_for = self.fleet.hoped_for();
        if hoped_for.nodes.is_empty() {
            return self.give_up();
        }
        self.scheduler.set_pool(self.fleet.live());
        let admission = self.admission.get_or_insert_with(|| Admission::new(hoped_for.clone()));
        let has_changed = admission.update(hoped_for);
        let served = self.config.workers_served(self.fleet.live().gpus().into());
        let info = self.settings.with_ranks(self.fleet.ranks().cloned().collect(), served);
        self.outbox
            .announce(Ok(PoolStatus { info: Arc::new(info), admission: Some(admission.clone()) }));
        if has_changed {
            self.reject_what_does_not_fit();
        }
    }

    pub(super) fn reject_what_does_not_fit(&mut self) {
        let refusal = |(id, job): (TaskId, &Job)| Some((id, self.admit(job.encoded()?).err()?));
        let waiting = self.jobs.iter().filter(|(id, _)| self.scheduler.booking(*id).is_none());
        for (id, error) in waiting.filter_map(refusal).collect::<Vec<_>>() {
            self.reject(id, error);
        }
    }

    pub(super) fn reject_queued(&mut self, needs: Needs, error: &Error) {
        for id in self.scheduler.queued(needs) {
            self.reject(id, error.clone());
        }
    }

    /// Fails every call, now and from now on, since no world can be launched.
    fn give_up(&mut self) {
        let Troubles { last_loss, last_failure, .. } = std::mem::take(&mut self.troubles);
        let why = match last_loss == Message::default() {
            true => message!["the pool could not be started again: ", last_failure],
            false => {
                message![last_loss, ", and the pool could not be started again: ", last_failure]
            }
        };
        let error = self.broken.insert(worker_lost(why));
        for job in std::mem::take(&mut self.jobs).into_values() {
            job.promise.fail(error.clone());
        }
        self.scheduler = TaskScheduler::default();
        self.team_runs.clear();
    }

    /// Drains, merges and splits worlds as the queued calls need. It gives true if some call may
    /// be able to start that could not before.
    pub(super) fn regroup(&mut self) -> bool {
        let is_running = self.admission.is_some() && self.broken.is_none();
        let decided = is_running.then(|| self.fleet.regroup(&self.scheduler)).flatten();
        let Some(Regrouping { open, steps_aside, unmet, dismissed, launches }) = decided else {
            return false;
        };
        let mut has_changed = !unmet.is_empty();
        for (world, is_open) in open {
            has_changed |= self.scheduler.set_open(world, is_open);
        }
        for (needs, steps_aside) in steps_aside {
            has_changed |= self.scheduler.set_steps_aside(needs, steps_aside);
        }
        for (needs, why) in unmet {
            self.reject_queued(needs, &bad_input(why));
        }
        for world in dismissed {
            self.scheduler.remove_world(world);
            self.vacate(world);
            self.outbox.dismiss(world);
        }
        launches.into_iter().for_each(|order| self.outbox.launch(order));
        has_changed
    }
}

pub(super) fn listed(hosts: &[String]) -> String {
    match hosts.split_at_checked(HOSTS_NAMED) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => hosts.join(", "),
    }
}
