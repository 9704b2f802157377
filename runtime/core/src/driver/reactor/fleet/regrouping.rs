//! Which worlds drain, to be merged for tasks that span nodes or to be split again.
//!
//! The decision is made afresh each time, from what is queued. It does not waver, because the least
//! busy worlds are the ones to drain, and a draining world only gets less busy.

use std::cmp::Reverse;
use std::time::Duration;

use super::{Fleet, LaunchOrder, Merger, Phase, Standing};
use crate::scheduler::{Demand, Layout, Needs, TaskScheduler};
use crate::task::{TaskId, WorldId};

/// How long a merged world waits for another wide task before it is split.
const KEEP_MERGED: Duration = Duration::from_secs(60);
/// One in so many ranks of a merged world may be of no use to the tasks that it is made for. If
/// more would be, and more tasks wait, it takes further nodes.
const SPARE_ONE_IN: u32 = 8;
/// How long other worlds go on draining for a doubtful node, which is enough for it to start again
/// if it has lost only a rank.
const WAIT_FOR_DOUBTFUL: Duration = Duration::from_secs(5);

/// What is to be done for the tasks that are queued now.
#[derive(Default)]
pub(in crate::driver::reactor) struct Regrouping {
    /// Each world that is up, and whether it may take tasks.
    pub(in crate::driver::reactor) open: Vec<(WorldId, bool)>,
    /// The needs of queued tasks, and whether later tasks may pass those.
    pub(in crate::driver::reactor) steps_aside: Vec<(Needs, bool)>,
    /// The needs that not even all nodes together have met, and why.
    pub(in crate::driver::reactor) unmet: Vec<(Needs, String)>,
    /// The idle worlds that are to end.
    pub(in crate::driver::reactor) dismissed: Vec<WorldId>,
    /// The worlds that take their place.
    pub(in crate::driver::reactor) launches: Vec<LaunchOrder>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Free,
    /// Some queued task can run on it as it is.
    Serving,
    Draining,
    /// It may be gone, so nothing is planned with it.
    Missing,
}

/// Live nodes that are a world, or will be one shortly.
struct Part<'a> {
    /// The world, if it is up.
    world: Option<WorldId>,
    layout: &'a Layout,
    busy_ranks: u32,
    busy_gpus: u32,
    is_doubtful: bool,
    role: Role,
}

impl<'a> Part<'a> {
    fn starting(layout: &'a Layout) -> Self {
        Self {
            world: None,
            layout,
            busy_ranks: 0,
            busy_gpus: 0,
            is_doubtful: false,
            role: Role::Free,
        }
    }

    fn room_for(&self, needs: Needs) -> u32 {
        needs.times_in(self.layout.ranks() - self.busy_ranks, self.layout.gpus() - self.busy_gpus)
    }

    fn idle_world(&self) -> Option<WorldId> {
        self.world.filter(|_| self.busy_ranks == 0)
    }
}

/// A [`Regrouping`] in the making.
struct Planner<'a> {
    fleet: &'a Fleet,
    parts: Vec<Part<'a>>,
    /// The idle worlds to merge now, and the needs that they are merged for.
    merges: Vec<(Vec<WorldId>, Needs)>,
    splits: Vec<WorldId>,
    has_wide_task_in_turn: bool,
    outcome: Regrouping,
}

impl Fleet {
    /// Decides what is to be done, and takes it as done. It gives `None` if there is nothing to
    /// decide, as is usual.
    pub(in crate::driver::reactor) fn regroup(
        &mut self,
        scheduler: &TaskScheduler,
    ) -> Option<Regrouping> {
        let is_all_plain = || scheduler.demands().all(|demand| demand.needs.is_plain());
        if self.nodes.len() <= 1 || (!self.is_regrouped && is_all_plain()) {
            return None;
        }
        let demands: Vec<_> = scheduler.demands().collect();
        let mut planner = Planner::new(self, scheduler);
        planner.serve(&demands);
        let has_early_split = planner.split_unused(!demands.is_empty());
        let Planner { parts, merges, splits, mut outcome, .. } = planner;
        let is_open = |part: &Part| Some((part.world?, part.role != Role::Draining));
        outcome.open = parts.iter().filter_map(is_open).collect();

        if has_early_split {
            self.last_early_split = Some(self.now);
        }
        for (worlds, needs) in merges {
            let mut nodes: Vec<_> = worlds.iter().flat_map(|world| self.dismiss(*world)).collect();
            nodes.sort_unstable();
            let is_kept = self.last_early_split.is_some_and(|at| self.now < at + KEEP_MERGED);
            let merger = Merger { needs, last_used: self.now, is_kept };
            outcome.launches.push(self.order(nodes, Some(merger)));
            outcome.dismissed.extend(worlds);
        }
        for world in splits {
            self.dismiss(world);
            outcome.dismissed.push(world);
            outcome.launches.extend(self.due_launches());
        }
        self.is_regrouped = outcome.open.iter().any(|(_, is_open)| !is_open)
            || self.worlds.values().any(|world| world.merger.is_some());
        Some(outcome)
    }

    /// Forgets a world, and gives its nodes.
    fn dismiss(&mut self, world: WorldId) -> Vec<usize> {
        let nodes = self.worlds.remove(&world).map(|world| world.nodes).unwrap_or_default();
        for node in &nodes {
            self.nodes[*node].world = None;
            self.nodes[*node].left_at = self.now;
        }
        nodes
    }
}

impl<'a> Planner<'a> {
    fn new(fleet: &'a Fleet, scheduler: &TaskScheduler) -> Self {
        let mut parts = Vec::new();
        for (position, node) in fleet.nodes.iter().enumerate() {
            let world = node.world.map(|id| (id, &fleet.worlds[&id]));
            match world.filter(|(_, world)| world.phase == Phase::Up || world.merger.is_some()) {
                Some((id, world)) if world.nodes[0] == position => {
                    let mut part = Part::starting(&world.layout);
                    if world.phase == Phase::Up {
                        part.world = Some(id);
                        part.busy_ranks = scheduler.busy_ranks(id);
                        part.busy_gpus = scheduler.busy_gpus(id);
                    }
                    parts.push(part);
                }
                None if node.standing == Standing::Live => {
                    let is_late = node.is_doubtful && fleet.now >= node.left_at + WAIT_FOR_DOUBTFUL;
                    let role = if is_late { Role::Missing } else { Role::Free };
                    parts.push(Part {
                        is_doubtful: node.is_doubtful,
                        role,
                        ..Part::starting(&node.layout)
                    });
                }
                _ => {}
            }
        }
        Self {
            fleet,
            parts,
            merges: Vec::new(),
            splits: Vec::new(),
            has_wide_task_in_turn: false,
            outcome: Regrouping::default(),
        }
    }

    /// Finds or plans worlds for each demand. The older one has the first choice.
    fn serve(&mut self, demands: &[Demand]) {
        let live = &self.fleet.live;
        let is_narrow = |demand: &Demand| demand.avoided.leaves(live).has_node_for(demand.needs);
        let narrow: Vec<_> = demands.iter().filter(|demand| is_narrow(demand)).collect();
        for demand in demands.iter().filter(|demand| !demand.needs.is_plain()) {
            let steps_aside = if is_narrow(demand) {
                self.serve_narrow(demand)
            } else if fits(demand, live) {
                // A task that waits for GPUs holds up only others that do.
                let holds_up = |other: &&&Demand| other.needs.gpus == 0 || demand.needs.gpus > 0;
                let next_narrow =
                    narrow.iter().find(holds_up).and_then(|other| other.tasks.first());
                let in_turn = demand.tasks.range(..*next_narrow.unwrap_or(&TaskId::MAX));
                let at_once = demand.needs.times_in(live.ranks(), live.gpus()) as usize;
                self.serve_wide(demand, in_turn.take(at_once).count() as u32)
            } else {
                true
            };
            self.outcome.steps_aside.push((demand.needs, steps_aside));
        }
    }

    /// Serves tasks that some node could run by itself. It gives true if they cannot start yet.
    fn serve_narrow(&mut self, demand: &Demand) -> bool {
        let usable = |part: &&mut Part| {
            matches!(part.role, Role::Free | Role::Serving) && fits(demand, part.layout)
        };
        if let Some(best) = self.parts.iter_mut().filter(usable).max_by_key(|part| part.world) {
            best.role = Role::Serving;
            return best.world.is_none();
        }
        // Their node may have got too few of its GPUs in a merged world.
        let would_serve_if_split = |part: &&mut Part| {
            let world = part.world.filter(|_| part.role == Role::Free);
            let nodes = world.map_or(&[][..], |world| &self.fleet.worlds[&world].nodes);
            nodes.iter().any(|node| fits(demand, &self.fleet.nodes[*node].layout))
        };
        if let Some(part) = self.parts.iter_mut().find(would_serve_if_split) {
            part.role = Role::Draining;
            self.splits.extend(part.idle_world());
        }
        true
    }

    /// Serves tasks that span nodes, of which so many are next in turn. It gives true if later
    /// tasks may pass them.
    fn serve_wide(&mut self, demand: &Demand, mut unserved: u32) -> bool {
        if unserved == 0 {
            return false;
        }
        self.has_wide_task_in_turn = true;
        let is_settled =
            self.parts.iter().all(|part| part.world.is_some() && part.role == Role::Free);
        let mut can_start = false;
        for part in &mut self.parts {
            if part.role != Role::Draining && fits(demand, part.layout) {
                part.role = Role::Serving;
                can_start |= part.world.is_some();
                unserved = unserved.saturating_sub(part.room_for(demand.needs));
            }
        }
        let Fleet { grouping, failed_merges, now, .. } = self.fleet;
        // Nodes that will not start together are better used apart, if other worlds serve.
        let is_resting = can_start && failed_merges.are_recent(demand.needs, *now);
        let has_merge = !grouping.is_one_world && !is_resting && self.plan_merges(demand, unserved);
        if is_settled && !can_start && !has_merge {
            let whole = Layout::joined(self.parts.iter().map(|part| part.layout));
            let why = demand.avoided.leaves(&whole).admit(demand.needs).err();
            self.outcome.unmet.extend(why.map(|why| (demand.needs, why)));
        }
        has_merge || !can_start
    }

    /// Has free parts drain in groups, until those would hold so many tasks. It gives true if there
    /// is such a group.
    fn plan_merges(&mut self, demand: &Demand, mut unserved: u32) -> bool {
        let needs = demand.needs;
        let mut free: Vec<_> =
            self.parts.iter_mut().filter(|part| part.role == Role::Free).collect();
        free.retain(|part| demand.avoided.leaves(part.layout).ranks() > 0);
        free.sort_by_key(|part| {
            // The richest first, since each node of a merged world may get only the poorest's GPUs.
            let gpus = part.layout.nodes.iter().map(|node| node.gpus).min();
            let gpus = gpus.filter(|_| needs.gpus > 0);
            (part.is_doubtful, Reverse(gpus), part.busy_ranks, part.world.is_none())
        });
        let mut free = &mut free[..];
        let mut has_merge = false;
        while unserved > 0 {
            let layouts = free.iter().map(|part| part.layout);
            let Some((count, room)) = choose_group(demand, layouts, unserved) else { break };
            let (group, rest) = free.split_at_mut(count);
            group.iter_mut().for_each(|part| part.role = Role::Draining);
            let idle: Option<_> = group.iter().map(|part| part.idle_world()).collect();
            self.merges.extend(idle.map(|worlds| (worlds, needs)));
            unserved = unserved.saturating_sub(room);
            has_merge = true;
            free = rest;
        }
        has_merge
    }

    /// Splits the merged worlds that are idle and no longer wanted. It gives true if one is split
    /// early, so that the narrow tasks which are queued do not share one fate.
    fn split_unused(&mut self, has_queued_tasks: bool) -> bool {
        let mut has_early_split = false;
        for part in &self.parts {
            let Some(world) = part.idle_world().filter(|_| part.role == Role::Free) else {
                continue;
            };
            let Some(merger) = self.fleet.worlds[&world].merger else { continue };
            let is_stale = self.fleet.now >= merger.last_used + KEEP_MERGED;
            if !self.has_wide_task_in_turn && (is_stale || (has_queued_tasks && !merger.is_kept)) {
                self.splits.push(world);
                has_early_split |= !is_stale;
            }
        }
        has_early_split
    }
}

fn fits(demand: &Demand, layout: &Layout) -> bool {
    demand.avoided.leaves(layout).holds(demand.needs)
}

/// How many of these parts, from the first on, to merge for so many tasks, and how many
/// those have room for. It gives `None` if all of them could not hold one.
fn choose_group<'a>(
    demand: &Demand,
    parts: impl Iterator<Item = &'a Layout>,
    tasks: u32,
) -> Option<(usize, u32)> {
    let Needs { ranks: wanted, gpus, .. } = demand.needs;
    let mut merged = Layout::default();
    let mut chosen = None;
    for (count, part) in (1..).zip(parts) {
        merged.join(&demand.avoided.leaves(part));
        let ranks = merged.ranks();
        if ranks >= wanted && merged.gpus() >= gpus && merged.holds(demand.needs) {
            // A further node is worth taking only if it makes room for a further task.
            let room = demand.needs.times_in(ranks, merged.gpus());
            chosen = chosen.filter(|(_, had)| *had == room).or(Some((count, room)));
            if room >= tasks || ranks % wanted <= ranks / SPARE_ONE_IN || gpus > 0 {
                break;
            }
        }
    }
    chosen
}
