//! A simulated rank: a real [`RankState`], driven as the rank's own thread would, and a made-up guest.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::calls::Behaviour;
use super::outboxes::Uplink;
use crate::task::{Arguments, Blocked, Fault, Lack, Stop};
use crate::wire::protocol::{Finished, Run, ToDriver, ToRank};
use crate::worker::state::{RankOutbox, RankState};

pub(super) struct SimulatedRank {
    pub(super) state: RankState<Uplink>,
    pub(super) stop: Stop,
    /// The messages that are on their way to it.
    pub(super) downlink: VecDeque<(ToRank, Bytes)>,
    pub(super) guest: Option<Guest>,
    /// True if its node cannot run anything.
    is_unfit: bool,
}

pub(super) struct Guest {
    pub(super) run: Run,
    arguments: Result<Arguments, Fault>,
    has_said_it_waits: bool,
    /// How it ended. After that it only waits for the rest of its team to end.
    pub(super) result: Option<Result<u64, Fault>>,
}

impl Guest {
    /// Its rank in its team, and the team's size.
    fn place(&self) -> (u32, u32) {
        self.run.team.as_ref().map_or((0, 1), |team| (team.rank, team.members.len() as u32))
    }
}

impl SimulatedRank {
    pub(super) fn new(is_unfit: bool) -> Self {
        Self {
            state: RankState::new(Uplink::default()),
            stop: Stop::for_this_thread(Box::new(|| {})),
            downlink: VecDeque::new(),
            guest: None,
            is_unfit,
        }
    }

    /// Starts the next guest, if there is one that can start.
    pub(super) fn begin(&mut self, now: Instant) -> Option<&Guest> {
        let next = self.state.begin(&self.stop)?;
        if let Some(limit) = next.run.sandbox.timeout {
            self.state.start_clock(now, limit);
        }
        let guest = Guest {
            run: next.run,
            arguments: next.requisites.arguments(next.own_bytes),
            has_said_it_waits: false,
            result: None,
        };
        Some(self.guest.insert(guest))
    }

    /// Lets the guest run for a while. True if it takes the process down.
    pub(super) fn compute(&mut self, behaviour: Behaviour, is_team_whole: bool) -> bool {
        let Some(guest) = &mut self.guest else { return false };
        let id = guest.run.id;
        let (rank, size) = guest.place();
        let mut result = match behaviour {
            _ if self.is_unfit => Err(Fault::Unfit(Lack::Folder, "it is simulated".into())),
            _ if self.stop.check().is_err() => Err(Fault::Cancelled),
            Behaviour::Succeeds if is_team_whole => {
                let arguments = guest.arguments.as_ref().unwrap().joined();
                let terms: Vec<u64> = postcard::from_bytes(&arguments).unwrap();
                Ok(terms.into_iter().fold(0, u64::wrapping_add))
            }
            Behaviour::Fails if rank == size - 1 => Err(Fault::Task("it is simulated".into())),
            Behaviour::KillsItsRank if rank == 0 => return true,
            Behaviour::Deadlocks if !guest.has_said_it_waits => {
                guest.has_said_it_waits = true;
                let awaited = vec![((rank + 1) % size, 0)];
                let blocked =
                    Blocked { rank, doing: "waits".into(), sent: BTreeMap::new(), awaited };
                self.state.outbox.send(ToDriver::Blocked(id, blocked));
                return false;
            }
            _ => return false,
        };
        self.state.settle(result.as_mut().err());
        if size > 1 && result.is_err() {
            self.state.outbox.send(ToDriver::Failing { id, rank });
        }
        guest.result = Some(result);
        false
    }

    /// Reports the guest's result. A member of a team then lingers, and may hold up its queue.
    pub(super) fn finish(&mut self, run_time: Duration, holds_queue: bool) {
        let Some(guest) = self.guest.take() else { return };
        let id = guest.run.id;
        let (rank, size) = guest.place();
        if size > 1 {
            self.state.linger(id, holds_queue);
        }
        self.state.end();
        let (value, fault) = match guest.result.expect("it has ended") {
            Ok(sum) => (postcard::to_stdvec(&sum).unwrap().into(), None),
            Err(fault) => (Bytes::new(), Some(Box::new(fault))),
        };
        let finished = Finished { id, rank, fault, run_time, ..Finished::default() };
        self.state.outbox.messages.push_back((ToDriver::Finished(finished), value));
    }
}
