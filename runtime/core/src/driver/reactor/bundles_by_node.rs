//! Which nodes have which bundle's data. One rank of a node unpacks it, and the others are told where.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::task::Digest;
use crate::wire::protocol::DataFolder;

/// The number of bundles beyond which the data of those that no task needs is removed.
const MAX_BUNDLES: usize = 8;

enum Delivery {
    /// One rank is unpacking the data, and these ranks wait for it.
    Unpacking(Vec<u32>),
    Done(DataFolder),
}

pub(super) enum Step {
    Send,
    Wait,
    Tell(DataFolder),
}

#[derive(Default)]
pub(super) struct BundlesByNode {
    /// The bundles, the latest first, each with how far it has come on each host.
    bundles: VecDeque<(Digest, FxHashMap<String, Delivery>)>,
}

impl BundlesByNode {
    pub(super) fn need(&mut self, bundle: Digest, host: &str, rank: u32) -> Step {
        let known = self.bundles.iter().position(|(digest, _)| *digest == bundle);
        let known = known.and_then(|position| self.bundles.remove(position));
        let (_, hosts) =
            self.bundles.push_front_mut(known.unwrap_or((bundle, FxHashMap::default())));
        match hosts.get_mut(host) {
            Some(Delivery::Done(folder)) => Step::Tell(folder.clone()),
            Some(Delivery::Unpacking(waiting)) => {
                waiting.push(rank);
                Step::Wait
            }
            None => {
                hosts.insert(host.to_owned(), Delivery::Unpacking(vec![rank]));
                Step::Send
            }
        }
    }

    /// Notes where a host has unpacked a bundle, and gives the ranks to tell. A failure is
    /// forgotten, so that the next task tries again.
    pub(super) fn arrived(&mut self, bundle: Digest, host: &str, folder: &DataFolder) -> Vec<u32> {
        let hosts = self.bundles.iter_mut().find(|(digest, _)| *digest == bundle);
        let replace = |(_, hosts): &mut (_, FxHashMap<_, _>)| match folder {
            Ok(_) => hosts.insert(host.to_owned(), Delivery::Done(folder.clone())),
            Err(_) => hosts.remove(host),
        };
        match hosts.and_then(replace) {
            Some(Delivery::Unpacking(waiting)) => waiting,
            _ => Vec::new(),
        }
    }

    /// Forgets one bundle if there are too many.
    pub(super) fn evict(&mut self, mut is_needed: impl FnMut(Digest) -> bool) -> Option<Digest> {
        let is_spare = |position: &usize| {
            let (bundle, hosts) = &self.bundles[*position];
            hosts.values().all(|state| matches!(state, Delivery::Done(_))) && !is_needed(*bundle)
        };
        let position = (MAX_BUNDLES..self.bundles.len()).rfind(is_spare)?;
        self.bundles.remove(position).map(|(bundle, _)| bundle)
    }
}
