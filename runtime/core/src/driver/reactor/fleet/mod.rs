//! Which of the pool's nodes are in which world, and when those that are in none are launched.
//!
//! A node is launched with the others of its *home*, unless `regrouping` has merged it with more.
//! Time is counted in ticks, so a driver that was suspended gives up nothing for that.

mod failed_merges;
mod regrouping;

use std::collections::BTreeMap;
use std::time::Duration;

use crate::cluster::{CLUSTER_PATIENCE, Grouping};
use crate::driver::roster::Roster;
use crate::driver::{RankInfo, TICK};
use crate::scheduler::{Layout, Needs};
use crate::task::WorldId;
use failed_merges::FailedMerges;

pub(super) use regrouping::Regrouping;

/// The wait before a launch after one failure. It doubles with each further one.
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// The wait between launches of a node that has been given up.
const GIVEN_UP_BACKOFF: Duration = Duration::from_secs(300);
/// The life below which a world that was lost for no task's fault counts as a failed launch.
const SHORT_LIFE: Duration = Duration::from_secs(60);
/// The launches that a node is given even where patience is short.
const FEWEST_LAUNCHES: u32 = 3;

/// A world that is to be launched.
#[derive(Debug, PartialEq)]
pub(in crate::driver) struct LaunchOrder {
    pub(in crate::driver) world: WorldId,
    /// Its nodes, as ascending positions in the pool's plan.
    pub(in crate::driver) nodes: Vec<usize>,
    /// Those of them that may be gone, and are to be left out unless they answer.
    pub(in crate::driver) doubtful: Vec<usize>,
    /// True if any of them has been in a world before, so that what was known of it at the start is old.
    pub(in crate::driver) is_relaunch: bool,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Standing {
    /// The node is in a world, or no launch has failed since it was.
    #[default]
    Live,
    /// Its last launch has failed, and tasks that need it wait.
    Dropped,
    /// It has been away for so long that tasks which need it fail.
    GivenUp,
}

#[derive(Default)]
struct NodeState {
    world: Option<WorldId>,
    standing: Standing,
    /// True if it may be gone, since it was to blame for a loss or was in a launch that failed.
    is_doubtful: bool,
    /// The launches in a row that have failed.
    failures: u32,
    /// When it left the last world that had started.
    left_at: Duration,
    launch_at: Duration,
    /// Its ranks as they last were.
    ranks: Vec<RankInfo>,
    /// What it had when it was last launched with its home. In a merged world it may get fewer GPUs.
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Launching,
    Up,
    /// The world is lost, and some of its ranks may still be running.
    Stopping,
}

struct WorldState {
    nodes: Vec<usize>,
    phase: Phase,
    /// What it has, or is expected to until it is up.
    layout: Layout,
    started_at: Duration,
    merger: Option<Merger>,
}

/// Why and for how long the nodes of several homes are one world.
#[derive(Clone, Copy)]
struct Merger {
    /// The needs of the tasks that it was made for.
    needs: Needs,
    /// When a task that spans nodes last ended in it, or else when it started.
    last_used: Duration,
    /// True if wide and narrow tasks seem to alternate, so that a split would soon be undone.
    is_kept: bool,
}

/// The hosts whose standing a launch has changed.
#[derive(Default)]
pub(super) struct HostNews {
    pub(super) dropped: Vec<String>,
    pub(super) returned: Vec<String>,
}

pub(super) struct Fleet {
    grouping: Grouping,
    nodes: Vec<NodeState>,
    worlds: BTreeMap<WorldId, WorldState>,
    launched: WorldId,
    now: Duration,
    /// The live nodes, as if they were one world.
    live: Layout,
    /// When a merged world was last split without waiting for more wide tasks.
    last_early_split: Option<Duration>,
    /// True if some world may be draining or merged.
    is_regrouped: bool,
    failed_merges: FailedMerges,
}

impl Fleet {
    pub(super) fn new(grouping: Grouping) -> Self {
        Self {
            nodes: grouping.nodes.iter().map(|_| NodeState::default()).collect(),
            grouping,
            worlds: BTreeMap::new(),
            launched: 0,
            now: Duration::ZERO,
            live: Layout::default(),
            last_early_split: None,
            is_regrouped: false,
            failed_merges: FailedMerges::default(),
        }
    }

    /// Counts a tick, and gives the hosts that have just been given up.
    pub(super) fn tick(&mut self) -> Vec<String> {
        self.now += TICK;
        let mut given_up = Vec::new();
        for (node, numbered) in self.nodes.iter_mut().zip(&self.grouping.nodes) {
            let was_tried = node.failures >= FEWEST_LAUNCHES && node.world.is_none();
            let patience = if was_tried { self.grouping.patience } else { CLUSTER_PATIENCE };
            if node.standing == Standing::Dropped && self.now - node.left_at >= patience {
                node.standing = Standing::GivenUp;
                given_up.push(numbered.host.clone());
            }
        }
        given_up
    }

    /// Makes a world of the nodes of each home that are in none and have waited long enough.
    pub(super) fn due_launches(&mut self) -> Vec<LaunchOrder> {
        // A pool that has to be one world can take a node back only with all the others.
        let takes_all = self.grouping.is_one_world;
        if takes_all && !self.worlds.is_empty() {
            return Vec::new();
        }
        let is_due = |node: &usize| {
            self.nodes[*node].world.is_none() && self.nodes[*node].launch_at <= self.now
        };
        let homes = self
            .grouping
            .homes
            .iter()
            .filter(|home| (home.start..home.end).any(|node| is_due(&node)));
        let groups: Vec<Vec<_>> = homes
            .map(|home| home.clone().filter(|node| takes_all || is_due(node)).collect())
            .collect();
        groups.into_iter().map(|nodes| self.order(nodes, None)).collect()
    }

    fn order(&mut self, nodes: Vec<usize>, merger: Option<Merger>) -> LaunchOrder {
        self.launched += 1;
        let world = self.launched;
        nodes.iter().for_each(|node| self.nodes[*node].world = Some(world));
        let doubtful = nodes.iter().copied().filter(|node| self.nodes[*node].is_doubtful).collect();
        let launching = WorldState {
            layout: self.own_layouts(&nodes),
            nodes: nodes.clone(),
            phase: Phase::Launching,
            started_at: self.now,
            merger,
        };
        self.worlds.insert(world, launching);
        let is_relaunch = nodes.iter().any(|node| !self.nodes[*node].ranks.is_empty());
        LaunchOrder { world, nodes, doubtful, is_relaunch }
    }

    fn own_layouts(&self, nodes: &[usize]) -> Layout {
        Layout::joined(nodes.iter().map(|node| &self.nodes[*node].layout))
    }

    /// Notes that a world is up. It lacks any doubtful nodes that did not answer.
    pub(super) fn note_started(&mut self, roster: &Roster) -> HostNews {
        let mut news = HostNews::default();
        let Some(mut world) = self.worlds.remove(&roster.world) else { return news };
        for position in std::mem::take(&mut world.nodes) {
            let numbered = &self.grouping.nodes[position];
            let ranks: Vec<_> = roster.among(&numbered.ranks).cloned().collect();
            if ranks.is_empty() {
                news.dropped.extend(self.drop_node(position));
                if self.grouping.is_one_world {
                    self.nodes[position].standing = Standing::GivenUp;
                }
                continue;
            }
            let node = &mut self.nodes[position];
            if std::mem::take(&mut node.standing) != Standing::Live {
                news.returned.push(numbered.host.clone());
                node.failures = 0;
            }
            node.is_doubtful = false;
            node.ranks = ranks;
            if world.merger.is_none() {
                let own =
                    roster.layout.nodes.iter().filter(|own| numbered.ranks.contains(&own.ranks[0]));
                node.layout = Layout { nodes: own.cloned().collect(), ..roster.layout };
            }
            world.nodes.push(position);
        }
        if let Some(merger) = world.merger {
            self.failed_merges.forget(merger.needs);
        }
        world.phase = Phase::Up;
        world.layout = roster.layout.clone();
        world.started_at = self.now;
        self.worlds.insert(roster.world, world);
        self.note_wide_call(roster.world);
        self.live = self.layout_down_to(Standing::Live);
        news
    }

    /// Notes that a launch has failed, and gives the hosts that are dropped for it. None is for a
    /// merged world, whose nodes are first tried with their homes.
    pub(super) fn note_not_started(&mut self, world: WorldId) -> Vec<String> {
        let Some(WorldState { nodes, merger, .. }) = self.worlds.remove(&world) else {
            return Vec::new();
        };
        if let Some(Merger { needs, .. }) = merger {
            self.failed_merges.add(needs, world, self.launched, self.now);
        }
        let mut dropped = Vec::new();
        for node in nodes {
            self.nodes[node].world = None;
            self.nodes[node].is_doubtful = true;
            if merger.is_none() {
                dropped.extend(self.drop_node(node));
            }
        }
        self.live = self.layout_down_to(Standing::Live);
        dropped
    }

    /// Notes that a node has not started, and gives its host if it was live until now.
    fn drop_node(&mut self, position: usize) -> Option<String> {
        let node = &mut self.nodes[position];
        node.world = None;
        node.is_doubtful = true;
        node.failures += 1;
        node.launch_at = self.now
            + match node.standing {
                Standing::GivenUp => GIVEN_UP_BACKOFF,
                _ => backoff(node.failures),
            };
        (node.standing == Standing::Live).then(|| {
            node.standing = Standing::Dropped;
            self.grouping.nodes[position].host.clone()
        })
    }

    /// Notes that a world is lost. `culprits` are the ranks that went first, if that is known.
    pub(super) fn note_lost(&mut self, world: WorldId, culprits: &[u32]) {
        let Some(world) = self.worlds.get_mut(&world) else { return };
        world.phase = Phase::Stopping;
        for node in &world.nodes {
            let ranks = &self.grouping.nodes[*node].ranks;
            self.nodes[*node].left_at = self.now;
            self.nodes[*node].is_doubtful =
                culprits.is_empty() || culprits.iter().any(|rank| ranks.contains(rank));
        }
    }

    /// Notes that the ranks of a lost world have stopped, so that its nodes can be launched again.
    pub(super) fn note_stopped(&mut self, world: WorldId, may_be_a_tasks_fault: bool) {
        let Some(world) = self.worlds.remove(&world) else { return };
        let counts_as_failure = !may_be_a_tasks_fault && self.now < world.started_at + SHORT_LIFE;
        for node in world.nodes {
            let node = &mut self.nodes[node];
            node.world = None;
            node.failures = if counts_as_failure { node.failures + 1 } else { 0 };
            node.launch_at = self.now + backoff(node.failures);
        }
    }

    /// Notes that a task which spans nodes has ended in a world.
    pub(super) fn note_wide_call(&mut self, world: WorldId) {
        if let Some(merger) = self.worlds.get_mut(&world).and_then(|world| world.merger.as_mut()) {
            merger.last_used = self.now;
        }
    }

    /// The needs that a world was merged for, if it was.
    pub(super) fn merged_for(&self, world: WorldId) -> Option<Needs> {
        Some(self.worlds.get(&world)?.merger?.needs)
    }

    /// Whether tasks with these needs should wait no longer, since their merged worlds keep failing
    /// and none is left. If so, later ones are given a fresh start.
    pub(super) fn gives_up_merging(&mut self, needs: Needs) -> bool {
        let may_serve =
            |world: &WorldState| world.phase != Phase::Stopping && world.layout.holds(needs);
        let is_hopeless =
            self.failed_merges.are_too_many(needs) && !self.worlds.values().any(may_serve);
        if is_hopeless {
            self.failed_merges.forget(needs);
        }
        is_hopeless
    }

    /// The hosts of a world, unless it is the whole pool.
    pub(super) fn hosts_of_part(&self, world: WorldId) -> Option<Vec<String>> {
        let nodes = &self.worlds.get(&world)?.nodes;
        let hosts = nodes.iter().map(|node| self.grouping.nodes[*node].host.clone());
        (nodes.len() < self.nodes.len()).then(|| hosts.collect())
    }

    fn layout_down_to(&self, worst: Standing) -> Layout {
        let nodes = self.nodes.iter().filter(|node| node.standing <= worst);
        Layout::joined(nodes.map(|node| &node.layout))
    }

    /// The live nodes, as if they were one world.
    pub(super) fn live(&self) -> &Layout {
        &self.live
    }

    /// The nodes that have not been given up, as if they were one world.
    pub(super) fn hoped_for(&self) -> Layout {
        self.layout_down_to(Standing::Dropped)
    }

    /// The ranks of the live nodes.
    pub(super) fn ranks(&self) -> impl Iterator<Item = &RankInfo> {
        let live = self.nodes.iter().filter(|node| node.standing == Standing::Live);
        live.flat_map(|node| &node.ranks)
    }

    pub(super) fn grouping(&self) -> &Grouping {
        &self.grouping
    }

    /// Whether every node has been in a world that started.
    pub(super) fn has_started(&self) -> bool {
        self.nodes.iter().all(|node| !node.ranks.is_empty())
    }
}

fn backoff(failures: u32) -> Duration {
    match failures.checked_sub(1) {
        Some(doublings) => (FIRST_BACKOFF * (1 << doublings.min(16))).min(LONGEST_BACKOFF),
        None => Duration::ZERO,
    }
}
