//! Text for people: sizes and times, shell commands, excerpts of output, and notices.

pub(crate) mod excerpt;
pub(crate) mod message;
pub(crate) mod notice;
pub(crate) mod shell;
pub(crate) mod units;
