//! What the loss of a world means for the tasks that were out on it.

use super::{Action, Seat, Stage, TaskScheduler};
use crate::task::{TaskId, WorldId};

/// How often a task may be interrupted by the loss of an idle rank before that is charged too. A
/// world whose idle rank always dies first would otherwise keep it for ever.
const MAX_BLAMELESS_LOSSES: u8 = 20;

impl TaskScheduler {
    /// The tasks that are out on a world's ranks.
    pub(crate) fn tasks_in(&self, world: WorldId) -> Vec<TaskId> {
        let is_there = |stage: &Stage| matches!(stage, Stage::Dispatched(booking) if self.occupancy.is_in(world, booking));
        self.tasks.iter().filter(|(_, task)| is_there(&task.stage)).map(|(id, _)| id).collect()
    }

    /// Forgets a world whose job has ended, and queues its tasks again. None is charged an attempt.
    pub(crate) fn cut_off_world(&mut self, world: WorldId) {
        let interrupted = self.tasks_in(world);
        self.forget_stops_in(world);
        self.occupancy.remove_world(world);
        for id in interrupted {
            let Some(task) = self.tasks.get_mut(id) else { continue };
            task.interruptions += 1;
            match task.needs.runs_once && !task.cancelled {
                true => self.end_with(id, Action::GiveUp(id, 1)),
                false => self.requeue(id, false),
            }
        }
    }

    fn forget_stops_in(&mut self, world: WorldId) {
        let occupancy = &self.occupancy;
        self.actions.retain(
            |action| !matches!(action, Action::Stop(_, booking) if occupancy.is_in(world, booking)),
        );
    }

    /// Forgets a lost world whose ranks have stopped, and queues its tasks again. `culprits` are the
    /// ranks that went first, if that is known. It gives true if any task came under suspicion.
    ///
    /// A task is charged an attempt only if it was alone on a culprit. Several that were there
    /// together run alone from now on, so that the next loss tells them apart. If no culprit is
    /// known, every rank is one. A task that keeps being lost has its last attempt on another node,
    /// so that a node which keeps dying cannot use up the retries of one task after another.
    pub(crate) fn lose_world(&mut self, world: WorldId, culprits: &[u32]) -> bool {
        self.forget_stops_in(world);
        let occupancy = &self.occupancy;
        let is_blameless =
            !culprits.is_empty() && culprits.iter().all(|rank| occupancy.tasks_on(*rank) == 0);
        let mut interrupted = Vec::new();
        for id in self.tasks_in(world) {
            let Some(task) = self.tasks.get_mut(id) else { continue };
            let Stage::Dispatched(booking) = &task.stage else { continue };
            task.blameless_losses = task.blameless_losses.saturating_add(is_blameless.into());
            let suspects_all = culprits.is_empty()
                || (is_blameless && task.blameless_losses > MAX_BLAMELESS_LOSSES);
            let is_suspect = |seat: &&Seat| suspects_all || culprits.contains(&seat.rank);
            let suspect = booking.iter().find(is_suspect);
            let charged = suspect.is_some_and(|seat| occupancy.tasks_on(seat.rank) == 1);
            task.interruptions += 1;
            let exhausted =
                (task.needs.runs_once || charged && task.retries == 0) && !task.cancelled;
            task.retries = task.retries.saturating_sub(charged.into());
            if let Some(seat) = suspect.filter(|_| task.retries == 0 && task.interruptions > 1) {
                self.refusals.keep_off_node_of(seat.rank, id, task.needs);
            }
            interrupted.push((id, suspect.is_some(), exhausted.then_some(task.interruptions)));
        }
        self.occupancy.remove_world(world);
        for &(id, is_suspect, exhausted) in &interrupted {
            match exhausted {
                Some(attempts) => self.end_with(id, Action::GiveUp(id, attempts)),
                None => self.requeue(id, is_suspect),
            }
        }
        interrupted.iter().any(|(_, is_suspect, _)| *is_suspect)
    }
}
