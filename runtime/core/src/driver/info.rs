//! What a pool says about itself.

use std::path::PathBuf;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::topology::Topology;
use crate::cluster::{LaunchPlan, Launcher};
use crate::task::GpuDevice;
use crate::wire::protocol::Hello;

/// A pool's settings and ranks. The fields are the same under every launcher.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Info {
    /// What started the ranks. Never [`Launcher::Auto`].
    pub launcher: Launcher,
    /// How many workers there are.
    pub workers: u32,
    /// The ranks that a task takes unless it asks for another number.
    pub cores_per_worker: u32,
    /// The CPUs set aside for each rank.
    pub threads_per_core: u32,
    /// The GPUs that a task takes unless it asks for another number.
    pub gpus_per_worker: u32,
    /// The folder that granted folders are relative to.
    pub cwd: PathBuf,
    /// Whether ranks may outnumber CPUs.
    pub oversubscribe: bool,
    /// Every rank, in order.
    pub ranks: Vec<RankInfo>,
}

/// One rank of a pool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RankInfo {
    /// Its number in the pool.
    pub rank: u32,
    /// Its number among the ranks on its node.
    pub local_rank: u32,
    /// Its node.
    pub host: String,
    /// Its process. Under `embedded`, the caller's own.
    pub pid: u32,
    /// The GPUs that its tasks can be given.
    pub gpu_ids: Vec<String>,
}

impl Info {
    pub(super) fn new(plan: &LaunchPlan, hellos: &[Hello], topology: &Topology) -> Self {
        Self {
            launcher: plan.launcher,
            workers: u64::from(plan.ranks() / plan.config.cores_per_worker).min(topology.served)
                as u32,
            cores_per_worker: plan.config.cores_per_worker,
            threads_per_core: plan.threads_per_core,
            gpus_per_worker: plan.config.gpus_per_worker,
            cwd: plan.cwd.clone(),
            oversubscribe: plan.config.oversubscribe,
            ranks: describe_ranks(hellos, topology),
        }
    }
}

pub(super) fn describe_ranks(hellos: &[Hello], topology: &Topology) -> Vec<RankInfo> {
    let local_ranks = local_ranks(hellos.iter().map(|hello| hello.host.as_str()));
    let ranks = hellos.iter().zip(local_ranks).zip(&topology.devices);
    let describe = |((hello, local_rank), devices): ((&Hello, u32), &Vec<GpuDevice>)| RankInfo {
        rank: hello.rank,
        local_rank,
        host: hello.host.clone(),
        pid: hello.pid,
        gpu_ids: devices.iter().map(|device| device.id.clone()).collect(),
    };
    ranks.map(describe).collect()
}

/// For each of these ranks' hosts, how many of the ranks before it are on the same one.
pub(super) fn local_ranks<'a>(hosts: impl Iterator<Item = &'a str>) -> impl Iterator<Item = u32> {
    let mut seen = FxHashMap::default();
    hosts.map(move |host| *seen.entry(host).and_modify(|earlier| *earlier += 1).or_default())
}
