//! Reads `CUDA_VISIBLE_DEVICES` as CUDA does, which NVML does not.

use crate::task::GpuDevice;

/// More GPUs than any node has. It bounds the work on a list of any length.
pub(super) const MAX_GPUS: usize = 1024;

/// The GPUs that a list selects. An entry that names nothing ends the list, as does a switch
/// between indices and names. A repeat empties it. Without `installed`, every well-formed entry is
/// taken to name a GPU.
pub(super) fn select(
    listed: Option<&str>,
    installed: Option<&[Option<GpuDevice>]>,
) -> Vec<GpuDevice> {
    let named = |id: String, index: Option<usize>| {
        let Some(installed) = installed.filter(|_| !id.starts_with("MIG-")) else {
            return Some(GpuDevice { id, ..GpuDevice::default() });
        };
        let mut device = installed.get(index.or_else(|| only_match(&id, installed))?)?.clone()?;
        if let Some(gpu) = &mut device.details {
            gpu.id.clone_from(&id);
        }
        Some(GpuDevice { id, ..device })
    };
    let Some(listed) = listed else {
        return (0..installed.map_or(0, <[_]>::len))
            .filter_map(|index| named(index.to_string(), Some(index)))
            .collect();
    };
    let is_name = |entry: &str| entry.starts_with("GPU-") || entry.starts_with("MIG-");
    let entries = listed.split(',').take(MAX_GPUS).map_while(|entry| match is_name(listed) {
        true => named(is_name(entry).then(|| entry.into())?, None),
        false => leading_index(entry).and_then(|index| named(index.to_string(), Some(index))),
    });
    let mut devices: Vec<GpuDevice> = Vec::new();
    for entry in entries {
        if devices.iter().any(|earlier| earlier.identity() == entry.identity()) {
            return Vec::new();
        }
        devices.push(entry);
    }
    devices
}

/// The number that an entry starts with, as C's `strtol` reads it: space and a sign are allowed,
/// and what follows is ignored.
fn leading_index(entry: &str) -> Option<usize> {
    let entry = entry.trim_start();
    let sign = usize::from(entry.starts_with(['+', '-']));
    let digits = entry[sign..].bytes().take_while(u8::is_ascii_digit).count();
    entry[..sign + digits].parse::<i64>().ok()?.try_into().ok()
}

fn only_match(prefix: &str, installed: &[Option<GpuDevice>]) -> Option<usize> {
    let fits = |device: &GpuDevice| device.identity().starts_with(prefix);
    let mut matches =
        (0..installed.len()).filter(|index| installed[*index].as_ref().is_some_and(fits));
    matches.next().filter(|_| matches.next().is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn vectors() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/vectors/visible_devices.json");
        let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert!(cases.len() > 30);
        for case in cases {
            let uuids = case["gpus"].as_array().unwrap();
            let installed = uuids.iter().map(|uuid| {
                let mut gpu = wasmpi_abi::Gpu::default();
                gpu.uuid = uuid.as_str().unwrap().into();
                Some(GpuDevice { details: Some(gpu), ..GpuDevice::default() })
            });
            let devices = select(case["in"].as_str(), Some(&installed.collect::<Vec<_>>()));
            let expected =
                case["out"].as_array().unwrap().iter().map(|entry| match entry.as_u64() {
                    Some(position) => uuids[position as usize].as_str().unwrap(),
                    None => entry.as_str().unwrap(),
                });
            assert!(devices.iter().map(GpuDevice::identity).eq(expected), "{case}: {devices:?}");
        }
    }
}
