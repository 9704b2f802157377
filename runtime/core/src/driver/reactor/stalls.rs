//! Finds a task of which no rank moves any more, as when the network between two nodes has failed.
//!
//! Heartbeats do not show that, since they take another route. Every wait of a team ends here at the
//! latest: while one of its ranks computes, a wait may be right, but not once all of them wait.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::driver::TICK;
use crate::task::TaskId;
use crate::text::message::{Mention, Message, message};
use crate::wire::protocol::Stall;

/// The time that ending a GPU helper may take, which is added to every limit.
const HELPER_EXIT_LIMIT: Duration = Duration::from_secs(5);
/// How many heartbeat timeouts ranks have if they were not told to stop, as MPI may be connecting
/// them.
const TIMEOUTS_FOR_WAITING: u32 = 3;
/// The rate that is assumed of a transfer, which is slower than any cluster's network. A large
/// transfer shows no progress, so the limit is extended by the time that it would take.
const BYTES_PER_SECOND: u64 = 10_000_000;

/// For each stalled rank, its last report and the ticks for which that has not changed.
#[derive(Default)]
pub(super) struct Stalls(FxHashMap<u32, (Stall, u32)>);

/// The stalled ranks of one task.
struct Standstill {
    first_rank: u32,
    ranks: usize,
    ticks: u32,
    moving_bytes: u64,
    is_told_to_stop: bool,
}

impl Stalls {
    pub(super) fn note(&mut self, rank: u32, stall: Option<Stall>) {
        match stall {
            Some(stall) if self.0.get(&rank).is_some_and(|(last, _)| *last == stall) => {}
            Some(stall) => _ = self.0.insert(rank, (stall, 0)),
            None if self.0.is_empty() => {}
            None => _ = self.0.remove(&rank),
        }
    }

    pub(super) fn forget(&mut self, rank: u32) {
        self.0.remove(&rank);
    }

    /// Counts a tick, and gives a rank of a task that is past its limit, with what is wrong.
    /// `unfinished` says how many ranks a task still has.
    pub(super) fn tick(
        &mut self,
        heartbeat_timeout: Duration,
        unfinished: impl Fn(TaskId) -> usize,
    ) -> Option<(u32, Message)> {
        let mut tasks = FxHashMap::default();
        for (rank, (stall, ticks)) in &mut self.0 {
            *ticks += 1;
            let task = tasks.entry(stall.id).or_insert(Standstill {
                first_rank: *rank,
                ranks: 0,
                ticks: *ticks,
                moving_bytes: 0,
                is_told_to_stop: false,
            });
            task.first_rank = task.first_rank.min(*rank);
            task.ranks += 1;
            task.ticks = task.ticks.min(*ticks);
            task.moving_bytes += stall.reading.moving_bytes;
            task.is_told_to_stop |= stall.is_told_to_stop;
        }
        let mut whole = tasks.into_iter().filter(|(id, task)| task.ranks == unfinished(*id));
        whole.find_map(|(_, task)| Some((task.first_rank, task.complaint(heartbeat_timeout)?)))
    }
}

impl Standstill {
    /// What is wrong with the task, or `None` while it is within its limit.
    fn complaint(&self, heartbeat_timeout: Duration) -> Option<Message> {
        let timeouts = if self.is_told_to_stop { 1 } else { TIMEOUTS_FOR_WAITING };
        let for_transfers = Duration::from_secs(self.moving_bytes / BYTES_PER_SECOND);
        let limit = heartbeat_timeout
            .saturating_mul(timeouts)
            .saturating_add(HELPER_EXIT_LIMIT + for_transfers);
        if TICK * self.ticks <= limit {
            return None;
        }
        let limit = humantime::format_duration(limit);
        Some(match self.is_told_to_stop {
            true => Message::from(format_args!(
                "has a task that did not stop within {limit} of being told to (check the network \
                 between its nodes, and their file systems)"
            )),
            false => message![
                format_args!(
                    "has a task whose ranks all waited for {limit} while nothing arrived (check \
                     the network between its nodes, or raise "
                ),
                Mention::HeartbeatTimeout,
                ")"
            ],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::PulseReading;

    /// The seconds after which a task of two ranks is given up, if within ten minutes. `report`
    /// gets a rank and a tick.
    fn seconds_until_lost(report: impl Fn(u32, u64) -> Option<Stall>) -> Option<u64> {
        let mut stalls = Stalls::default();
        let is_lost = |tick: &u64| {
            (0..2).for_each(|rank| stalls.note(rank, report(rank, *tick)));
            stalls.tick(Duration::from_secs(10), |_| 2).is_some()
        };
        (0..6000).find(is_lost).map(|tick| tick / 10)
    }

    fn stall(is_told_to_stop: bool, steps: u64, moving_bytes: u64) -> Option<Stall> {
        let reading = PulseReading { steps, is_waiting: true, moving_bytes };
        Some(Stall { id: 1, is_told_to_stop, reading })
    }

    #[test]
    fn a_team_that_stands_still_is_lost_sooner_if_it_was_told_to_stop() {
        assert_eq!(seconds_until_lost(|rank, _| stall(rank == 0, 0, 0)), Some(15));
        assert_eq!(seconds_until_lost(|_, _| stall(false, 0, 0)), Some(35));
        assert_eq!(seconds_until_lost(|_, _| stall(false, 0, 500_000_000)), Some(135));
    }

    #[test]
    fn a_team_is_not_lost_while_one_rank_computes_or_gets_frames() {
        assert_eq!(seconds_until_lost(|rank, _| stall(true, 0, 0).filter(|_| rank == 0)), None);
        assert_eq!(
            seconds_until_lost(|rank, tick| stall(true, tick / 100 * u64::from(rank), 0)),
            None
        );
    }
}
