//! A rank's end of its connection, which either of its threads may use.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, send};
use serde::Serialize;

use crate::os::process::{NO_SIGPIPE, NO_WAIT_TO_SEND};
use crate::wire::frame::{self, FrameReader, FrameWriter};
use crate::wire::protocol::ToRank;

/// Whether a read or a write may block. The monitor's never do, or a stalled driver could keep a
/// guest running.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    Yes,
    No,
}

impl Wait {
    fn lock<T>(self, mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
        if self == Self::Yes { Some(mutex.lock()) } else { mutex.try_lock() }
    }
}

pub(super) struct Link {
    stream: UnixStream,
    incoming: Mutex<FrameReader>,
    outgoing: Mutex<FrameWriter>,
    /// The lock that is held across a write, so that `outgoing` need not be.
    writing: Mutex<()>,
}

pub(super) struct Reader<'a> {
    stream: &'a UnixStream,
    incoming: MutexGuard<'a, FrameReader>,
}

impl Link {
    pub(super) fn new(stream: UnixStream) -> Self {
        frame::grow_send_buffer(&stream);
        Self {
            stream,
            incoming: Mutex::default(),
            outgoing: Mutex::default(),
            writing: Mutex::default(),
        }
    }

    /// Queues a message for the next [`flush`](Self::flush).
    pub(super) fn send(&self, message: &impl Serialize, payload: &Bytes) {
        self.outgoing.lock().push(message, payload);
    }

    pub(super) fn has_sent_all(&self) -> bool {
        self.outgoing.lock().is_empty()
    }

    /// Writes the queued messages. A broken connection is left for the reader to find.
    pub(super) fn flush(&self, wait: Wait) {
        let Some(_writing) = wait.lock(&self.writing) else { return };
        let flags = if wait == Wait::Yes { SendFlags::empty() } else { NO_WAIT_TO_SEND };
        loop {
            let Some(chunk) = self.outgoing.lock().pop() else { return };
            match send(&self.stream, &chunk, flags | NO_SIGPIPE) {
                Ok(sent) => self.outgoing.lock().unpop(chunk.slice(sent..)),
                Err(Errno::INTR) => self.outgoing.lock().unpop(chunk),
                Err(Errno::AGAIN) => return self.outgoing.lock().unpop(chunk),
                Err(_) => {}
            }
        }
    }

    pub(super) fn reader(&self, wait: Wait) -> Option<Reader<'_>> {
        Some(Reader { stream: &self.stream, incoming: wait.lock(&self.incoming)? })
    }

    /// Sleeps until there is something to read, or for at most `limit`.
    pub(super) fn wait_readable(&self, limit: Duration) {
        let _ =
            poll(&mut [PollFd::new(&self.stream, PollFlags::IN)], limit.try_into().ok().as_ref());
    }
}

impl Reader<'_> {
    /// Reads once. An error means that the driver has gone.
    pub(super) fn read(
        &mut self,
        wait: Wait,
        mut accept: impl FnMut(ToRank, Bytes),
    ) -> io::Result<()> {
        let flags = if wait == Wait::Yes { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
        self.incoming.fill(self.stream, flags)?;
        for frame in self.incoming.frames() {
            let (message, payload) = frame?;
            accept(message, payload);
        }
        Ok(())
    }
}
