//! Runs WebAssembly task functions in sandboxes on a pool of MPI workers.
//!
//! Write tasks with `wasmpi-guest`, compile them with `wasmpi build`, and submit them here.
//! Every call gets a fresh sandbox, so it can be cancelled, timed out and capped in memory
//! without costing the pool a worker.
//!
//! ```no_run
//! use wasmpi::Executor;
//!
//! # async fn example() -> wasmpi::Result<()> {
//! let exe = Executor::builder().max_workers(2).start().await?;
//! let answer = exe.submit::<u64>("calc.wasm", "calc", (21,));
//! println!("{}", answer.await?);
//! exe.shutdown().await
//! # }
//! ```

// Each module that needs it says so.
#![deny(unsafe_code)]

mod cache;
mod cli;
mod cluster;
mod comm;
mod driver;
mod error;
mod executor;
#[cfg(fuzzing)]
mod fuzz;
mod gpu;
mod module;
mod os;
mod sandbox;
mod scheduler;
mod task;
#[cfg(any(test, fuzzing))]
mod testing;
mod text;
mod value;
mod wire;
mod worker;

pub use cluster::{Allocation, ClusterSpec, ClusterSpecOptions, Launcher, Node, Scheduler};
pub use driver::{Info, RankInfo, Report};
pub use error::{Error, Result};
pub use executor::{Builder, Executor, Map, Module, ModuleSource, Task, TaskFuture, all};
pub use task::options::GpuAffinity;
pub use wasmpi_abi::{Array, Bytes, Element, Raw};

/// What this project's own programs are built from. Not an interface: it changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use crate::cli::main as command;
    pub use crate::comm::{Reduction, Staging, Transport};
    #[cfg(fuzzing)]
    pub use crate::fuzz::PROPERTIES;
    pub use crate::task::TASK_TAGS;
    pub use crate::wire::protocol::VERSION;
    pub use crate::worker::child_modes::run_child_mode;
    pub use crate::worker::{RankIdentity, serve_driver, spawn_rank};
    pub use wasmpi_abi::{Op, Pattern};
}
