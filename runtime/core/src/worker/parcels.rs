//! The parcels that a rank has, and those that its calls wait for.

use std::ffi::OsString;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::modules::{HeldCode, Source};
use crate::task::SharedBytes;
use crate::wire::protocol::Parcel;

/// A parcel as a rank uses it.
pub(crate) enum Contents {
    Code(Box<HeldCode>),
    /// The folder that the node has unpacked a bundle in, or why it has not.
    Data(Result<OsString, String>),
    Value(Arc<SharedBytes>),
}

impl Contents {
    /// A parcel that is these bytes. Data never is.
    pub(crate) fn of_bytes(parcel: Parcel, bytes: Bytes) -> Self {
        match parcel {
            Parcel::Value(id) => Self::Value(Arc::new(SharedBytes { id, bytes })),
            _ => Self::Code(HeldCode::new(Source::Own(bytes))),
        }
    }
}

/// The place of a parcel that may not have come yet. A call holds on to those that it needs.
pub(super) type Slot = Arc<OnceLock<Contents>>;

#[derive(Default)]
pub(super) struct Parcels {
    /// The slots that the driver has not said to drop.
    wanted: FxHashMap<Parcel, Slot>,
    /// The slots that are empty. Those that were dropped meanwhile may still have calls.
    awaited: FxHashMap<Parcel, Slot>,
}

impl Parcels {
    pub(super) fn slot_for(&mut self, parcel: Parcel) -> Slot {
        let await_it = || self.awaited.entry(parcel).or_default().clone();
        self.wanted.entry(parcel).or_insert_with(await_it).clone()
    }

    pub(super) fn awaits(&self, parcel: Parcel) -> bool {
        self.awaited.contains_key(&parcel)
    }

    pub(super) fn fill(&mut self, parcel: Parcel, contents: Contents) {
        if let Some(slot) = self.awaited.remove(&parcel) {
            slot.get_or_init(|| contents);
        }
    }

    pub(super) fn remove(&mut self, parcel: Parcel) {
        self.wanted.remove(&parcel);
        if self.awaited.get(&parcel).is_some_and(|slot| Arc::strong_count(slot) == 1) {
            self.awaited.remove(&parcel);
        }
    }

    #[cfg(test)]
    pub(super) fn count_values(&self) -> usize {
        self.wanted.keys().filter(|parcel| matches!(parcel, Parcel::Value(_))).count()
    }
}
