//! The properties of a cache whose files are damaged.

use std::fs;
use std::path::Path;

use arbitrary::{Result, Unstructured};
use bytes::Bytes;

use super::{Cache, Label, list, prune, segment};
use crate::task::Digest;
use crate::testing::{damage, some, text};

/// Damage gives misses and never a wrong value, pruning loses nothing more, and a miss can be stored again.
pub(crate) fn cache(u: &mut Unstructured) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let values = some(u, 5, |u| Ok(Bytes::from(text(u)?.repeat(*u.choose(&[1, 100])?))))?;
    let all: Vec<_> = values.iter().cloned().map(Some).collect();
    store(folder, &values);
    assert_eq!(look_up(folder, values.len()), all);

    let file = segment::list(folder).unwrap().remove(0).path;
    fs::write(&file, damage(&fs::read(&file).unwrap(), u)?).unwrap();
    if let Err(error) = Cache::open(folder) {
        assert!(error.to_string().contains("format version"), "{error}");
        return Ok(());
    }
    let found = look_up(folder, values.len());
    assert!(found.iter().zip(&all).all(|(found, value)| found.is_none() || found == value));
    if u.arbitrary()? {
        let listed: u64 = list(folder).unwrap().groups.values().map(|group| group.results).sum();
        assert_eq!(prune(folder, |_| false).unwrap().kept, listed);
        assert_eq!(look_up(folder, values.len()), found);
    }
    store(folder, &values);
    assert_eq!(look_up(folder, values.len()), all);
    Ok(())
}

fn key(position: usize) -> Digest {
    Digest::of(&[&position.to_le_bytes()])
}

fn store(folder: &Path, values: &[Bytes]) {
    let label = Label { module: [0; 8], task: "t".into(), written: 0 };
    let results = values
        .iter()
        .enumerate()
        .map(|(position, value)| (key(position), label.clone(), value.clone()));
    assert_eq!(Cache::open(folder).unwrap().put(results.collect()).unwrap(), values);
}

fn look_up(folder: &Path, count: usize) -> Vec<Option<Bytes>> {
    let mut cache = Cache::open(folder).unwrap();
    (0..count).map(|position| cache.get(&key(position)).unwrap()).collect()
}

#[test]
fn a_later_record_with_a_damaged_key_does_not_hide_a_sound_one() {
    let folder = tempfile::tempdir().unwrap();
    let value = [Bytes::from_static(b"v")];
    store(folder.path(), &value);
    let file = segment::list(folder.path()).unwrap().remove(0).path;
    let mut bytes = fs::read(&file).unwrap();
    let header = b"wasmpi cache 1\n".len();
    let sound = bytes.len();
    bytes.extend_from_within(header..);
    bytes[sound + super::record::HEAD_BYTES - 1] ^= 1;
    fs::write(file, bytes).unwrap();
    assert_eq!(look_up(folder.path(), 1), value.map(Some));
}

#[test]
fn cache_on_seeded_inputs() {
    crate::testing::check_seeded(cache, 200);
}
