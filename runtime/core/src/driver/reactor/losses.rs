//! A lost world: it is closed at once, and its calls run again when its ranks have stopped.

use super::worlds::listed;
use super::{Outbox, Reactor};
use crate::task::WorldId;
use crate::text::message::{Mention, Message, message};

pub(in crate::driver) struct Loss {
    /// The ranks that went first. There are none if that is not known.
    pub(in crate::driver) culprits: Vec<u32>,
    pub(in crate::driver) why: Message,
    /// What the launcher has printed, as the end of a message.
    pub(in crate::driver) printed: String,
}

impl<O: Outbox> Reactor<O> {
    pub(super) fn close_lost_world(&mut self, world: WorldId, loss: Loss) {
        let what_restarts = match self.fleet.hosts_of_part(world) {
            Some(hosts) => format!(". The world on {}", listed(&hosts)),
            None => ". The pool".into(),
        };
        self.outbox.notify(message![
            loss.why.clone(),
            what_restarts,
            " starts anew, and the interrupted tasks run again as far as ",
            Mention::Retries,
            " allows"
        ]);
        self.fleet.note_lost(world, &loss.culprits);
        self.close_world(world, loss);
    }

    /// Gives a lost world no more calls, and keeps its loss until its ranks have stopped.
    pub(super) fn close_world(&mut self, world: WorldId, loss: Loss) {
        self.scheduler.set_open(world, false);
        for rank in self.ranks_of(world) {
            self.stalls.forget(rank);
        }
        self.stopping.push((world, loss));
    }

    pub(super) fn requeue_calls_of(&mut self, world: WorldId) {
        let stopping = &mut self.stopping;
        let Some(position) = stopping.iter().position(|(lost, _)| *lost == world) else { return };
        let (_, Loss { culprits, why, printed }) = stopping.swap_remove(position);
        self.troubles.last_loss = why.and(printed);
        let has_suspects = self.scheduler.lose_world(world, &culprits);
        self.fleet.note_stopped(world, has_suspects);
        self.forget_world(world);
    }

    /// Follows the scheduler's forgetting a world that had calls.
    pub(super) fn forget_world(&mut self, world: WorldId) {
        self.team_runs.retain(|id, _| self.scheduler.booking(*id).is_some());
        self.vacate(world);
        self.act_on_consequences();
        // A call that was running may need a node that has been given up meanwhile.
        self.reject_what_does_not_fit();
    }
}
