//! The merged worlds that have not started, by the needs that they were made for.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{GIVEN_UP_BACKOFF, backoff};
use crate::scheduler::Needs;
use crate::task::WorldId;

/// The rounds of launches that may fail in a row before the tasks that need one do.
const MAX_ROUNDS: u32 = 3;

#[derive(Default)]
struct Streak {
    rounds: u32,
    /// The last world of the last round. Launches that were under way together are one round, since
    /// one outage fails them all.
    last_of_round: WorldId,
    failed_at: Duration,
}

#[derive(Default)]
pub(super) struct FailedMerges(FxHashMap<(u32, u32), Streak>);

impl FailedMerges {
    /// Notes that a world has failed, when `newest` was the last to have been ordered.
    pub(super) fn add(&mut self, needs: Needs, world: WorldId, newest: WorldId, now: Duration) {
        let streak = self.0.entry((needs.ranks, needs.gpus)).or_default();
        if world > streak.last_of_round {
            *streak = Streak { rounds: streak.rounds + 1, last_of_round: newest, failed_at: now };
        }
    }

    pub(super) fn forget(&mut self, needs: Needs) {
        self.0.remove(&(needs.ranks, needs.gpus));
    }

    pub(super) fn are_too_many(&self, needs: Needs) -> bool {
        self.streak(needs).is_some_and(|streak| streak.rounds >= MAX_ROUNDS)
    }

    /// Whether it is too soon to try again.
    pub(super) fn are_recent(&self, needs: Needs, now: Duration) -> bool {
        self.streak(needs).is_some_and(|Streak { rounds, failed_at, .. }| {
            now < *failed_at
                + if *rounds < MAX_ROUNDS { backoff(*rounds) } else { GIVEN_UP_BACKOFF }
        })
    }

    fn streak(&self, needs: Needs) -> Option<&Streak> {
        self.0.get(&(needs.ranks, needs.gpus))
    }
}
