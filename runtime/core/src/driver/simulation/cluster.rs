//! The machines of one simulation, and the worlds that can be made of them.

use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::cluster::{Grouping, Launcher, NumberedNode, PoolConfig};
use crate::driver::Info;
use crate::driver::roster::{Arrival, Roster};
use crate::scheduler::Layout;
use crate::task::{GpuDevice, WorldId};
use crate::wire::protocol::Hello;

pub(super) struct Cluster {
    /// Each node's ranks and GPUs.
    pub(super) nodes: &'static [(u32, u32)],
    pub(super) config: PoolConfig,
    pub(super) grouping: Grouping,
    pub(super) layout: Layout,
    /// True if each node of a merged world gets only as many GPUs as the poorest.
    pub(super) merges_lose_gpus: bool,
    lacks_mpi: bool,
    /// For each node, whether nothing can be launched on it.
    pub(super) is_down: Vec<bool>,
}

impl Cluster {
    pub(super) fn draw(random: &mut Rng) -> Self {
        let shapes: [&[_]; 5] =
            [&[(1, 0)], &[(4, 2)], &[(2, 1), (3, 0), (2, 4)], &[(2, 2); 4], &[(1, 0); 6]];
        let nodes = random.choice(shapes).unwrap();
        let mut cluster = match random.u32(..8) {
            0 => Self::new(nodes, nodes.len()),
            1 => Self::new(nodes, 2),
            2 => Self { merges_lose_gpus: true, ..Self::new(nodes, 1) },
            3 => Self { lacks_mpi: true, ..Self::new(nodes, 1) },
            _ => Self::new(nodes, 1),
        };
        cluster.grouping.is_one_world = cluster.grouping.homes.len() == 1;
        cluster.layout.lacks_mpi = cluster.lacks_mpi;
        cluster.config.tasks_per_gpu = random.u32(1..=2);
        cluster
    }

    /// A cluster whose homes have so many nodes each.
    pub(super) fn new(nodes: &'static [(u32, u32)], home_size: usize) -> Self {
        let mut next = 0;
        let number = |(node, (ranks, _)): (usize, &(u32, u32))| {
            next += ranks;
            NumberedNode { host: node.to_string(), ranks: next - ranks..next }
        };
        let home = |start| start..nodes.len().min(start + home_size);
        let grouping = Grouping {
            nodes: nodes.iter().enumerate().map(number).collect(),
            homes: (0..nodes.len()).step_by(home_size).map(home).collect(),
            is_one_world: false,
            patience: Duration::from_secs(5),
        };
        let mut cluster = Self {
            nodes,
            config: PoolConfig::default(),
            grouping,
            layout: Layout::default(),
            merges_lose_gpus: false,
            lacks_mpi: false,
            is_down: vec![false; nodes.len()],
        };
        cluster.layout = cluster.roster(0, &Vec::from_iter(0..nodes.len()), Instant::now()).layout;
        cluster
    }

    pub(super) fn size(&self) -> u32 {
        self.grouping.ranks()
    }

    /// What the ranks of a world of these nodes say of themselves.
    pub(super) fn roster(&self, world: WorldId, nodes: &[usize], at: Instant) -> Roster {
        let size = nodes.iter().map(|node| self.nodes[*node].0).sum();
        let fewest_gpus = nodes.iter().map(|node| self.nodes[*node].1).min().unwrap();
        let mut arrivals = Vec::new();
        for &node in nodes {
            let gpus = if self.merges_lose_gpus { fewest_gpus } else { self.nodes[node].1 };
            let gpu = |gpu| GpuDevice { id: format!("{node}.{gpu}"), ..GpuDevice::default() };
            for rank in self.grouping.nodes[node].ranks.clone() {
                let devices = (0..gpus).map(gpu).collect();
                let host = node.to_string();
                let hello = Hello { rank: arrivals.len() as u32, size, host, pid: 0, devices };
                arrivals.push(Arrival { rank, hello, at });
            }
        }
        Roster::new(world, arrivals, &self.config, self.lacks_mpi)
    }
}

pub(super) fn settings() -> Info {
    Info {
        launcher: Launcher::Srun,
        workers: 0,
        cores_per_worker: 1,
        threads_per_core: 1,
        gpus_per_worker: 0,
        cwd: "/".into(),
        oversubscribe: false,
        ranks: Vec::new(),
        jobs: Vec::new(),
    }
}
