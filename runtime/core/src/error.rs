//! What can go wrong, as callers see it.

use std::fmt;
use std::time::Duration;

use crate::task::{Fault, Lack, limits};
use crate::text::message::{Mention, Message, message};
use crate::text::units;

/// A result whose error is wasmpi's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a task failed or a pool did not start.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Error {
    /// The task returned `Err`.
    #[non_exhaustive]
    Task {
        /// The error's text.
        message: String,
        /// The rank at fault, if the task had several.
        rank: Option<u32>,
    },
    /// The task panicked.
    #[non_exhaustive]
    Panic {
        /// The panic's message.
        message: String,
        /// `file:line:column` in the guest's source.
        location: String,
        /// Function names, innermost first. In a module with line tables, ` at file:line` follows each.
        backtrace: Vec<String>,
        /// The rank at fault, if the task had several.
        rank: Option<u32>,
    },
    /// The task did something that WebAssembly or the guest ABI forbids, or called `exit`.
    #[non_exhaustive]
    Trap {
        /// What it did.
        message: String,
        /// Function names, innermost first. In a module with line tables, ` at file:line` follows each.
        backtrace: Vec<String>,
        /// The rank at fault, if the task had several.
        rank: Option<u32>,
    },
    /// The task ran past its time limit and was stopped.
    #[non_exhaustive]
    Timeout {
        /// The limit.
        limit: Duration,
        /// Where it was, in the form of a panic's backtrace.
        backtrace: Vec<String>,
        /// If the task had several ranks, one that was not waiting for the others.
        rank: Option<u32>,
    },
    /// The task was cancelled, or its executor was dropped.
    Cancelled,
    /// The task asked for more memory than its cap.
    #[non_exhaustive]
    OutOfMemory {
        /// The cap in bytes.
        limit: u64,
        /// The rank at fault, if the task had several.
        rank: Option<u32>,
    },
    /// The task's ranks disagreed, deadlocked or misused `comm`.
    #[non_exhaustive]
    Comm {
        /// Which ranks were doing what.
        message: String,
    },
    /// A CUDA call failed, or the task used a GPU that it was not granted.
    #[non_exhaustive]
    Gpu {
        /// Which call, and why.
        message: String,
        #[doc(hidden)]
        wording: Wording,
        /// The rank at fault, if the task had several.
        rank: Option<u32>,
    },
    /// A future among the task's arguments failed, so it did not run.
    #[non_exhaustive]
    Dependency {
        /// The argument, and the task that was to give it.
        input: String,
        /// The failure at the start of the chain.
        cause: Box<Error>,
    },
    /// The process that held the task died, more often than `retries` allows.
    #[non_exhaustive]
    WorkerLost {
        /// Which one, and what is known of why.
        message: String,
        #[doc(hidden)]
        wording: Wording,
    },
    /// The module, the task's name, an argument, the result's type or an option is wrong.
    #[non_exhaustive]
    BadInput {
        /// What to change.
        message: String,
        #[doc(hidden)]
        wording: Wording,
    },
    /// The result cache could not be read, or had no room for this task's result.
    #[non_exhaustive]
    Cache {
        /// Which folder, and why.
        message: String,
    },
    /// The pool could not be started, or no node could take a bundle's data.
    #[non_exhaustive]
    Start {
        /// Why, with what the launcher printed.
        message: String,
        #[doc(hidden)]
        wording: Wording,
    },
}

/// An error's message with the options that it mentions as data, or `None` if it mentions none.
/// It is opaque, so that the library's callers cannot use it, and `{:?}` shows it as `_`.
#[derive(Clone, PartialEq)]
pub struct Wording(Option<Message>);

impl Wording {
    /// The wording of `text`, which is the public field beside it and so may have been changed.
    fn of(&self, text: &str) -> Message {
        self.0.clone().filter(|message| message.in_rust() == text).unwrap_or_else(|| text.into())
    }
}

impl fmt::Debug for Wording {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("_")
    }
}

impl Error {
    /// The name that the command prints for this kind of error, such as `out_of_memory`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Task { .. } => "task",
            Self::Panic { .. } => "panic",
            Self::Trap { .. } => "trap",
            Self::Timeout { .. } => "timeout",
            Self::Cancelled => "cancelled",
            Self::OutOfMemory { .. } => "out_of_memory",
            Self::Comm { .. } => "comm",
            Self::Gpu { .. } => "gpu",
            Self::Dependency { .. } => "dependency",
            Self::WorkerLost { .. } => "worker_lost",
            Self::BadInput { .. } => "bad_input",
            Self::Cache { .. } => "cache",
            Self::Start { .. } => "start",
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&describe(self).in_rust())
    }
}

impl std::error::Error for Error {}

// What follows are free functions, since a public method would become part of the library.

/// The rank at fault, if an error's task had several.
pub fn rank(error: &Error) -> Option<u32> {
    match error {
        Error::Task { rank, .. }
        | Error::Panic { rank, .. }
        | Error::Trap { rank, .. }
        | Error::Gpu { rank, .. }
        | Error::Timeout { rank, .. }
        | Error::OutOfMemory { rank, .. } => *rank,
        _ => None,
    }
}

/// An error's whole text, for a front end to spell.
pub fn describe(error: &Error) -> Message {
    let frames = |backtrace: &[String]| -> String {
        backtrace.iter().map(|function| format!("\n    in {function}")).collect()
    };
    let text = match error {
        Error::Task { message, .. } | Error::Comm { message } | Error::Cache { message } => {
            message.into()
        }
        Error::Gpu { message, wording, .. }
        | Error::WorkerLost { message, wording }
        | Error::BadInput { message, wording }
        | Error::Start { message, wording } => wording.of(message),
        Error::Panic { message, location, backtrace, .. } => {
            format!("panicked at {location}: {message}{}", frames(backtrace)).into()
        }
        Error::Trap { message, backtrace, .. } => message![message, frames(backtrace)],
        Error::Timeout { limit, backtrace, .. } => {
            message![
                "stopped at its time limit of ",
                humantime::format_duration(*limit),
                frames(backtrace)
            ]
        }
        Error::Cancelled => "the task was cancelled".into(),
        Error::OutOfMemory { limit, .. } => {
            let remedy = match *limit as usize {
                limits::MEMORY_BYTES => ", which is all that WebAssembly can address".into(),
                _ => message!["; raise it with ", Mention::Memory(None)],
            };
            message!["needs more than its memory cap of ", units::size(*limit as usize), remedy]
        }
        Error::Dependency { input, cause } => message![
            format_args!("its input {input} failed because of error[{}]: ", cause.kind()),
            describe(cause)
        ],
    };
    match rank(error) {
        Some(rank) => message![format_args!("rank {rank}: "), text],
        None => text,
    }
}

/// An [`Error::BadInput`].
pub fn bad_input(message: impl Into<Message>) -> Error {
    let (message, wording) = text_and_wording(message.into());
    Error::BadInput { message, wording }
}

/// An [`Error::Start`].
pub fn cannot_start(message: impl Into<Message>) -> Error {
    let (message, wording) = text_and_wording(message.into());
    Error::Start { message, wording }
}

pub(crate) fn worker_lost(message: impl Into<Message>) -> Error {
    let (message, wording) = text_and_wording(message.into());
    Error::WorkerLost { message, wording }
}

pub(crate) fn no_thread(error: &std::io::Error) -> Error {
    cannot_start(format_args!("cannot start a thread: {error}"))
}

/// The error of a call whose argument `input` has failed with `error`.
pub(crate) fn failed_dependency(input: String, error: &Error) -> Error {
    let cause = match error {
        Error::Dependency { cause, .. } => cause.clone(),
        error => Box::new(error.clone()),
    };
    Error::Dependency { input, cause }
}

/// The error for what a rank has reported. `rank` is `None` unless the task had several.
pub(crate) fn from_fault(fault: Fault, rank: Option<u32>) -> Error {
    match fault {
        Fault::Task(message) => Error::Task { message, rank },
        Fault::Unfit(Lack::Plugin, why) => Error::Task { message: why.in_rust(), rank },
        Fault::Panic { message, location, backtrace } => {
            Error::Panic { message, location, backtrace, rank }
        }
        Fault::Trap { message, backtrace } => Error::Trap { message, backtrace, rank },
        Fault::Timeout { limit, backtrace } => Error::Timeout { limit, backtrace, rank },
        Fault::Cancelled => Error::Cancelled,
        Fault::OutOfMemory { limit } => Error::OutOfMemory { limit, rank },
        Fault::Gpu(why) | Fault::Unfit(Lack::Gpu, why) => {
            let (message, wording) = text_and_wording(why);
            Error::Gpu { message, wording, rank }
        }
        Fault::Comm(message) => Error::Comm { message },
        Fault::Unfit(Lack::Data, why) => cannot_start(why),
        Fault::BadInput(why)
        | Fault::Unfit(Lack::AddressSpace | Lack::Compiler | Lack::Folder, why) => bad_input(why),
    }
}

fn text_and_wording(message: Message) -> (String, Wording) {
    (message.in_rust(), Wording(Some(message).filter(Message::mentions_options)))
}
