//! A command's streams over its rank's link to the driver. Nothing is left out: a command waits
//! while its output is not taken.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};

use crate::sandbox::{Sink, Source};
use crate::task::console::{self, FromCommand, OutputKind, ToCommand};
use crate::task::{Fault, Stop, TaskId};
use crate::wire::protocol::ToDriver;
use crate::worker::SharedRank;
use crate::worker::link::{Link, Wait};

/// The most that is sent as one write. Several fit in the window.
const PIECE: usize = console::WINDOW_BYTES as usize / 4;

/// The end at which the driver's answers are handed to a running command.
pub(crate) struct Answers {
    window: Arc<Semaphore>,
    input: mpsc::UnboundedSender<Bytes>,
}

impl Answers {
    pub(crate) fn pass(&self, answer: ToCommand, payload: Bytes) {
        match answer {
            ToCommand::Shown(weight) => self.window.add_permits(weight as usize),
            ToCommand::Input => _ = self.input.send(payload),
        }
    }
}

/// One rank's line to the console.
pub(in crate::worker) struct Line {
    id: TaskId,
    rank: u32,
    link: Arc<Link>,
    stop: Arc<Stop>,
    window: Arc<Semaphore>,
    input: Mutex<mpsc::UnboundedReceiver<Bytes>>,
}

impl Line {
    pub(super) fn open(id: TaskId, rank: u32, shared: &SharedRank) -> Arc<Self> {
        let window = Arc::new(Semaphore::new(console::WINDOW_BYTES as usize));
        let (sender, input) = mpsc::unbounded_channel();
        shared.state.lock().expect_answers(Answers { window: window.clone(), input: sender });
        let SharedRank { link, stop, .. } = shared;
        let input = Mutex::new(input);
        Arc::new(Self { id, rank, link: link.clone(), stop: stop.clone(), window, input })
    }

    pub(super) fn tell(&self, news: FromCommand, payload: &[u8]) {
        let message = ToDriver::Console { id: self.id, rank: self.rank, news };
        self.link.send(&message, &Bytes::copy_from_slice(payload));
        self.link.flush(Wait::No);
    }

    pub(super) fn sink(self: &Arc<Self>, stream: OutputKind) -> Sink {
        let line = self.clone();
        Arc::new(move |bytes, _| {
            for piece in bytes.chunks(PIECE) {
                let room = line.stop.block_on(line.window.acquire_many(console::weight(piece)))?;
                room.map_err(Fault::trap)?.forget();
                line.tell(FromCommand::Wrote(stream), piece);
            }
            Ok(())
        })
    }

    pub(super) fn source(self: &Arc<Self>) -> Source {
        let line = self.clone();
        Arc::new(move || {
            line.tell(FromCommand::Reads, &[]);
            Ok(line.stop.block_on(line.input.lock().recv())?.unwrap_or_default())
        })
    }
}
