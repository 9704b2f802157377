//! Why a call failed on a rank. The private form, on the wire, of [`Error`](crate::error::Error).

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::message::Message;

/// A call's failure on one rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "`Error` documents the same variants")]
pub enum Fault {
    Task(String),
    Panic {
        message: String,
        location: String,
        backtrace: Vec<String>,
    },
    Trap {
        message: String,
        backtrace: Vec<String>,
    },
    Timeout {
        limit: Duration,
        backtrace: Vec<String>,
    },
    Cancelled,
    OutOfMemory {
        limit: u64,
    },
    Comm(String),
    Gpu(Message),
    BadInput(Message),
    /// This rank cannot run the task, but one on another node might.
    Unfit(Lack, Message),
}

/// What a node has failed to provide.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant is the thing that is lacking")]
pub enum Lack {
    AddressSpace,
    Compiler,
    Data,
    Folder,
    Gpu,
    Plugin,
}

impl Fault {
    /// A trap with no backtrace.
    pub fn trap(message: impl fmt::Display) -> Self {
        Self::Trap { message: message.to_string(), backtrace: Vec::new() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Fault {}
