//! A guest's stdout and stderr: any amount is accepted, and the start and the end are kept.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::GuestCall;
use super::live_output::{LiveOutput, OutputKind};
use crate::excerpt::Excerpt;
use crate::fault::Fault;
use crate::limits;
use crate::stop::Stop;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Output {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    /// Those of stdout, and then those of stderr.
    pub(crate) fn lines(&self) -> impl Iterator<Item = &str> {
        self.stdout.lines().chain(self.stderr.lines())
    }

    pub(crate) fn len(&self) -> usize {
        self.stdout.len() + self.stderr.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds another rank's, up to a bound for the whole task.
    pub(crate) fn append(&mut self, other: &Self) {
        for (ours, theirs) in [(&mut self.stdout, &other.stdout), (&mut self.stderr, &other.stderr)]
        {
            if !theirs.is_empty() {
                let mut both = Excerpt::new(4 * limits::OUTPUT_BYTES);
                let gap = if ours.is_empty() || ours.ends_with('\n') { "" } else { "\n" };
                [ours.as_str(), gap, theirs]
                    .into_iter()
                    .for_each(|text| both.push(text.as_bytes()));
                *ours = both.text();
            }
        }
    }
}

/// Takes output as it is written, so that none is kept. It must give up on a stop.
pub(crate) type Sink = Arc<dyn Fn(&[u8], &Stop) -> Result<(), Fault> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Capture {
    stream: OutputKind,
    sink: Option<Sink>,
    live_output: Option<Arc<LiveOutput>>,
    kept: Arc<Mutex<Excerpt>>,
    stop: Arc<Stop>,
}

impl Capture {
    pub(super) fn new(stream: OutputKind, call: &GuestCall, stop: &Arc<Stop>) -> Self {
        Self {
            stream,
            sink: call.command.as_ref().map(|command| match stream {
                OutputKind::Stdout => command.stdout.clone(),
                OutputKind::Stderr => command.stderr.clone(),
            }),
            live_output: call.live_output.clone(),
            kept: Arc::new(Mutex::new(Excerpt::new(limits::OUTPUT_BYTES))),
            stop: stop.clone(),
        }
    }

    fn take(&self, bytes: &[u8]) -> Result<(), Fault> {
        // One write of gigabytes arrives here in pieces, without returning to the guest.
        self.stop.check()?;
        match &self.sink {
            Some(sink) => sink(bytes, &self.stop)?,
            None => self.kept.lock().push(bytes),
        }
        self.live_output.iter().for_each(|live_output| live_output.push(self.stream, bytes));
        Ok(())
    }

    pub(super) fn text(&self) -> String {
        self.kept.lock().text()
    }
}

impl IsTerminal for Capture {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Capture {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for Capture {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.take(&bytes).map_err(|fault| StreamError::Trap(fault.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(limits::OUTPUT_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Capture {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Capture {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.take(bytes).map(|()| bytes.len()).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
