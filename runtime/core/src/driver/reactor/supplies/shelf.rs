//! One node's parcels of one kind, and which of its ranks use them.

use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;

use crate::driver::reactor::Outbox;
use crate::wire::protocol::{Parcel, ToRank, Whereabouts};

struct Delivery {
    parcel: Parcel,
    /// The ranks that have been sent a call that needs it. The first to be sent one keeps it.
    users: BTreeSet<u32>,
    /// `None` until its keeper has answered.
    whereabouts: Option<Whereabouts>,
}

/// The deliveries, the most recently used first.
#[derive(Default)]
pub(super) struct Shelf(VecDeque<Delivery>);

impl Shelf {
    fn position(&self, parcel: Parcel) -> Option<usize> {
        self.0.iter().position(|delivery| delivery.parcel == parcel)
    }

    pub(super) fn holds(&self, parcel: Parcel) -> bool {
        self.position(parcel).is_some()
    }

    pub(super) fn count_on_their_way(&self) -> usize {
        self.0.iter().filter(|delivery| delivery.whereabouts.is_none()).count()
    }

    /// Counts a use of a parcel, and gives true if the rank has it or will get it.
    pub(super) fn touch(&mut self, parcel: Parcel, rank: u32) -> bool {
        let Some(position) = self.position(parcel) else { return false };
        if position > 0 {
            let delivery = self.0.remove(position).expect("it has just been found");
            self.0.push_front(delivery);
        }
        self.0[0].users.contains(&rank)
    }

    /// Sees to it that a rank gets a parcel that it has been sent a call for.
    pub(super) fn provide(
        &mut self,
        parcel: Parcel,
        contents: &Bytes,
        rank: u32,
        outbox: &mut impl Outbox,
    ) {
        if self.touch(parcel, rank) {
            return;
        }
        let Some(delivery) = self.0.front_mut().filter(|latest| latest.parcel == parcel) else {
            self.0.push_front(Delivery { parcel, users: [rank].into(), whereabouts: None });
            log::debug!("sending {parcel} to the node of rank {rank}");
            return outbox.send(rank, ToRank::Keep(parcel), contents);
        };
        delivery.users.insert(rank);
        if let Some(whereabouts) = &delivery.whereabouts {
            outbox.send(rank, ToRank::Use(parcel, whereabouts.clone()), &Bytes::new());
        }
    }

    /// Passes a keeper's answer on to the ranks that wait for it.
    pub(super) fn note_kept(
        &mut self,
        parcel: Parcel,
        whereabouts: Whereabouts,
        outbox: &mut impl Outbox,
    ) {
        let Some(position) = self.position(parcel) else { return };
        for rank in &self.0[position].users {
            outbox.send(*rank, ToRank::Use(parcel, whereabouts.clone()), &Bytes::new());
        }
        self.0[position].whereabouts = Some(whereabouts);
    }

    /// Has the ranks drop the spare parcels that are not among the `keep` latest. One that is on its
    /// way stays, since calls wait for it.
    pub(super) fn drop_beyond(
        &mut self,
        keep: usize,
        mut is_spare: impl FnMut(Parcel) -> bool,
        outbox: &mut impl Outbox,
    ) {
        for position in (keep..self.0.len()).rev() {
            let Delivery { parcel, users, whereabouts } = &self.0[position];
            if whereabouts.is_some() && is_spare(*parcel) {
                for rank in users {
                    outbox.send(*rank, ToRank::Drop(*parcel), &Bytes::new());
                }
                self.0.remove(position);
            }
        }
    }
}
