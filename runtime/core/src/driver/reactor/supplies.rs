//! Which modules each rank of a world holds, and which bundles' data each node does.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::Outbox;
use super::bundles_by_node::{BundlesByNode, Step};
use crate::driver::roster::Roster;
use crate::module::LoadedModule;
use crate::task::{Digest, WorldId};
use crate::wire::protocol::{DataFolder, Load, ToRank};

/// How many modules a rank keeps. Each holds compiled code and a descriptor.
const MAX_MODULES: usize = 32;

#[derive(Default)]
pub(super) struct Supplies(Vec<WorldSupplies>);

impl Supplies {
    pub(super) fn add_world(&mut self, roster: &Arc<Roster>) {
        self.0.push(WorldSupplies::new(roster.clone()));
    }

    pub(super) fn remove_world(&mut self, world: WorldId) {
        self.0.retain(|supplies| supplies.roster.world != world);
    }

    pub(super) fn of(&mut self, rank: u32) -> &mut WorldSupplies {
        self.0.iter_mut().find(|world| world.modules.contains_key(&rank)).expect("it has a world")
    }
}

pub(super) struct WorldSupplies {
    roster: Arc<Roster>,
    /// For each rank, the modules that it holds, the most recently used first.
    modules: BTreeMap<u32, Vec<Digest>>,
    bundles: BundlesByNode,
}

impl WorldSupplies {
    fn new(roster: Arc<Roster>) -> Self {
        let modules = roster.ranks().map(|rank| (rank, Vec::new())).collect();
        Self { roster, modules, bundles: BundlesByNode::default() }
    }

    /// Sends a rank what it lacks of a module.
    pub(super) fn provide(&mut self, rank: u32, module: &LoadedModule, outbox: &mut impl Outbox) {
        let digest = module.digest();
        let held = self.modules.entry(rank).or_default();
        match held.iter().position(|held| *held == digest) {
            Some(position) => held[..=position].rotate_right(1),
            None => self.send_module(rank, module, outbox),
        }
    }

    fn send_module(&mut self, rank: u32, module: &LoadedModule, outbox: &mut impl Outbox) {
        let digest = module.digest();
        let has_data = !module.package().data.is_empty();
        let tasks = module.tasks().iter().map(|task| task.signature().clone()).collect();
        let load = Load { module: digest, code: module.code().digest, tasks, has_data };
        outbox.send(rank, ToRank::Load(load), &module.code().wasm);

        let held = self.modules.entry(rank).or_default();
        held.insert(0, digest);
        if held.len() > MAX_MODULES {
            let oldest = held.remove(MAX_MODULES);
            outbox.send(rank, ToRank::Forget(oldest), &Bytes::new());
        }

        if has_data {
            let host = self.roster.host(rank);
            match self.bundles.need(digest, host, rank) {
                Step::Send => {
                    log::debug!("sending the data of {digest} to {host}");
                    outbox.send(rank, ToRank::Unpack(digest), &module.package().file);
                }
                Step::Tell(folder) => {
                    outbox.send(rank, ToRank::Data(digest, folder), &Bytes::new())
                }
                Step::Wait => {}
            }
        }
    }

    /// Tells the ranks of a node where one of them has unpacked a bundle's data, or why it has not.
    pub(super) fn note_unpacked(
        &mut self,
        unpacker: u32,
        bundle: Digest,
        folder: &DataFolder,
        outbox: &mut impl Outbox,
    ) {
        for rank in self.bundles.arrived(bundle, self.roster.host(unpacker), folder) {
            outbox.send(rank, ToRank::Data(bundle, folder.clone()), &Bytes::new());
            if folder.is_err() {
                self.discard(rank, bundle, outbox);
            }
        }
    }

    /// Removes the data of bundles that no call needs, if the nodes hold too many.
    pub(super) fn discard_spare_data(
        &mut self,
        mut is_needed: impl FnMut(Digest) -> bool,
        outbox: &mut impl Outbox,
    ) {
        while let Some(bundle) = self.bundles.evict(&mut is_needed) {
            for rank in self.roster.clone().ranks() {
                self.discard(rank, bundle, outbox);
            }
        }
    }

    fn discard(&mut self, rank: u32, bundle: Digest, outbox: &mut impl Outbox) {
        self.modules.entry(rank).or_default().retain(|held| *held != bundle);
        outbox.send(rank, ToRank::Discard(bundle), &Bytes::new());
    }
}
