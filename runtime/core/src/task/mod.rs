//! What every layer knows of a call: its number, arguments, options, limits, output and failure, and the flag
//! that stops it.

mod arguments;
pub(crate) mod checkpoint;
pub mod console;
mod digest;
mod fault;
mod gpu_device;
mod id;
pub mod limits;
pub mod options;
mod output;
mod profile;
mod stop;
mod waiting;

pub use arguments::Arguments;
pub(crate) use arguments::{SharedBytes, Splice};
pub use digest::Digest;
pub use fault::Fault;
pub use fault::Lack;
pub(crate) use gpu_device::Sharing;
pub use gpu_device::{GpuDevice, Vendor};
pub use id::TASK_TAGS;
pub(crate) use id::{TaskId, TaskMap, WorldId};
pub use output::Output;
pub use profile::Profile;
pub use stop::Stop;
pub(crate) use waiting::{Blocked, PulseReading};
