//! The driver's end of a rank's connection.

use std::collections::VecDeque;
use std::io;
use std::time::Instant;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use super::supervisor::WorldEvent;
use super::{Event, Events, RankId};
use crate::cluster::RankSocket;
use crate::module::Module;
use crate::task::Digest;
use crate::wire::frame::{FrameReader, FrameWriter};
use crate::wire::protocol::{Greeting, Hello, Load, ToRank, VERSION, wrong_version};

/// How many modules a rank keeps. Each holds compiled code and a descriptor.
const MAX_MODULES: usize = 32;

/// A connection whose rank has said who it is.
pub(super) struct Greeted {
    pub(super) hello: Hello,
    at: Instant,
    stream: RankSocket,
    inbox: FrameReader,
}

impl Greeted {
    /// None for a connection that says nothing, as a worker's does if it reaches us by two routes.
    pub(super) async fn listen(mut stream: RankSocket) -> Option<Result<Self, String>> {
        let mut inbox = FrameReader::default();
        let version: String = read_one(&mut stream.reader, &mut inbox).await.ok()?;
        if version != VERSION {
            return Some(Err(wrong_version(&version)));
        }
        let greeting: Greeting = read_one(&mut stream.reader, &mut inbox).await.ok()?;
        Some(greeting.map(|hello| Self { hello, at: Instant::now(), stream, inbox }))
    }
}

/// Dropping it hangs up.
pub(super) struct Connection {
    /// What the rank's times are counted from.
    pub(super) greeted: Instant,
    outbox: FrameWriter,
    writer: mpsc::UnboundedSender<Bytes>,
    /// What the rank holds, the most recently used first.
    modules: VecDeque<Digest>,
    process: Option<i32>,
    reader: AbortHandle,
    _pumps: JoinSet<()>,
}

impl Connection {
    pub(super) fn open(
        Greeted { stream, inbox, at, .. }: Greeted,
        rank_id: RankId,
        events: Events,
    ) -> Self {
        let RankSocket { reader: from_rank, writer: to_rank, process } = stream;
        let (writer, chunks) = mpsc::unbounded_channel();
        let mut pumps = JoinSet::new();
        pumps.spawn(write_all(to_rank, chunks));
        let reader = pumps.spawn(async move {
            let error = read_all(from_rank, inbox, rank_id, &events).await.err();
            let refusal = error.filter(|error| error.kind() == io::ErrorKind::InvalidData);
            let _ = events.send(Event::World(WorldEvent::HungUp(rank_id, refusal)));
        });
        Self {
            greeted: at,
            outbox: FrameWriter::default(),
            writer,
            modules: VecDeque::new(),
            process,
            reader,
            _pumps: pumps,
        }
    }

    /// The rank's process, unless it has hung up, after which its id could be another's.
    pub(super) fn live_process(&self) -> Option<i32> {
        self.process.filter(|_| !self.reader.is_finished())
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.outbox.is_empty()
    }

    pub(super) fn send(&mut self, message: &ToRank, payload: &Bytes) {
        self.outbox.push(message, payload);
    }

    /// Sends a module unless the rank has it, and says whether it did.
    pub(super) fn provide(&mut self, module: &Module) -> bool {
        let digest = module.digest();
        let held = self.modules.iter().position(|held| *held == digest);
        match held {
            Some(0) => return false,
            Some(position) => _ = self.modules.remove(position),
            None => {
                let tasks = module.tasks().iter().map(|task| task.signature().clone()).collect();
                let (code, has_data) = (module.code(), !module.package().data.is_empty());
                let load = Load { module: digest, code: code.digest, tasks, has_data };
                self.send(&ToRank::Load(load), &code.wasm);
            }
        }
        self.modules.push_front(digest);
        if let Some(oldest) = self.modules.remove(MAX_MODULES) {
            self.send(&ToRank::Forget(oldest), &Bytes::new());
        }
        held.is_none()
    }

    pub(super) fn discard(&mut self, bundle: Digest) {
        self.modules.retain(|held| *held != bundle);
        self.send(&ToRank::Discard(bundle), &Bytes::new());
    }

    pub(super) fn flush(&mut self) {
        while let Some(chunk) = self.outbox.pop() {
            let _ = self.writer.send(chunk);
        }
    }
}

async fn fill(stream: &mut (impl AsyncRead + Unpin), inbox: &mut FrameReader) -> io::Result<()> {
    match stream.read_buf(inbox.space()?).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(()),
    }
}

async fn read_one<M: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    inbox: &mut FrameReader,
) -> io::Result<M> {
    loop {
        match inbox.next()? {
            Some((message, _)) => return Ok(message),
            None => fill(stream, inbox).await?,
        }
    }
}

async fn read_all(
    mut stream: impl AsyncRead + Unpin,
    mut inbox: FrameReader,
    rank_id: RankId,
    events: &Events,
) -> io::Result<()> {
    loop {
        let messages: Vec<_> =
            std::iter::from_fn(|| inbox.next().transpose()).collect::<io::Result<_>>()?;
        let _ = events.send(Event::Received(rank_id, messages));
        fill(&mut stream, &mut inbox).await?;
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
}
