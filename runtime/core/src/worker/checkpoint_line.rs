//! A guest's checkpoints on their way over its rank's link.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::link::{Link, Wait};
use crate::task::checkpoint::{Line, Reply, Request};
use crate::task::{Fault, Stop, TaskId};
use crate::wire::protocol::ToDriver;

const NO_CALL: TaskId = TaskId::MAX;

pub(super) struct CheckpointLine {
    link: Arc<Link>,
    stop: Arc<Stop>,
    /// Where the reply to the last request goes.
    asker: Mutex<Option<Asker>>,
    /// The call that is to save soon.
    urgent: AtomicU64,
}

struct Asker {
    id: TaskId,
    reply: oneshot::Sender<(Reply, Bytes)>,
}

impl CheckpointLine {
    pub(super) fn new(link: Arc<Link>, stop: Arc<Stop>) -> Self {
        Self { link, stop, asker: Mutex::default(), urgent: AtomicU64::new(NO_CALL) }
    }

    /// Takes what the driver says of the running call.
    pub(super) fn pass(&self, id: TaskId, reply: Reply, state: Bytes) {
        match reply {
            Reply::SaveSoon => return self.urgent.store(id, Ordering::Relaxed),
            Reply::Saved => self.urgent.store(NO_CALL, Ordering::Relaxed),
            Reply::Found { .. } | Reply::NotFound => {}
        }
        if let Some(asker) = self.asker.lock().take_if(|asker| asker.id == id) {
            let _ = asker.reply.send((reply, state));
        }
    }
}

impl Line for CheckpointLine {
    fn ask(&self, id: TaskId, request: Request, state: Bytes) -> Result<(Reply, Bytes), Fault> {
        let (reply, replied) = oneshot::channel();
        *self.asker.lock() = Some(Asker { id, reply });
        self.link.send(&ToDriver::Checkpoint(id, request), &state);
        self.link.flush(Wait::Yes);
        self.stop.block_on(replied)?.map_err(Fault::trap)
    }

    fn is_urgent(&self, id: TaskId) -> bool {
        self.urgent.load(Ordering::Relaxed) == id
    }
}
