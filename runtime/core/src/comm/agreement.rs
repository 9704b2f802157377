//! Each rank learns what every other is calling, in a logarithmic number of rounds.

use std::fmt;

use serde::{Deserialize, Serialize};
use wasmpi_abi::Pattern;

use super::mailbox::{Header, type_name};
use super::waiting::Waiting;
use super::{Reduction, Session};
use crate::task::Fault;

/// Room for a round of a few small votes, so that it is allocated once.
const ROUND_BYTES: usize = 128;

/// A call of a collective, with all that must be the same on every rank.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Collective {
    Barrier,
    Broadcast { root: u32, label: Vec<u8>, len: u32 },
    Reduce { root: Option<u32>, reduction: Reduction, len: u32 },
    Exchange { pattern: Pattern, root: u32, label: Vec<u8> },
}

/// One rank's word in an agreement.
#[derive(Serialize, Deserialize)]
pub(super) struct Vote {
    pub(super) collective: Collective,
    /// Its data, if that is small.
    pub(super) inline: wasmpi_abi::Bytes,
    /// For an exchange: the lengths of its parts, and the bytes that it has room for.
    pub(super) lens: Vec<u32>,
    pub(super) room: u32,
}

impl Vote {
    pub(super) fn new(collective: Collective, inline: &[u8]) -> Self {
        Self { collective, inline: inline.to_vec().into(), lens: Vec::new(), room: 0 }
    }
}

impl Session {
    /// Every rank's vote in rank order, if all are for the same collective.
    ///
    /// It is Bruck's all-gather: a rank holds the votes of the ranks from itself upwards, and
    /// doubles them in each round.
    pub(super) fn agree(&mut self, vote: Vote) -> Result<Vec<Vote>, Fault> {
        self.check_alive()?;
        self.agreements += 1;
        let rank = self.rank as usize;
        let size = self.size as usize;
        let mut votes = Vec::with_capacity(size);
        votes.push(vote);
        while votes.len() < size {
            let to = (rank + size - votes.len()) % size;
            let from = (rank + votes.len()) % size;
            let given = &votes[..votes.len().min(size - votes.len())];
            let write = |round, vote| postcard::to_extend(vote, round).expect("a vote serialises");
            self.post(
                to as u32,
                Header::Round.seal(given.iter().fold(Vec::with_capacity(ROUND_BYTES), write)),
            );
            let round = self.next_round(from as u32, &votes[0].collective)?;
            let mut rest = &round[..];
            while !rest.is_empty() {
                let (vote, after) =
                    postcard::take_from_bytes(rest).expect("only our own ranks vote");
                votes.push(vote);
                rest = after;
            }
        }
        self.deliver_rounds()?;
        votes.rotate_right(rank);
        match votes.iter().position(|vote| vote.collective != votes[0].collective) {
            None => Ok(votes),
            Some(other) => Err(Fault::Comm(format!(
                "rank 0 is in {}, but rank {other} is in {}",
                votes[0].collective, votes[other].collective
            ))),
        }
    }

    /// Waits until this rank's rounds have left. MPI moves a frame only while its sender calls MPI,
    /// and this rank may now compute for hours. Those that wait for its rounds take frames in until
    /// they have them, so this ends.
    fn deliver_rounds(&mut self) -> Result<(), Fault> {
        let mut waiting = Waiting::default();
        for step in (0..self.size.next_power_of_two().ilog2()).map(|round| 1 << round) {
            let to = (self.rank + self.size - step) % self.size;
            while self.transport().is_some_and(|transport| transport.is_sending_to(to)) {
                if self.stop.is_final() {
                    return Err(Fault::Cancelled);
                }
                self.wait(&mut waiting, |_| None);
            }
        }
        Ok(())
    }

    fn next_round(&mut self, from: u32, collective: &Collective) -> Result<Vec<u8>, Fault> {
        let mut waiting = Waiting::default();
        loop {
            if let Some(round) = self.mailbox.peers[from as usize].rounds.pop_front() {
                return Ok(round);
            }
            let absent =
                self.mailbox.earliest_end.filter(|(_, end)| end.agreements < self.agreements);
            if let Some((absent, _)) = absent {
                self.check_alive()?;
                let rank = self.rank;
                return Err(Fault::Comm(format!(
                    "rank {rank} waits in {collective}, but rank {absent} has finished"
                )));
            }
            if self.stop.is_final() {
                return Err(Fault::Cancelled);
            }
            self.wait(&mut waiting, |_| Some((format!("waits in {collective}"), vec![from])));
        }
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Barrier => f.write_str("a barrier"),
            Self::Broadcast { root, label, len } => {
                write!(f, "a broadcast of {} ({len} bytes) from rank {root}", type_name(label))
            }
            Self::Reduce { root, reduction: Reduction { op, number }, len } => {
                let what =
                    format!("({op:?}) of {} {}", *len as usize / number.width(), number.name());
                match root {
                    Some(root) => write!(f, "a reduce {what} to rank {root}"),
                    None => write!(f, "an all-reduce {what}"),
                }
            }
            Self::Exchange { pattern, root, label } => {
                let label = type_name(label);
                match pattern {
                    Pattern::Broadcast => write!(f, "a broadcast of {label} from rank {root}"),
                    Pattern::Scatter => write!(f, "a scatter of {label} from rank {root}"),
                    Pattern::Gather => write!(f, "a gather of {label} to rank {root}"),
                    Pattern::AllGather => write!(f, "an all-gather of {label}"),
                    Pattern::AllToAll => write!(f, "an all-to-all of {label}"),
                }
            }
        }
    }
}
