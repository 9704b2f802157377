//! The description of a GPU.

use serde::{Deserialize, Serialize};

/// A GPU that a task was given, as NVML describes it.
// Its fields are the wire format of the import `gpus`, so more of them need another import.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gpu {
    /// Its name in `CUDA_VISIBLE_DEVICES`.
    pub id: String,
    /// Its identity, which is the same in every process.
    pub uuid: String,
    /// The product name.
    pub name: String,
    /// Its address on the PCI bus, such as `00000000:3B:00.0`.
    pub pci_bus_id: String,
    /// Its compute capability, major and minor.
    pub compute_capability: (u32, u32),
    /// Total memory in bytes.
    pub memory: u64,
}
