//! The operating system. All that is particular to Linux is here, so a port changes only this room.

pub(crate) mod cleanup_process;
pub(crate) mod countdown;
pub(crate) mod ending_signals;
pub(crate) mod huge_pages;
pub(crate) mod interrupt;
pub(crate) mod machine;
pub(crate) mod process;
pub(crate) mod spin;
