//! Finds the nodes that no longer run anything.

use rayon::prelude::*;

use super::{LaunchPlan, launchers};

const AT_ONCE: usize = 32;

impl LaunchPlan {
    /// The plan without the nodes that do not answer. It asks every node, or only that of the rank
    /// `suspect`.
    pub(crate) fn without_dead_nodes(mut self, suspect: Option<u32>) -> Self {
        let threads = rayon::ThreadPoolBuilder::new().num_threads(self.nodes.len().min(AT_ONCE));
        let Some(Ok(threads)) = (self.nodes.len() > 1).then(|| threads.build()) else {
            return self;
        };
        let ranks = self
            .nodes
            .iter()
            .scan(0, |next, node| Some(std::mem::replace(next, *next + node.ranks)..*next));
        let is_asked: Vec<_> =
            ranks.map(|ranks| suspect.is_none_or(|rank| ranks.contains(&rank))).collect();
        let alive: Vec<_> = threads.install(|| {
            let nodes = self.nodes.par_iter().zip(is_asked).with_max_len(1);
            let alive =
                nodes.filter(|(node, is_asked)| !is_asked || launchers::reaches(&self, node));
            alive.map(|(node, _)| node.clone()).collect()
        });
        // If none answers it is the launcher that is at fault, and the next launch will say how.
        if !alive.is_empty() {
            self.nodes = alive;
        }
        self
    }
}
