//! A GPU as ranks describe it to the driver.

use serde::{Deserialize, Serialize};
use wasmpi_abi::Gpu;

/// A GPU, or a MIG slice of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuDevice {
    /// Its name in `CUDA_VISIBLE_DEVICES` or `ROCR_VISIBLE_DEVICES`.
    pub id: String,
    /// What NVML says of it, if it knows the GPU.
    pub details: Option<Gpu>,
    /// The bytes that were free when the rank started.
    pub(crate) free_memory: Option<u64>,
    pub(crate) sharing: Sharing,
    /// Whose card it is.
    pub vendor: Vendor,
}

/// The maker of a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Vendor {
    /// NVIDIA, on whose cards a task can make CUDA calls.
    #[default]
    Nvidia,
    /// AMD, whose cards are for plug-ins.
    Amd,
}

/// How many processes may use a GPU at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Sharing {
    #[default]
    Any,
    One,
    Nobody,
}

impl GpuDevice {
    /// A name that is the same in every process, where NVML knows the GPU.
    pub(crate) fn identity(&self) -> &str {
        self.details.as_ref().map_or(&self.id, |gpu| &gpu.uuid)
    }
}
