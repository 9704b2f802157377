//! The two collectives by which the ranks of a task save at the same point.

use super::Session;
use super::agreement::{Collective, Vote};
use crate::task::Fault;

impl Session {
    /// Whether a checkpoint is due on any rank.
    pub(crate) fn agree_on_due(&mut self, is_due_here: bool) -> Result<bool, Fault> {
        let votes =
            self.agree_as_whole_task(Vote::new(Collective::CheckpointDue, &[is_due_here.into()]))?;
        Ok(votes.iter().any(|vote| vote.inline[..] == [1]))
    }

    /// Waits until every rank saves a state of this type, and gives the size of them all.
    pub(crate) fn agree_to_save(&mut self, type_name: &[u8], len: u32) -> Result<usize, Fault> {
        let mut vote = Vote::new(Collective::CheckpointSave { label: type_name.into() }, &[]);
        vote.lens.push(len);
        let votes = self.agree_as_whole_task(vote)?;
        Ok(votes.iter().map(|vote| vote.lens[0] as usize).sum())
    }

    fn agree_as_whole_task(&mut self, vote: Vote) -> Result<Vec<Vote>, Fault> {
        let group = self.begin_collective(None)?;
        match group.subset {
            None => self.agree(&group, vote),
            Some(_) => {
                Err(self.misuse("a checkpoint is of all the task's ranks, and not of a group"))
            }
        }
    }
}
