//! What ranks say of the calls that they were sent, and the result that is made of it.

use std::time::Duration;

use bytes::Bytes;

use super::team_run::TeamRun;
use super::{Job, Outbox, PendingStore, Reactor};
use crate::driver::{Call, Origin, Value};
use crate::error::{self, Error};
use crate::scheduler::Booking;
use crate::task::{Fault, TaskId};
use crate::text::message::message;
use crate::wire::protocol::{Finished, ToDriver, ToRank};

/// The run time beyond which a refused call is not sent on from node to node. A guest may meet a
/// broken GPU or plug-in late.
const QUICK_REFUSAL: Duration = Duration::from_secs(10);

impl<O: Outbox> Reactor<O> {
    pub(super) fn receive(&mut self, from: u32, message: ToDriver, payload: Bytes) {
        match message {
            ToDriver::Finished(finished) => {
                self.stalls.note(from, None);
                self.note_finished(finished, payload);
            }
            ToDriver::Heartbeat(stall) => self.stalls.note(from, stall),
            ToDriver::Unstarted(ids) => {
                ids.into_iter().for_each(|id| self.scheduler.requeue_unstarted(id))
            }
            ToDriver::Printed(id, lines) => {
                if let Some(job) = self.jobs.get(id)
                    && let Some(call) = job.encoded()
                {
                    job.promise.stream(&lines, &call.task.options);
                }
            }
            ToDriver::Console { id, rank, news } => {
                let call = self.jobs.get(id).and_then(Job::encoded);
                if let Some(console) = call.and_then(|call| call.task.options.console.as_ref()) {
                    console(rank, news, payload);
                }
            }
            ToDriver::Checkpoint(id, request) => {
                self.pass_checkpoint_request(from, id, request, payload)
            }
            ToDriver::Kept(parcel, whereabouts) => {
                let calls = self.jobs.iter().filter_map(|(_, job)| job.encoded());
                self.supplies.note_kept(from, parcel, whereabouts, calls, &mut self.outbox);
            }
            ToDriver::Lacks(parcel) => {
                let calls = self.jobs.iter().filter_map(|(_, job)| job.encoded());
                self.supplies.note_lack(from, parcel, calls, &mut self.outbox);
            }
            ToDriver::Blocked(id, report) => {
                if let Some(team_run) = self.team_runs.get_mut(&id) {
                    team_run.note_blocked(report);
                }
            }
            ToDriver::Failing { id, rank } => {
                if self.team_runs.get_mut(&id).is_some_and(|team_run| team_run.note_failed(rank)) {
                    self.scheduler.stop_team_run(id);
                }
            }
            ToDriver::CancelledBeforeStart(id) => {
                let count = self.team_runs.get_mut(&id).map(TeamRun::note_cancelled_before_start);
                // Its ranks will get to it only after the calls before it, which may be long.
                if count == self.scheduler.booking(id).map(Booking::len)
                    && let Some(job) = self.jobs.get(id)
                {
                    job.promise.resolve(Err(Error::Cancelled), 0, Origin::Nowhere);
                    self.scheduler.release_dependants(id, false);
                }
            }
        }
    }

    /// Takes one rank's part of a call, and finishes the call if that was the last.
    fn note_finished(&mut self, part: Finished, value: Bytes) {
        let id = part.id;
        let Some(team_run) = self.team_runs.get_mut(&id) else {
            let error = part.fault.clone().map(|fault| error::from_fault(*fault, None));
            return self.finish(id, error, &[part], &[value]);
        };
        let finished = team_run.note_finished(part, value);
        if let Some(booking) = self.scheduler.booking(id).filter(|seats| seats.len() == finished)
            && let Some(team_run) = self.team_runs.remove(&id)
        {
            self.send_to_seats(&booking.clone(), || ToRank::Disband(id));
            let (error, parts, values) = team_run.conclude();
            self.finish(id, error, &parts, &values);
        }
    }

    /// Resolves a call of which every rank has finished, or hands it to its cache to be resolved.
    fn finish(&mut self, id: TaskId, error: Option<Error>, parts: &[Finished], values: &[Bytes]) {
        if error.is_some() && self.send_elsewhere(id, parts) {
            return;
        }
        let run_time = parts.iter().map(|part| part.run_time).max().unwrap_or_default();
        let Some((booking, attempts)) = self.scheduler.finished(id, run_time) else { return };
        let Some(Job { promise, call: Call::Encoded(call), key, .. }) = self.jobs.remove(id) else {
            return;
        };
        if call.task.options.sandbox.streams_output {
            for part in parts {
                promise.stream(
                    part.live_output.as_deref().unwrap_or(&part.output),
                    &call.task.options,
                );
            }
        }
        self.note_achievement(booking[0].rank, run_time);
        let roster = self.roster(booking[0].rank).clone();
        if booking.iter().any(|seat| seat.node != booking[0].node) {
            self.fleet.note_wide_call(roster.world);
        }
        let ran = roster.record(booking, parts);
        // Streamed output is held a second time until it is shown.
        let held = values.iter().map(Bytes::len).sum::<usize>() + 2 * ran.output.len();
        promise.handle().add_to_backlog(held);
        self.saw_call = true;
        let result = match error {
            None => Ok(Value::of_ranks(call.task.schema(), values, call.task.gather)),
            Some(error) => Err(error),
        };
        match (result, key) {
            (Ok(value), Some(key)) => {
                self.being_stored += 1;
                let key = call.key_for_result(*key, &value);
                self.outbox.store(PendingStore { promise, call, key, value, attempts, ran });
            }
            (result, _) => {
                self.scheduler.end(id, result.is_ok());
                promise.resolve(result, attempts, Origin::Ran(ran));
            }
        }
    }

    /// Queues a call again if a node's own fault has failed it and others are left to try.
    fn send_elsewhere(&mut self, id: TaskId, parts: &[Finished]) -> bool {
        let Some(booking) = self.scheduler.booking(id) else { return false };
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
        let host = self.roster(ranks[0]).host(ranks[0]).to_owned();
        // With one host, the call's own error will say it all.
        let mut seated = (0..).zip(&self.rosters);
        let is_news = !self.unfit_hosts.contains(&host)
            && seated.any(|(rank, roster)| {
                roster.as_ref().is_some_and(|roster| roster.host(rank) != host)
            });
        if is_news {
            self.unfit_hosts.insert(host.clone());
            let why = reasons[0].clone();
            self.outbox.notify(message![host, ": ", why, ". Its tasks go to other nodes"]);
        }
        true
    }
}
