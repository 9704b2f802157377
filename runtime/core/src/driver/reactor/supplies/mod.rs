//! Which parcels each node has. One rank of a node is sent a parcel, and the others are told where
//! it keeps it.

mod shelf;

use std::sync::{Arc, Weak};

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Outbox;
use crate::driver::EncodedCall;
use crate::driver::roster::Roster;
use crate::module::LoadedModule;
use crate::task::{SharedBytes, Splice};
use crate::wire::protocol::{Load, Parcel, Run, ToRank, Whereabouts};
use shelf::Shelf;

/// How many modules a node keeps. Each takes compiled code, and a descriptor in every rank.
const MAX_MODULES: usize = 32;
/// The number of bundles beyond which the data of those that no call needs is removed.
const MAX_BUNDLES: usize = 8;
/// How many shared values a node keeps. Each takes a descriptor in one rank.
const MAX_VALUES: usize = 256;

/// The parcels of one node.
#[derive(Default)]
struct Stock {
    code: Shelf,
    data: Shelf,
    values: Shelf,
}

impl Stock {
    fn shelf_for(&mut self, parcel: Parcel) -> &mut Shelf {
        match parcel {
            Parcel::Code(_) => &mut self.code,
            Parcel::Data(_) => &mut self.data,
            Parcel::Value(_) => &mut self.values,
        }
    }
}

#[derive(Default)]
pub(super) struct Supplies {
    /// For each of the pool's ranks, the first rank that has its world and its host.
    first_on_host: Vec<u32>,
    /// The nodes, by their first ranks.
    nodes: FxHashMap<u32, Stock>,
    /// The shared values that some node may have, by id.
    values: FxHashMap<u64, Weak<SharedBytes>>,
}

impl Supplies {
    pub(super) fn add_world(&mut self, roster: &Roster) {
        let mut firsts = FxHashMap::default();
        for rank in roster.ranks() {
            self.first_on_host.resize(self.first_on_host.len().max(rank as usize + 1), 0);
            self.first_on_host[rank as usize] = *firsts.entry(roster.host(rank)).or_insert(rank);
        }
    }

    /// Forgets what the node of a rank that has left its world had.
    pub(super) fn vacate(&mut self, rank: u32) {
        self.nodes.remove(&rank);
    }

    fn stock_of(&mut self, rank: u32) -> &mut Stock {
        self.nodes.entry(self.first_on_host[rank as usize]).or_default()
    }

    /// Sends a rank a call, and whatever it lacks for it.
    pub(super) fn send(&mut self, run: Run, call: &EncodedCall, outbox: &mut impl Outbox) {
        let rank = run.pool_rank;
        let module = &call.task.module;
        let code = Parcel::Code(run.module);
        let data = has_data(module).then_some(Parcel::Data(run.module));
        let node = self.stock_of(rank);
        let has_code = node.code.touch(code, rank);
        if !has_code {
            outbox.send(rank, ToRank::Load(description_of(module)), &Bytes::new());
        }
        outbox.send(rank, ToRank::Run(run), &call.arguments.own);
        if !has_code {
            node.code.provide(code, &module.code().wasm, rank, outbox);
            node.code.drop_beyond(MAX_MODULES, |_| true, outbox);
        }
        if let Some(data) = data {
            node.data.provide(data, &module.package().file, rank, outbox);
        }
        if !call.arguments.splices().is_empty() {
            self.provide_values(call.arguments.splices(), rank, outbox);
        }
    }

    fn provide_values(&mut self, splices: &[Splice], rank: u32, outbox: &mut impl Outbox) {
        for Splice { value, .. } in splices {
            self.values.entry(value.id).or_insert_with(|| Arc::downgrade(value));
            let parcel = Parcel::Value(value.id);
            let shelf = &mut self.stock_of(rank).values;
            if shelf.holds(parcel) || shelf.count_on_their_way() < MAX_VALUES {
                shelf.provide(parcel, &value.bytes, rank, outbox);
            } else {
                outbox.send(rank, ToRank::Copy(parcel), &value.bytes);
                outbox.send(rank, ToRank::Drop(parcel), &Bytes::new());
            }
        }
        self.stock_of(rank).values.drop_beyond(MAX_VALUES, |_| true, outbox);
    }

    /// Takes a keeper's answer. `calls` are all that have not ended.
    pub(super) fn note_kept<'a>(
        &mut self,
        keeper: u32,
        parcel: Parcel,
        whereabouts: Whereabouts,
        mut calls: impl Iterator<Item = &'a EncodedCall>,
        outbox: &mut impl Outbox,
    ) {
        let has_failed = whereabouts.is_err();
        let shelf = self.stock_of(keeper).shelf_for(parcel);
        shelf.note_kept(parcel, whereabouts, outbox);
        let Parcel::Data(_) = parcel else { return };
        if has_failed {
            // The next call tries again.
            shelf.drop_beyond(0, |held| held == parcel, outbox);
        }
        let mut needed = FxHashSet::default();
        let is_spare = |held| {
            needed.extend(calls.by_ref().map(|call| Parcel::Data(call.task.module.digest())));
            !needed.contains(&held)
        };
        shelf.drop_beyond(MAX_BUNDLES, is_spare, outbox);
    }

    /// Sends a rank its own copy of a parcel, if any of `calls` may need it.
    pub(super) fn note_lack<'a>(
        &mut self,
        rank: u32,
        parcel: Parcel,
        calls: impl Iterator<Item = &'a EncodedCall>,
        outbox: &mut impl Outbox,
    ) {
        let contents = match parcel {
            Parcel::Value(id) => {
                self.values.get(&id).and_then(Weak::upgrade).map(|value| value.bytes.clone())
            }
            _ => (calls.map(|call| &call.task.module))
                .find(|module| parcel == Parcel::Code(module.digest()))
                .map(|module| module.code().wasm.clone()),
        };
        match contents {
            Some(contents) => {
                log::debug!("sending rank {rank} its own copy of {parcel}");
                outbox.send(rank, ToRank::Copy(parcel), &contents);
            }
            // No call needs it. The node drops it, so that this rank is not taken to have it.
            None => {
                self.stock_of(rank).shelf_for(parcel).drop_beyond(0, |held| held == parcel, outbox)
            }
        }
    }

    /// Has the nodes drop the shared values whose last handle and last call are gone.
    pub(super) fn drop_unused_values(&mut self, outbox: &mut impl Outbox) {
        let Self { nodes, values, .. } = self;
        values.retain(|_, value| value.strong_count() > 0);
        let is_gone = |parcel| matches!(parcel, Parcel::Value(id) if !values.contains_key(&id));
        for node in nodes.values_mut() {
            node.values.drop_beyond(0, is_gone, outbox);
        }
    }
}

fn has_data(module: &LoadedModule) -> bool {
    !module.package().data.is_empty()
}

fn description_of(module: &LoadedModule) -> Load {
    Load {
        module: module.digest(),
        code: module.code().digest,
        tasks: module.tasks().iter().map(|task| task.signature().clone()).collect(),
        command: module.package().command,
        has_data: has_data(module),
    }
}
