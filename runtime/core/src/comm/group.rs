//! The ranks among which a collective runs: all of a task's, or some that the guest has named.

use std::fmt;

use super::Session;
use crate::task::{Digest, Fault};

const RANKS_NAMED: usize = 8;

/// The ranks of one collective. Each has a *position* among them.
pub(super) struct Group {
    pub(super) size: u32,
    /// This rank's position.
    pub(super) own: u32,
    /// `None` for the whole task, in which a position is a rank.
    pub(super) subset: Option<Subset>,
}

pub(super) struct Subset {
    pub(super) ranks: Vec<u32>,
    /// What tells it from other groups, even of the same ranks.
    pub(super) key: Digest,
}

impl Group {
    /// The task's rank at a position.
    pub(super) fn rank_at(&self, position: u32) -> u32 {
        self.subset.as_ref().map_or(position, |subset| subset.ranks[position as usize])
    }

    pub(super) fn ranks(&self) -> impl Iterator<Item = u32> {
        (0..self.size).map(|position| self.rank_at(position))
    }

    pub(super) fn key(&self) -> Option<Digest> {
        self.subset.as_ref().map(|subset| subset.key)
    }
}

/// Writes nothing for the whole task, and otherwise what follows a collective's name in a message.
impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(Subset { ranks, .. }) = &self.subset else { return Ok(()) };
        let named: Vec<_> = ranks.iter().take(RANKS_NAMED).map(u32::to_string).collect();
        let more = if ranks.len() > named.len() { " and more" } else { "" };
        write!(f, " among ranks {}{more}", named.join(", "))
    }
}

impl Session {
    /// Has the next collective run among these ranks alone.
    pub(crate) fn choose_group(&mut self, ranks: Vec<u32>, context: u64) -> Result<(), Fault> {
        let mut is_named = vec![false; self.size as usize];
        for rank in &ranks {
            self.check_rank(*rank, "names a group with")?;
            if std::mem::replace(&mut is_named[*rank as usize], true) {
                return Err(self.misuse(format_args!("names a group with rank {rank} twice")));
            }
        }
        let own = ranks.iter().position(|rank| *rank == self.rank);
        let own = own.ok_or_else(|| self.misuse("names a group that it is not in"))? as u32;
        let key = Digest::of(&[&context.to_le_bytes(), bytemuck::cast_slice(&ranks)]);
        self.next_group =
            Some(Group { size: ranks.len() as u32, own, subset: Some(Subset { ranks, key }) });
        Ok(())
    }

    /// This rank's position in the group of the next collective, and that group's size.
    pub(crate) fn place_in_next_group(&self) -> (u32, u32) {
        self.next_group.as_ref().map_or((self.rank, self.size), |group| (group.own, group.size))
    }

    /// The group of the collective that begins now. `root` is what the collective does with a
    /// position, if it names one.
    pub(super) fn begin_collective(&mut self, root: Option<(&str, u32)>) -> Result<Group, Fault> {
        let whole = Group { size: self.size, own: self.rank, subset: None };
        let group = self.next_group.take().unwrap_or(whole);
        match root {
            Some((doing, root)) if group.subset.is_none() => self.check_rank(root, doing)?,
            Some((doing, root)) if root >= group.size => {
                let last = group.size - 1;
                let why = format_args!("{doing} rank {root}, but its group has ranks 0 to {last}");
                return Err(self.misuse(why));
            }
            _ => {}
        }
        Ok(group)
    }
}
