//! One rank's part in one task: its memory budget, and its end.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::group::Group;
use super::mailbox::{Ended, Header, Mailbox};
use super::waiting::Waiting;
use super::{Pulse, Transport};
use crate::task::{Blocked, Fault, Stop};
use crate::text::units::MIB;

/// The most that goes to a transport in one call, which keeps MPI's 32-bit counts in range. A
/// multiple of every number's width.
pub(super) const PIECE: usize = 16 * MIB;

/// The count of sent frames above which MPI may still hold some at the task's end. Any MPI passes
/// on far more than this without being called again.
const FEW_FRAMES: u64 = 64;

/// What a rank of a task with several needs in order to reach the others.
pub(crate) struct TeamLink {
    pub(crate) transport: Box<dyn Transport>,
    pub(crate) report: Box<dyn Fn(News) + Send>,
    pub(crate) pulse: Arc<Pulse>,
    /// True if ranks outnumber CPUs, so that spinning would keep a peer from running.
    pub(crate) crowded: bool,
}

/// What a session has to tell the driver.
pub(crate) enum News {
    Blocked(Blocked),
    /// The rank has failed, so the others have to be stopped.
    Failing,
}

/// What a session leaves when every rank has ended.
pub(crate) struct Closed {
    pub(crate) transport: Box<dyn Transport>,
    /// True if it had so much traffic that the transport is likely to hold some that others wait
    /// for.
    pub(crate) was_busy: bool,
    pub(crate) has_another_failed: bool,
}

pub(crate) struct Session {
    pub(super) rank: u32,
    pub(super) size: u32,
    pub(super) mailbox: Mailbox,
    /// How many agreements of the whole task it has joined.
    pub(super) agreements: u64,
    /// The ranks of the next collective, if they are not the whole task.
    pub(super) next_group: Option<Group>,
    /// What the last receive or exchange left for the guest to take.
    pub(super) held: Vec<Vec<u8>>,
    /// The task's memory cap, and what the guest's own memory leaves of it.
    cap: usize,
    pub(super) room: usize,
    pub(super) stop: Arc<Stop>,
    pub(super) team_link: Option<TeamLink>,
    /// True if it was ended while waiting for others, so that it is not the one at fault.
    pub(super) interrupted: bool,
}

impl Session {
    /// Opens the session of one rank of `size`. `team_link` is `None` for a rank that is alone.
    pub(crate) fn new(rank: u32, size: u32, team_link: Option<TeamLink>, stop: Arc<Stop>) -> Self {
        Self {
            rank,
            size,
            mailbox: Mailbox::new(size as usize),
            agreements: 0,
            next_group: None,
            held: Vec::new(),
            cap: 0,
            room: 0,
            stop,
            team_link,
            interrupted: false,
        }
    }

    /// Sets the memory that messages may hold: what the guest's own memory leaves of the cap.
    pub(crate) fn set_budget(&mut self, cap: usize, guest_memory: usize) {
        (self.cap, self.room) = (cap, cap.saturating_sub(guest_memory + self.untaken_bytes()));
    }

    pub(super) fn bytes_held(&mut self) -> usize {
        self.mailbox.bytes + self.unsent_bytes() + self.untaken_bytes()
    }

    pub(super) fn untaken_bytes(&self) -> usize {
        self.held.iter().map(Vec::len).sum()
    }

    pub(super) fn unsent_bytes(&mut self) -> usize {
        self.transport().map_or(0, |transport| transport.unsent_bytes())
    }

    pub(super) fn transport(&mut self) -> Option<&mut (dyn Transport + 'static)> {
        self.team_link.as_mut().map(|team_link| &mut *team_link.transport)
    }

    pub(super) fn out_of_memory(&self) -> Fault {
        Fault::OutOfMemory { limit: self.cap as u64 }
    }

    pub(crate) fn misuse(&self, why: impl Display) -> Fault {
        Fault::Comm(format!("rank {}: {why}", self.rank))
    }

    pub(super) fn check_rank(&self, rank: u32, doing: &str) -> Result<(), Fault> {
        match rank < self.size {
            true => Ok(()),
            false => Err(self.misuse(format_args!(
                "{doing} rank {rank}, but the task has ranks 0 to {}",
                self.size - 1
            ))),
        }
    }

    /// Whether a rank is another, and has not ended.
    pub(super) fn may_send(&self, rank: u32) -> bool {
        rank != self.rank && self.mailbox.peers[rank as usize].ended.is_none()
    }

    /// How many firm agreements this rank has joined of which a peer is a member.
    pub(super) fn agreements_with(&self, peer: u32) -> u64 {
        self.agreements + self.mailbox.peers[peer as usize].group_agreements
    }

    pub(super) fn post(&mut self, to: u32, frame: Vec<u8>) {
        self.mailbox.peers[to as usize].sent += 1;
        match self.team_link.as_mut().filter(|_| to != self.rank) {
            Some(team_link) => team_link.transport.send(to, frame),
            None => self.mailbox.accept(to, frame, self.room),
        }
    }

    /// Fails once a message has been dropped for lack of room.
    pub(crate) fn check_room(&self) -> Result<(), Fault> {
        if self.mailbox.overflowed { Err(self.out_of_memory()) } else { Ok(()) }
    }

    /// Fails if the task has been stopped or has run out of room. Every wait that can be given up
    /// calls it.
    pub(super) fn check_running(&mut self) -> Result<(), Fault> {
        self.check_room()?;
        self.interrupted = self.stop.check().is_err();
        if self.interrupted { Err(Fault::Cancelled) } else { Ok(()) }
    }

    /// Does what [`check_running`](Self::check_running) does, and also fails if another rank has.
    pub(super) fn check_alive(&mut self) -> Result<(), Fault> {
        self.check_running()?;
        self.interrupted = self.mailbox.any_failed;
        if self.interrupted { Err(Fault::Cancelled) } else { Ok(()) }
    }

    /// Whether it was ended while waiting for other ranks.
    pub(crate) fn was_interrupted(&self) -> bool {
        self.interrupted
    }

    /// The real cause of a fault. A rank that runs out of room has the whole team stopped, and may
    /// meet that stop before it looks at its room again.
    pub(crate) fn cause_of(&self, fault: Fault) -> Fault {
        match fault {
            Fault::Cancelled if self.mailbox.overflowed => self.out_of_memory(),
            fault => fault,
        }
    }

    fn report_failure(&self, due: Option<Instant>) {
        if let (Some(team_link), Some(_)) = (&self.team_link, due) {
            (team_link.report)(News::Failing);
        }
    }

    /// Waits until every rank has ended, or gives `None` if the pool ends first. Messages that
    /// nobody received are dropped. If this rank has `failed`, those that still compute are stopped
    /// after `grace`.
    pub(crate) fn close(mut self, failed: bool, grace: Duration) -> Option<Closed> {
        let mut report_at = failed.then(|| Instant::now() + grace);
        // Before the others hear of it, so that the driver knows who failed first.
        self.report_failure(report_at.take_if(|_| grace.is_zero()));
        for step in 1..self.size {
            let to = (self.rank + step) % self.size;
            let ended = Header::Ended(Ended { agreements: self.agreements_with(to), failed });
            self.post(to, ended.frame(&[]));
        }
        self.mailbox.overflowed = true;
        let mut waiting = Waiting::default();
        while self.mailbox.ended + 1 < self.size as usize || self.unsent_bytes() > 0 {
            self.report_failure(report_at.take_if(|at| *at <= Instant::now()));
            self.wait(&mut waiting, |_| None);
            if self.stop.is_final() {
                return None;
            }
        }
        self.report_failure(report_at);
        let mut transport = self.team_link?.transport;
        transport.close();
        let frames: u64 = self.mailbox.peers.iter().map(|peer| peer.sent + peer.received).sum();
        Some(Closed {
            transport,
            was_busy: frames > FEW_FRAMES,
            has_another_failed: self.mailbox.any_failed,
        })
    }
}
