//! Ranks that could not run a task for a fault of their node's.
//!
//! Such a rank answers at once, so it would be given most of the work. Instead a task never returns
//! to a rank that has refused it, and other tasks keep away from that rank for a while. When two
//! ranks of a node have refused, the same holds for the whole node.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::{Layout, Needs};
use crate::task::TaskId;

/// How long a rank rests. The driver ticks ten times a second.
pub(super) const REST_TICKS: u32 = 300;

/// The ranks that a task is not to be given.
#[derive(Clone, Default)]
pub(crate) struct Avoided(BTreeSet<u32>);

impl Avoided {
    fn of(pool: &Layout, mut refusers: BTreeSet<u32>) -> Self {
        for node in &pool.nodes {
            if node.ranks.iter().filter(|rank| refusers.contains(rank)).count() > 1 {
                refusers.extend(&node.ranks);
            }
        }
        Self(refusers)
    }

    pub(super) fn contains(&self, rank: u32) -> bool {
        self.0.contains(&rank)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What is left of a layout without these ranks.
    pub(crate) fn leaves<'a>(&self, layout: &'a Layout) -> Cow<'a, Layout> {
        match self.is_empty() {
            true => Cow::Borrowed(layout),
            false => Cow::Owned(layout.with_only(|rank| !self.contains(rank))),
        }
    }
}

/// The refusals since the pool's nodes last changed.
#[derive(Default)]
pub(super) struct Refusals {
    /// The nodes that the pool has, or is starting again.
    layout: Layout,
    by_task: FxHashMap<TaskId, BTreeSet<u32>>,
    /// The resting ranks, with the ticks that each has left.
    resting: BTreeMap<u32, u32>,
    /// The ranks that a task avoids unless it has been refused itself. They follow from `resting`.
    usually_avoided: Avoided,
}

impl Refusals {
    /// Notes the pool's nodes. If they have changed it forgets who has refused which task, since
    /// the ranks that were its hope may be gone.
    pub(super) fn set_pool(&mut self, layout: &Layout) {
        if self.layout != *layout {
            self.layout = layout.clone();
            self.by_task.clear();
            // Another job's ranks may get the numbers of those that have gone.
            self.resting
                .retain(|rank, _| layout.nodes.iter().any(|node| node.ranks.contains(rank)));
            self.update();
        }
    }

    /// Notes that these ranks have refused a task, and says whether others are left to try.
    pub(super) fn add(&mut self, id: TaskId, needs: Needs, ranks: &[u32]) -> bool {
        let refusers = self.by_task.entry(id).or_default();
        refusers.extend(ranks);
        let has_hope =
            Avoided::of(&self.layout, refusers.clone()).leaves(&self.layout).holds(needs);
        if has_hope {
            self.resting.extend(ranks.iter().map(|rank| (*rank, REST_TICKS)));
        } else {
            // What no node can run is the task's own fault.
            self.resting.retain(|rank, _| !refusers.contains(rank));
        }
        self.update();
        has_hope
    }

    /// Keeps a task away from the node of a rank, if another node could run it.
    pub(super) fn keep_off_node_of(&mut self, rank: u32, id: TaskId, needs: Needs) {
        let node = self.layout.nodes.iter().find(|node| node.ranks.contains(&rank));
        let mut ranks = self.by_task.get(&id).cloned().unwrap_or_default();
        ranks.extend(node.into_iter().flat_map(|node| &node.ranks));
        if Avoided::of(&self.layout, ranks.clone()).leaves(&self.layout).has_node_for(needs) {
            self.by_task.insert(id, ranks);
        }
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
        if with_resting.is_empty() || with_resting.leaves(&self.layout).holds(needs) {
            with_resting
        } else {
            Cow::Owned(Avoided::of(&self.layout, own))
        }
    }
}
