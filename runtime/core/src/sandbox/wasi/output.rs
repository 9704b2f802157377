//! A guest's stdout and stderr: any amount is accepted, and the start and the end are kept.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::sandbox::GuestCall;
use crate::sandbox::live_output::LiveOutput;
use crate::task::console::OutputKind;
use crate::task::{Fault, Stop, limits};
use crate::text::excerpt::Excerpt;

/// A function that takes output as it is written, so that none is kept. It must give up on a stop.
pub type Sink = Arc<dyn Fn(&[u8], &Stop) -> Result<(), Fault> + Send + Sync>;

#[derive(Clone)]
pub(in crate::sandbox) struct Capture {
    stream: OutputKind,
    sink: Option<Sink>,
    live_output: Option<Arc<LiveOutput>>,
    kept: Arc<Mutex<Excerpt>>,
    stop: Arc<Stop>,
}

impl Capture {
    pub(in crate::sandbox) fn new(stream: OutputKind, call: &GuestCall, stop: &Arc<Stop>) -> Self {
        Self {
            stream,
            sink: call.command.as_ref().and_then(|command| match stream {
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
        self.keep(bytes)
    }

    pub(super) fn keep(&self, bytes: &[u8]) -> Result<(), Fault> {
        if let Some(sink) = &self.sink {
            return sink(bytes, &self.stop);
        }
        self.kept.lock().push(bytes);
        if let Some(live_output) = &self.live_output {
            live_output.push(self.stream, bytes);
        }
        Ok(())
    }

    pub(in crate::sandbox) fn text(&self) -> String {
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
