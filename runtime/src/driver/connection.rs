//! The driver's end of a rank's connection.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use super::supervisor::WorldEvent;
use super::{Event, Events, Sender};
use crate::cluster::Stream;
use crate::digest::Digest;
use crate::frame::{Inbox, Outbox};
use crate::module::Module;
use crate::protocol::{Greeting, Hello, ToRank, VERSION, wrong_version};

/// How many modules a rank keeps. Each holds compiled code and a descriptor.
const MAX_MODULES: usize = 32;

/// A connection whose rank has said who it is.
pub(super) struct Greeted {
    pub(super) hello: Hello,
    stream: Stream,
    inbox: Inbox,
}

impl Greeted {
    /// None for a connection that says nothing, as a worker's does if it reaches us by two routes.
    pub(super) async fn listen(mut stream: Stream) -> Option<Result<Self, String>> {
        let mut inbox = Inbox::default();
        let version: String = read_one(&mut stream.reader, &mut inbox).await.ok()?;
        if version != VERSION {
            return Some(Err(wrong_version(&version)));
        }
        let greeting: Greeting = read_one(&mut stream.reader, &mut inbox).await.ok()?;
        Some(greeting.map(|hello| Self { hello, stream, inbox }))
    }
}

/// Dropping it hangs up.
pub(super) struct Connection {
    outbox: Outbox,
    writer: mpsc::UnboundedSender<Bytes>,
    /// What the rank holds, the most recently used first.
    modules: VecDeque<Digest>,
    process: Option<i32>,
    reader: AbortHandle,
    _pumps: JoinSet<()>,
}

impl Connection {
    pub(super) fn open(
        Greeted { stream, inbox, .. }: Greeted,
        sender: Sender,
        events: Events,
    ) -> Self {
        let Stream { reader: from_rank, writer: to_rank, process } = stream;
        let (writer, chunks) = mpsc::unbounded_channel();
        let mut pumps = JoinSet::new();
        pumps.spawn(write_all(to_rank, chunks));
        let reader = pumps.spawn(async move {
            let _ = read_all(from_rank, inbox, sender, &events).await;
            let _ = events.send(Event::World(WorldEvent::HungUp(sender)));
        });
        Self {
            outbox: Outbox::default(),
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

    /// Sends a module unless the rank has it.
    pub(super) fn provide(&mut self, module: &Module) {
        let digest = module.digest();
        match self.modules.iter().position(|held| *held == digest) {
            Some(0) => return,
            Some(position) => _ = self.modules.remove(position),
            None => {
                let tasks = module.tasks().iter().map(|task| task.name().to_owned()).collect();
                self.send(&ToRank::Load { module: digest, tasks }, module.wasm());
            }
        }
        self.modules.push_front(digest);
        if let Some(oldest) = self.modules.remove(MAX_MODULES) {
            self.send(&ToRank::Forget(oldest), &Bytes::new());
        }
    }

    pub(super) fn flush(&mut self) {
        while let Some(chunk) = self.outbox.pop() {
            let _ = self.writer.send(chunk);
        }
    }
}

async fn fill(stream: &mut (impl AsyncRead + Unpin), inbox: &mut Inbox) -> io::Result<()> {
    match stream.read_buf(inbox.space()?).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(()),
    }
}

async fn read_one<M: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    inbox: &mut Inbox,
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
    mut inbox: Inbox,
    sender: Sender,
    events: &Events,
) -> io::Result<()> {
    loop {
        let messages: Vec<_> =
            std::iter::from_fn(|| inbox.next().transpose()).collect::<io::Result<_>>()?;
        let _ = events.send(Event::Received(sender, messages));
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
