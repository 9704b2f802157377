//! Which ranks each node has, and which nodes are launched together.

use std::ops::Range;
use std::time::Duration;

use super::sizing::NodePlan;
use super::{LaunchPlan, PoolConfig, Scheduler, launchers};

/// The most worlds that a pool starts with. Each is a step or a job that the scheduler has to track.
const MAX_WORLDS: usize = 64;
/// How long a node of a cluster is waited for, which is enough for a scheduler to be restarted.
pub(crate) const CLUSTER_PATIENCE: Duration = Duration::from_secs(8 * 60);
/// The same for this machine outside any job, where waiting mends little.
const LOCAL_PATIENCE: Duration = Duration::from_secs(5);

/// A node, and the numbers that its ranks have in whichever world they are.
#[derive(Clone)]
pub(crate) struct NumberedNode {
    pub(crate) host: String,
    pub(crate) ranks: Range<u32>,
}

/// What the driver needs to know of a [`LaunchPlan`] to decide on worlds.
#[derive(Clone)]
pub(crate) struct Grouping {
    pub(crate) nodes: Vec<NumberedNode>,
    /// The runs of nodes that are one world unless a wide task needs more.
    pub(crate) homes: Vec<Range<usize>>,
    /// True if the launcher's arguments might place ranks, so that there cannot be a second world.
    pub(crate) is_one_world: bool,
    /// How long a node may be away before the tasks that need it fail.
    pub(crate) patience: Duration,
}

impl Grouping {
    pub(crate) fn ranks(&self) -> u32 {
        self.nodes.last().map_or(0, |node| node.ranks.end)
    }
}

impl LaunchPlan {
    pub(crate) fn grouping(&self) -> Grouping {
        let count = self.nodes.len();
        let is_one_world = !self.lacks_mpi()
            && launchers::might_place_ranks(self.launcher, &self.config.launcher_args);
        let homes = match (is_one_world, self.lacks_mpi()) {
            (true, _) => std::iter::once(0..count).collect(),
            (_, true) => (0..count).map(|node| node..node + 1).collect(),
            _ => at_most(MAX_WORLDS, &smallest_homes(&self.nodes, &self.config)),
        };
        let numbered =
            |node: &NodePlan| NumberedNode { host: node.host.clone(), ranks: node.pool_ranks() };
        let is_lone_machine = self.is_local && self.scheduler == Scheduler::Local;
        Grouping {
            nodes: self.nodes.iter().map(numbered).collect(),
            homes,
            is_one_world,
            patience: if is_lone_machine { LOCAL_PATIENCE } else { CLUSTER_PATIENCE },
        }
    }
}

/// Each node by itself, or if a worker spans nodes the shortest runs that hold whole workers.
fn smallest_homes(nodes: &[NodePlan], config: &PoolConfig) -> Vec<Range<usize>> {
    let cores = config.cores_per_worker;
    let gpus_of = |node: &NodePlan| node.usable_gpus(config);
    let holds_worker =
        |node: &NodePlan| node.ranks >= cores && gpus_of(node) >= config.gpus_per_worker;
    let spans = !nodes.iter().any(holds_worker);
    let mut homes: Vec<Range<usize>> = Vec::new();
    let mut start = 0;
    let mut ranks = 0;
    let mut gpus = 0;
    for (end, node) in (1..).zip(nodes) {
        ranks += node.ranks;
        gpus += gpus_of(node);
        let has_gpus = gpus >= config.gpus_per_worker
            && config.workers_served(gpus.into()) >= u64::from(ranks / cores);
        if !spans || (ranks.is_multiple_of(cores) && has_gpus) {
            homes.push(start..end);
            (start, ranks, gpus) = (end, 0, 0);
        }
    }
    if start < nodes.len() {
        let last = homes.pop().map_or(0, |home| home.start);
        homes.push(last..nodes.len());
    }
    homes
}

/// Joins neighbours, as evenly as can be, until there are no more homes than `limit`.
fn at_most(limit: usize, homes: &[Range<usize>]) -> Vec<Range<usize>> {
    let count = homes.len().min(limit);
    let boundary = |part: usize| part * homes.len() / count;
    let join = |part| homes[boundary(part)].start..homes[boundary(part + 1) - 1].end;
    (0..count).map(join).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of nodes in each home, for nodes of so many ranks and GPUs.
    fn sizes(nodes: &[(u32, u32)], cores_per_worker: u32, gpus_per_worker: u32) -> Vec<usize> {
        let node = |&(ranks, gpus): &(u32, u32)| NodePlan { ranks, gpus, ..NodePlan::default() };
        let nodes: Vec<_> = nodes.iter().map(node).collect();
        let config = PoolConfig { cores_per_worker, gpus_per_worker, ..PoolConfig::default() };
        at_most(MAX_WORLDS, &smallest_homes(&nodes, &config)).iter().map(Range::len).collect()
    }

    #[test]
    fn a_world_is_one_node_unless_there_are_many_or_a_worker_is_wider() {
        assert_eq!(sizes(&[(8, 0), (8, 0), (1, 0)], 3, 0), [1, 1, 1]);
        assert_eq!(sizes(&[(8, 0); 64], 1, 0), [1; 64]);
        assert_eq!(sizes(&[(8, 0); 96], 1, 0), [[1, 2]; 32].as_flattened());
        assert_eq!(sizes(&[(8, 0); 6], 12, 0), [3, 3]);
        assert_eq!(sizes(&[(2, 2); 4], 2, 4), [4]);
        assert_eq!(sizes(&[(1, 2); 4], 2, 4), [2, 2]);
    }
}
