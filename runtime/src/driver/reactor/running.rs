//! A job from the queue to its result: what is sent to its ranks, and what they answer.

use std::time::Duration;

use bytes::Bytes;
use rustc_hash::FxHashSet;

use super::Reactor;
use crate::driver::cache_thread::PendingStore;
use crate::driver::team_run::TeamRun;
use crate::driver::{Job, Origin, Value, Work};
use crate::error::worker_lost;
use crate::error::{self, Error};
use crate::scheduler::{Action, Booking};
use crate::task::{Fault, TaskId};
use crate::text::message::{Mention, message};
use crate::text::notice;
use crate::wire::protocol::{Finished, Run, Team, ToDriver, ToRank};

/// A guest may meet a broken GPU or plug-in late. One that has run for longer than this is not
/// sent on from node to node.
const QUICK_REFUSAL: Duration = Duration::from_secs(10);

impl Reactor {
    pub(super) fn act(&mut self, action: Action) {
        match action {
            Action::Prepare(id) => self.prepare(id),
            Action::Run(id, booking) => self.run(id, &booking),
            Action::Stop(id, booking) => {
                let Some(world) = self.supervisor.world() else { return };
                booking.iter().for_each(|seat| {
                    world.connection(seat.rank).send(&ToRank::Cancel(id), &Bytes::new())
                });
            }
            Action::Drop(id) => self.fail(id, Error::Cancelled),
            Action::GiveUp(id, attempts) => {
                let why = message![
                    self.last_loss.clone(),
                    format_args!(" (attempt {attempts} of this task; "),
                    Mention::Retries,
                    " allows no more)"
                ];
                if let Some(job) = self.jobs.remove(id) {
                    job.promise.resolve(Err(worker_lost(why)), attempts, Origin::Nowhere);
                }
            }
        }
    }

    fn run(&mut self, id: TaskId, booking: &Booking) {
        let (Some(job), Some(world)) = (self.jobs.get(id), self.supervisor.world()) else {
            return;
        };
        let Work::Encoded(call) = &job.work else { return };
        if booking.len() > 1 {
            self.team_runs.insert(id, TeamRun::default());
        }
        let seats = world.seat(booking, call.options.affinity());
        for ((rank, seat), (local_rank, devices)) in (0..).zip(booking).zip(seats) {
            let team = (booking.len() > 1).then(|| {
                let members = booking.iter().map(|seat| seat.rank).collect();
                Box::new(Team { members, rank, local_rank, sends_result: rank == 0 || call.gather })
            });
            let (module, sandbox) = (call.module.digest(), call.options.sandbox.clone());
            world.provide(seat.rank, &call.module);
            world.connection(seat.rank).send(
                &ToRank::Run(Run { id, module, task: call.task, sandbox, devices, team }),
                &call.arguments,
            );
        }
    }

    pub(super) fn receive(&mut self, from: u32, message: ToDriver, payload: Bytes) {
        match message {
            ToDriver::Heartbeat(stall) => self.stalls.note(from, stall),
            ToDriver::Unpacked(bundle, folder) => {
                let Some(world) = self.supervisor.world() else { return };
                world.unpacked(from, bundle, folder);
                let mut in_use = None;
                let calls = || {
                    self.jobs
                        .iter()
                        .filter_map(|(_, job)| job.encoded())
                        .map(|call| call.module.digest())
                        .collect::<FxHashSet<_>>()
                };
                world.discard_spare_data(|bundle| {
                    in_use.get_or_insert_with(calls).contains(&bundle)
                });
            }
            ToDriver::Unstarted(ids) => ids.into_iter().for_each(|id| self.scheduler.returned(id)),
            ToDriver::Blocked(id, report) => {
                _ = self.team_runs.entry(id).and_modify(|a| a.note_blocked(report))
            }
            ToDriver::Printed(id, lines) => {
                if let Some(job) = self.jobs.get(id) {
                    job.promise.add_live_output(&lines);
                    job.promise.wake_for_output();
                }
            }
            // Its ranks will get to it only after the tasks before it, which may be long.
            ToDriver::CancelledBeforeStart(id) => {
                let cancelled_before_start =
                    self.team_runs.get_mut(&id).map(TeamRun::note_cancelled_before_start);
                if let Some(job) = self.jobs.get(id).filter(|_| {
                    cancelled_before_start == self.scheduler.booking(id).map(Booking::len)
                }) {
                    job.promise.resolve(Err(Error::Cancelled), 0, Origin::Nowhere);
                    self.scheduler.release_dependants(id, false);
                }
            }
            ToDriver::Failing { id, rank } => {
                if self.team_runs.get_mut(&id).is_some_and(|team_run| team_run.note_failed(rank)) {
                    self.scheduler.cancel_attempt(id);
                }
            }
            ToDriver::Finished(finished) => {
                let id = finished.id;
                self.stalls.note(from, None);
                let Some(team_run) = self.team_runs.get_mut(&id) else {
                    let error = finished.fault.clone().map(|fault| error::from_fault(*fault, None));
                    return self.finish(id, error, &[finished], &[payload]);
                };
                if Some(team_run.note_finished(finished, payload))
                    == self.scheduler.booking(id).map(Booking::len)
                    && let Some((error, parts, values)) =
                        self.team_runs.remove(&id).map(TeamRun::conclude)
                {
                    self.disband(id);
                    self.finish(id, error, &parts, &values);
                }
            }
        }
    }

    fn disband(&mut self, id: TaskId) {
        if let (Some(booking), Some(world)) = (self.scheduler.booking(id), self.supervisor.world())
        {
            for seat in booking {
                world.connection(seat.rank).send(&ToRank::Disband(id), &Bytes::new());
            }
        }
    }

    /// Queues a task again if a node's own fault has failed it and others are left to try.
    fn send_elsewhere(&mut self, id: TaskId, parts: &[Finished]) -> bool {
        let (Some(booking), Some(world)) = (self.scheduler.booking(id), self.supervisor.world())
        else {
            return false;
        };
        let refusals =
            booking.iter().zip(parts).filter_map(|(seat, part)| match part.fault.as_deref() {
                Some(Fault::Unfit(_, why)) if part.run_time < QUICK_REFUSAL => {
                    Some((seat.rank, why))
                }
                _ => None,
            });
        let (ranks, reasons): (Vec<_>, Vec<_>) = refusals.unzip();
        if ranks.is_empty() || !self.scheduler.refused(id, &ranks) {
            return false;
        }
        let pool = world.info();
        let host = &pool.ranks[ranks[0] as usize].host;
        // With one host, the task's own error will say it all.
        let is_news =
            !self.unfit_hosts.contains(host) && pool.ranks.iter().any(|rank| rank.host != *host);
        if is_news {
            self.unfit_hosts.insert(host.clone());
            notice::give(message![host, ": ", reasons[0].clone(), ". Its tasks go to other nodes"]);
        }
        true
    }

    fn finish(&mut self, id: TaskId, error: Option<Error>, parts: &[Finished], values: &[Bytes]) {
        if error.is_some() && self.send_elsewhere(id, parts) {
            return;
        }
        let run_time = parts.iter().map(|part| part.run_time).max().unwrap_or_default();
        let (Some((booking, attempts)), Some(world)) =
            (self.scheduler.finished(id, run_time), self.supervisor.world())
        else {
            return;
        };
        let Some(Job { promise, work: Work::Encoded(call), key }) = self.jobs.remove(id) else {
            return;
        };
        for part in parts.iter().filter(|_| call.options.sandbox.streams_output) {
            promise.add_live_output(part.live_output.as_deref().unwrap_or(&part.output));
        }
        let ran = world.record(booking, parts);
        // What a watched task has printed is held a second time until it is shown.
        let held = values.iter().map(Bytes::len).sum::<usize>() + 2 * ran.output.len();
        promise.slot().add_to_backlog(held);
        self.saw_task = true;
        let result =
            error.map_or_else(|| Ok(Value::of_ranks(call.schema(), values, call.gather)), Err);
        match (result, key) {
            (Ok(value), Some(key)) => self.cache_thread.store(PendingStore {
                promise,
                call,
                key: *key,
                value,
                attempts,
                ran,
            }),
            (result, _) => {
                self.scheduler.end(id, result.is_ok());
                promise.resolve(result, attempts, Origin::Ran(ran));
            }
        }
    }
}
