//! Decides which task runs where: events in, actions out. No I/O, clock, MPI or wasm.
//!
//! Feed it events, call [`Scheduler::plan`], and then drain [`Scheduler::next_action`]. Tasks
//! start in the order of their ids, except that those waiting for GPUs hold up only each other.

mod pool;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::protocol::TaskId;
use pool::Pool;

pub(crate) use pool::{Layout, Needs, Seat};

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    Run(TaskId, Seat),
    Stop(TaskId, u32),
    /// The task ends without having run.
    Drop(TaskId),
}

struct Task {
    needs: Needs,
    seat: Option<Seat>,
    cancelled: bool,
}

pub(crate) struct Scheduler {
    pool: Pool,
    tasks: FxHashMap<TaskId, Task>,
    /// Without GPUs, and with.
    queues: [BTreeSet<TaskId>; 2],
    actions: VecDeque<Action>,
}

impl Scheduler {
    pub(crate) fn new(layout: &Layout) -> Self {
        let (tasks, queues, actions) = Default::default();
        Self { pool: Pool::new(layout), tasks, queues, actions }
    }

    pub(crate) fn submit(&mut self, id: TaskId, needs: Needs) {
        self.tasks.insert(id, Task { needs, seat: None, cancelled: false });
        self.queues[usize::from(needs.gpus > 0)].insert(id);
    }

    pub(crate) fn cancel(&mut self, id: TaskId) {
        let Some(task) = self.tasks.get_mut(&id).filter(|task| !task.cancelled) else { return };
        task.cancelled = true;
        match &task.seat {
            Some(seat) => self.actions.push_back(Action::Stop(id, seat.rank)),
            None => self.withdraw(id),
        }
    }

    fn withdraw(&mut self, id: TaskId) {
        self.tasks.remove(&id);
        self.queues.iter_mut().for_each(|queue| _ = queue.remove(&id));
        self.actions.push_back(Action::Drop(id));
    }

    pub(crate) fn finished(&mut self, id: TaskId, run_time: Duration) -> Option<Seat> {
        let seat = self.tasks.remove(&id)?.seat?;
        self.pool.release(&seat, Some(run_time));
        Some(seat)
    }

    /// A rank gave a task back without starting it.
    pub(crate) fn returned(&mut self, id: TaskId) {
        let Some(task) = self.tasks.get_mut(&id) else { return };
        let Some(seat) = task.seat.take() else { return };
        self.pool.release(&seat, None);
        match task.cancelled {
            true => self.withdraw(id),
            false => _ = self.queues[usize::from(task.needs.gpus > 0)].insert(id),
        }
    }

    pub(crate) fn plan(&mut self) {
        let mut open = [true; 2];
        loop {
            let heads = (0..2).filter(|queue| open[*queue]);
            let heads = heads.filter_map(|queue| Some((*self.queues[queue].first()?, queue)));
            let Some((id, queue)) = heads.min() else { return };
            let Some(task) = self.tasks.get_mut(&id) else { return };
            task.seat = self.pool.book(task.needs);
            match &task.seat {
                Some(seat) => {
                    self.queues[queue].pop_first();
                    self.actions.push_back(Action::Run(id, seat.clone()));
                }
                None => open[queue] = false,
            }
        }
    }

    pub(crate) fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }
}
