//! Each rank learns what every other is calling, in a logarithmic number of rounds.

use std::fmt;

use serde::{Deserialize, Serialize};
use wasmpi_abi::Pattern;

use super::group::Group;
use super::mailbox::{Header, type_name};
use super::waiting::Waiting;
use super::{Reduction, Session};
use crate::task::{Digest, Fault};

/// Room for a round of a few small votes, so that it is allocated once.
const ROUND_BYTES: usize = 128;

/// A call of a collective, with all that must be the same on every rank.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Collective {
    Barrier,
    Broadcast { root: u32, label: Vec<u8>, len: u32 },
    Reduce { root: Option<u32>, reduction: Reduction, len: u32 },
    Exchange { pattern: Pattern, root: u32, label: Vec<u8> },
    CheckpointDue,
    CheckpointSave { label: Vec<u8> },
}

/// One rank's word in an agreement.
#[derive(Serialize, Deserialize)]
pub(super) struct Vote {
    pub(super) collective: Collective,
    /// The key of its group, unless that is the whole task.
    group: Option<Digest>,
    /// True if its transport would keep what it makes for this group.
    keeps_group: bool,
    /// Its data, if that is small.
    pub(super) inline: wasmpi_abi::Bytes,
    /// For an exchange: the lengths of its parts, and the bytes that it has room for.
    pub(super) lens: Vec<u32>,
    pub(super) room: u32,
}

impl Vote {
    pub(super) fn new(collective: Collective, inline: &[u8]) -> Self {
        Self {
            collective,
            group: None,
            keeps_group: false,
            inline: inline.to_vec().into(),
            lens: Vec::new(),
            room: 0,
        }
    }
}

/// Whether a rank may give an agreement up when it is stopped.
#[derive(Clone, Copy, PartialEq)]
enum Commitment {
    Loose,
    Firm,
}

impl Session {
    /// Every member's vote in order, if all are for the same collective.
    pub(super) fn agree(&mut self, group: &Group, vote: Vote) -> Result<Vec<Vote>, Fault> {
        let commitment = if group.subset.is_some() { Commitment::Loose } else { Commitment::Firm };
        self.gather_votes(group, vote, commitment)
    }

    /// Follows [`agree`](Self::agree) if the transport's own collective is to run.
    pub(super) fn commit(&mut self, group: &Group, collective: &Collective) -> Result<(), Fault> {
        let ranks: Vec<_> = group.ranks().collect();
        let mut keeps_group = true;
        if group.subset.is_some() {
            keeps_group = self.transport().is_some_and(|transport| transport.can_keep(&ranks));
            let vote = Vote { keeps_group, ..Vote::new(collective.clone(), &[]) };
            let votes = self.gather_votes(group, vote, Commitment::Firm)?;
            keeps_group = votes.iter().all(|vote| vote.keeps_group);
        }
        self.block_in(0, |transport| transport.choose_group(&ranks, keeps_group));
        Ok(())
    }

    /// Follows [`commit`](Self::commit), between two of the transport's collectives. It is where a
    /// stop can take effect.
    pub(super) fn renew(&mut self, group: &Group, collective: &Collective) -> Result<(), Fault> {
        self.gather_votes(group, Vote::new(collective.clone(), &[]), Commitment::Firm).map(drop)
    }

    /// Bruck's all-gather: a rank holds the votes of the members from itself upwards, and doubles
    /// them in each round.
    fn gather_votes(
        &mut self,
        group: &Group,
        vote: Vote,
        commitment: Commitment,
    ) -> Result<Vec<Vote>, Fault> {
        self.check_alive()?;
        if group.subset.is_none() {
            self.agreements += 1;
        } else if commitment == Commitment::Firm {
            group.ranks().for_each(|rank| self.mailbox.peers[rank as usize].group_agreements += 1);
        }
        let Group { own, size, .. } = *group;
        let mut votes = Vec::with_capacity(size as usize);
        votes.push(Vote { group: group.key(), ..vote });
        while let held = votes.len() as u32
            && held < size
        {
            let to = group.rank_at((own + size - held) % size);
            let from = group.rank_at((own + held) % size);
            let given = &votes[..held.min(size - held) as usize];
            let write = |round, vote| postcard::to_extend(vote, round).expect("a vote serialises");
            let round = given.iter().fold(Vec::with_capacity(ROUND_BYTES), write);
            self.post(to, Header::Round.seal(round));
            let round = self.next_round(from, group, &votes[0].collective, commitment)?;
            let mut rest = &round[..];
            while !rest.is_empty() {
                let (vote, after): (Vote, _) =
                    postcard::take_from_bytes(rest).expect("only our own ranks vote");
                // The sender waits for this rank there, so no member can complete this agreement.
                if vote.group != votes[0].group {
                    return Err(Fault::Comm(format!(
                        "rank {} is in {}{group}, but rank {from} is in {} of another group",
                        self.rank, votes[0].collective, vote.collective
                    )));
                }
                votes.push(vote);
                rest = after;
            }
        }
        self.deliver_rounds(group)?;
        votes.rotate_right(own as usize);
        match votes.iter().position(|vote| vote.collective != votes[0].collective) {
            None => Ok(votes),
            Some(other) => Err(Fault::Comm(format!(
                "rank {} is in {}{group}, but rank {} is in {}",
                group.rank_at(0),
                votes[0].collective,
                group.rank_at(other as u32),
                votes[other].collective
            ))),
        }
    }

    /// Waits until this rank's rounds have left. MPI moves a frame only while its sender calls MPI,
    /// and this rank may now compute for hours. Those that wait for its rounds take frames in until
    /// they have them, so this ends.
    fn deliver_rounds(&mut self, group: &Group) -> Result<(), Fault> {
        let mut waiting = Waiting::default();
        for step in (0..group.size.next_power_of_two().ilog2()).map(|round| 1 << round) {
            let to = group.rank_at((group.own + group.size - step) % group.size);
            while self.transport().is_some_and(|transport| transport.is_sending_to(to)) {
                if self.stop.is_final() {
                    return Err(Fault::Cancelled);
                }
                self.wait(&mut waiting, |_| None);
            }
        }
        Ok(())
    }

    fn next_round(
        &mut self,
        from: u32,
        group: &Group,
        collective: &Collective,
        commitment: Commitment,
    ) -> Result<Vec<u8>, Fault> {
        let mut waiting = Waiting::default();
        let mut ended = 0;
        loop {
            if let Some(round) = self.mailbox.peers[from as usize].rounds.pop_front() {
                return Ok(round);
            }
            let is_news = std::mem::replace(&mut ended, self.mailbox.ended) != ended;
            let absent = match commitment {
                Commitment::Loose => {
                    self.check_alive()?;
                    Some(from).filter(|from| !self.may_send(*from))
                }
                Commitment::Firm if is_news => group.ranks().find(|rank| self.has_missed(*rank)),
                Commitment::Firm => None,
            };
            if let Some(absent) = absent {
                self.check_alive()?;
                let rank = self.rank;
                return Err(Fault::Comm(format!(
                    "rank {rank} waits in {collective}{group}, but rank {absent} has finished"
                )));
            }
            if self.stop.is_final() {
                return Err(Fault::Cancelled);
            }
            let doing = |_: &Self| Some((format!("waits in {collective}{group}"), vec![from]));
            self.wait(&mut waiting, doing);
        }
    }

    /// Whether a member has ended without joining the firm agreement that this rank is in.
    fn has_missed(&self, member: u32) -> bool {
        let ended = self.mailbox.peers[member as usize].ended;
        ended.is_some_and(|ended| ended.agreements < self.agreements_with(member))
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Barrier => f.write_str("a barrier"),
            Self::CheckpointDue => f.write_str("a checkpoint's `due`"),
            Self::CheckpointSave { label } => {
                write!(f, "a checkpoint's `save` of {}", type_name(label))
            }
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
