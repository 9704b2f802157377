//! Which of a world's GPUs each rank may be given.

use std::collections::{HashMap, HashSet};

use crate::cluster::Request;
use crate::gpu::Card;
use crate::protocol::Hello;
use crate::scheduler::Layout;

pub(crate) struct Topology {
    pub(crate) layout: Layout,
    /// For each rank, the cards that the scheduler's positions refer to.
    pub(super) cards: Vec<Vec<Card>>,
    /// How many workers the cards can serve.
    pub(super) served: u64,
}

impl Topology {
    /// Ranks of a host that see the same cards are one node to the scheduler. Usually that is all
    /// of them, but a launcher may bind each to its own. A card goes to the first that see it.
    pub(super) fn new(hellos: &[Hello], request: &Request) -> Self {
        let mut nodes: HashMap<(&str, Vec<&str>), (_, Vec<_>)> = HashMap::new();
        let mut taken: HashMap<&str, HashSet<&str>> = HashMap::new();
        let (mut layout, mut cards) = (Layout::sharing_gpus(request.tasks_per_gpu), Vec::new());
        for Hello { host, cards: seen, .. } in hellos {
            let next = nodes.len();
            let (node, usable) = nodes
                .entry((host, seen.iter().map(Card::identity).collect()))
                .or_insert_with(|| {
                    let taken = taken.entry(host).or_default();
                    let room = (request.max_gpus_per_node.unwrap_or(u32::MAX) as usize)
                        .saturating_sub(taken.len());
                    // A card whose free memory is unknown cannot be shown to have enough.
                    let has_memory = |card: &&Card| card.free_memory >= request.gpu_min_free;
                    (
                        next,
                        seen.iter()
                            .filter(has_memory)
                            .filter(|card| taken.insert(card.identity()))
                            .take(room)
                            .cloned()
                            .collect(),
                    )
                });
            layout.add_rank(*node, usable.len() as u32);
            cards.push(usable.clone());
        }
        let slots = taken.values().map(|cards| cards.len() as u64).sum::<u64>()
            * u64::from(request.tasks_per_gpu);
        Self {
            layout,
            cards,
            served: slots.checked_div(request.gpus_per_worker.into()).unwrap_or(u64::MAX),
        }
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
            let cards = vec![Card { id: "0".into(), details: Some(gpu), ..Card::default() }];
            Hello { rank, size: 3, host: "node".into(), pid: 0, cards }
        };
        let topology = Topology::new(
            &[(0, "GPU-a"), (1, "GPU-b"), (2, "GPU-a")].map(hello),
            &Request::default(),
        );
        assert!(
            topology.cards.iter().map(|cards| cards[0].identity()).eq(["GPU-a", "GPU-b", "GPU-a"])
        );
        assert!(
            topology.layout.admit(2, 2).is_ok()
                && topology.layout.admit(1, 2).is_err()
                && topology.layout.admit(3, 3).is_err()
        );
    }
}
