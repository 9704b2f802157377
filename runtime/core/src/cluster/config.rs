//! What the caller asks of a pool.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{JobConfig, Launcher};
use crate::text::message::{Mention, Message, message};

/// The options of a pool, as its caller gave them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the library's `Builder` documents each field")]
pub struct PoolConfig {
    pub launcher: Launcher,
    pub launcher_args: Vec<OsString>,
    pub listen: Option<String>,
    pub workers: Option<u32>,
    pub cores_per_worker: u32,
    pub threads_per_core: Option<u32>,
    pub gpus_per_worker: u32,
    pub tasks_per_gpu: u32,
    pub max_gpus_per_node: Option<u32>,
    pub gpu_min_free: Option<u64>,
    pub plugins: Vec<PathBuf>,
    pub oversubscribe: bool,
    pub cwd: Option<PathBuf>,
    pub start_timeout: Duration,
    pub heartbeat_timeout: Duration,
    pub jobs: JobConfig,
    /// True for a pool that never has ranks. A call that its cache lacks ends as cancelled.
    pub is_for_cache_alone: bool,
}

impl Default for PoolConfig {
    fn default() -> Self {
        Self {
            launcher: Launcher::Auto,
            launcher_args: Vec::new(),
            listen: None,
            workers: None,
            cores_per_worker: 1,
            threads_per_core: None,
            gpus_per_worker: 0,
            tasks_per_gpu: 1,
            max_gpus_per_node: None,
            gpu_min_free: None,
            plugins: Vec::new(),
            oversubscribe: false,
            cwd: None,
            start_timeout: Duration::from_secs(60),
            heartbeat_timeout: Duration::from_secs(10),
            jobs: JobConfig::default(),
            is_for_cache_alone: false,
        }
    }
}

impl PoolConfig {
    /// Finds what is wrong whatever the allocation.
    pub fn check(&self) -> Result<(), Message> {
        let counts = [
            (Mention::Workers, self.workers.unwrap_or(1)),
            (Mention::CoresPerWorker, self.cores_per_worker),
            (Mention::ThreadsPerCore, self.threads_per_core.unwrap_or(1)),
            (Mention::TasksPerGpu, self.tasks_per_gpu),
        ];
        if let Some((option, _)) = counts.into_iter().find(|(_, count)| *count == 0) {
            return Err(message![option, " is 0: it must be at least 1"]);
        }
        if self.heartbeat_timeout < Duration::from_secs(1) {
            return Err(message![Mention::HeartbeatTimeout, " must be at least 1s"]);
        }
        self.jobs.check()
    }

    /// How many workers so many GPUs can serve. There is no limit to workers that need none.
    pub(crate) fn workers_served(&self, gpus: u64) -> u64 {
        let slots = gpus.saturating_mul(self.tasks_per_gpu.into());
        slots.checked_div(self.gpus_per_worker.into()).unwrap_or(u64::MAX)
    }
}
