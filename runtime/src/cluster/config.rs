//! What the caller asks of a pool, and how many ranks that makes on each node.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::Launcher;

/// Far above any real pool, and far below what would exhaust the machine while being refused.
const MAX_RANKS_PER_CPU: u64 = 256;

#[derive(Clone, Debug)]
pub(crate) struct PoolConfig {
    pub(crate) launcher: Launcher,
    pub(crate) launcher_args: Vec<OsString>,
    pub(crate) listen: Option<String>,
    pub(crate) workers: Option<u32>,
    pub(crate) cores_per_worker: u32,
    pub(crate) threads_per_core: Option<u32>,
    pub(crate) gpus_per_worker: u32,
    pub(crate) tasks_per_gpu: u32,
    pub(crate) max_gpus_per_node: Option<u32>,
    pub(crate) gpu_min_free: Option<u64>,

    pub(crate) oversubscribe: bool,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) start_timeout: Duration,
    pub(crate) heartbeat_timeout: Duration,
}

impl Default for PoolConfig {
    fn default() -> Self {
        Self {
            launcher: Launcher::Auto,
            launcher_args: Vec::new(),
            listen: None,
            workers: None,
            cores_per_worker: 1,
            threads_per_core: None,
            gpus_per_worker: 0,
            tasks_per_gpu: 1,
            max_gpus_per_node: None,
            gpu_min_free: None,

            oversubscribe: false,
            cwd: None,
            start_timeout: Duration::from_secs(60),
            heartbeat_timeout: Duration::from_secs(10),
        }
    }
}

/// A node of the pool, and the ranks to start there.
#[derive(Clone, Debug)]
pub(crate) struct NodePlan {
    pub(super) host: String,
    pub(super) ranks: u32,
    pub(super) cpus: u32,
    pub(super) gpus: u32,
}

impl PoolConfig {
    pub(super) fn check(&self) -> Result<(), String> {
        let counts = [
            ("--workers", self.workers.unwrap_or(1)),
            ("--cores-per-worker", self.cores_per_worker),
            ("--threads-per-core", self.threads_per_core.unwrap_or(1)),
            ("--tasks-per-gpu", self.tasks_per_gpu),
        ];
        match counts.iter().find(|(_, count)| *count == 0) {
            Some((flag, _)) => Err(format!("{flag} is 0: it must be at least 1")),
            None if self.heartbeat_timeout < Duration::from_secs(1) => {
                Err("--heartbeat-timeout must be at least 1s".into())
            }
            None => Ok(()),
        }
    }

    /// How many workers a node's GPUs can serve.
    fn served_by(&self, gpus: u32) -> u32 {
        let gpus = gpus.min(self.max_gpus_per_node.unwrap_or(u32::MAX));
        gpus.saturating_mul(self.tasks_per_gpu)
            .checked_div(self.gpus_per_worker)
            .unwrap_or(u32::MAX)
    }

    /// The ranks for each node. Workers go round the nodes, each whole on one while that is possible.
    pub(super) fn spread(&self, nodes: &[NodePlan], threads: u32) -> Result<Vec<u32>, String> {
        let (cores, total) = (self.cores_per_worker, |of: &dyn Fn(&NodePlan) -> u32| {
            nodes.iter().map(|node| u64::from(of(node))).sum::<u64>()
        });
        let (cpus, gpus) = (
            total(&|node| node.cpus),
            total(&|node| node.gpus.min(self.max_gpus_per_node.unwrap_or(u32::MAX))),
        );
        let room = |node: &NodePlan| node.cpus / threads;
        let whole = |node: &NodePlan| (room(node) / cores).min(self.served_by(node.gpus));
        let served = if self.gpus_per_worker == 0 {
            u64::MAX
        } else {
            gpus * u64::from(self.tasks_per_gpu) / u64::from(self.gpus_per_worker)
        };
        let most = if self.gpus_per_worker > 0 && total(&whole) > 0 {
            total(&whole)
        } else {
            (total(&room) / u64::from(cores)).min(served)
        };
        let workers = self.workers.map_or(most.max(1), u64::from);
        let (wanted, needed) = (
            workers * u64::from(cores),
            (workers * u64::from(cores)).saturating_mul(threads.into()),
        );
        if workers > served {
            let needed = workers * u64::from(self.gpus_per_worker);
            return Err(format!(
                "the pool needs {needed} GPU(s) and {gpus} can be used: lower --workers or --gpus-per-worker"
            ));
        } else if needed > cpus * MAX_RANKS_PER_CPU {
            return Err(format!(
                "the pool needs {needed} CPUs and there are {cpus}: lower --workers"
            ));
        } else if wanted > total(&room) && !self.oversubscribe {
            let thinner = if threads > 1 { " or --threads-per-core," } else { "" };
            return Err(format!(
                "the pool needs {needed} CPUs and there are {cpus}: lower --workers{thinner} or pass --oversubscribe"
            ));
        }
        let (mut ranks, mut left) = (vec![0; nodes.len()], wanted);
        let limits: [&dyn Fn(&NodePlan) -> u32; 3] =
            [&|node| whole(node) * cores, &room, &|_| u32::MAX];
        for (step, limit) in [cores, 1, 1].into_iter().zip(limits) {
            let mut before = u64::MAX;
            while std::mem::replace(&mut before, left) > left {
                for (node, ranks) in nodes.iter().zip(&mut ranks) {
                    if left >= step.into() && *ranks + step <= limit(node) {
                        (*ranks, left) = (*ranks + step, left - u64::from(step));
                    }
                }
            }
        }
        Ok(ranks)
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
                .map(|&(cpus, gpus)| NodePlan { host: String::new(), ranks: 0, cpus, gpus })
                .collect();
            PoolConfig { workers, cores_per_worker, gpus_per_worker, ..PoolConfig::default() }
                .spread(&nodes, threads)
        };
        assert_eq!(spread(&[(8, 0), (3, 0)], None, 1, 1, 0), Ok(vec![8, 3]));
        assert_eq!(spread(&[(16, 4)], None, 3, 2, 0), Ok(vec![6]));
        assert_eq!(spread(&[(8, 4), (8, 2), (8, 0)], None, 1, 1, 2), Ok(vec![2, 1, 0]));
        assert_eq!(spread(&[(8, 1), (8, 1)], Some(2), 1, 1, 1), Ok(vec![1, 1]));
        assert_eq!(spread(&[(8, 0), (8, 0)], Some(3), 2, 1, 0), Ok(vec![4, 2]));
        assert_eq!(spread(&[(2, 2), (2, 2)], None, 4, 1, 4), Ok(vec![2, 2]));
        assert!(spread(&[(16, 4)], None, 1, 1, 5).unwrap_err().contains("needs 5 GPU(s) and 4"));
        assert!(spread(&[(16, 4)], None, 17, 1, 0).unwrap_err().contains("--oversubscribe"));
    }
}
