//! AMD's cards, which are known only by the ids that a scheduler or the user lists.

use std::path::Path;

use super::visible::MAX_GPUS;
use crate::task::{GpuDevice, Vendor};

/// The variable that lists cards for all of ROCm. The other lists choose among what it leaves.
pub(super) const LIST: &str = "ROCR_VISIBLE_DEVICES";
/// The device through which ROCm reaches every card.
const DRIVER: &str = "/dev/kfd";

/// The cards of a node that has none of NVIDIA's, unless nothing suggests that they are AMD's.
/// `cuda_list` is HIP's too, and is all that Flux sets.
pub(super) fn devices(cuda_list: Option<&str>) -> Option<Vec<GpuDevice>> {
    let variable = |name| std::env::var(name).ok();
    let chosen = variable("HIP_VISIBLE_DEVICES").or(cuda_list.map(Into::into));
    let ids = select(variable(LIST).as_deref(), chosen.as_deref());
    let card = |id| GpuDevice { id, vendor: Vendor::Amd, ..GpuDevice::default() };
    (cuda_list.is_none() || Path::new(DRIVER).exists()).then(|| ids.into_iter().map(card).collect())
}

/// The ids that ROCm's list and HIP's leave between them.
pub(crate) fn select(listed: Option<&str>, chosen: Option<&str>) -> Vec<String> {
    // Slurm may write the same ids to both, which ROCm would apply twice.
    match (listed.map(ids_in), chosen.filter(|chosen| Some(*chosen) != listed).map(ids_in)) {
        (Some(listed), Some(chosen)) => {
            let find = |id: &String| listed.get(id.parse::<usize>().ok()?).cloned();
            chosen.iter().map_while(find).collect()
        }
        (listed, chosen) => listed.or(chosen).unwrap_or_default(),
    }
}

/// The indices and UUIDs that a list has before any entry that is neither, or is a repeat.
fn ids_in(list: &str) -> Vec<String> {
    let mut ids = Vec::new();
    for entry in list.split(',').take(MAX_GPUS).map(str::trim) {
        let index = entry.parse::<u32>().ok().map(|index| index.to_string());
        match index.or_else(|| entry.starts_with("GPU-").then(|| entry.into())) {
            Some(id) if !ids.contains(&id) => ids.push(id),
            _ => break,
        }
    }
    ids
}

#[test]
fn hips_list_chooses_among_rocms_unless_it_is_a_copy() {
    for (listed, chosen, expected) in [
        (Some("2, GPU-ab,3"), None, "2 GPU-ab 3"),
        (Some("2,3"), Some("2,3"), "2 3"),
        (Some("4,6,7"), Some("2,0,5,1"), "7 4"),
        (None, Some("1,01,2"), "1"),
        (Some("0,1"), Some("-1"), ""),
        (Some(""), None, ""),
    ] {
        assert_eq!(select(listed, chosen).join(" "), expected);
    }
}
