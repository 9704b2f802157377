//! How a task's ranks and GPUs are spread over nodes.

/// Ranks and GPUs: what a node has free, or what a task takes of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Resources {
    pub(super) ranks: u32,
    pub(super) gpus: u32,
}

impl Resources {
    pub(super) fn holds(self, wanted: Self) -> bool {
        self.ranks >= wanted.ranks && self.gpus >= wanted.gpus
    }
}

/// What to take from which node. A task that could fit on one node waits until it does.
pub(super) fn place(
    wanted: Resources,
    whole: &[Resources],
    free: impl Fn(usize) -> Resources,
) -> Option<Vec<(usize, Resources)>> {
    let nodes = 0..whole.len();
    if whole.iter().any(|node| node.holds(wanted)) {
        // The tightest fit keeps emptier nodes for wider tasks.
        let node =
            nodes.filter(|node| free(*node).holds(wanted)).min_by_key(|node| free(*node).ranks)?;
        return Some(vec![(node, wanted)]);
    }
    let mut nodes: Vec<_> =
        nodes.map(|node| (node, free(node))).filter(|(_, free)| free.ranks > 0).collect();
    nodes.sort_by_key(|(_, free)| {
        std::cmp::Reverse((if wanted.gpus > 0 { free.gpus } else { 0 }, free.ranks))
    });
    // The fewest nodes that have enough. Each then needs a rank, to reach its GPUs.
    let mut total = Resources::default();
    let enough = nodes.iter().position(|(_, free)| {
        total = Resources { ranks: total.ranks + free.ranks, gpus: total.gpus + free.gpus };
        total.holds(wanted)
    })?;
    let nodes = &nodes[..=enough];
    let ranks = deal(wanted.ranks, nodes.iter().map(|(_, free)| free.ranks));
    let gpus = deal(wanted.gpus, nodes.iter().map(|(_, free)| free.gpus));
    let shares = ranks.into_iter().zip(gpus).map(|(ranks, gpus)| Resources { ranks, gpus });
    nodes
        .iter()
        .zip(shares)
        .map(|((node, _), share)| (share.ranks > 0).then_some((*node, share)))
        .collect()
}

/// Spreads `total` as evenly as the limits allow.
fn deal(mut total: u32, limits: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut limits: Vec<_> =
        limits.enumerate().map(|(position, limit)| (limit, position)).collect();
    limits.sort_unstable();
    let mut dealt = vec![0; limits.len()];
    for (left, (limit, position)) in (1..=limits.len() as u32).rev().zip(limits) {
        dealt[position] = limit.min(total.div_ceil(left));
        total -= dealt[position];
    }
    dealt
}

/// The GPUs of one of a node's `ranks`: even runs with the remainder to the early ranks, or one
/// that is shared if there are too few.
pub(super) fn gpus_of_rank(gpus: &[u32], rank: usize, ranks: usize) -> &[u32] {
    let each = gpus.len() / ranks;
    let extra = gpus.len() % ranks;
    match each {
        0 if gpus.is_empty() => gpus,
        0 => &gpus[rank * gpus.len() / ranks..][..1],
        _ => &gpus[rank * each + rank.min(extra)..][..each + usize::from(rank < extra)],
    }
}
