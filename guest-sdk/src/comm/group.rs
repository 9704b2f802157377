//! Collectives among some of a task's ranks.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmpi_abi::{ANY, Element, Op, Pattern};

use super::{decode, encode, exact, label, take};
use crate::host;
use crate::sys::comm as sys;

/// The lowest context that this rank has not used. A context tells groups of the same ranks apart.
static UNUSED_CONTEXT: AtomicU64 = AtomicU64::new(0);

/// Some of a task's ranks, as [`split`](super::split) makes them.
///
/// Its methods are the collectives of [`comm`](super) among its members alone, whom they number from
/// 0. For a message to a member, [`members`](Self::members) has its rank in the task.
#[derive(Clone, Debug)]
pub struct Group {
    /// Empty for the whole task.
    members: Vec<u32>,
    rank: u32,
    context: u64,
}

impl Group {
    pub(super) fn whole() -> Self {
        Self { members: Vec::new(), rank: host::rank(), context: 0 }
    }

    /// This rank's number in the group.
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// How many members it has.
    pub fn size(&self) -> u32 {
        if self.members.is_empty() { host::size() } else { self.members.len() as u32 }
    }

    /// Each member's rank in the task, in the group's order.
    pub fn members(&self) -> &[u32] {
        &self.members
    }

    /// Does what [`split`](super::split) does, among its members.
    pub fn split(&self, color: u32, key: u32) -> Self {
        let own = host::rank();
        let mut choices =
            self.all_gather(&(color, key, own, UNUSED_CONTEXT.load(Ordering::Relaxed)));
        let context = choices.iter().map(|(.., unused)| *unused).max().unwrap_or_default();
        UNUSED_CONTEXT.store(context + 1, Ordering::Relaxed);
        choices.retain(|(theirs, ..)| *theirs == color);
        choices.sort_by_key(|(_, key, ..)| *key);
        let members: Vec<_> = choices.into_iter().map(|(_, _, rank, _)| rank).collect();
        let rank = members.iter().take_while(|member| **member != own).count() as u32;
        Self { members, rank, context }
    }

    /// See [`barrier`](super::barrier).
    pub fn barrier(&self) {
        self.choose();
        sys::barrier();
    }

    /// See [`broadcast`](super::broadcast).
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, root: u32, value: &mut T) {
        let given = if self.rank == root { std::slice::from_ref(&*value) } else { &[] };
        if let Some(received) = self.exchange(Pattern::Broadcast, root, given).pop() {
            *value = received;
        }
    }

    /// See [`broadcast_slice`](super::broadcast_slice).
    pub fn broadcast_slice<T: Element>(&self, root: u32, numbers: &mut [T]) {
        self.choose();
        sys::broadcast(root, T::SLICE, bytemuck::cast_slice_mut(numbers));
    }

    /// See [`scatter`](super::scatter).
    pub fn scatter<T: Serialize + DeserializeOwned>(&self, root: u32, values: &[T]) -> T {
        let given = if self.rank == root { values } else { &[] };
        self.exchange(Pattern::Scatter, root, given).remove(0)
    }

    /// See [`gather`](super::gather).
    pub fn gather<T: Serialize + DeserializeOwned>(&self, root: u32, value: &T) -> Option<Vec<T>> {
        let values = self.exchange(Pattern::Gather, root, std::slice::from_ref(value));
        (self.rank == root).then_some(values)
    }

    /// See [`all_gather`](super::all_gather).
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, value: &T) -> Vec<T> {
        self.exchange(Pattern::AllGather, 0, std::slice::from_ref(value))
    }

    /// See [`all_to_all`](super::all_to_all).
    pub fn all_to_all<T: Serialize + DeserializeOwned>(&self, values: &[T]) -> Vec<T> {
        self.exchange(Pattern::AllToAll, 0, values)
    }

    /// See [`reduce`](super::reduce).
    pub fn reduce<T: Element>(&self, root: u32, numbers: &mut [T], op: Op) {
        self.choose();
        sys::reduce(exact(root), op, numbers);
    }

    /// See [`all_reduce`](super::all_reduce).
    pub fn all_reduce<T: Element>(&self, numbers: &mut [T], op: Op) {
        self.choose();
        sys::reduce(ANY, op, numbers);
    }

    /// Has the host's next collective run among the members.
    fn choose(&self) {
        if !self.members.is_empty() {
            sys::among(&self.members, self.context);
        }
    }

    fn exchange<T: Serialize + DeserializeOwned>(
        &self,
        pattern: Pattern,
        root: u32,
        parts: &[T],
    ) -> Vec<T> {
        let size = self.size();
        let is_root = self.rank == root;
        if parts.len() != pattern.parts_given(is_root, size) as usize {
            sys::fail(&format!(
                "{} values were given for {size} ranks: give one for each",
                parts.len()
            ));
        }
        let mut bytes = Vec::new();
        let mut lens = vec![0; host::size() as usize];
        for (part, len) in parts.iter().zip(&mut lens) {
            let start = bytes.len();
            bytes = encode(part, bytes);
            *len = (bytes.len() - start) as u32;
        }
        self.choose();
        let total = sys::exchange(pattern, root, &label::of_value::<T>(), &bytes, &mut lens);
        drop(bytes);
        let count = match pattern {
            Pattern::Broadcast => u32::from(!is_root),
            Pattern::Scatter => 1,
            Pattern::Gather if !is_root => 0,
            Pattern::Gather | Pattern::AllGather | Pattern::AllToAll => size,
        };
        decode(&take(total), count)
    }
}
