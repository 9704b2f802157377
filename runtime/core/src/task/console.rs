//! What passes between a plain command's ranks and the front end that stands for its terminal.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::text::units::KIB;

/// How much output a rank may have sent that is not yet [`ToCommand::Shown`].
pub const WINDOW_BYTES: u32 = 256 * KIB as u32;

/// What one write counts for in that window, so that many short ones are not free.
pub fn weight(bytes: &[u8]) -> u32 {
    bytes.len() as u32 + 64
}

/// One of a guest's two streams of output.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is the stream of that name")]
pub enum OutputKind {
    Stdout,
    Stderr,
}

/// What a rank of a command says.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum FromCommand {
    /// It has written the payload.
    Wrote(OutputKind),
    /// It waits for [`ToCommand::Input`].
    Reads,
    /// It has exited with this status.
    Exited(u8),
}

/// What a rank of a command is told.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ToCommand {
    /// Output of so much [`weight`] has been passed on.
    Shown(u32),
    /// The payload is more of its standard input, which has ended if that is empty.
    Input,
}

/// What is told of a command's doings, with the rank and the payload. It runs on the driver's thread,
/// so it must not wait.
pub type Console = Arc<dyn Fn(u32, FromCommand, Bytes) + Send + Sync>;
