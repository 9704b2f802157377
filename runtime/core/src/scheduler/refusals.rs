//! Ranks that could not run a task for a fault of their node's.
//!
//! Such a rank answers at once, so it would be given most of the work. Instead a task never returns
//! to a rank that has refused it, and other tasks keep away from that rank for a while. When two
//! ranks of a node have refused, the same holds for the whole node.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::placement::{Resources, place};
use super::{Needs, WorldLayout};
use crate::task::TaskId;

/// How long a rank rests. The driver ticks ten times a second.
pub(super) const REST_TICKS: u32 = 300;

/// The ranks that a task is not to be given.
#[derive(Clone)]
pub(super) struct Avoided {
    ranks: BTreeSet<u32>,
    /// What each node has without those ranks.
    pub(super) left: Vec<Resources>,
}

impl Avoided {
    fn of(layout: &WorldLayout, refusers: BTreeSet<u32>) -> Self {
        let mut refusers_on = vec![0; layout.nodes.len()];
        refusers.iter().for_each(|rank| refusers_on[layout.node_of_rank[*rank as usize]] += 1);
        let mut ranks = BTreeSet::new();
        let mut left = layout.nodes.clone();
        for (rank, node) in (0..).zip(&layout.node_of_rank) {
            if refusers_on[*node] > 1 || refusers.contains(&rank) {
                ranks.insert(rank);
                left[*node].ranks -= 1;
            }
        }
        Self { ranks, left }
    }

    pub(super) fn contains(&self, rank: u32) -> bool {
        self.ranks.contains(&rank)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ranks.is_empty()
    }

    fn leaves_room_for(&self, Needs { ranks, gpus, .. }: Needs) -> bool {
        self.is_empty()
            || place(Resources { ranks, gpus }, &self.left, |node| self.left[node]).is_some()
    }
}

/// The refusals in one world.
pub(super) struct Refusals {
    layout: WorldLayout,
    by_task: FxHashMap<TaskId, BTreeSet<u32>>,
    /// The resting ranks, with the ticks that each has left.
    resting: BTreeMap<u32, u32>,
    /// The ranks that a task avoids unless it has been refused itself. They follow from `resting`.
    usually_avoided: Avoided,
}

impl Default for Refusals {
    fn default() -> Self {
        Self::new(WorldLayout::default())
    }
}

impl Refusals {
    pub(super) fn new(layout: WorldLayout) -> Self {
        let usually_avoided = Avoided::of(&layout, BTreeSet::new());
        Self { layout, by_task: FxHashMap::default(), resting: BTreeMap::new(), usually_avoided }
    }

    /// Notes that these ranks have refused a task, and says whether others are left to try.
    pub(super) fn add(&mut self, id: TaskId, needs: Needs, ranks: &[u32]) -> bool {
        let refusers = self.by_task.entry(id).or_default();
        refusers.extend(ranks);
        let has_hope = Avoided::of(&self.layout, refusers.clone()).leaves_room_for(needs);
        if has_hope {
            self.resting.extend(ranks.iter().map(|rank| (*rank, REST_TICKS)));
        } else {
            // What no node can run is the task's own fault.
            self.resting.retain(|rank, _| !refusers.contains(rank));
        }
        self.update();
        has_hope
    }

    pub(super) fn forget(&mut self, id: TaskId) {
        if !self.by_task.is_empty() {
            self.by_task.remove(&id);
        }
    }

    pub(super) fn tick(&mut self) {
        let before = self.resting.len();
        self.resting.retain(|_, ticks| {
            *ticks -= 1;
            *ticks > 0
        });
        if self.resting.len() < before {
            self.update();
        }
    }

    fn update(&mut self) {
        self.usually_avoided = Avoided::of(&self.layout, self.resting.keys().copied().collect());
    }

    /// The ranks that a task is to avoid. One that cannot do without the resting ranks is given
    /// them.
    pub(super) fn avoided_by(&self, id: TaskId, needs: Needs) -> Cow<'_, Avoided> {
        let own = self.by_task.get(&id).cloned().unwrap_or_default();
        let with_resting = if own.is_empty() {
            Cow::Borrowed(&self.usually_avoided)
        } else {
            let both = own.iter().chain(self.resting.keys()).copied().collect();
            Cow::Owned(Avoided::of(&self.layout, both))
        };
        if with_resting.leaves_room_for(needs) {
            with_resting
        } else {
            Cow::Owned(Avoided::of(&self.layout, own))
        }
    }
}
