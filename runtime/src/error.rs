//! What can go wrong, as callers see it.

use std::fmt;
use std::time::Duration;

use crate::task::{Fault, Lack, limits};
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
    },
    /// The module, the task's name, an argument, the result's type or an option is wrong.
    #[non_exhaustive]
    BadInput {
        /// What to change.
        message: String,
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
    },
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

    pub(crate) fn bad_input(message: impl fmt::Display) -> Self {
        Self::BadInput { message: message.to_string() }
    }

    pub(crate) fn start(message: impl fmt::Display) -> Self {
        Self::Start { message: message.to_string() }
    }

    pub(crate) fn no_thread(error: &std::io::Error) -> Self {
        Self::start(format_args!("cannot start a thread: {error}"))
    }

    pub(crate) fn dependency(input: String, error: &Self) -> Self {
        let cause = match error {
            Self::Dependency { cause, .. } => cause.clone(),
            error => Box::new(error.clone()),
        };
        Self::Dependency { input, cause }
    }

    pub(crate) fn from_fault(fault: Fault, rank: Option<u32>) -> Self {
        match fault {
            Fault::Task(message) | Fault::Unfit(Lack::Plugin, message) => {
                Self::Task { message, rank }
            }
            Fault::Panic { message, location, backtrace } => {
                Self::Panic { message, location, backtrace, rank }
            }
            Fault::Trap { message, backtrace } => Self::Trap { message, backtrace, rank },
            Fault::Timeout(limit) => Self::Timeout { limit, rank },
            Fault::Cancelled => Self::Cancelled,
            Fault::OutOfMemory { limit } => Self::OutOfMemory { limit, rank },
            Fault::Gpu(message) | Fault::Unfit(Lack::Gpu, message) => Self::Gpu { message, rank },
            Fault::Comm(message) => Self::Comm { message },
            Fault::Unfit(Lack::Data, message) => Self::Start { message },
            Fault::BadInput(message)
            | Fault::Unfit(Lack::AddressSpace | Lack::Compiler | Lack::Folder, message) => {
                Self::BadInput { message }
            }
        }
    }

    fn rank(&self) -> Option<u32> {
        match self {
            Self::Task { rank, .. }
            | Self::Panic { rank, .. }
            | Self::Trap { rank, .. }
            | Self::Gpu { rank, .. }
            | Self::Timeout { rank, .. }
            | Self::OutOfMemory { rank, .. } => *rank,
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(rank) = self.rank() {
            write!(f, "rank {rank}: ")?;
        }
        match self {
            Self::Task { message, .. }
            | Self::Comm { message }
            | Self::Gpu { message, .. }
            | Self::WorkerLost { message }
            | Self::BadInput { message }
            | Self::Cache { message }
            | Self::Start { message } => f.write_str(message),
            Self::Panic { message, location, backtrace, .. } => {
                write!(f, "panicked at {location}: {message}{}", Frames(backtrace))
            }
            Self::Trap { message, backtrace, .. } => write!(f, "{message}{}", Frames(backtrace)),
            Self::Timeout { limit, .. } => {
                write!(f, "stopped at its time limit of {}", humantime::format_duration(*limit))
            }
            Self::Cancelled => f.write_str("the task was cancelled"),
            Self::OutOfMemory { limit, .. } => {
                write!(f, "needs more than its memory cap of {}", units::size(*limit as usize))?;
                f.write_str(match *limit as usize {
                    limits::MEMORY_BYTES => ", which is all that WebAssembly can address",
                    _ => "; raise it with --memory",
                })
            }
            Self::Dependency { input, cause } => {
                write!(f, "its input {input} failed because of error[{}]: {cause}", cause.kind())
            }
        }
    }
}

impl std::error::Error for Error {}

struct Frames<'a>(&'a [String]);

impl fmt::Display for Frames<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|function| write!(f, "\n    in {function}"))
    }
}
