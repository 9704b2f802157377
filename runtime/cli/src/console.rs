//! This process's standard streams, as those of a command that runs on a pool.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use wasmpi_core::driver::CallHandle;
use wasmpi_core::task::console::{self, FromCommand, OutputKind, ToCommand};
use wasmpi_core::text::units::KIB;

use crate::terminal;

/// How long the start of a line waits for its end, where a person watches or one rank writes. In a
/// file, the lines of several ranks must not mix however long a rank pauses.
const LINE_PATIENCE: Duration = Duration::from_millis(200);
/// The size past which a line is written without its end.
const LONGEST_LINE: usize = 1024 * KIB;
const INPUT_BYTES: usize = 256 * KIB;

enum Event {
    News(u32, FromCommand, Bytes),
    Ended,
}

struct Alarm(Sender<Event>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(Event::Ended);
    }
}

/// What one rank has written to one stream, and that has not been passed on.
#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    /// The start of a character, for a terminal.
    unfinished: Vec<u8>,
}

pub(crate) struct Console {
    sender: Sender<Event>,
    events: Receiver<Event>,
    /// By rank, and then by whether it is stderr.
    held: BTreeMap<(u32, bool), Held>,
    /// The streams that hold the start of a line, each with the time at which that is to be written.
    due: BTreeMap<(u32, bool), Instant>,
    /// Whether the start of a line is ever due: for stdout, and for stderr.
    shows_starts: [bool; 2],
    /// For each rank, the weight of what it has not been told is shown.
    unanswered: BTreeMap<u32, u32>,
    /// The thread that reads stdin, which is started when the command first does.
    reader: Option<Sender<()>>,
    /// The status of each rank that has called `exit`.
    pub(crate) statuses: BTreeMap<u32, u8>,
}

impl Console {
    pub(crate) fn new(ranks: u32) -> Self {
        let (sender, events) = mpsc::channel();
        Self {
            sender,
            events,
            held: BTreeMap::new(),
            due: BTreeMap::new(),
            shows_starts: [io::stdout().is_terminal(), io::stderr().is_terminal()]
                .map(|is_terminal| is_terminal || ranks == 1),
            unanswered: BTreeMap::new(),
            reader: None,
            statuses: BTreeMap::new(),
        }
    }

    /// The end that goes among the call's options.
    pub(crate) fn listener(&self) -> console::Console {
        let sender = self.sender.clone();
        Arc::new(move |rank, news, bytes| _ = sender.send(Event::News(rank, news, bytes)))
    }

    /// Serves the command until it has ended, or until output cannot be written.
    pub(crate) fn serve(&mut self, call: &CallHandle) -> io::Result<()> {
        let waker = Waker::from(Arc::new(Alarm(self.sender.clone())));
        if call.poll(&mut Context::from_waker(&waker)).is_ready() {
            waker.wake();
        }
        loop {
            let patience =
                self.due.values().min().map_or(Duration::MAX, |due| *due - Instant::now());
            match self.events.recv_timeout(patience) {
                Ok(Event::News(rank, FromCommand::Wrote(stream), bytes)) => {
                    self.take(rank, stream, &bytes)?;
                    self.acknowledge(call, rank, &bytes);
                }
                Ok(Event::News(_, FromCommand::Reads, _)) => {
                    self.write_start((0, false))?;
                    self.write_start((0, true))?;
                    self.read_more(call)?;
                }
                Ok(Event::News(rank, FromCommand::Exited(status), _)) => {
                    self.statuses.insert(rank, status);
                }
                Err(RecvTimeoutError::Timeout) => {
                    let due = self.due.iter().filter(|(_, due)| **due <= Instant::now());
                    let due: Vec<_> = due.map(|(stream, _)| *stream).collect();
                    due.into_iter().try_for_each(|stream| self.write_start(stream))?;
                }
                Ok(Event::Ended) | Err(RecvTimeoutError::Disconnected) => {
                    let all: Vec<_> = self.held.keys().copied().collect();
                    return all.into_iter().try_for_each(|stream| self.write_start(stream));
                }
            }
        }
    }

    /// Writes the lines that these bytes end, and holds the rest.
    fn take(&mut self, rank: u32, stream: OutputKind, bytes: &[u8]) -> io::Result<()> {
        let is_stderr = matches!(stream, OutputKind::Stderr);
        let held = self.held.entry((rank, is_stderr)).or_default();
        let lines = memchr::memrchr(b'\n', bytes).map(|last| held.bytes.len() + last + 1);
        held.bytes.extend_from_slice(bytes);
        let all = Some(held.bytes.len()).filter(|len| *len > LONGEST_LINE);
        if let Some(len) = all.or(lines) {
            held.write(len, is_stderr)?;
            self.due.remove(&(rank, is_stderr));
        }
        if !held.bytes.is_empty() && self.shows_starts[usize::from(is_stderr)] {
            self.due.entry((rank, is_stderr)).or_insert_with(|| Instant::now() + LINE_PATIENCE);
        }
        Ok(())
    }

    /// Writes the start of a line that a stream holds.
    fn write_start(&mut self, stream: (u32, bool)) -> io::Result<()> {
        self.due.remove(&stream);
        let held = self.held.entry(stream).or_default();
        held.write(held.bytes.len(), stream.1)
    }

    fn acknowledge(&mut self, call: &CallHandle, rank: u32, bytes: &[u8]) {
        let weight = self.unanswered.entry(rank).or_default();
        *weight += console::weight(bytes);
        if *weight >= console::WINDOW_BYTES / 4 {
            call.answer(rank, ToCommand::Shown(std::mem::take(weight)), Bytes::new());
        }
    }

    fn read_more(&mut self, call: &CallHandle) -> io::Result<()> {
        let reader = match self.reader.take() {
            Some(reader) => reader,
            None => spawn_reader(call.clone())?,
        };
        let _ = self.reader.insert(reader).send(());
        Ok(())
    }
}

impl Held {
    /// Writes its first bytes: escaped for a terminal, and otherwise exactly.
    fn write(&mut self, len: usize, is_stderr: bool) -> io::Result<()> {
        fn to(
            mut out: impl Write + IsTerminal,
            bytes: &[u8],
            unfinished: &mut Vec<u8>,
        ) -> io::Result<()> {
            let text =
                out.is_terminal().then(|| terminal::escape_controls_in_piece(unfinished, bytes));
            out.write_all(text.as_ref().map_or(bytes, String::as_bytes)).and_then(|()| out.flush())
        }
        let Self { bytes, unfinished } = self;
        match (bytes.drain(..len).as_slice(), is_stderr) {
            ([], _) => Ok(()),
            (bytes, true) => to(io::stderr(), bytes, unfinished),
            (bytes, false) => to(io::stdout(), bytes, unfinished),
        }
    }
}

/// Starts the thread that answers each request with more of stdin. It is not joined, since it may
/// be waiting when the command ends.
fn spawn_reader(call: CallHandle) -> io::Result<Sender<()>> {
    let (sender, requests) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; INPUT_BYTES];
        for () in requests {
            match io::stdin().read(&mut buffer) {
                Ok(len) => call.answer(0, ToCommand::Input, Bytes::copy_from_slice(&buffer[..len])),
                Err(error) => {
                    terminal::note(format_args!("error: cannot read stdin: {error}"));
                    call.cancel();
                }
            }
        }
    })?;
    Ok(sender)
}
