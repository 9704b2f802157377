//! The results of a sweep, in order, with its progress and its summary.

pub(crate) mod order;
pub(crate) mod output;
pub(crate) mod progress;
pub(crate) mod repeat;
mod spill;
mod tally;
pub(crate) mod writer;
