//! The plain data of a call, which every layer shares: its number, options, limits, output and
//! failure.

mod digest;
mod fault;
mod gpu_device;
mod id;
pub(crate) mod limits;
pub(crate) mod options;
mod output;
mod stop;
mod waiting;

pub(crate) use digest::Digest;
pub(crate) use fault::{Fault, Lack};
pub(crate) use gpu_device::{GpuDevice, Sharing};
pub use id::TASK_TAGS;
pub(crate) use id::{TaskId, TaskMap};
pub(crate) use output::Output;
pub(crate) use stop::Stop;
pub(crate) use waiting::{Blocked, PulseReading};
