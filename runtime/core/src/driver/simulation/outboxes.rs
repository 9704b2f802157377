//! Outboxes that only keep what they are given, for the simulation to pass on when it chooses.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;

use crate::driver::reactor::{LaunchOrder, Lookup, Outbox, PendingStore, PoolStatus};
use crate::error::Result;
use crate::task::{Digest, WorldId};
use crate::text::message::Message;
use crate::wire::protocol::{ToDriver, ToRank};
use crate::worker::state::RankOutbox;

#[derive(Default)]
pub(super) struct ReactorOutbox {
    pub(super) sent: Vec<(u32, ToRank, Bytes)>,
    pub(super) launches: Vec<LaunchOrder>,
    pub(super) dismissed: Vec<WorldId>,
    pub(super) status: Option<PoolStatus>,
    pub(super) lookups: Vec<Lookup>,
    pub(super) stores: Vec<PendingStore>,
}

impl Outbox for ReactorOutbox {
    fn send(&mut self, rank: u32, message: ToRank, payload: &Bytes) {
        self.sent.push((rank, message, payload.clone()));
    }

    fn launch(&mut self, order: LaunchOrder) {
        self.launches.push(order);
    }

    fn dismiss(&mut self, world: WorldId) {
        self.dismissed.push(world);
    }

    fn announce(&mut self, status: Result<PoolStatus>) {
        self.status = Some(status.unwrap());
    }

    fn look_up(&mut self, lookup: Lookup) -> io::Result<()> {
        self.lookups.push(lookup);
        Ok(())
    }

    fn store(&mut self, result: PendingStore) {
        self.stores.push(result);
    }

    fn notify(&mut self, _notice: Message) {}
}

/// The messages that are on their way from a rank to the driver.
#[derive(Default)]
pub(super) struct Uplink(pub(super) VecDeque<(ToDriver, Bytes)>);

impl RankOutbox for Uplink {
    fn send(&mut self, message: ToDriver) {
        self.0.push_back((message, Bytes::new()));
    }

    fn has_sent_all(&self) -> bool {
        self.0.is_empty()
    }

    fn unpack(&mut self, bundle: Digest, _file: Bytes) {
        self.send(ToDriver::Unpacked(bundle, Ok("unpacked".into())));
    }

    fn discard(&mut self, _bundle: Digest) {}
}
