//! Ranks as threads of the driver's process.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use tokio::sync::mpsc;

use crate::error::{Result, cannot_start};
use crate::os::machine;
use crate::wire::protocol::RankShare;
use crate::worker::{self, threads};

/// How long to wait for the ranks to end. A thread cannot be killed, so one that is still busy then
/// is left to finish.
const THREAD_EXIT_LIMIT: Duration = Duration::from_secs(2);

pub(super) struct Threads {
    streams: Vec<UnixStream>,
    /// A channel that closes when the last thread has ended.
    alive: mpsc::Receiver<()>,
}

impl Threads {
    pub(super) fn start(size: u32, share: RankShare) -> Result<Self> {
        // One more share is left for the driver, which runs a guest to learn its signatures.
        let address_space = machine::free_address_space().map(|bytes| bytes / (size as usize + 1));
        let (life, alive) = mpsc::channel(1);
        let start = |identity| {
            let (ours, theirs) = UnixStream::pair()?;
            let life = life.clone();
            worker::spawn_rank(move || {
                worker::serve(theirs, identity, address_space, share, || {});
                drop(life);
            })?;
            ours.set_nonblocking(true)?;
            Ok(ours)
        };
        let streams =
            threads::identities(size).map(start).collect::<io::Result<_>>().map_err(|error| {
                cannot_start(format_args!("cannot start {size} ranks as threads: {error}"))
            })?;
        Ok(Self { streams, alive })
    }

    pub(super) async fn accept(&mut self) -> Result<tokio::net::UnixStream, String> {
        match self.streams.pop() {
            Some(stream) => {
                stream.try_into().map_err(|error| format!("cannot use a socket: {error}"))
            }
            None => std::future::pending().await,
        }
    }

    pub(super) async fn end(mut self) {
        self.streams.clear();
        let _ = tokio::time::timeout(THREAD_EXIT_LIMIT, self.alive.recv()).await;
    }
}
