//! A child of our own program that answers requests, for work that can be stopped only by killing it.

#![expect(
    unsafe_code,
    reason = "a child replaces its stdin, and leaves without running exit handlers"
)]

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command, ExitStatus};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustix::io::Errno;
use rustix::net::send;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::frame::{FrameReader, FrameWriter};
use crate::os::process::{NO_SIGPIPE, own_program, wait_for_hangup};
use crate::task::Stop;

/// The time between looks at the stop flag. A signal cuts it short.
const STOP_POLL: Duration = Duration::from_millis(5);

static IS_OURS: OnceLock<()> = OnceLock::new();
static DELEGATE: OnceLock<PathBuf> = OnceLock::new();

/// Has this `wasmpi` command run every guest from now on, for a process whose signal handlers are
/// not ours to rely on. Our other programs are then looked for beside it.
pub fn delegate_to(command: PathBuf) {
    DELEGATE.get_or_init(|| command);
}

/// The command that runs guests for this process, unless that runs them itself.
pub(crate) fn delegate() -> Option<&'static PathBuf> {
    DELEGATE.get()
}

/// Finds one of our programs: beside the delegate or the running program, or else on `PATH`.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let own = delegate().cloned().or_else(|| std::env::current_exe().ok());
    let beside = own.and_then(|own| which::which(own.with_file_name(name)).ok());
    beside.or_else(|| which::which(name).ok())
}

/// Says that the running program can be its own child, as a user's program cannot.
pub(crate) fn use_this_program() {
    IS_OURS.get_or_init(|| ());
}

pub(crate) fn is_this_program() -> bool {
    IS_OURS.get().is_some()
}

/// The `wasmpi` command, by a path that also holds in other processes.
pub(crate) fn command_path() -> Option<PathBuf> {
    if is_this_program() { std::env::current_exe().ok() } else { find_program("wasmpi") }
}

/// A child process that answers requests. Dropping this kills it.
pub(crate) struct Child {
    process: Option<process::Child>,
    stream: UnixStream,
    incoming: FrameReader,
}

impl Child {
    /// Starts a child with `mode` as its first argument.
    pub(crate) fn start(mode: &str, prepare: impl FnOnce(&mut Command)) -> io::Result<Self> {
        let own = is_this_program().then(own_program).transpose()?;
        let program = own.or_else(|| find_program("wasmpi")).ok_or_else(|| {
            io::Error::other("the `wasmpi` command is neither beside this program nor on PATH")
        })?;
        let (stream, theirs) = UnixStream::pair()?;
        stream.set_read_timeout(Some(STOP_POLL))?;
        stream.set_write_timeout(Some(STOP_POLL))?;
        let mut command = Command::new(program);
        command.arg0("wasmpi").arg(mode).stdin(OwnedFd::from(theirs)).stdout(io::stderr());
        prepare(command.env_remove(crate::wire::tls::KEYS_VARIABLE));
        Ok(Self { process: Some(command.spawn()?), stream, incoming: FrameReader::default() })
    }

    /// Sends a request and waits for the reply, or gives up on a stop. After an error the child
    /// must be dropped.
    pub(crate) fn ask<Reply: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        payload: &Bytes,
        stop: &Stop,
    ) -> io::Result<(Reply, Bytes)> {
        self.ask_while(request, payload, stop, || {})
    }

    /// Does what [`ask`](Self::ask) does, and calls `meanwhile` every few milliseconds.
    pub(crate) fn ask_while<Reply: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        payload: &Bytes,
        stop: &Stop,
        mut meanwhile: impl FnMut(),
    ) -> io::Result<(Reply, Bytes)> {
        let mut outgoing = FrameWriter::default();
        outgoing.push(request, payload);
        let mut last = Instant::now();
        let mut go_on = || {
            if last.elapsed() >= STOP_POLL {
                last = Instant::now();
                meanwhile();
                // A process that it has forked may hold its end open. What it has sent can still be read.
                if self
                    .process
                    .as_mut()
                    .is_some_and(|child| matches!(child.try_wait(), Ok(Some(_))))
                {
                    self.stream.shutdown(Shutdown::Both)?;
                }
            }
            stop.check().map_err(io::Error::other)
        };
        while let Some(chunk) = outgoing.pop() {
            go_on()?;
            match send(&self.stream, &chunk, NO_SIGPIPE) {
                Ok(written) => outgoing.unpop(chunk.slice(written..)),
                Err(Errno::AGAIN | Errno::INTR) => outgoing.unpop(chunk),
                Err(error) => return Err(error.into()),
            }
        }
        self.incoming.read(&self.stream, go_on)
    }

    /// Kills the child, and gives how it ended.
    pub(crate) fn kill(&mut self) -> Option<ExitStatus> {
        self.process.as_mut().and_then(|process| process.kill().and_then(|()| process.wait()).ok())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        let _ = process.kill();
        // The next task should find what it held free, but a wedged GPU driver must not hold the rank.
        let (reaped, wait) = std::sync::mpsc::channel();
        let _ = std::thread::Builder::new().spawn(move || reaped.send(process.wait()));
        let _ = wait.recv_timeout(Duration::from_secs(5));
    }
}

/// A child's end of the connection, which is its standard input.
pub(crate) struct Parent {
    stream: UnixStream,
    incoming: FrameReader,
}

impl Parent {
    /// Connects to the parent. From now on this process ends with it, whatever this thread is
    /// doing.
    pub(crate) fn connect() -> io::Result<Self> {
        let stream = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        // Native code, and programs that it starts, must not read requests as their input.
        let nothing = std::fs::File::open("/dev/null")?;
        // SAFETY: descriptor 0 stays open, and nothing else here reads it.
        unsafe { libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO) };
        let watched = stream.try_clone()?;
        std::thread::Builder::new().spawn(move || {
            wait_for_hangup(watched);
            // SAFETY: `_exit` is always safe. It skips handlers that could wait for a GPU kernel.
            unsafe { libc::_exit(0) }
        })?;
        Ok(Self { stream, incoming: FrameReader::default() })
    }

    /// Waits for the next request, or gives `None` once the parent has hung up.
    pub(crate) fn request<T: DeserializeOwned>(&mut self) -> io::Result<Option<(T, Bytes)>> {
        match self.incoming.read(&self.stream, || Ok(())) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            request => request.map(Some),
        }
    }

    pub(crate) fn reply(&mut self, reply: &impl Serialize, payload: &Bytes) -> io::Result<()> {
        let mut outgoing = FrameWriter::default();
        outgoing.push(reply, payload);
        std::iter::from_fn(|| outgoing.pop()).try_for_each(|chunk| self.stream.write_all(&chunk))
    }
}
