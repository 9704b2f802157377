//! Which of a world's GPUs each rank may be given.

use std::collections::{HashMap, HashSet};

use crate::cluster::PoolConfig;
use crate::scheduler::NodeLayout;
use crate::task::GpuDevice;
use crate::wire::protocol::Hello;

/// The nodes of a world as the scheduler sees them, and their GPUs.
pub(super) struct Topology {
    pub(super) nodes: Vec<NodeLayout>,
    /// For each rank, the GPUs that the scheduler's positions refer to.
    pub(super) devices: Vec<Vec<GpuDevice>>,
}

impl Topology {
    /// Groups ranks, which come with their numbers in the pool, into nodes. Ranks of a host that
    /// see the same GPUs are one node. Usually that is all of them, but a launcher may bind each to
    /// its own.
    pub(super) fn new<'a>(
        ranks: impl IntoIterator<Item = (u32, &'a Hello)>,
        config: &PoolConfig,
    ) -> Self {
        let mut known = HashMap::new();
        let mut taken_by_host: HashMap<&str, HashSet<&str>> = HashMap::new();
        let mut nodes = Vec::new();
        let mut devices = Vec::new();
        for (rank, Hello { host, devices: seen, .. }) in ranks {
            let identities: Vec<_> = seen.iter().map(GpuDevice::identity).collect();
            let (node, usable) = known.entry((host, identities)).or_insert_with(|| {
                let usable = take_usable(seen, taken_by_host.entry(host).or_default(), config);
                nodes.push(NodeLayout { ranks: Vec::new(), gpus: usable.len() as u32 });
                (nodes.len() - 1, usable)
            });
            nodes[*node].ranks.push(rank);
            devices.push(usable.clone());
        }
        Self { nodes, devices }
    }
}

/// Gives a node those GPUs that it sees, that the pool may use and that no node of its host has taken.
fn take_usable<'a>(
    seen: &'a [GpuDevice],
    taken: &mut HashSet<&'a str>,
    config: &PoolConfig,
) -> Vec<GpuDevice> {
    let room = (config.max_gpus_per_node.unwrap_or(u32::MAX) as usize).saturating_sub(taken.len());
    // A GPU whose free memory is unknown cannot be shown to have enough.
    let with_memory = seen.iter().filter(|device| device.free_memory >= config.gpu_min_free);
    with_memory.filter(|device| taken.insert(device.identity())).take(room).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_each_see_a_different_card_as_zero_keep_their_own() {
        let hello = |(rank, uuid): (u32, &str)| {
            let mut gpu = wasmpi_abi::Gpu::default();
            gpu.uuid = uuid.into();
            let devices =
                vec![GpuDevice { id: "0".into(), details: Some(gpu), ..GpuDevice::default() }];
            Hello { rank, size: 3, host: "node".into(), pid: 0, devices }
        };
        let hellos = [(0, "GPU-a"), (1, "GPU-b"), (2, "GPU-a")].map(hello);
        let topology = Topology::new((0..).zip(&hellos), &PoolConfig::default());
        assert!(
            topology
                .devices
                .iter()
                .map(|devices| devices[0].identity())
                .eq(["GPU-a", "GPU-b", "GPU-a"])
        );
        let node = |ranks: &[u32]| NodeLayout { ranks: ranks.into(), gpus: 1 };
        assert_eq!(topology.nodes, [node(&[0, 2]), node(&[1])]);
    }
}
