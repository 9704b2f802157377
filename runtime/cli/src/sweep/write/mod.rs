//! The results of a sweep, in order, with its progress and its summary.

pub(crate) mod header;
pub(crate) mod log;
pub(crate) mod order;
pub(crate) mod output;
pub(crate) mod progress;
pub(crate) mod repeat;
mod spill;
mod table;
pub(crate) mod tally;
pub(crate) mod writer;
