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

#![forbid(unsafe_code)]

mod builder;
mod executor;
mod future;
mod map;
mod module;
mod task;

pub use wasmpi_abi::{Array, Bytes, Element, NdArray, Raw, ShapeError};
pub use wasmpi_core::cluster::{
    Allocation, ClusterSpec, ClusterSpecOptions, JobInfo, Launcher, Node, Scheduler,
};
pub use wasmpi_core::driver::{Info, RankInfo, Report};
pub use wasmpi_core::error::{Error, Result};
pub use wasmpi_core::task::options::GpuAffinity;
pub use wasmpi_core::value::Shared;

pub use builder::Builder;
pub use executor::Executor;
pub use future::{TaskFuture, all};
pub use map::Map;
pub use module::{Module, ModuleSource};
pub use task::Task;
