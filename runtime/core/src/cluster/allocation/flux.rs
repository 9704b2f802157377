//! The resources of a Flux instance, from its R (RFC 20).

use std::collections::BTreeMap;
use std::process::Command;

use serde::Deserialize;

use super::{Node, lists};
use crate::cluster::run_for_output;
use crate::error::{Result, bad_input, cannot_start};

#[derive(Deserialize)]
struct ResourceSet {
    version: u32,
    execution: Execution,
}

#[derive(Deserialize)]
struct Execution {
    #[serde(rename = "R_lite")]
    entries: Vec<Entry>,
    nodelist: Vec<String>,
}

#[derive(Deserialize)]
struct Entry {
    rank: String,
    children: Children,
}

#[derive(Deserialize)]
struct Children {
    core: String,
    #[serde(default)]
    gpu: String,
}

/// The nodes that are in a state, such as `free` or `up`, by the numbers of their brokers.
pub(in crate::cluster) fn brokers(state: &str) -> Result<BTreeMap<u32, Node>> {
    let printed = run_for_output(Command::new("flux").args(["resource", "R", "-s", state]))
        .map_err(cannot_start)?;
    nodes(&printed).map_err(|why| bad_input(format_args!("Flux's R cannot be read: {why}")))
}

pub(super) fn is_outermost() -> bool {
    run_for_output(Command::new("flux").args(["getattr", "instance-level"]))
        .is_ok_and(|level| level == "0")
}

/// The nodes that an R lists, by rank. The hosts belong to the ranks in ascending order, whatever the order
/// of the entries.
pub(in crate::cluster) fn nodes(json: &str) -> Result<BTreeMap<u32, Node>, String> {
    let ResourceSet { version, execution } =
        serde_json::from_str(json).map_err(|error| error.to_string())?;
    if version != 1 {
        return Err(format!("it has version {version}, and wasmpi reads version 1"));
    }
    let hosts =
        lists::hosts(&execution.nodelist.join(",")).map_err(|why| format!("nodelist: {why}"))?;
    let mut ranks = BTreeMap::new();
    for Entry { rank, children } in &execution.entries {
        let ids = |name, set| lists::ids(set).map_err(|why| format!("{name}: {why}"));
        let cores = ids("core", &children.core)?.len() as u32;
        let gpus = ids("gpu", &children.gpu)?;
        for rank in ids("rank", rank)? {
            if ranks.len() >= hosts.len()
                || gpus.len() > 1024
                || ranks.insert(rank, (cores, gpus.clone())).is_some()
            {
                return Err(format!(
                    "rank {rank} has no host, is listed twice, or has over 1024 GPUs"
                ));
            }
        }
    }
    if ranks.len() != hosts.len() {
        return Err(format!("it has {} hosts for {} ranks", hosts.len(), ranks.len()));
    }
    let node = |(host, (rank, (cpus, gpus))): (String, (u32, (u32, Vec<u32>)))| {
        (rank, Node { host, cpus, tasks: cpus, gpu_ids: gpus.iter().map(u32::to_string).collect() })
    };
    Ok(hosts.into_iter().zip(ranks).map(node).collect())
}
