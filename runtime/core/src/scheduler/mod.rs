//! Decides which task runs where: events in, actions out. No I/O, clock, MPI or wasm.
//!
//! Feed it events, and take [`TaskScheduler::next_action`] until there is none. Tasks start in the
//! order of their ids, so a wide one is never starved. The exceptions are that tasks waiting for
//! GPUs hold up only each other, and that tasks which are set aside, or wait for a world that is
//! not there yet, hold up none.

mod layout;
mod losses;
mod occupancy;
mod placement;
mod queues;
mod refusals;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::task::{TaskId, TaskMap, WorldId};
use occupancy::Occupancy;
use queues::Queues;
use refusals::Refusals;

pub(crate) use layout::{Layout, NodeLayout};
pub(crate) use occupancy::{Booking, Needs, Seat};
pub(crate) use refusals::Avoided;

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    /// The task's inputs have all succeeded, or one has failed. Answer with `submit` or `end`.
    Ready(TaskId),
    /// The task is to be sent to these seats.
    Run(TaskId, Booking),
    /// The task is to be stopped on these seats, which will then report it as finished.
    Stop(TaskId, Booking),
    /// The task ends here, as cancelled.
    Drop(TaskId),
    /// The task ends here, having been lost this many times.
    GiveUp(TaskId, u32),
}

enum Stage {
    /// The task waits for so many of its inputs.
    Blocked {
        inputs: usize,
    },
    /// The task has been announced as [`Action::Ready`], and is being encoded or looked up.
    Ready,
    Queued,
    /// The task is out on ranks.
    Dispatched(Booking),
    /// The task has run, and its result is being stored.
    Concluding,
}

struct Scheduled {
    stage: Stage,
    needs: Needs,
    retries: u32,
    /// How often it was out on a rank when a world was lost, or was refused by one.
    interruptions: u32,
    /// How many of those losses began with an idle rank.
    blameless_losses: u8,
    cancelled: bool,
}

impl Scheduled {
    fn new(stage: Stage, needs: Needs, retries: u32) -> Self {
        Self { stage, needs, retries, interruptions: 0, blameless_losses: 0, cancelled: false }
    }
}

/// The queued tasks that need equally many ranks and GPUs.
pub(crate) struct Demand<'a> {
    pub(crate) needs: Needs,
    pub(crate) tasks: &'a BTreeSet<TaskId>,
    /// The ranks that the first of them avoids.
    pub(crate) avoided: Cow<'a, Avoided>,
}

#[derive(Default)]
pub(crate) struct TaskScheduler {
    /// The free ranks and GPUs.
    occupancy: Occupancy,
    tasks: TaskMap<Scheduled>,
    dependants: FxHashMap<TaskId, Vec<TaskId>>,
    queues: Queues,
    /// Tasks that wait for [`resume`](Self::resume), and were queued or ready.
    set_aside: BTreeSet<TaskId>,
    refusals: Refusals,
    actions: VecDeque<Action>,
}

impl TaskScheduler {
    /// Notes which nodes the pool has, or is starting again.
    pub(crate) fn set_pool(&mut self, pool: &Layout) {
        self.occupancy.pool_size = pool.ranks();
        self.refusals.set_pool(pool);
    }

    pub(crate) fn add_world(&mut self, world: WorldId, layout: &Layout, tasks_per_gpu: u32) {
        self.occupancy.add_world(world, layout, tasks_per_gpu);
    }

    /// Lets a world take tasks, or has it drain. It gives true if that is a change.
    pub(crate) fn set_open(&mut self, world: WorldId, is_open: bool) -> bool {
        self.occupancy.set_open(world, is_open)
    }

    /// Forgets a world that is idle.
    pub(crate) fn remove_world(&mut self, world: WorldId) {
        self.occupancy.remove_world(world);
    }

    pub(crate) fn busy_ranks(&self, world: WorldId) -> u32 {
        self.occupancy.busy_ranks(world)
    }

    /// How many of a world's GPUs can take no further task.
    pub(crate) fn busy_gpus(&self, world: WorldId) -> u32 {
        self.occupancy.busy_gpus(world)
    }

    /// What is queued, with the oldest task's demand first.
    pub(crate) fn demands(&self) -> impl Iterator<Item = Demand<'_>> {
        self.queues.heads().into_iter().map(|(first, position)| {
            let queue = self.queues.get(position);
            let avoided = self.refusals.avoided_by(first, queue.needs);
            Demand { needs: queue.needs, tasks: &queue.tasks, avoided }
        })
    }

    /// The queued tasks that have these needs.
    pub(crate) fn queued(&mut self, needs: Needs) -> BTreeSet<TaskId> {
        self.queues.find(needs).map(|queue| queue.tasks.clone()).unwrap_or_default()
    }

    /// Lets later tasks pass the queued ones that have these needs, or not. It gives true if that
    /// is a change.
    pub(crate) fn set_steps_aside(&mut self, needs: Needs, steps_aside: bool) -> bool {
        let queue = self.queues.find(needs);
        queue.is_some_and(|queue| {
            std::mem::replace(&mut queue.steps_aside, steps_aside) != steps_aside
        })
    }

    pub(crate) fn tick(&mut self) {
        self.refusals.tick();
    }

    /// Queues a new task, or one that was [`Action::Ready`].
    pub(crate) fn submit(&mut self, id: TaskId, needs: Needs, retries: u32) {
        self.tasks.insert(id, Scheduled::new(Stage::Queued, needs, retries));
        self.queues.insert(id, needs);
    }

    /// Holds a new task until its unfinished inputs have ended, then emits [`Action::Ready`].
    pub(crate) fn submit_after(&mut self, id: TaskId, inputs: &[TaskId]) {
        let pending = inputs.iter().filter(|input| self.tasks.get(**input).is_some());
        let inputs =
            pending.map(|input| self.dependants.entry(*input).or_default().push(id)).count();
        let stage = if inputs == 0 { Stage::Ready } else { Stage::Blocked { inputs } };
        self.actions.extend((inputs == 0).then_some(Action::Ready(id)));
        self.tasks.insert(id, Scheduled::new(stage, Needs::default(), 0));
    }

    pub(crate) fn is_blocked(&self, id: TaskId) -> bool {
        self.tasks.get(id).is_some_and(|task| matches!(task.stage, Stage::Blocked { .. }))
    }

    /// Ends a task that is not out on a rank, as a failure.
    pub(crate) fn reject(&mut self, id: TaskId) {
        if let Some(task) = self.tasks.get(id) {
            self.queues.remove(id, task.needs);
        }
        self.set_aside.remove(&id);
        self.end(id, false);
    }

    pub(crate) fn cancel(&mut self, id: TaskId) {
        let Some(task) = self.tasks.get_mut(id).filter(|task| !task.cancelled) else { return };
        task.cancelled = true;
        match &task.stage {
            Stage::Dispatched(booking) => self.actions.push_back(Action::Stop(id, booking.clone())),
            Stage::Concluding => {}
            _ => self.end_with(id, Action::Drop(id)),
        }
    }

    /// Stops the ranks of a task that has gone wrong. If the world is lost first, it runs again.
    pub(crate) fn stop_team_run(&mut self, id: TaskId) {
        let stop = self.booking(id).map(|booking| Action::Stop(id, booking.clone()));
        self.actions.extend(stop);
    }

    pub(crate) fn booking(&self, id: TaskId) -> Option<&Booking> {
        match &self.tasks.get(id)?.stage {
            Stage::Dispatched(booking) => Some(booking),
            _ => None,
        }
    }

    /// The seats of a task that is out on ranks, and how often it has been sent to run.
    pub(crate) fn attempt(&self, id: TaskId) -> Option<(&Booking, u32)> {
        Some((self.booking(id)?, self.tasks.get(id)?.interruptions + 1))
    }

    /// Notes that every rank of a task has finished, and gives its seats and how often it was sent
    /// to run. Its dependants wait for its [`end`](Self::end).
    pub(crate) fn finished(&mut self, id: TaskId, run_time: Duration) -> Option<(Booking, u32)> {
        let task =
            self.tasks.get_mut(id).filter(|task| matches!(task.stage, Stage::Dispatched(_)))?;
        let Stage::Dispatched(booking) = std::mem::replace(&mut task.stage, Stage::Concluding)
        else {
            return None;
        };
        self.occupancy.release(id, &booking, Some(run_time));
        Some((booking, task.interruptions + 1))
    }

    /// Queues a task again that a rank gave back without starting it.
    pub(crate) fn requeue_unstarted(&mut self, id: TaskId) {
        let Some(booking) = self.booking(id).cloned() else { return };
        self.occupancy.release(id, &booking, None);
        self.requeue(id, false);
    }

    /// Notes that these ranks could not run a task for a fault of their node's, once all its ranks
    /// have finished. It gives true if the task is queued again for others. Otherwise it is still
    /// to be [`finished`](Self::finished).
    pub(crate) fn refused(&mut self, id: TaskId, ranks: &[u32]) -> bool {
        let Some(task) = self.tasks.get_mut(id) else { return false };
        let has_hope = !task.needs.runs_once && self.refusals.add(id, task.needs, ranks);
        if has_hope {
            task.interruptions += 1;
            self.requeue_unstarted(id);
        }
        has_hope
    }

    /// Puts off a task that is ready, until [`resume`](Self::resume).
    pub(crate) fn set_aside(&mut self, id: TaskId) {
        self.set_aside.insert(id);
    }

    /// Takes up again every task that was set aside.
    pub(crate) fn resume(&mut self) {
        for id in std::mem::take(&mut self.set_aside) {
            match self.tasks.get(id).map(|task| &task.stage) {
                Some(Stage::Queued) => self.requeue(id, false),
                _ => self.actions.push_back(Action::Ready(id)),
            }
        }
    }

    fn requeue(&mut self, id: TaskId, needs_idle_rank: bool) {
        let Some(task) = self.tasks.get_mut(id) else { return };
        if task.cancelled {
            return self.end_with(id, Action::Drop(id));
        }
        task.needs.needs_idle_rank |= needs_idle_rank;
        task.stage = Stage::Queued;
        self.queues.insert(id, task.needs);
    }

    /// Ends a task as a failure. The action goes first, so that the task's error is there when its
    /// dependants are ready.
    fn end_with(&mut self, id: TaskId, action: Action) {
        self.actions.push_back(action);
        self.reject(id);
    }

    /// Ends a task that is neither queued nor out on a rank.
    pub(crate) fn end(&mut self, id: TaskId, succeeded: bool) {
        self.release_dependants(id, succeeded);
        self.tasks.remove(id);
        self.refusals.forget(id);
    }

    /// Lets the dependants of a task go on once its outcome is known, even if it is still out on ranks.
    pub(crate) fn release_dependants(&mut self, id: TaskId, succeeded: bool) {
        for dependant in self.dependants.remove(&id).unwrap_or_default() {
            let Some(task) = self.tasks.get_mut(dependant) else { continue };
            match &mut task.stage {
                Stage::Blocked { inputs } if succeeded && *inputs > 1 => *inputs -= 1,
                Stage::Blocked { .. } => {
                    task.stage = Stage::Ready;
                    self.actions.push_back(Action::Ready(dependant));
                }
                _ => {}
            }
        }
    }

    /// What follows from the events so far, without starting anything.
    pub(crate) fn next_consequence(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// The next consequence, or else a task to start. One that `must_wait` in its turn is set aside.
    pub(crate) fn next_action(&mut self, must_wait: impl Fn(TaskId) -> bool) -> Option<Action> {
        self.next_consequence().or_else(|| self.dispatch(must_wait))
    }

    #[cfg(test)]
    pub(crate) fn holds_nothing(&self) -> bool {
        self.tasks.is_empty() && self.dependants.is_empty()
    }

    fn dispatch(&mut self, must_wait: impl Fn(TaskId) -> bool) -> Option<Action> {
        self.queues.trim(must_wait, &mut self.set_aside);
        let mut gpus_are_awaited = false;
        for (id, position) in self.queues.heads() {
            let task = self.tasks.get_mut(id)?;
            if gpus_are_awaited && task.needs.gpus > 0 {
                continue;
            }
            let avoided = self.refusals.avoided_by(id, task.needs);
            let is_long = self.queues.get(position).has_been_long;
            let burst =
                is_long.then(|| self.occupancy.extend_burst(task.needs, &avoided)).flatten();
            if let Some(booking) = burst.or_else(|| self.occupancy.book(id, task.needs, &avoided)) {
                self.queues.pop(position);
                task.stage = Stage::Dispatched(booking.clone());
                return Some(Action::Run(id, booking));
            }
            if self.queues.get(position).steps_aside {
                continue;
            }
            if !self.occupancy.lacks_gpus(task.needs, &avoided) {
                break;
            }
            gpus_are_awaited = true;
        }
        None
    }
}
