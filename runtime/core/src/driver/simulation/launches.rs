//! The simulation's steps in which worlds come and go.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Simulation;
use crate::driver::reactor::{LaunchOrder, Loss, ReactorEvent, WorldChange};
use crate::driver::roster::Roster;
use crate::error::cannot_start;

impl Simulation {
    /// Lets one of the launches that have been ordered succeed or fail.
    pub(super) fn finish_launch(&mut self) {
        let launches = &mut self.reactor.outbox.launches;
        let Some(position) = self.random.choice(0..launches.len()) else { return };
        let LaunchOrder { world, mut nodes, doubtful, .. } = launches.swap_remove(position);
        let ordered = nodes.len();
        let is_down = &self.cluster.is_down;
        nodes.retain(|node| !(is_down[*node] && doubtful.contains(node)));
        let has_failed = nodes.is_empty() || nodes.iter().any(|node| is_down[*node]);
        if has_failed || nodes.len() < ordered {
            self.excuses.a_launch_has_failed = true;
        }
        let ranks_before = self.ranks_in_pool();
        if has_failed {
            self.tell(WorldChange::NotStarted(world, cannot_start("it was simulated")));
        } else {
            if nodes.len() < ordered {
                self.seen.insert("a world without a doubtful node");
            }
            self.start(Arc::new(self.cluster.roster(world, &nodes, self.now)), &nodes);
        }
        if self.ranks_in_pool() != ranks_before {
            self.worlds.refusals.clear();
        }
        if (1..self.ranks_in_pool()).contains(&ranks_before) {
            self.seen.insert("a node back");
        }
    }

    fn ranks_in_pool(&self) -> usize {
        self.reactor.outbox.status.as_ref().map_or(0, |status| status.info.ranks.len())
    }

    fn start(&mut self, roster: Arc<Roster>, nodes: &[usize]) {
        if !self.cluster.grouping.homes.iter().any(|home| nodes.iter().all(|at| home.contains(at)))
        {
            self.seen.insert("a merged world");
        }
        let is_unfit = self.has_accidents && self.random.u32(..5) == 0;
        let unfit_host = self.random.choice(nodes).filter(|_| is_unfit).map(usize::to_string);
        self.excuses.has_unfit_node |= is_unfit;
        self.worlds.is_whole &= !self.has_accidents && !self.cluster.merges_lose_gpus;
        self.worlds.add(&roster, unfit_host.as_deref());
        self.tell(WorldChange::Started(roster));
    }

    fn tell(&mut self, change: WorldChange) {
        self.reactor.handle(ReactorEvent::World(change));
    }

    pub(super) fn world_that_is_up(&self, rank: u32) -> Option<&Arc<Roster>> {
        let is_up =
            |roster: &&Arc<Roster>| self.stopping.iter().all(|lost| lost.world != roster.world);
        self.worlds.roster(rank).filter(is_up)
    }

    /// Kills a rank or a launcher, or takes a node down or brings it back.
    pub(super) fn have_accident(&mut self) {
        let node = self.random.usize(..self.cluster.nodes.len());
        let ranks = self.cluster.grouping.nodes[node].ranks.clone();
        let rank = self.random.u32(ranks.clone());
        match self.random.u32(..6) {
            0 => self.lose_world_of(rank, Vec::new()),
            1 | 2 => self.lose_world_of(rank, vec![rank]),
            3 => {
                self.cluster.is_down[node] = true;
                self.lose_world_of(rank, ranks.collect());
            }
            _ => self.cluster.is_down.fill(false),
        }
    }

    pub(super) fn lose_world_of(&mut self, rank: u32, culprits: Vec<u32>) {
        let Some(roster) = self.world_that_is_up(rank).cloned() else { return };
        let blamed = roster.ranks().filter(|rank| culprits.is_empty() || culprits.contains(rank));
        let suspects: BTreeSet<_> = blamed.flat_map(|rank| self.worlds.calls_on(rank)).collect();
        if suspects.is_empty() && roster.ranks().any(|rank| self.worlds.calls_on(rank).count() > 0)
        {
            self.seen.insert("an idle rank lost");
        }
        suspects.into_iter().for_each(|id| self.calls[*id as usize].suspicions += 1);
        let loss = Loss { culprits, why: "it was simulated".into(), printed: String::new() };
        self.tell(WorldChange::Lost(roster.world, loss));
        self.stopping.push(roster);
    }

    /// Stops the ranks of a lost world. Until then they hold their calls, which must not be sent
    /// anywhere else.
    pub(super) fn finish_stopping(&mut self) {
        if let Some(position) = self.random.choice(0..self.stopping.len()) {
            let roster = self.stopping.swap_remove(position);
            self.worlds.remove(&roster);
            self.tell(WorldChange::Stopped(roster.world));
        }
    }

    pub(super) fn end_dismissed_worlds(&mut self) {
        for world in std::mem::take(&mut self.reactor.outbox.dismissed) {
            let mut up = (0..self.cluster.size()).filter_map(|rank| self.world_that_is_up(rank));
            let roster = up.find(|roster| roster.world == world).expect("it is up").clone();
            assert!(
                roster.ranks().all(|rank| self.worlds.calls_on(rank).count() == 0),
                "it is not idle"
            );
            let is_part = |order: &LaunchOrder| {
                let first = &self.cluster.grouping.nodes[order.nodes[0]].ranks;
                roster.among(first).count() > 0 && order.nodes.len() < roster.layout.nodes.len()
            };
            if self.reactor.outbox.launches.iter().any(is_part) {
                self.seen.insert("a split");
            }
            self.worlds.remove(&roster);
        }
    }
}
