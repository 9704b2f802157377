//! Which GPUs this process may use.

pub(crate) mod helper;
mod nvml;
mod visible;

use std::collections::HashSet;
use std::sync::LazyLock;

use nvml_wrapper::Nvml;

use crate::task::{GpuDevice, Sharing};
use nvml::{installed, slice};

pub(crate) use helper::{GpuHandle, Helper, HelperRequest, KernelArgument, KernelLaunch};

/// The GPUs that NVML finds within `CUDA_VISIBLE_DEVICES`, or without NVML those that it lists.
pub fn devices() -> &'static [GpuDevice] {
    static DEVICES: LazyLock<Vec<GpuDevice>> = LazyLock::new(|| {
        let listed = std::env::var_os("CUDA_VISIBLE_DEVICES")
            .map(|list| list.to_string_lossy().into_owned());
        // Slurm leaves it unset in a job without GPUs, where the node's belong to others.
        let listed = listed.or_else(|| std::env::var_os("SLURM_JOB_ID").map(|_| String::new()));
        if matches!(listed.as_deref(), Some("" | "-1")) {
            return Vec::new();
        }
        // By default CUDA numbers the fastest GPU first, which NVML cannot follow among unlike
        // ones.
        let is_mixed = |devices: &Vec<Option<GpuDevice>>| {
            let names: HashSet<_> = devices
                .iter()
                .flatten()
                .flat_map(|device| &device.details)
                .map(|gpu| &gpu.name)
                .collect();
            names.len() > 1
        };
        let is_numbered = listed.as_ref().is_some_and(|list| !list.starts_with("GPU-"));
        let nvml = Nvml::init().ok();
        let installed = nvml.as_ref().and_then(installed);
        let installed =
            installed.filter(|devices| !is_numbered || is_in_pci_order() || !is_mixed(devices));
        let devices = visible::select(listed.as_deref(), installed.as_deref()).into_iter();
        let devices = devices
            .map(|device| nvml.as_ref().and_then(|nvml| slice(nvml, &device.id)).unwrap_or(device));
        devices.filter(|device| device.sharing != Sharing::Nobody).collect()
    });
    &DEVICES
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
