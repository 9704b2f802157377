//! Text for people: sizes and times, shell commands, excerpts of output, and notices.

pub(crate) mod excerpt;
pub mod message;
pub mod notice;
pub mod shell;
pub mod units;
