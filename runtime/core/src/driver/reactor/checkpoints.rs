//! Checkpoints between ranks and the thread that keeps them, and which calls owe one.

use std::time::Duration;

use bytes::Bytes;

use super::{Job, Outbox, Reactor};
use crate::driver::{CallHandle, EncodedCall};
use crate::scheduler::Booking;
use crate::task::TaskId;
use crate::task::checkpoint::{Reply, Request};
use crate::wire::protocol::ToRank;

/// What one rank of a call asks.
pub(in crate::driver) struct CheckpointRequest {
    pub(in crate::driver) handle: CallHandle,
    pub(in crate::driver) call: EncodedCall,
    pub(in crate::driver) attempt: u32,
    /// The rank's number within the call.
    pub(in crate::driver) rank: u32,
    pub(in crate::driver) request: Request,
    pub(in crate::driver) state: Bytes,
}

pub(in crate::driver) struct CheckpointReply {
    pub(in crate::driver) id: TaskId,
    pub(in crate::driver) attempt: u32,
    /// The rank that it is for, unless it is for all.
    pub(in crate::driver) rank: Option<u32>,
    pub(in crate::driver) reply: Reply,
    pub(in crate::driver) state: Bytes,
}

/// One attempt of a call whose guest uses checkpoints.
#[derive(Default)]
pub(super) struct Saver {
    attempt: u32,
    pub(super) has_saved: bool,
    /// True from when it is asked to save until it has.
    pub(super) owes_checkpoint: bool,
}

impl<O: Outbox> Reactor<O> {
    pub(super) fn pass_checkpoint_request(
        &mut self,
        from: u32,
        id: TaskId,
        request: Request,
        state: Bytes,
    ) {
        let Some((booking, attempt)) = self.scheduler.attempt(id) else { return };
        let Some(job) = self.jobs.get(id) else { return };
        let rank = booking.iter().position(|seat| seat.rank == from);
        let Some((rank, call)) = rank.zip(Job::encoded(job).cloned()) else { return };
        let handle = job.promise.handle().clone();
        if self.saver(id).is_none() {
            self.savers.insert(id, Saver { attempt, ..Saver::default() });
            // It was not known to use checkpoints when the others were asked.
            if self.is_near_end || self.is_job_near_end(from) {
                self.ask_for_checkpoints(|asked, _| asked == id);
            }
        }
        let request =
            CheckpointRequest { handle, call, attempt, rank: rank as u32, request, state };
        if let Err(error) = self.outbox.keep_checkpoint(request) {
            self.outbox.notify(
                format!("a call is stopped, since its checkpoint needs a thread: {error}").into(),
            );
            self.scheduler.cancel(id);
        }
    }

    pub(super) fn pass_checkpoint_reply(
        &mut self,
        CheckpointReply { id, attempt, rank, reply, state }: CheckpointReply,
    ) {
        let Some((booking, _)) = self.scheduler.attempt(id).filter(|(_, now)| *now == attempt)
        else {
            return;
        };
        let seats =
            (0..).zip(booking).filter(|(position, _)| rank.is_none_or(|rank| rank == *position));
        for (_, seat) in seats {
            self.outbox.send(seat.rank, ToRank::Checkpoint(id, reply), &state);
        }
        if let Reply::Saved = reply {
            self.note_achievement(booking[0].rank, Duration::ZERO);
            self.savers.insert(id, Saver { attempt, has_saved: true, owes_checkpoint: false });
        }
    }

    /// What a call's present attempt has done about checkpoints, if it uses them.
    pub(super) fn saver(&self, id: TaskId) -> Option<&Saver> {
        let (_, attempt) = self.scheduler.attempt(id)?;
        self.savers.get(&id).filter(|saver| saver.attempt == attempt)
    }

    pub(super) fn forget_ended_savers(&mut self) {
        let scheduler = &self.scheduler;
        self.savers.retain(|id, saver| {
            scheduler.attempt(*id).is_some_and(|(_, now)| now == saver.attempt)
        });
    }

    /// Makes a checkpoint due for the calls that use them and have such seats.
    pub(super) fn ask_for_checkpoints(&mut self, is_concerned: impl Fn(TaskId, &Booking) -> bool) {
        self.forget_ended_savers();
        for (id, saver) in &mut self.savers {
            let booking = self.scheduler.booking(*id).filter(|booking| is_concerned(*id, booking));
            for seat in booking.into_iter().flatten() {
                saver.owes_checkpoint = true;
                self.outbox.send(
                    seat.rank,
                    ToRank::Checkpoint(*id, Reply::SaveSoon),
                    &Bytes::new(),
                );
            }
        }
    }
}
