//! What NVML says of the GPUs.

use nvml_wrapper::enum_wrappers::device::ComputeMode;
use nvml_wrapper::{Device, Nvml};
use wasmpi_abi::Gpu;

use crate::task::{GpuDevice, Sharing, Vendor};

/// The node's GPUs, by NVML's index. One that this user may not open is `None`.
pub(super) fn installed(nvml: &Nvml) -> Option<Vec<Option<GpuDevice>>> {
    let at_index = |index: u32| describe(&nvml.device_by_index(index).ok()?, index.to_string());
    Some((0..nvml.device_count().ok()?).map(at_index).collect())
}

/// Finds a MIG slice by its name, since it has no index.
pub(super) fn slice(nvml: &Nvml, id: &str) -> Option<GpuDevice> {
    let device = id.starts_with("MIG-").then(|| nvml.device_by_uuid(id).ok())??;
    describe(&device, id.into())
}

/// Describes a GPU. Only the UUID is required: some GPUs and drivers lack the rest.
fn describe(device: &Device, id: String) -> Option<GpuDevice> {
    let mut gpu = Gpu::default();
    let memory = device.memory_info().ok();
    (gpu.id, gpu.uuid) = (id.clone(), device.uuid().ok()?);
    gpu.name = device.name().unwrap_or_default();
    gpu.pci_bus_id = device.pci_info().map(|pci| pci.bus_id).unwrap_or_default();
    gpu.memory = memory.as_ref().map_or(0, |memory| memory.total);
    if let Ok(capability) = device.cuda_compute_capability() {
        gpu.compute_capability = (capability.major as u32, capability.minor as u32);
    }
    let sharing = match device.compute_mode() {
        Ok(ComputeMode::Default) | Err(_) => Sharing::Any,
        Ok(ComputeMode::Prohibited) => Sharing::Nobody,
        Ok(ComputeMode::ExclusiveProcess | ComputeMode::ExclusiveThread) => Sharing::One,
    };
    Some(GpuDevice {
        id,
        details: Some(gpu),
        free_memory: memory.map(|memory| memory.free),
        sharing,
        vendor: Vendor::Nvidia,
    })
}
