//! The shape of some nodes, and what they could ever run.

use super::Needs;
use super::placement::{Resources, place};

/// Ranks of one host that see the same GPUs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeLayout {
    /// Their numbers in the pool, in ascending order. There is at least one.
    pub(crate) ranks: Vec<u32>,
    pub(crate) gpus: u32,
}

impl NodeLayout {
    fn resources(&self) -> Resources {
        Resources { ranks: self.ranks.len() as u32, gpus: self.gpus }
    }
}

/// The nodes of a world, or of several that are looked at as if they were one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Layout {
    pub(crate) nodes: Vec<NodeLayout>,
    /// True if the ranks have no MPI, so that no task can span nodes.
    pub(crate) lacks_mpi: bool,
}

impl Layout {
    pub(crate) fn joined<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut whole = Self::default();
        parts.into_iter().for_each(|part| whole.join(part));
        whole
    }

    pub(crate) fn join(&mut self, other: &Self) {
        self.nodes.extend_from_slice(&other.nodes);
        self.lacks_mpi |= other.lacks_mpi;
    }

    /// The layout of only those ranks that are kept.
    pub(crate) fn with_only(&self, is_kept: impl Fn(u32) -> bool) -> Self {
        let keep = |node: &NodeLayout| {
            let ranks: Vec<_> = node.ranks.iter().copied().filter(|rank| is_kept(*rank)).collect();
            (!ranks.is_empty()).then_some(NodeLayout { ranks, gpus: node.gpus })
        };
        Self { nodes: self.nodes.iter().filter_map(keep).collect(), ..*self }
    }

    pub(crate) fn ranks(&self) -> u32 {
        self.nodes.iter().map(|node| node.ranks.len() as u32).sum()
    }

    pub(crate) fn gpus(&self) -> u32 {
        self.nodes.iter().map(|node| node.gpus).sum()
    }

    /// Whether one of the nodes could run a task by itself.
    pub(crate) fn has_node_for(&self, needs: Needs) -> bool {
        self.nodes.iter().any(|node| node.resources().holds(needs.resources()))
    }

    /// Whether the nodes could run a task if they were idle and one world.
    pub(crate) fn holds(&self, needs: Needs) -> bool {
        self.has_node_for(needs)
            || match needs.gpus {
                _ if self.lacks_mpi => false,
                0 => self.ranks() >= needs.ranks,
                _ => {
                    let whole: Vec<_> = self.nodes.iter().map(NodeLayout::resources).collect();
                    place(needs.resources(), &whole, |node| whole[node]).is_some()
                }
            }
    }

    /// Says why the nodes could not run a task, even if they were idle and one world.
    pub(crate) fn admit(&self, needs: Needs) -> Result<(), String> {
        let Needs { ranks, gpus, .. } = needs;
        if ranks > 0 && self.holds(needs) {
            return Ok(());
        }
        let size = self.ranks();
        if ranks == 0 || ranks > size {
            return Err(format!(
                "the task asks for {ranks} ranks, and can have from 1 to the pool's {size}"
            ));
        }
        if self.lacks_mpi && (Self { lacks_mpi: false, ..self.clone() }).holds(needs) {
            return Err(format!(
                "no one node has the task's {ranks} rank(s) and {gpus} GPU(s), and a task can span \
                 nodes only with MPI: install wasmpi-worker (`cargo install --path runtime/mpi`)"
            ));
        }
        let total = self.gpus();
        let most = self.nodes.iter().map(|node| node.gpus).max().unwrap_or(0);
        Err(format!(
            "the task asks for {gpus} GPU(s) on {ranks} rank(s), and the pool has {total}, with at most {most} on a node"
        ))
    }
}
