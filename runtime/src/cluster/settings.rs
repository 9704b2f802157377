//! From what the caller asked for to a pool that the allocation can hold.

use std::collections::HashSet;
use std::path::PathBuf;

use super::allocation::{self, Allocation, Env, Scheduler};
use super::request::{Request, Site};
use super::{Launcher, launchers};
use crate::error::{Error, Result};
use crate::machine;

/// A request with nothing left open.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) launcher: Launcher,
    pub(super) scheduler: Scheduler,
    /// In the order of their ranks. With hosts named in the launcher's arguments, one for them all.
    pub(super) sites: Vec<Site>,
    /// Every rank will be on the driver's own node.
    pub(super) is_local: bool,
    pub(crate) threads_per_core: u32,
    pub(crate) cwd: PathBuf,
    pub(crate) request: Request,
}

impl Settings {
    pub(crate) fn ranks(&self) -> u32 {
        self.sites.iter().map(|site| site.ranks).sum()
    }

    pub(crate) fn hosts_missing_from(&self, other: &Self) -> Vec<&str> {
        let kept: HashSet<_> = other.sites.iter().map(|site| &site.host).collect();
        let missing = self.sites.iter().filter(|site| !kept.contains(&site.host));
        missing.map(|site| site.host.as_str()).collect()
    }
}

impl Request {
    /// It may run a scheduler's commands, and so take a while.
    pub(crate) fn settle(self) -> Result<Settings> {
        self.check().map_err(Error::bad_input)?;
        let env = Env::of_process();
        let launcher = self.launcher.resolve(env.scheduler(), env.get("SLURM_JOB_ID").is_some())?;
        let names_hosts =
            launcher == Launcher::Mpiexec && launchers::names_hosts(&self.launcher_args);
        let scheduler = match (launcher, env.scheduler()) {
            (Launcher::Embedded, _) | (Launcher::Mpiexec, Scheduler::Flux) => Scheduler::Local,
            (Launcher::Srun, _) => Scheduler::Slurm,
            (_, scheduler) => scheduler,
        };
        if launcher == Launcher::Embedded
            && (!self.launcher_args.is_empty() || self.listen.is_some())
        {
            return Err(Error::bad_input(
                "the embedded launcher takes no arguments and does not listen: drop --launcher-arg and --listen, or use MPI",
            ));
        }
        let slurm_threads =
            (env.scheduler() == Scheduler::Slurm).then(|| allocation::cpus_per_task(&env));
        let threads_per_core = self
            .threads_per_core
            .map(Ok)
            .or(slurm_threads)
            .unwrap_or(Ok(1))
            .map_err(Error::bad_input)?;
        let cwd = existing(
            &self.cwd.clone().unwrap_or_else(|| ".".into()).join("."),
            "work in the folder",
        )?;

        let mut settings = Settings {
            launcher,
            scheduler,
            sites: Vec::new(),
            is_local: false,
            threads_per_core,
            cwd,
            request: self,
        };
        if names_hosts {
            let workers = settings.request.workers.ok_or_else(|| {
                Error::bad_input("with hosts named for mpiexec, say how many --workers to start")
            })?;
            let ranks = workers.saturating_mul(settings.request.cores_per_worker);
            settings.sites = vec![Site { host: String::new(), ranks, cpus: u32::MAX, gpus: 0 }];
            return Ok(settings);
        }
        settings.sites = settings.find_sites(&env)?;
        let ranks =
            settings.request.spread(&settings.sites, threads_per_core).map_err(Error::bad_input)?;
        settings.sites.iter_mut().zip(ranks).for_each(|(site, ranks)| site.ranks = ranks);
        settings.sites.retain(|site| site.ranks > 0);
        let here = if scheduler == Scheduler::Slurm {
            env.get("SLURMD_NODENAME").map(String::from)
        } else {
            Some(machine::host_name())
        };
        settings.is_local = settings.sites.iter().all(|site| Some(&site.host) == here.as_ref());
        Ok(settings)
    }
}

impl Settings {
    fn find_sites(&self, env: &Env) -> Result<Vec<Site>> {
        allocation::refuse_misplaced_driver(self.scheduler, env).map_err(Error::bad_input)?;
        let wants_gpus = self.request.gpus_per_worker > 0;
        if self.scheduler == Scheduler::Local && !wants_gpus {
            // Spares the driver the start-up of NVML.
            return Ok(vec![Site {
                host: machine::host_name(),
                ranks: 0,
                cpus: machine::cpus(),
                gpus: 0,
            }]);
        }
        let site = |node: allocation::Node| Site {
            host: node.host,
            ranks: 0,
            cpus: node.cpus,
            gpus: node.gpu_ids.len() as u32,
        };
        let mut sites: Vec<_> =
            Allocation::of(self.scheduler, env)?.nodes.into_iter().map(site).collect();
        if sites.is_empty() {
            return Err(Error::start(
                "the allocation has nothing free: start wasmpi from the batch script, not from a job that fills it",
            ));
        }
        if self.scheduler == Scheduler::Slurm && (wants_gpus || launchers::gpus_depend_on_shape()) {
            launchers::count_gpus(&mut sites).map_err(Error::start)?;
        }
        Ok(sites)
    }
}

pub(crate) fn existing(path: &std::path::Path, purpose: &str) -> Result<PathBuf> {
    path.canonicalize().map_err(|error| {
        Error::bad_input(format_args!("cannot {purpose} {}: {error}", path.display()))
    })
}
