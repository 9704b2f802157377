//! How a rank waits for others, and when it tells the driver.

use std::time::{Duration, Instant};
use std::{hint, thread};

use super::pulse::LongWait;
use super::{News, Session};
use crate::task::Blocked;

/// How long a wait spins. Then it gives way to other threads, and then it sleeps.
const SPIN: Duration = Duration::from_micros(20);
const LOOKS_PER_READING: u64 = 32;
const YIELD: Duration = Duration::from_millis(2);
const LONGEST_NAP: Duration = Duration::from_millis(1);
const REPORT_AFTER: Duration = Duration::from_millis(100);

/// How long one wait has lasted.
#[derive(Default)]
pub(super) struct Waiting {
    looks: u64,
    since: Option<Instant>,
    has_slept: bool,
    /// The arrivals at the last look and at the last report.
    seen: u64,
    reported: Option<u64>,
    /// What the monitor sees of this wait, from the report until the next arrival.
    long: Option<LongWait>,
}

impl Waiting {
    /// Whether it has not yet begun to sleep.
    pub(super) fn is_brief(&self) -> bool {
        !self.has_slept
    }
}

impl Session {
    /// Takes in a frame if one has arrived, and gives true if so.
    fn take_in(&mut self) -> bool {
        let Some(team_link) = &mut self.team_link else { return false };
        let Some((from, frame)) = team_link.transport.poll() else { return false };
        team_link.pulse.step();
        let was_whole = !self.mailbox.overflowed;
        self.mailbox.accept(from, frame, self.room);
        // It cannot leave an agreement by itself, and the sender may never join it.
        if was_whole && self.mailbox.overflowed {
            (team_link.report)(News::Failing);
        }
        true
    }

    /// Does what [`take_in`](Self::take_in) does, for a guest that may be asking in a loop.
    pub(super) fn look(&mut self) -> bool {
        let has_arrived = self.take_in();
        if !has_arrived && self.team_link.as_ref().is_some_and(|team_link| team_link.crowded) {
            thread::yield_now();
        }
        has_arrived
    }

    /// Takes in one frame, or lets a little time pass. `blocked` says, if the wait grows long,
    /// what it is for and whose frames could end it.
    pub(super) fn wait(
        &mut self,
        waiting: &mut Waiting,
        blocked: impl FnOnce(&Self) -> Option<(String, Vec<u32>)>,
    ) {
        if self.take_in() {
            waiting.long = None;
            return;
        }
        let Some(team_link) = &mut self.team_link else { return };
        // Reading the clock takes longer than looking again.
        waiting.looks += 1;
        if !waiting.looks.is_multiple_of(LOOKS_PER_READING)
            && waiting.since.is_none()
            && !team_link.crowded
        {
            return;
        }
        let now = Instant::now();
        let arrivals = self.mailbox.arrivals;
        let crowded = team_link.crowded;
        if std::mem::replace(&mut waiting.seen, arrivals) != arrivals {
            waiting.since = None;
        }
        match now - *waiting.since.get_or_insert(now) {
            waited if waited < SPIN && !crowded => hint::spin_loop(),
            waited if waited < YIELD => thread::yield_now(),
            waited if waited < REPORT_AFTER || waiting.reported == Some(arrivals) => {
                waiting.has_slept = true;
                thread::sleep(LONGEST_NAP.min(waited / 32));
            }
            _ => {
                waiting.has_slept = true;
                waiting.reported = Some(arrivals);
                waiting.long = Some(team_link.pulse.begin_wait(team_link.transport.unsent_bytes()));
                if let (Some((doing, senders)), Some(team_link)) = (blocked(self), &self.team_link)
                {
                    let peers = (0..).zip(&self.mailbox.peers);
                    let sent =
                        peers.filter(|(_, peer)| peer.sent > 0).map(|(to, peer)| (to, peer.sent));
                    let awaited = senders
                        .into_iter()
                        .map(|from| (from, self.mailbox.peers[from as usize].received));
                    (team_link.report)(News::Blocked(Blocked {
                        rank: self.rank,
                        doing,
                        sent: sent.collect(),
                        awaited: awaited.collect(),
                    }));
                }
            }
        }
    }
}
