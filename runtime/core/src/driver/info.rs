//! What a pool says about itself.

use std::path::PathBuf;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::cluster::{JobInfo, LaunchPlan, Launcher};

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
    /// Every rank, in order. Those of a node that the pool has lost are left out, and the others
    /// keep their numbers.
    pub ranks: Vec<RankInfo>,
    /// The jobs that the pool has queued itself, and not given back.
    #[serde(default)]
    pub jobs: Vec<JobInfo>,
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
    /// The settings of a pool that has no ranks yet.
    pub(super) fn of_plan(plan: &LaunchPlan) -> Self {
        Self {
            launcher: plan.launcher,
            workers: 0,
            cores_per_worker: plan.config.cores_per_worker,
            threads_per_core: plan.threads_per_core,
            gpus_per_worker: plan.config.gpus_per_worker,
            cwd: plan.cwd.clone(),
            oversubscribe: plan.config.oversubscribe,
            ranks: Vec::new(),
            jobs: Vec::new(),
        }
    }

    /// These settings with these ranks, whose GPUs can serve so many workers.
    pub(super) fn with_ranks(&self, mut ranks: Vec<RankInfo>, served: u64) -> Self {
        // Counted again, since several of a scheduler's nodes, and so several worlds, may be one host.
        let places: Vec<_> = local_ranks(ranks.iter().map(|rank| rank.host.as_str())).collect();
        ranks.iter_mut().zip(places).for_each(|(rank, place)| rank.local_rank = place);
        let workers = (ranks.len() as u64 / u64::from(self.cores_per_worker)).min(served) as u32;
        Self { workers, ranks, ..self.clone() }
    }
}

/// For each of these ranks' hosts, how many of the ranks before it are on the same one.
pub(super) fn local_ranks<'a>(hosts: impl Iterator<Item = &'a str>) -> impl Iterator<Item = u32> {
    let mut seen = FxHashMap::default();
    hosts.map(move |host| *seen.entry(host).and_modify(|earlier| *earlier += 1).or_default())
}
