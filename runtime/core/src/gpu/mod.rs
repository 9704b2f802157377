//! Which GPUs this process may use.

pub(crate) mod amd;
pub(crate) mod helper;
mod nvml;
mod visible;

use std::collections::HashSet;
use std::sync::LazyLock;

use nvml_wrapper::Nvml;

use crate::task::{GpuDevice, Sharing};
use nvml::{installed, slice};

pub(crate) use helper::{GpuHandle, Helper, HelperRequest, KernelArgument, KernelLaunch};

/// The variables by which schedulers and users list GPUs. The first is CUDA's.
pub(crate) const LISTS: [&str; 4] =
    ["CUDA_VISIBLE_DEVICES", amd::LIST, "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

/// The GPUs that NVML finds within `CUDA_VISIBLE_DEVICES`, or without NVML those that the variables list.
pub fn devices() -> &'static [GpuDevice] {
    static DEVICES: LazyLock<Vec<GpuDevice>> = LazyLock::new(|| {
        let listed = std::env::var_os(LISTS[0]).map(|list| list.to_string_lossy().into_owned());
        // Slurm sets no list in a job without GPUs, where the node's belong to others.
        let is_in_job = std::env::var_os("SLURM_JOB_ID").is_some();
        let has_no_list = LISTS.iter().all(|name| std::env::var_os(name).is_none());
        if matches!(listed.as_deref(), Some("" | "-1")) || (is_in_job && has_no_list) {
            return Vec::new();
        }
        let nvml = Nvml::init().ok();
        let has_nvidia = nvml.as_ref().is_some_and(|nvml| nvml.device_count().is_ok_and(|n| n > 0));
        match (!has_nvidia).then(|| amd::devices(listed.as_deref())).flatten() {
            Some(cards) => cards,
            None => of_nvidia(nvml.as_ref(), listed.as_deref().or(is_in_job.then_some(""))),
        }
    });
    &DEVICES
}

fn of_nvidia(nvml: Option<&Nvml>, listed: Option<&str>) -> Vec<GpuDevice> {
    // By default CUDA numbers the fastest GPU first, which NVML cannot follow among unlike ones.
    let is_mixed = |devices: &Vec<Option<GpuDevice>>| {
        let details = devices.iter().flatten().flat_map(|device| &device.details);
        details.map(|gpu| &gpu.name).collect::<HashSet<_>>().len() > 1
    };
    let is_numbered = listed.is_some_and(|list| !list.starts_with("GPU-"));
    let installed = nvml.and_then(installed);
    let installed =
        installed.filter(|devices| !is_numbered || is_in_pci_order() || !is_mixed(devices));
    let devices = visible::select(listed, installed.as_deref()).into_iter();
    let devices =
        devices.map(|device| nvml.and_then(|nvml| slice(nvml, &device.id)).unwrap_or(device));
    devices.filter(|device| device.sharing != Sharing::Nobody).collect()
}

/// The variable that makes CUDA number GPUs as schedulers and NVML do.
pub(crate) const SCHEDULERS_ORDER: (&str, &str) = ("CUDA_DEVICE_ORDER", "PCI_BUS_ID");

fn is_in_pci_order() -> bool {
    match std::env::var(SCHEDULERS_ORDER.0) {
        Ok(order) => order == SCHEDULERS_ORDER.1,
        Err(_) => ["SLURM_JOB_ID", "FLUX_URI"].iter().any(|name| std::env::var_os(name).is_some()),
    }
}

/// The ids in a value of `CUDA_VISIBLE_DEVICES`.
pub(crate) fn ids_in(listed: &str) -> Vec<String> {
    visible::select(Some(listed), None).into_iter().map(|device| device.id).collect()
}
