//! The operating system. All that is particular to Linux, to macOS or to a processor is here.

pub mod allocator;
pub(crate) mod c_stdout;
pub mod cleanup_process;
pub(crate) mod countdown;
pub mod ending_signals;
pub mod huge_pages;
pub(crate) mod interrupt;
pub mod large_copy;
pub mod machine;
pub(crate) mod memory_file;
pub(crate) mod pages;
pub(crate) mod perf_map;
pub mod process;
pub mod spin;
pub(crate) mod tcp;
