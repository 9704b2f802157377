//! The driver's end of a rank's connection.

use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::{RankId, WorldEvent};
use crate::cluster::RankSocket;
use crate::driver::{Event, Events, TICK};
use crate::os::countdown;
use crate::task::WorldId;
use crate::wire::frame::{FrameReader, FrameWriter};
use crate::wire::protocol::{Greeting, Hello, ToRank, VERSION, wrong_version};

/// A connection whose rank has said who it is.
pub(super) struct Greeted {
    pub(super) hello: Hello,
    pub(super) at: Instant,
    stream: RankSocket,
    incoming: FrameReader,
}

impl Greeted {
    /// Reads a rank's greeting. It gives `None` for a connection that says nothing, as a worker's
    /// does if it reaches us by two routes.
    pub(super) async fn listen(mut stream: RankSocket) -> Option<Result<Self, String>> {
        let mut incoming = FrameReader::default();
        let (version, _) = incoming.read_async::<String>(&mut stream.reader).await.ok()?;
        if version != VERSION {
            return Some(Err(wrong_version(&version)));
        }
        let (greeting, _) = incoming.read_async::<Greeting>(&mut stream.reader).await.ok()?;
        Some(greeting.map(|hello| Self { hello, at: Instant::now(), stream, incoming }))
    }
}

struct AbortOnDrop(JoinHandle<()>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// An open connection to a rank. Dropping it hangs up.
pub(super) struct Connection {
    pub(super) world: WorldId,
    /// The ticks since the rank was last heard.
    pub(super) silence: u32,
    outgoing: FrameWriter,
    writer: mpsc::UnboundedSender<Bytes>,
    process: Option<i32>,
    reader: AbortOnDrop,
    _writer: AbortOnDrop,
}

impl Connection {
    pub(super) fn open(
        Greeted { stream, incoming, .. }: Greeted,
        rank_id: RankId,
        events: Events,
    ) -> Self {
        let RankSocket { reader: from_rank, writer: to_rank, process } = stream;
        let (writer, chunks) = mpsc::unbounded_channel();
        let reader = tokio::spawn(async move {
            let error = read_all(from_rank, incoming, rank_id, &events).await.err();
            let refusal = error.filter(|error| error.kind() == io::ErrorKind::InvalidData);
            events.send(Event::World(WorldEvent::HungUp(rank_id, refusal)));
        });
        Self {
            world: rank_id.world,
            silence: 0,
            outgoing: FrameWriter::default(),
            writer,
            process,
            reader: AbortOnDrop(reader),
            _writer: AbortOnDrop(tokio::spawn(write_all(to_rank, chunks))),
        }
    }

    /// Tells the rank to leave, and waits until it hangs up, which it does once its guest has
    /// stopped. One that does not answer is taken to have stopped when it has been silent for
    /// `limit`.
    pub(super) async fn see_off(mut self, limit: Duration) {
        drop(self.writer);
        tokio::select! {
            _ = &mut self.reader.0 => {}
            () = countdown::run_out(limit.saturating_sub(TICK * self.silence)) => {}
        }
    }

    /// The rank's process, unless it has hung up, after which its id could be another's.
    pub(super) fn live_process(&self) -> Option<i32> {
        self.process.filter(|_| !self.reader.0.is_finished())
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.outgoing.is_empty()
    }

    pub(super) fn send(&mut self, message: &ToRank, payload: &Bytes) {
        self.outgoing.push(message, payload);
    }

    pub(super) fn flush(&mut self) {
        while let Some(chunk) = self.outgoing.pop() {
            let _ = self.writer.send(chunk);
        }
    }
}

async fn read_all(
    mut stream: impl AsyncRead + Unpin,
    mut incoming: FrameReader,
    rank_id: RankId,
    events: &Events,
) -> io::Result<()> {
    loop {
        events.send(Event::Received(rank_id, incoming.frames().collect::<io::Result<_>>()?));
        incoming.fill_async(&mut stream).await?;
    }
}

async fn write_all(
    mut stream: impl AsyncWrite + Unpin,
    mut chunks: mpsc::UnboundedReceiver<Bytes>,
) {
    while let Some(chunk) = chunks.recv().await {
        if stream.write_all(&chunk).await.is_err() || stream.flush().await.is_err() {
            return;
        }
    }
    let _ = stream.shutdown().await;
}
