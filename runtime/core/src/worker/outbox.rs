//! A rank's real outbox: its link to the driver, and the bundles' data that it holds for its node.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::link::{Link, Wait};
use super::state::RankOutbox;
use crate::module::bundle::{Bundle, Unpacked};
use crate::task::Digest;
use crate::wire::protocol::ToDriver;

pub(super) struct RankIo {
    link: Arc<Link>,
    data: FxHashMap<Digest, Arc<OnceLock<Unpacked>>>,
}

impl RankIo {
    pub(super) fn new(link: Arc<Link>) -> Self {
        Self { link, data: FxHashMap::default() }
    }
}

// Files are written and removed on threads of their own, so that heartbeats and cancellations go on.
impl RankOutbox for RankIo {
    fn send(&mut self, message: ToDriver) {
        self.link.send(&message, &Bytes::new());
    }

    fn has_sent_all(&self) -> bool {
        self.link.has_sent_all()
    }

    fn unpack(&mut self, bundle: Digest, file: Bytes) {
        let held = self.data.entry(bundle).or_default().clone();
        let link = self.link.clone();
        let unpack = move || {
            let unpacked = Bundle::read(&file).and_then(|(read, _)| Unpacked::new(&read.data));
            let folder = unpacked.map(|unpacked| held.get_or_init(|| unpacked).path().into());
            drop(held);
            link.send(&ToDriver::Unpacked(bundle, folder), &Bytes::new());
            link.flush(Wait::Yes);
        };
        if let Err(error) = std::thread::Builder::new().name("wasmpi-unpack".into()).spawn(unpack) {
            self.send(ToDriver::Unpacked(bundle, Err(format!("cannot start a thread: {error}"))));
        }
    }

    fn discard(&mut self, bundle: Digest) {
        if let Some(held) = self.data.remove(&bundle) {
            let _ = std::thread::Builder::new().spawn(move || drop(held));
        }
    }
}
