//! A plain command's standard input.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncRead;
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::cli::{IsTerminal, StdinStream};
use wasmtime_wasi::p2::{InputStream, Pollable, StreamError, StreamResult};

use crate::task::Fault;

/// A function that waits for more input, and gives none at its end. It must give up on a stop.
pub type Source = Arc<dyn Fn() -> Result<Bytes, Fault> + Send + Sync>;

/// What a plain command reads.
pub enum Stdin {
    /// Nothing.
    Empty,
    /// This process's own standard input.
    Inherited,
    /// What a function gives.
    From(Source),
}

impl Stdin {
    pub(super) fn attach(&self, builder: &mut WasiCtxBuilder) {
        match self {
            Self::Empty => {}
            Self::Inherited => _ = builder.inherit_stdin(),
            Self::From(source) => {
                builder.stdin(Feed { source: source.clone(), unread: Arc::default() });
            }
        }
    }
}

#[derive(Clone)]
struct Feed {
    source: Source,
    unread: Arc<Mutex<Bytes>>,
}

impl IsTerminal for Feed {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdinStream for Feed {
    fn p2_stream(&self) -> Box<dyn InputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncRead + Send + Sync> {
        unreachable!("WASI preview 1 reads through `p2_stream`")
    }
}

impl InputStream for Feed {
    fn read(&mut self, wanted: usize) -> StreamResult<Bytes> {
        let mut unread = self.unread.lock();
        if unread.is_empty() && wanted > 0 {
            *unread = (self.source)().map_err(|fault| StreamError::Trap(fault.into()))?;
            if unread.is_empty() {
                return Err(StreamError::Closed);
            }
        }
        let len = wanted.min(unread.len());
        Ok(unread.split_to(len))
    }
}

/// Like a file it is always ready, and a read waits.
#[wasmtime_wasi::async_trait]
impl Pollable for Feed {
    async fn ready(&mut self) {}
}
