//! Which GPUs this process may use.

mod helper;
mod visible;

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::{LazyLock, OnceLock};

use nvml_wrapper::enum_wrappers::device::ComputeMode;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use serde::{Deserialize, Serialize};
use wasmpi_abi::Gpu;

pub(crate) use helper::{Argument, Handle, Helper, Launch, Request};

/// A GPU, or a MIG slice of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Card {
    /// Its name in `CUDA_VISIBLE_DEVICES`.
    pub(crate) id: String,
    pub(crate) details: Option<Gpu>,
    /// When the rank started.
    pub(crate) free_memory: Option<u64>,
    /// Only one process at a time may use it.
    pub(crate) exclusive: bool,
}

impl Card {
    /// The same in every process, where NVML knows the card.
    pub(crate) fn identity(&self) -> &str {
        self.details.as_ref().map_or(&self.id, |gpu| &gpu.uuid)
    }
}

/// What NVML finds within `CUDA_VISIBLE_DEVICES`, or without NVML what that lists.
pub(crate) fn cards() -> &'static [Card] {
    static CARDS: LazyLock<Vec<Card>> = LazyLock::new(|| {
        let listed = std::env::var_os("CUDA_VISIBLE_DEVICES")
            .map(|list| list.to_string_lossy().into_owned());
        // Slurm leaves it unset in a job without GPUs, where the node's belong to others.
        let listed = listed.or_else(|| std::env::var_os("SLURM_JOB_ID").map(|_| String::new()));
        if matches!(listed.as_deref(), Some("" | "-1")) {
            return Vec::new();
        }
        // By default CUDA numbers the fastest card first, which NVML cannot follow among unlike ones.
        let is_mixed = |cards: &Vec<Option<Card>>| {
            let names: HashSet<_> = cards
                .iter()
                .flatten()
                .flat_map(|card| &card.details)
                .map(|gpu| &gpu.name)
                .collect();
            names.len() > 1
        };
        let is_numbered = listed.as_ref().is_some_and(|list| !list.starts_with("GPU-"));
        let installed =
            installed().ok().filter(|cards| !is_numbered || is_in_pci_order() || !is_mixed(cards));
        visible::select(listed.as_deref(), installed.as_deref())
    });
    &CARDS
}

/// The order in which schedulers and NVML number cards.
pub(crate) const SCHEDULERS_ORDER: (&str, &str) = ("CUDA_DEVICE_ORDER", "PCI_BUS_ID");

fn is_in_pci_order() -> bool {
    match std::env::var(SCHEDULERS_ORDER.0) {
        Ok(order) => order == SCHEDULERS_ORDER.1,
        Err(_) => ["SLURM_JOB_ID", "FLUX_URI"].iter().any(|name| std::env::var_os(name).is_some()),
    }
}

/// The ids in a value of `CUDA_VISIBLE_DEVICES`.
pub(crate) fn ids_in(listed: &str) -> Vec<String> {
    visible::select(Some(listed), None).into_iter().map(|card| card.id).collect()
}

static OWN_HELPER: OnceLock<()> = OnceLock::new();

/// Our programs call this first, and so can be their own helpers for CUDA and plug-ins.
pub fn be_helper_if_asked() -> Option<ExitCode> {
    OWN_HELPER.get_or_init(|| ());
    helper::serve_if_asked()
}

fn is_own_helper() -> bool {
    OWN_HELPER.get().is_some()
}

/// By NVML's index. A card that this user may not open is `None`.
fn installed() -> Result<Vec<Option<Card>>, NvmlError> {
    let nvml = Nvml::init()?;
    let card = |index: u32| {
        let device = nvml.device_by_index(index).ok()?;
        let free_memory = device.memory_info().ok().map(|memory| memory.free);
        let exclusive = device.compute_mode().is_ok_and(|mode| mode != ComputeMode::Default);
        Some(Card {
            id: index.to_string(),
            details: Some(describe(&device).ok()?),
            free_memory,
            exclusive,
        })
    };
    Ok((0..nvml.device_count()?).map(card).collect())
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
