//! Which GPUs this process may use.

mod visible;

use std::sync::LazyLock;

use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use serde::{Deserialize, Serialize};
use wasmpi_abi::Gpu;

/// A GPU, or a MIG slice of one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Card {
    /// Its name in `CUDA_VISIBLE_DEVICES`.
    pub(crate) id: String,
    pub(crate) details: Option<Gpu>,
}

/// What NVML finds within `CUDA_VISIBLE_DEVICES`. No driver means no cards.
pub(crate) fn cards() -> &'static [Card] {
    static CARDS: LazyLock<Vec<Card>> = LazyLock::new(|| {
        let listed = std::env::var_os("CUDA_VISIBLE_DEVICES");
        let listed = listed.as_ref().map(|list| list.to_string_lossy());
        visible::select(listed.as_deref(), &installed().unwrap_or_default())
    });
    &CARDS
}

/// By NVML's index. A card that this user may not open is `None`.
fn installed() -> Result<Vec<Option<Gpu>>, NvmlError> {
    let nvml = Nvml::init()?;
    let describe = |index| describe(&nvml.device_by_index(index).ok()?).ok();
    Ok((0..nvml.device_count()?).map(describe).collect())
}

/// Only the UUID is required: some cards and drivers lack the rest.
fn describe(device: &Device) -> Result<Gpu, NvmlError> {
    let mut gpu = Gpu::default();
    gpu.uuid = device.uuid()?;
    gpu.name = device.name().unwrap_or_default();
    gpu.pci_bus_id = device.pci_info().map(|pci| pci.bus_id).unwrap_or_default();
    gpu.memory = device.memory_info().map_or(0, |memory| memory.total);
    if let Ok(capability) = device.cuda_compute_capability() {
        gpu.compute_capability = (capability.major as u32, capability.minor as u32);
    }
    Ok(gpu)
}
