//! The tasks that wait for ranks, in one queue for each number of ranks and GPUs.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::Needs;
use crate::task::TaskId;

/// The length of a queue from which its tasks are sent in bursts. Fewer go to idle ranks, in case
/// they are long.
const LONG_QUEUE: usize = 32;

pub(super) struct Queue {
    pub(super) needs: Needs,
    pub(super) tasks: BTreeSet<TaskId>,
    /// True if later tasks may pass these, since a world is being made for them or none can be.
    pub(super) steps_aside: bool,
    /// True if it has been long since it was last empty.
    pub(super) has_been_long: bool,
}

#[derive(Default)]
pub(super) struct Queues(Vec<Queue>);

impl Queues {
    pub(super) fn find(&mut self, needs: Needs) -> Option<&mut Queue> {
        self.0.iter_mut().find(|queue| queue.needs.resources() == needs.resources())
    }

    pub(super) fn get(&self, position: usize) -> &Queue {
        &self.0[position]
    }

    pub(super) fn insert(&mut self, id: TaskId, needs: Needs) {
        match self.find(needs) {
            Some(queue) => {
                queue.tasks.insert(id);
                queue.has_been_long |= queue.tasks.len() >= LONG_QUEUE;
            }
            None => self.0.push(Queue {
                needs,
                tasks: [id].into(),
                steps_aside: false,
                has_been_long: false,
            }),
        }
    }

    pub(super) fn remove(&mut self, id: TaskId, needs: Needs) {
        if let Some(queue) = self.find(needs) {
            queue.tasks.remove(&id);
        }
    }

    pub(super) fn pop(&mut self, position: usize) {
        self.0[position].tasks.pop_first();
    }

    /// Takes from the front of each queue the tasks that must wait, and drops the empty queues.
    pub(super) fn trim(
        &mut self,
        must_wait: impl Fn(TaskId) -> bool,
        aside: &mut BTreeSet<TaskId>,
    ) {
        self.0.retain_mut(|queue| {
            while queue.tasks.first().is_some_and(|id| must_wait(*id)) {
                aside.extend(queue.tasks.pop_first());
            }
            !queue.tasks.is_empty()
        });
    }

    /// The first task of each queue and that queue's position, the oldest first.
    pub(super) fn heads(&self) -> SmallVec<[(TaskId, usize); 4]> {
        let head = |(position, queue): (usize, &Queue)| Some((*queue.tasks.first()?, position));
        let mut heads: SmallVec<_> = self.0.iter().enumerate().filter_map(head).collect();
        heads.sort_unstable();
        heads
    }
}
