//! The subcommands, each with its own flags.

pub(crate) mod build;
pub(crate) mod bundle;
pub(crate) mod cache;
pub(crate) mod cc;
pub(crate) mod cluster;
pub(crate) mod completions;
pub(crate) mod detached;
pub(crate) mod doctor;
pub(crate) mod exec;
pub(crate) mod info;
pub(crate) mod inspect;
pub(crate) mod map;
pub(crate) mod new;
pub(crate) mod run;
pub(crate) mod toolchain;
