//! The collectives: an agreement, and then the transport's own if the data is not small.

use wasmpi_abi::Pattern;

use super::agreement::{Collective, Vote};
use super::group::Group;
use super::session::PIECE;
use super::{Reduction, Session, Staging, Transport};
use crate::task::{Fault, limits};
use crate::text::units::KIB;

/// The most of a rank's data that rides along with its vote.
const INLINE: usize = 256;
/// The memory that a collective on slices is copied through, for each of its ranks. With few
/// ranks the copy stays in the processor's cache, and with many, MPI's messages stay long enough
/// for the network.
const STAGED_PER_RANK: usize = 128 * KIB;

/// Whether a rank's slice goes into a collective, and whether the outcome goes back into the slice.
#[derive(Clone, Copy)]
struct Role {
    gives: bool,
    takes: bool,
}

fn inline(bytes: &[u8]) -> &[u8] {
    if bytes.len() <= INLINE { bytes } else { &[] }
}

impl Session {
    pub(crate) fn barrier(&mut self) -> Result<(), Fault> {
        let group = self.begin_collective(None)?;
        self.agree(&group, Vote::new(Collective::Barrier, &[])).map(drop)
    }

    pub(crate) fn broadcast(
        &mut self,
        root: u32,
        label: &[u8],
        bytes: &mut [u8],
    ) -> Result<(), Fault> {
        let group = self.begin_collective(Some(("broadcasts from", root)))?;
        let collective =
            Collective::Broadcast { root, label: label.into(), len: bytes.len() as u32 };
        let role = Role { gives: root == group.own, takes: root != group.own };
        let given = if role.gives { inline(bytes) } else { &[] };
        let votes = self.agree(&group, Vote::new(collective.clone(), given))?;
        if bytes.len() > INLINE {
            return self.in_pieces(&group, &collective, role, bytes, |transport, piece| {
                transport.broadcast(root, piece)
            });
        }
        bytes.copy_from_slice(&votes[root as usize].inline);
        Ok(())
    }

    pub(crate) fn reduce(
        &mut self,
        root: Option<u32>,
        reduction: Reduction,
        numbers: &mut [u8],
    ) -> Result<(), Fault> {
        let group = self.begin_collective(root.map(|root| ("reduces to", root)))?;
        let collective = Collective::Reduce { root, reduction, len: numbers.len() as u32 };
        let votes = self.agree(&group, Vote::new(collective.clone(), inline(numbers)))?;
        let role = Role { gives: true, takes: root.is_none_or(|root| root == group.own) };
        if numbers.len() > INLINE {
            return self.in_pieces(&group, &collective, role, numbers, |transport, piece| {
                transport.reduce(root, reduction, piece)
            });
        }
        if role.takes {
            numbers.copy_from_slice(&votes[0].inline);
            votes[1..].iter().for_each(|vote| reduction.fold(numbers, &vote.inline));
        }
        Ok(())
    }

    /// Runs the transport's collective on a copy of one part of `bytes` after another. The ranks
    /// agree again before each further [`PIECE`].
    fn in_pieces(
        &mut self,
        group: &Group,
        collective: &Collective,
        role: Role,
        bytes: &mut [u8],
        run: impl Fn(&mut dyn Transport, &mut Staging),
    ) -> Result<(), Fault> {
        if group.size == 1 {
            return Ok(());
        }
        // A power of two divides a piece, so that only the very last part is shorter.
        let part_len = (STAGED_PER_RANK * group.size.next_power_of_two() as usize).min(PIECE);
        let mut staging = Staging::zeroed(part_len.min(bytes.len()));
        self.commit(group, collective)?;
        for (index, part) in bytes.chunks_mut(part_len).enumerate() {
            if index > 0 && (index * part_len).is_multiple_of(PIECE) {
                self.renew(group, collective)?;
            }
            staging.truncate(part.len());
            if role.gives {
                staging.copy_from_slice(part);
            }
            self.block_in(part.len(), |transport| run(transport, &mut staging));
            if role.takes {
                part.copy_from_slice(&staging);
            }
        }
        Ok(())
    }

    /// Makes a call that waits for the other ranks while it moves about so many bytes.
    pub(super) fn block_in(&mut self, bytes: usize, call: impl FnOnce(&mut dyn Transport)) {
        if let Some(team_link) = &mut self.team_link {
            let _waiting = team_link.pulse.begin_wait(bytes);
            call(&mut *team_link.transport);
        }
    }

    /// How many parts this rank gives to an exchange.
    pub(crate) fn parts_given(&self, pattern: Pattern, root: u32) -> usize {
        let (own, size) = self.place_in_next_group();
        pattern.parts_given(root == own, size) as usize
    }

    /// Gives and takes parts by a pattern. It holds what arrives for [`take`](Self::take), and
    /// gives the length from each rank.
    pub(crate) fn exchange(
        &mut self,
        pattern: Pattern,
        root: u32,
        label: &[u8],
        parts: &[u8],
        lens: &[u32],
    ) -> Result<Vec<u32>, Fault> {
        let group = self.begin_collective(Some(("names as its root", root)))?;
        self.held.clear();
        let room = self.room.saturating_sub(self.bytes_held()).min(limits::VALUE_BYTES) as u32;
        let collective = Collective::Exchange { pattern, root, label: label.into() };
        let mut vote = Vote::new(collective.clone(), inline(parts));
        (vote.lens, vote.room) = (lens.into(), room);
        let votes = self.agree(&group, vote)?;
        let route = Route { pattern, root, votes: &votes };
        self.check_sizes(&group, &route)?;

        let me = group.own;
        let taken_lens: Vec<u32> =
            (0..group.size).map(|from| route.part(from, me).len() as u32).collect();
        let mut taken = Vec::new();
        let taken_len = route.taken_by(me);
        let is_small = votes.iter().all(|vote| given(vote) <= INLINE);
        if is_small || group.size == 1 {
            for (from, vote) in (0..).zip(&votes) {
                taken.extend_from_slice(
                    &if from == me { parts } else { &vote.inline }[route.part(from, me)],
                );
            }
        } else if pattern == Pattern::Broadcast {
            self.commit(&group, &collective)?;
            let mut value =
                if me == root { Staging::copy_of(parts) } else { Staging::zeroed(taken_len) };
            self.block_in(value.len(), |transport| transport.broadcast(root, &mut value));
            if me != root {
                taken = value.into_vec();
            }
        } else {
            self.commit(&group, &collective)?;
            let parts = Staging::copy_of(parts);
            let mut room = Staging::zeroed(taken_len);
            self.block_in(parts.len() + taken_len, |transport| {
                transport.exchange(pattern, root, (&parts, lens), (&mut room, &taken_lens))
            });
            taken = room.into_vec();
        }
        self.held = vec![taken];
        Ok(taken_lens)
    }

    /// Fails if some rank has no room for what it would take. Every rank comes to the same verdict,
    /// since all have the same votes.
    fn check_sizes(&mut self, group: &Group, route: &Route) -> Result<(), Fault> {
        let everyone = (route.pattern == Pattern::AllGather).then(|| route.taken_by(0));
        for (position, vote) in (0..).zip(route.votes) {
            let rank = group.rank_at(position);
            let taken = everyone.unwrap_or_else(|| route.taken_by(position));
            if taken.max(given(vote)) > limits::VALUE_BYTES {
                return Err(Fault::Comm(format!(
                    "{} would move more than 2 GiB at rank {rank}: use slices, which have no such limit",
                    vote.collective
                )));
            }
            if taken > vote.room as usize {
                self.interrupted = rank != self.rank;
                return Err(if self.interrupted { Fault::Cancelled } else { self.out_of_memory() });
            }
        }
        Ok(())
    }
}

fn given(vote: &Vote) -> usize {
    vote.lens.iter().map(|len| *len as usize).sum()
}

/// Which bytes go where in an exchange.
struct Route<'a> {
    pattern: Pattern,
    root: u32,
    votes: &'a [Vote],
}

impl Route<'_> {
    /// Which of `from`'s parts `to` takes.
    fn index(&self, from: u32, to: u32) -> Option<usize> {
        match self.pattern {
            Pattern::Broadcast => (from == self.root && to != from).then_some(0),
            Pattern::Scatter => (from == self.root).then_some(to as usize),
            Pattern::Gather => (to == self.root).then_some(0),
            Pattern::AllGather => Some(0),
            Pattern::AllToAll => Some(to as usize),
        }
    }

    /// Where that part lies among `from`'s bytes.
    fn part(&self, from: u32, to: u32) -> std::ops::Range<usize> {
        let Some(index) = self.index(from, to) else { return 0..0 };
        let lens = &self.votes[from as usize].lens;
        let start: usize = lens[..index].iter().map(|len| *len as usize).sum();
        start..start + lens[index] as usize
    }

    fn taken_by(&self, to: u32) -> usize {
        let senders = match self.pattern {
            Pattern::Broadcast | Pattern::Scatter => self.root..self.root + 1,
            Pattern::Gather if to != self.root => 0..0,
            _ => 0..self.votes.len() as u32,
        };
        senders
            .filter_map(|from| Some(self.votes[from as usize].lens[self.index(from, to)?] as usize))
            .sum()
    }
}
