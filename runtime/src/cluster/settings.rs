//! From what the caller asked for to a pool that this machine can hold.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::Launcher;
use crate::error::{Error, Result};
use crate::{gpu, machine};

/// Far above any real pool, and far below what would exhaust the machine while being refused.
const MAX_RANKS_PER_CPU: u64 = 256;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) launcher: Launcher,
    pub(crate) launcher_args: Vec<OsString>,
    pub(crate) workers: Option<u32>,
    pub(crate) cores_per_worker: u32,
    pub(crate) threads_per_core: u32,
    pub(crate) gpus_per_worker: u32,
    pub(crate) oversubscribe: bool,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) start_timeout: Duration,
    pub(crate) heartbeat_timeout: Duration,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            launcher: Launcher::Auto,
            launcher_args: Vec::new(),
            workers: None,
            cores_per_worker: 1,
            threads_per_core: 1,
            gpus_per_worker: 0,
            oversubscribe: false,
            cwd: None,
            start_timeout: Duration::from_secs(60),
            heartbeat_timeout: Duration::from_secs(10),
        }
    }
}

/// A request with nothing left open.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) launcher: Launcher,
    pub(crate) workers: u32,
    pub(crate) cwd: PathBuf,
    pub(crate) request: Request,
}

impl Settings {
    pub(crate) fn ranks(&self) -> u32 {
        self.workers * self.request.cores_per_worker
    }
}

impl Request {
    pub(crate) fn settle(self) -> Result<Settings> {
        let gpus = if self.gpus_per_worker > 0 { gpu::cards().len() as u32 } else { 0 };
        let workers = self.count_workers(machine::cpus(), gpus).map_err(Error::bad_input)?;
        let cwd = self.cwd.clone().unwrap_or_else(|| ".".into());
        let cwd = cwd.join(".").canonicalize().map_err(|error| {
            Error::bad_input(format_args!("cannot work in the folder {}: {error}", cwd.display()))
        })?;
        if self.heartbeat_timeout < Duration::from_secs(1) {
            return Err(Error::bad_input("--heartbeat-timeout must be at least 1s"));
        }
        let launcher = self.launcher.resolve()?;
        if launcher == Launcher::Embedded && !self.launcher_args.is_empty() {
            return Err(Error::bad_input(
                "the embedded launcher takes no arguments: drop --launcher-arg or use --launcher mpiexec",
            ));
        }
        Ok(Settings { launcher, workers, cwd, request: self })
    }

    fn count_workers(&self, cpus: u32, gpus: u32) -> Result<u32, String> {
        let counts = [
            ("--workers", self.workers.unwrap_or(1)),
            ("--cores-per-worker", self.cores_per_worker),
            ("--threads-per-core", self.threads_per_core),
        ];
        if let Some((flag, _)) = counts.iter().find(|(_, count)| *count == 0) {
            return Err(format!("{flag} is 0: it must be at least 1"));
        }
        let cpus_each = self.cores_per_worker.saturating_mul(self.threads_per_core);
        let served = gpus.checked_div(self.gpus_per_worker).unwrap_or(u32::MAX);
        let workers = self.workers.unwrap_or((cpus / cpus_each).min(served).max(1));
        let needed = u64::from(workers) * u64::from(cpus_each);
        if workers > served {
            let needed = u64::from(workers) * u64::from(self.gpus_per_worker);
            Err(format!(
                "the pool needs {needed} GPU(s) and {gpus} can be used here: lower --workers or \
                 --gpus-per-worker"
            ))
        } else if needed > u64::from(cpus) * MAX_RANKS_PER_CPU {
            Err(format!("the pool needs {needed} CPUs and there are {cpus}: lower --workers"))
        } else if needed > u64::from(cpus) && !self.oversubscribe {
            Err(format!(
                "the pool needs {needed} CPUs and there are {cpus}: lower --workers or pass \
                 --oversubscribe"
            ))
        } else {
            Ok(workers)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_pool_fills_the_cpus_that_the_gpus_can_serve() {
        let workers = |cores_per_worker, threads_per_core, gpus_per_worker| {
            Request { cores_per_worker, threads_per_core, gpus_per_worker, ..Request::default() }
                .count_workers(16, 4)
        };
        assert_eq!(workers(1, 1, 0), Ok(16));
        assert_eq!(workers(3, 2, 0), Ok(2));
        assert_eq!(workers(1, 1, 2), Ok(2));
        assert!(workers(1, 1, 5).unwrap_err().contains("needs 5 GPU(s) and 4"));
        assert!(workers(17, 1, 0).unwrap_err().contains("--oversubscribe"));
    }
}
