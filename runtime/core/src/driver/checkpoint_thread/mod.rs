//! The thread that keeps calls' checkpoints: in their cache if they have one, and otherwise in memory.
//!
//! It is not told when a call ends. It has the call's handle, and looks.

mod store;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use super::Events;
use super::gauges::Gauges;
use super::reactor::{CheckpointReply, CheckpointRequest, ReactorEvent};
use crate::cache::checkpoints::RENEW_EVERY;
use crate::task::TaskId;
use crate::task::checkpoint::{Checkpoint, Part, Reply, Request};
use store::{Owner, Store};

/// How long a pool that is ending waits for its last checkpoints to reach the disk.
const FINAL_WRITES_LIMIT: Duration = Duration::from_secs(5);

/// The driver's end of the thread.
pub(super) struct CheckpointThread {
    requests: mpsc::Sender<CheckpointRequest>,
    /// A channel that closes when the thread has ended.
    ended: oneshot::Receiver<()>,
}

impl CheckpointThread {
    pub(super) fn start(events: Events, gauges: Arc<Gauges>) -> io::Result<Self> {
        let (requests, inbox) = mpsc::channel();
        let (alive, ended) = oneshot::channel();
        std::thread::Builder::new().name("wasmpi-checkpoints".into()).spawn(move || {
            Keeper { events, gauges, calls: FxHashMap::default(), store: Store::default() }
                .serve(&inbox);
            drop(alive);
        })?;
        Ok(Self { requests, ended })
    }

    pub(super) fn ask(&self, request: CheckpointRequest) {
        let _ = self.requests.send(request);
    }

    pub(super) async fn end(self) {
        drop(self.requests);
        let _ = tokio::time::timeout(FINAL_WRITES_LIMIT, self.ended).await;
    }
}

struct Keeper {
    gauges: Arc<Gauges>,
    events: Events,
    calls: FxHashMap<TaskId, Owner>,
    store: Store,
}

impl Keeper {
    fn serve(mut self, inbox: &mpsc::Receiver<CheckpointRequest>) {
        let mut put_off = Vec::new();
        let mut tidied = Instant::now();
        loop {
            match inbox.recv_timeout(RENEW_EVERY / 4) {
                Ok(request) => put_off.extend(self.answer(request)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.release_ended_calls(),
            }
            if tidied.elapsed() >= RENEW_EVERY / 4 {
                self.release_ended_calls();
                self.store.renew_leases();
                put_off = put_off.into_iter().filter_map(|request| self.answer(request)).collect();
                tidied = Instant::now();
            }
        }
    }

    fn release_ended_calls(&mut self) {
        for (_, owner) in self.calls.extract_if(|_, owner| owner.handle.result().is_some()) {
            self.store.release(owner);
        }
    }

    /// Deals with a request, or gives it back if that cannot be done yet.
    fn answer(&mut self, asked: CheckpointRequest) -> Option<CheckpointRequest> {
        let id = asked.handle.id();
        if !self.calls.contains_key(&id) {
            // An equal call may have failed a moment ago.
            self.release_ended_calls();
        }
        if asked.handle.result().is_some() {
            return None;
        }
        let owner = self.calls.entry(id).or_insert_with(|| Owner::new(&asked));
        let CheckpointRequest { attempt, rank, .. } = asked;
        let reply = |rank, reply, state| {
            let reply = CheckpointReply { id, attempt, rank, reply, state };
            self.events.tell_reactor(ReactorEvent::Checkpoint(Box::new(reply)));
        };
        match &asked.request {
            Request::Load { .. } if !self.store.search(owner) => return Some(asked),
            Request::Load { type_name, len } => match self.store.load(owner, rank, type_name, *len)
            {
                Some(Part { state, random_words }) => {
                    reply(Some(rank), Reply::Found { random_words }, state)
                }
                None => reply(Some(rank), Reply::NotFound, Bytes::new()),
            },
            Request::Save { type_name, random_words } => {
                let part = Part { state: asked.state, random_words: *random_words };
                if let Some(parts) = owner.gather(attempt, rank, part) {
                    if self.store.save(owner, Checkpoint { type_name: type_name.clone(), parts }) {
                        self.gauges.note_checkpoint_written();
                    }
                    reply(None, Reply::Saved, Bytes::new());
                }
            }
        }
        None
    }
}
