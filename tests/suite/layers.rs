//! The shape of the runtime's source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::support::*;

fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        _ if ["properties", "tests"].contains(&path.file_stem().unwrap().to_str().unwrap()) => {
            String::new()
        }
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

/// For each top-level module, the names after each `crate::` in its code.
fn references() -> BTreeMap<String, BTreeSet<String>> {
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
    let of_module = |path: &Path| {
        let code: String =
            source(path).lines().filter(|line| !line.trim().starts_with("//")).collect();
        let lists = code.split("crate::").skip(1).map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split('}').next().unwrap(),
            None => rest.split(is_gap).next().unwrap(),
        });
        lists
            .flat_map(|list| list.split(is_gap))
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect()
    };
    let paths =
        fs::read_dir(root().join("runtime/src")).unwrap().map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.file_stem().unwrap().to_str().unwrap().into(), of_module(&path)))
        .collect()
}

fn no_modules_refer_to_each_other_in_a_cycle() {
    let mut left = references();
    assert!(left["worker"].contains("sandbox"));
    assert_eq!(left["scheduler"], ["task_id".to_owned()].into());
    for (module, used) in &left {
        // A name that the crate exports would hide which module it comes from.
        assert!(
            module == "cli" || used.iter().all(|name| left.contains_key(name)),
            "{module}: {used:?}"
        );
    }
    while let Some(leaf) = left
        .iter()
        .find(|(own, used)| used.iter().all(|name| name == *own || !left.contains_key(name)))
    {
        left.remove(&leaf.0.clone());
    }
    assert_eq!(left, BTreeMap::new());
}

tests!(no_modules_refer_to_each_other_in_a_cycle);
