//! Where this call is running.

pub use wasmpi_abi::Gpu;

use crate::sys;

/// This rank's number within its task, from 0.
pub fn rank() -> u32 {
    sys::rank()
}

/// How many ranks run this task.
pub fn size() -> u32 {
    sys::size()
}

/// This rank's number among the task's ranks on its node.
pub fn local_rank() -> u32 {
    sys::local_rank()
}

/// This rank's number within the whole pool.
pub fn pool_rank() -> u32 {
    sys::pool_rank()
}

/// The node's name: `MPI_Get_processor_name` under MPI, and otherwise the host name.
pub fn processor_name() -> String {
    sys::processor_name()
}

/// The GPUs that this rank was given, as `CUDA_VISIBLE_DEVICES` names them.
pub fn gpu_ids() -> Vec<String> {
    sys::gpu_ids()
}

/// The GPUs that this rank was given, as NVML describes them. Empty without a driver.
pub fn gpus() -> Vec<Gpu> {
    sys::gpus()
}

/// Calls a function of a native plug-in that the caller named, and returns its output. A failure
/// or a crash there ends the task.
pub fn call(name: &str, input: &[u8]) -> Vec<u8> {
    sys::native_calls::call(name, input)
}
