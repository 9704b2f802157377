//! What is sent to the ranks that a call has been given.

use bytes::Bytes;
use rustc_hash::FxHashSet;

use super::team_run::TeamRun;
use super::{Job, Outbox, Reactor};
use crate::driver::{Call, PreparedTask, Running, Survey, TICK};
use crate::scheduler::Booking;
use crate::task::TaskId;
use crate::task::console::ToCommand;
use crate::wire::protocol::{Run, Team, ToRank};

/// How many of the calls that have run longest a survey names.
const LONGEST_NAMED: usize = 5;

impl<O: Outbox> Reactor<O> {
    /// Sends each seat the call, and whatever it lacks for it.
    pub(super) fn send_call(&mut self, id: TaskId, booking: &Booking) {
        let Some(Job { call: Call::Encoded(call), sent, .. }) = self.jobs.get_mut(id) else {
            return;
        };
        *sent = self.ticks;
        let Some(roster) = &self.rosters[booking[0].rank as usize] else { return };
        let PreparedTask { module, position, options, gather } = &call.task;
        let splices = call.arguments.splices();
        let mut local_ranks = Vec::new();
        if booking.len() > 1 {
            self.team_runs.insert(id, TeamRun::default());
            local_ranks = roster.local_ranks(booking);
        }
        for (rank, seat) in (0..).zip(booking) {
            let team = local_ranks.get(rank as usize).map(|local_rank| Team {
                members: booking.iter().map(|seat| roster.member(seat.rank).world_rank).collect(),
                rank,
                local_rank: *local_rank,
                sends_result: rank == 0 || *gather,
            });
            let run = Run {
                id,
                pool_rank: seat.rank,
                module: module.digest(),
                task: *position,
                splices: splices.iter().map(|splice| (splice.at, splice.value.id)).collect(),
                sandbox: options.sandbox.clone(),
                devices: roster.visible_gpus(booking, seat, options.affinity()),
                team: team.map(Box::new),
            };
            self.supplies.send(run, call, &mut self.outbox);
        }
    }

    pub(super) fn survey(&self) -> Survey {
        let sent = self
            .jobs
            .iter()
            .filter_map(|(id, job)| Some((job.sent, id, self.scheduler.booking(id)?[0].rank)));
        let mut sent: Vec<_> = sent.collect();
        sent.sort_unstable();
        // Those that follow a rank's first call only wait behind it.
        let mut ranks = FxHashSet::default();
        let running = sent.into_iter().filter(|(.., rank)| ranks.insert(*rank)).filter_map(
            |(tick, id, rank)| {
                let host = self.rosters[rank as usize].as_ref()?.host(rank).to_owned();
                Some(Running { id, host, time: TICK * (self.ticks - tick) })
            },
        );
        let owes = |id: &TaskId| self.saver(*id).is_some_and(|saver| saver.owes_checkpoint);
        Survey {
            longest_running: running.take(LONGEST_NAMED).collect(),
            awaits_checkpoints: self.savers.keys().any(owes),
        }
    }

    pub(super) fn answer_command(
        &mut self,
        id: TaskId,
        rank: u32,
        answer: ToCommand,
        payload: &Bytes,
    ) {
        if let Some(seat) = self.scheduler.booking(id).and_then(|seats| seats.get(rank as usize)) {
            self.outbox.send(seat.rank, ToRank::Console(id, answer), payload);
        }
    }

    pub(super) fn send_to_seats(&mut self, booking: &Booking, message: impl Fn() -> ToRank) {
        for seat in booking {
            self.outbox.send(seat.rank, message(), &Bytes::new());
        }
    }
}
