//! How many ranks a pool gets on each node.

use std::ops::Range;

use super::PoolConfig;
use crate::text::message::{Mention, Message, message};

/// The most ranks for each CPU that oversubscription allows. It is far above any real pool, and
/// keeps a mistyped number from exhausting the machine.
const MAX_RANKS_PER_CPU: u64 = 256;

/// A node of the pool, and the ranks to start there.
#[derive(Clone, Debug, Default)]
pub(crate) struct NodePlan {
    pub(super) host: String,
    /// Under Flux, the number of its broker.
    pub(super) broker: u32,
    /// The number in the pool of its first rank.
    pub(super) first_rank: u32,
    pub(super) ranks: u32,
    pub(super) cpus: u32,
    pub(super) gpus: u32,
    /// Under Slurm, true if the job has more of them than a step would inherit.
    pub(super) has_unrequested_gpus: bool,
    /// Under Slurm, true if a step on it alone has to ask for them in total, and not for each node.
    pub(super) needs_gpus_in_total: bool,
    /// The bytes that the job was granted there, if that is known.
    pub(super) memory: Option<usize>,
}

impl NodePlan {
    /// The numbers in the pool of its ranks.
    pub(super) fn pool_ranks(&self) -> Range<u32> {
        self.first_rank..self.first_rank + self.ranks
    }

    pub(super) fn usable_gpus(&self, config: &PoolConfig) -> u32 {
        self.gpus.min(config.max_gpus_per_node.unwrap_or(u32::MAX))
    }
}

/// What the caller asks for, beside the nodes that are there.
pub(super) struct Sizing<'a> {
    pub(super) config: &'a PoolConfig,
    pub(super) nodes: &'a [NodePlan],
    pub(super) threads_per_core: u32,
}

impl Sizing<'_> {
    /// The ranks for each node, or why the pool does not fit.
    pub(super) fn ranks_by_node(&self) -> Result<Vec<u32>, Message> {
        let workers = self.config.workers.map_or_else(|| self.most_workers().max(1), u64::from);
        self.check_room_for(workers)?;
        Ok(self.spread(workers * u64::from(self.config.cores_per_worker)))
    }

    fn total(&self, of: impl Fn(&NodePlan) -> u32) -> u64 {
        self.nodes.iter().map(|node| u64::from(of(node))).sum()
    }

    /// The ranks that a node's CPUs can hold.
    fn room(&self, node: &NodePlan) -> u32 {
        node.cpus / self.threads_per_core
    }

    /// The workers that a node can hold with all their ranks and GPUs.
    fn whole_workers(&self, node: &NodePlan) -> u32 {
        let by_cpus = self.room(node) / self.config.cores_per_worker;
        self.config.workers_served(node.usable_gpus(self.config).into()).min(by_cpus.into()) as u32
    }

    /// The default number of workers. One with GPUs spans nodes only if no node can hold one whole.
    fn most_workers(&self) -> u64 {
        let whole = self.total(|node| self.whole_workers(node));
        if self.config.gpus_per_worker > 0 && whole > 0 {
            return whole;
        }
        let by_cpus = self.total(|node| self.room(node)) / u64::from(self.config.cores_per_worker);
        by_cpus.min(self.config.workers_served(self.total(|node| node.usable_gpus(self.config))))
    }

    fn check_room_for(&self, workers: u64) -> Result<(), Message> {
        let gpus = self.total(|node| node.usable_gpus(self.config));
        if workers > self.config.workers_served(gpus) {
            let needed = workers * u64::from(self.config.gpus_per_worker);
            return Err(message![
                format_args!("the pool needs {needed} GPU(s) and {gpus} can be used: lower "),
                Mention::Workers,
                " or ",
                Mention::GpusPerWorker
            ]);
        }
        let ranks = workers * u64::from(self.config.cores_per_worker);
        let needed = ranks.saturating_mul(self.threads_per_core.into());
        let cpus = self.total(|node| node.cpus);
        let mut too_few = message![
            format_args!("the pool needs {needed} CPUs and there are {cpus}: lower "),
            Mention::Workers
        ];
        if needed > cpus * MAX_RANKS_PER_CPU {
            return Err(too_few);
        }
        if ranks > self.total(|node| self.room(node)) && !self.config.oversubscribe {
            if self.threads_per_core > 1 {
                too_few = message![too_few, " or ", Mention::ThreadsPerCore, ","];
            }
            return Err(message![too_few, " or pass ", Mention::Oversubscribe]);
        }
        Ok(())
    }

    /// Deals ranks round the nodes: first as whole workers, then into free CPUs, and then anywhere.
    fn spread(&self, mut left: u64) -> Vec<u32> {
        let mut dealt = vec![0; self.nodes.len()];
        let mut deal = |at_a_time: u32, limit: &dyn Fn(&NodePlan) -> u32| {
            loop {
                let before = left;
                for (node, ranks) in self.nodes.iter().zip(&mut dealt) {
                    if left >= at_a_time.into() && *ranks + at_a_time <= limit(node) {
                        *ranks += at_a_time;
                        left -= u64::from(at_a_time);
                    }
                }
                if left == before {
                    return;
                }
            }
        };
        let cores = self.config.cores_per_worker;
        deal(cores, &|node| self.whole_workers(node) * cores);
        deal(1, &|node| self.room(node));
        deal(1, &|_| u32::MAX);
        dealt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pool_fills_the_cpus_that_the_gpus_can_serve() {
        let spread = |nodes: &[(u32, u32)], workers, cores_per_worker, threads, gpus_per_worker| {
            let nodes: Vec<_> = nodes
                .iter()
                .map(|&(cpus, gpus)| NodePlan { cpus, gpus, ..NodePlan::default() })
                .collect();
            let config =
                PoolConfig { workers, cores_per_worker, gpus_per_worker, ..PoolConfig::default() };
            let sizing = Sizing { config: &config, nodes: &nodes, threads_per_core: threads };
            sizing.ranks_by_node().map_err(|why| why.in_rust())
        };
        assert_eq!(spread(&[(8, 0), (3, 0)], None, 1, 1, 0), Ok(vec![8, 3]));
        assert_eq!(spread(&[(16, 4)], None, 3, 2, 0), Ok(vec![6]));
        assert_eq!(spread(&[(8, 4), (8, 2), (8, 0)], None, 1, 1, 2), Ok(vec![2, 1, 0]));
        assert_eq!(spread(&[(8, 1), (8, 1)], Some(2), 1, 1, 1), Ok(vec![1, 1]));
        assert_eq!(spread(&[(8, 0), (8, 0)], Some(3), 2, 1, 0), Ok(vec![4, 2]));
        assert_eq!(spread(&[(2, 2), (2, 2)], None, 4, 1, 4), Ok(vec![2, 2]));
        assert!(spread(&[(16, 4)], None, 1, 1, 5).unwrap_err().contains("needs 5 GPU(s) and 4"));
        assert!(spread(&[(16, 4)], None, 17, 1, 0).unwrap_err().contains("oversubscribe"));
    }
}
