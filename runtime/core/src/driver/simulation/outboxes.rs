//! Outboxes that only keep what they are given, for the simulation to pass on when it chooses.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;

use bytes::Bytes;

use crate::driver::reactor::{
    CheckpointRequest, JobNumber, JobOrder, LaunchOrder, Lookup, Outbox, PendingEncoding,
    PendingStore, PoolStatus,
};
use crate::error::Result;
use crate::task::{TaskId, WorldId, checkpoint};
use crate::text::message::Message;
use crate::wire::protocol::{Parcel, Place, ToDriver, ToRank, Whereabouts};
use crate::worker::parcels::Contents;
use crate::worker::state::RankOutbox;

#[derive(Default)]
pub(super) struct ReactorOutbox {
    pub(super) sent: Vec<(u32, ToRank, Bytes)>,
    pub(super) launches: Vec<LaunchOrder>,
    pub(super) job_orders: Vec<(JobNumber, JobOrder)>,
    pub(super) dismissed: Vec<WorldId>,
    pub(super) status: Option<PoolStatus>,
    pub(super) encodings: Vec<PendingEncoding>,
    pub(super) lookups: Vec<Lookup>,
    pub(super) stores: Vec<PendingStore>,
    pub(super) checkpoint_requests: Vec<CheckpointRequest>,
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

    fn order_job(&mut self, number: JobNumber, order: JobOrder) {
        self.job_orders.push((number, order));
    }

    fn announce(&mut self, status: Result<PoolStatus>) {
        self.status = Some(status.unwrap());
    }

    fn encode(&mut self, call: PendingEncoding) -> io::Result<()> {
        self.encodings.push(call);
        Ok(())
    }

    fn look_up(&mut self, lookup: Lookup) -> io::Result<()> {
        self.lookups.push(lookup);
        Ok(())
    }

    fn store(&mut self, result: PendingStore) {
        self.stores.push(result);
    }

    fn keep_checkpoint(&mut self, request: CheckpointRequest) -> io::Result<()> {
        self.checkpoint_requests.push(request);
        Ok(())
    }

    fn notify(&mut self, _notice: Message) {}
}

/// A rank's outbox, with a node that keeps a value in the name of its place.
#[derive(Default)]
pub(super) struct Uplink {
    /// The messages that are on their way to the driver.
    pub(super) messages: VecDeque<(ToDriver, Bytes)>,
    /// True if it cannot open what its node has in memory, as in a container of its own.
    pub(super) is_secluded: bool,
    pub(super) kept: HashSet<Parcel>,
}

impl RankOutbox for Uplink {
    fn send(&mut self, message: ToDriver) {
        self.messages.push_back((message, Bytes::new()));
    }

    fn has_sent_all(&self) -> bool {
        self.messages.is_empty()
    }

    fn keep(&mut self, parcel: Parcel, bytes: Bytes) {
        assert!(self.kept.insert(parcel), "{parcel} was sent twice");
        let name = if let Parcel::Value(_) = parcel { bytes.to_vec() } else { Vec::new() };
        self.send(ToDriver::Kept(parcel, Ok(Place::Data(OsString::from_vec(name)))));
    }

    fn open(&mut self, parcel: Parcel, whereabouts: Whereabouts) -> Option<Contents> {
        let Ok(Place::Data(name)) = whereabouts else { panic!("no rank has said that") };
        match parcel {
            Parcel::Data(_) => Some(Contents::Data(Ok(name))),
            _ => (!self.is_secluded).then(|| Contents::of_bytes(parcel, name.into_vec().into())),
        }
    }

    fn pass_to_guest(&mut self, _: TaskId, _: checkpoint::Reply, _: Bytes) {
        unreachable!("the imitated guests have no checkpoints");
    }

    fn discard(&mut self, parcel: Parcel) {
        self.kept.remove(&parcel);
    }
}
