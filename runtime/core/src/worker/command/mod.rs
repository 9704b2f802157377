//! A plain WASI command as one rank's part of a call.

mod console;
mod files;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::SharedRank;
use crate::module::COMMAND_TASK;
use crate::sandbox::{GuestCall, GuestOutcome, PlainCommand, Sink, Stdin};
use crate::task::console::{FromCommand, OutputKind};
use crate::task::options::Streams;
use crate::task::{Fault, TaskId, limits};
use crate::text::excerpt::Excerpt;
use crate::text::units;
use crate::value::seed;
use console::Line;
use files::OutputFile;

pub(crate) use console::Answers;

/// How long the other ranks may go on after one has exited with a failure. All often do that
/// together, and one of them has yet to say why.
const EXIT_GRACE: Duration = Duration::from_secs(1);
const ADVICE: &str = "have it written to a file, as `wasmpi map --stdout` does";

/// Where a running command's standard output goes.
pub(super) enum RunningCommand {
    Console(Arc<Line>),
    File(OutputFile),
    Result(Arc<Mutex<Vec<u8>>>),
    /// Where a task's goes, since this rank's result is not wanted.
    Printed,
}

/// What a rank is told of the command that it is to run.
pub(super) struct CommandOrder<'a> {
    pub(super) id: TaskId,
    pub(super) streams: Option<&'a Streams>,
    pub(super) seed: Option<u64>,
    pub(super) sends_result: bool,
}

impl RunningCommand {
    /// Opens the command's streams, and makes `call` a call of it.
    pub(super) fn start(
        order: CommandOrder,
        call: &mut GuestCall,
        shared: &SharedRank,
    ) -> Result<Self, Fault> {
        let words = words_of(call)?;
        call.seed = order.seed.map(|seed| seed::of_command(seed, &words));
        let is_first = call.place.rank == 0;
        let mut name = COMMAND_TASK;
        let mut stdin = Stdin::Empty;
        let mut running =
            if order.sends_result { Self::Result(Arc::default()) } else { Self::Printed };
        match order.streams {
            Some(Streams::Console { program }) => {
                let line = Line::open(order.id, call.place.rank, shared);
                if is_first {
                    stdin = Stdin::From(line.source());
                }
                (name, running) = (program, Self::Console(line));
            }
            Some(Streams::Files { stdin: input, stdout: output }) if is_first => {
                if let Some(path) = input {
                    stdin = Stdin::From(files::source(path.into(), &shared.stop)?);
                }
                if let Some(path) = output {
                    running = Self::File(OutputFile::create(path.into(), &shared.stop)?);
                }
            }
            _ => {}
        }
        let (stdout, stderr) = match &running {
            Self::Console(line) => {
                (Some(line.sink(OutputKind::Stdout)), Some(line.sink(OutputKind::Stderr)))
            }
            Self::File(file) => (Some(file.sink()), None),
            Self::Result(bytes) => (Some(collector(bytes.clone())), None),
            Self::Printed => (None, None),
        };
        let arguments = std::iter::once(name.to_owned()).chain(words).collect();
        call.command = Some(Box::new(PlainCommand { arguments, stdin, stdout, stderr }));
        Ok(running)
    }

    /// Makes the call's result of how the guest ended. It gives how long the other ranks may go on
    /// if that is a failure.
    pub(super) fn judge(&self, outcome: &mut GuestOutcome) -> Duration {
        let status = outcome.exit_status.map(|status| status as u8);
        if let (Self::Console(line), Some(status)) = (self, status) {
            line.tell(FromCommand::Exited(status), &[]);
        }
        let ended = match status {
            None => outcome.result.clone().map(drop),
            Some(0) => Ok(()),
            Some(status) => {
                let last = outcome.output.stderr.lines().rfind(|line| !line.trim().is_empty());
                let said = last.map(|line| format!(": {line:.500}")).unwrap_or_default();
                Err(Fault::Task(format!("the command exited with status {status}{said}")))
            }
        };
        outcome.result = ended.and_then(|()| self.result());
        if let (Self::Result(bytes), Err(_)) = (self, &outcome.result) {
            let mut printed = Excerpt::new(limits::OUTPUT_BYTES);
            printed.push(&bytes.lock());
            outcome.output.stdout = printed.text();
        }
        if status.is_some() { EXIT_GRACE } else { Duration::ZERO }
    }

    fn result(&self) -> Result<Vec<u8>, Fault> {
        let encoded = match self {
            Self::File(file) => postcard::to_stdvec(&file.finish()?),
            Self::Console(_) | Self::Printed => postcard::to_stdvec(""),
            Self::Result(bytes) => match str::from_utf8(&bytes.lock()) {
                Ok(text) => postcard::to_stdvec(text),
                Err(_) => {
                    return Err(Fault::Task(format!(
                        "the command's output is not UTF-8: {ADVICE}"
                    )));
                }
            },
        };
        Ok(encoded.expect("a result serialises"))
    }

    /// Gives an output file its name, once every rank has succeeded.
    pub(super) fn commit(self) -> Result<(), Fault> {
        if let Self::File(file) = self { file.commit() } else { Ok(()) }
    }
}

fn words_of(call: &GuestCall) -> Result<Vec<String>, Fault> {
    let refuse = |why: String| Err(Fault::BadInput(why.into()));
    if call.arguments.size() > limits::COMMAND_LINE_BYTES {
        let limit = units::size(limits::COMMAND_LINE_BYTES);
        return refuse(format!("a command's arguments may take at most {limit}: give it a file"));
    }
    let words: Vec<String> = postcard::from_bytes(&call.arguments.joined()).map_err(Fault::trap)?;
    match words.iter().find(|word| word.contains('\0')) {
        Some(word) => {
            refuse(format!("a command's argument cannot hold a NUL, as {word:.80?} does"))
        }
        None => Ok(words),
    }
}

fn collector(collected: Arc<Mutex<Vec<u8>>>) -> Sink {
    Arc::new(move |bytes, _| {
        let mut collected = collected.lock();
        if collected.len() + bytes.len() > limits::COMMAND_RESULT_BYTES {
            let limit = units::size(limits::COMMAND_RESULT_BYTES);
            return Err(Fault::Task(format!("the command's output is over {limit}: {ADVICE}")));
        }
        collected.extend_from_slice(bytes);
        Ok(())
    })
}
