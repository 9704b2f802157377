//! Which of a world's GPUs each rank may be given.

use std::collections::{HashMap, HashSet};

use crate::cluster::PoolConfig;
use crate::scheduler::WorldLayout;
use crate::task::GpuDevice;
use crate::wire::protocol::Hello;

pub(crate) struct Topology {
    pub(crate) layout: WorldLayout,
    /// For each rank, the cards that the scheduler's positions refer to.
    pub(super) devices: Vec<Vec<GpuDevice>>,
    /// How many workers the cards can serve.
    pub(super) served: u64,
}

impl Topology {
    /// Ranks of a host that see the same cards are one node to the scheduler. Usually that is all
    /// of them, but a launcher may bind each to its own. A card goes to the first that see it.
    pub(super) fn new(hellos: &[Hello], config: &PoolConfig) -> Self {
        let mut nodes: HashMap<(&str, Vec<&str>), (_, Vec<_>)> = HashMap::new();
        let mut taken: HashMap<&str, HashSet<&str>> = HashMap::new();
        let (mut layout, mut devices) =
            (WorldLayout::sharing_gpus(config.tasks_per_gpu), Vec::new());
        for Hello { host, devices: seen, .. } in hellos {
            let next = nodes.len();
            let (node, usable) = nodes
                .entry((host, seen.iter().map(GpuDevice::identity).collect()))
                .or_insert_with(|| {
                    let taken = taken.entry(host).or_default();
                    let room = (config.max_gpus_per_node.unwrap_or(u32::MAX) as usize)
                        .saturating_sub(taken.len());
                    // A card whose free memory is unknown cannot be shown to have enough.
                    let has_memory =
                        |device: &&GpuDevice| device.free_memory >= config.gpu_min_free;
                    (
                        next,
                        seen.iter()
                            .filter(has_memory)
                            .filter(|device| taken.insert(device.identity()))
                            .take(room)
                            .cloned()
                            .collect(),
                    )
                });
            layout.add_rank(*node, usable.len() as u32);
            devices.push(usable.clone());
        }
        let gpus = taken.values().map(|devices| devices.len() as u64).sum();
        Self { layout, devices, served: config.workers_served(gpus) }
    }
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
        let topology = Topology::new(
            &[(0, "GPU-a"), (1, "GPU-b"), (2, "GPU-a")].map(hello),
            &PoolConfig::default(),
        );
        assert!(
            topology
                .devices
                .iter()
                .map(|devices| devices[0].identity())
                .eq(["GPU-a", "GPU-b", "GPU-a"])
        );
        assert!(
            topology.layout.admit(2, 2).is_ok()
                && topology.layout.admit(1, 2).is_err()
                && topology.layout.admit(3, 3).is_err()
        );
    }
}
