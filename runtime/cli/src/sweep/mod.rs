//! A sweep: rows are read and submitted on one thread, and their results written on another, so
//! that neither a slow input nor a slow row holds back what is ready.

pub(crate) mod command;
pub(crate) mod failures;
pub(crate) mod in_flight;
pub(crate) mod read;
pub(crate) mod submit;
mod template;
pub(crate) mod write;
