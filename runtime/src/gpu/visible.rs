//! Reads `CUDA_VISIBLE_DEVICES` as CUDA does, which NVML does not.

use wasmpi_abi::Gpu;

use super::Card;

/// An entry that names nothing ends the list, as does a switch between indices and names. A
/// repeat empties it.
pub(super) fn select(listed: Option<&str>, installed: &[Option<Gpu>]) -> Vec<Card> {
    let card = |id: String, index: usize| {
        let mut gpu = installed.get(index)?.clone()?;
        gpu.id.clone_from(&id);
        Some(Card { id, details: Some(gpu) })
    };
    let Some(listed) = listed else {
        return (0..installed.len()).filter_map(|index| card(index.to_string(), index)).collect();
    };
    let by_name = listed.starts_with("GPU-") || listed.starts_with("MIG-");
    let entries = listed.split(',').map_while(|entry| match by_name {
        false => leading_index(entry).and_then(|index| card(index.to_string(), index)),
        true if entry.starts_with("MIG-") => Some(Card { id: entry.into(), details: None }),
        true => card(entry.into(), only_match(entry, installed)?),
    });
    let mut cards: Vec<Card> = Vec::new();
    for entry in entries {
        if cards.iter().any(|earlier| identity(earlier) == identity(&entry)) {
            return Vec::new();
        }
        cards.push(entry);
    }
    cards
}

fn identity(card: &Card) -> &str {
    card.details.as_ref().map_or(&card.id, |gpu| &gpu.uuid)
}

/// As C's `strtol` reads it: space and a sign are allowed, and what follows is ignored.
fn leading_index(entry: &str) -> Option<usize> {
    let entry = entry.trim_start();
    let sign = usize::from(entry.starts_with(['+', '-']));
    let digits = entry[sign..].bytes().take_while(u8::is_ascii_digit).count();
    entry[..sign + digits].parse::<i64>().ok()?.try_into().ok()
}

fn only_match(prefix: &str, installed: &[Option<Gpu>]) -> Option<usize> {
    let fits = |gpu: &Gpu| prefix.starts_with("GPU-") && gpu.uuid.starts_with(prefix);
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
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/vectors/visible_devices.json");
        let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert!(cases.len() > 30);
        for case in cases {
            let uuids = case["gpus"].as_array().unwrap();
            let installed = uuids.iter().map(|uuid| {
                let mut gpu = Gpu::default();
                gpu.uuid = uuid.as_str().unwrap().into();
                Some(gpu)
            });
            let cards = select(case["in"].as_str(), &installed.collect::<Vec<_>>());
            let expected =
                case["out"].as_array().unwrap().iter().map(|entry| match entry.as_u64() {
                    Some(position) => uuids[position as usize].as_str().unwrap(),
                    None => entry.as_str().unwrap(),
                });
            assert!(cards.iter().map(identity).eq(expected), "{case}: {cards:?}");
        }
    }
}
