//! The shape of a world, and what it could ever run.

use super::placement::{Resources, place};

#[derive(Clone, Default)]
pub(crate) struct WorldLayout {
    pub(super) node_of_rank: Vec<usize>,
    pub(super) nodes: Vec<Resources>,
    /// How many more tasks than one may hold a GPU.
    pub(super) extra_sharers: u32,
}

impl WorldLayout {
    pub(crate) fn sharing_gpus(tasks_per_gpu: u32) -> Self {
        Self { extra_sharers: tasks_per_gpu.saturating_sub(1), ..Self::default() }
    }

    /// Adds the next rank, which can reach `gpus` of its node's GPUs.
    pub(crate) fn add_rank(&mut self, node: usize, gpus: u32) {
        self.node_of_rank.push(node);
        self.nodes.resize(self.nodes.len().max(node + 1), Resources::default());
        let Resources { ranks, gpus: shared } = self.nodes[node];
        self.nodes[node] =
            Resources { ranks: ranks + 1, gpus: if ranks == 0 { gpus } else { gpus.min(shared) } };
    }

    /// Refuses what even an idle pool could not run.
    pub(crate) fn admit(&self, ranks: u32, gpus: u32) -> Result<(), String> {
        let size = self.node_of_rank.len();
        if ranks == 0 || ranks as usize > size {
            return Err(format!(
                "the task asks for {ranks} ranks, and can have from 1 to the pool's {size}"
            ));
        }
        if gpus == 0
            || place(Resources { ranks, gpus }, &self.nodes, |node| self.nodes[node]).is_some()
        {
            return Ok(());
        }
        let (total, most) = self
            .nodes
            .iter()
            .fold((0, 0), |(total, most), node| (total + node.gpus, node.gpus.max(most)));
        Err(format!(
            "the task asks for {gpus} GPU(s) on {ranks} rank(s), and the pool has {total}, with at most {most} on a node"
        ))
    }
}
