//! From what the caller asked for to a pool that the allocation can hold.

use std::collections::HashSet;
use std::path::PathBuf;

use super::allocation::{self, Allocation, Env, Scheduler};
use super::config::PoolConfig;
use super::sizing::{NodePlan, Sizing};
use super::{Launcher, launchers};
use crate::error::{Result, bad_input, cannot_start};
use crate::os::machine;
use crate::text::message::{Mention, message};

/// A [`PoolConfig`] with nothing left open.
#[derive(Clone, Debug)]
pub(crate) struct LaunchPlan {
    pub(crate) launcher: Launcher,
    pub(super) scheduler: Scheduler,
    /// The nodes, in the order of their ranks. If the launcher's arguments name hosts, one stands
    /// for them all.
    pub(super) nodes: Vec<NodePlan>,
    /// True if every rank will be on the driver's own node.
    pub(super) is_local: bool,
    pub(crate) threads_per_core: u32,
    pub(crate) cwd: PathBuf,
    pub(crate) config: PoolConfig,
}

impl LaunchPlan {
    pub(crate) fn ranks(&self) -> u32 {
        self.nodes.iter().map(|node| node.ranks).sum()
    }

    pub(crate) fn hosts_missing_from(&self, other: &Self) -> Vec<&str> {
        let kept: HashSet<_> = other.nodes.iter().map(|node| &node.host).collect();
        let missing = self.nodes.iter().filter(|node| !kept.contains(&node.host));
        missing.map(|node| node.host.as_str()).collect()
    }
}

impl PoolConfig {
    /// Makes the plan for this allocation. It may run a scheduler's commands, and so take a while.
    pub(crate) fn resolve(self) -> Result<LaunchPlan> {
        self.check().map_err(bad_input)?;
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
            return Err(bad_input(message![
                "the embedded launcher takes no arguments and does not listen: drop ",
                Mention::LauncherArgs,
                " and ",
                Mention::Listen,
                ", or use MPI"
            ]));
        }
        let slurm_threads =
            (env.scheduler() == Scheduler::Slurm).then(|| allocation::cpus_per_task(&env));
        let threads_per_core =
            self.threads_per_core.map(Ok).or(slurm_threads).unwrap_or(Ok(1)).map_err(bad_input)?;
        let cwd = canonical_path(
            &self.cwd.clone().unwrap_or_else(|| ".".into()).join("."),
            "work in the folder",
        )?;

        let mut plan = LaunchPlan {
            launcher,
            scheduler,
            nodes: Vec::new(),
            is_local: false,
            threads_per_core,
            cwd,
            config: self,
        };
        if names_hosts {
            let workers = plan.config.workers.ok_or_else(|| {
                bad_input(message!["with hosts named for mpiexec, set ", Mention::Workers])
            })?;
            let ranks = workers.saturating_mul(plan.config.cores_per_worker);
            plan.nodes = vec![NodePlan { host: String::new(), ranks, cpus: u32::MAX, gpus: 0 }];
            return Ok(plan);
        }
        plan.nodes = plan.find_nodes(&env)?;
        let sizing = Sizing { config: &plan.config, nodes: &plan.nodes, threads_per_core };
        let ranks = sizing.ranks_by_node().map_err(bad_input)?;
        plan.nodes.iter_mut().zip(ranks).for_each(|(node, ranks)| node.ranks = ranks);
        plan.nodes.retain(|node| node.ranks > 0);
        let here = if scheduler == Scheduler::Slurm {
            env.get("SLURMD_NODENAME").map(String::from)
        } else {
            Some(machine::host_name())
        };
        plan.is_local = plan.nodes.iter().all(|node| Some(&node.host) == here.as_ref());
        Ok(plan)
    }
}

impl LaunchPlan {
    fn find_nodes(&self, env: &Env) -> Result<Vec<NodePlan>> {
        allocation::refuse_misplaced_driver(self.scheduler, env).map_err(bad_input)?;
        let wants_gpus = self.config.gpus_per_worker > 0;
        if self.scheduler == Scheduler::Local && !wants_gpus {
            // Spares the driver the start-up of NVML.
            return Ok(vec![NodePlan {
                host: machine::host_name(),
                ranks: 0,
                cpus: machine::cpus(),
                gpus: 0,
            }]);
        }
        let plan_for = |node: allocation::Node| NodePlan {
            host: node.host,
            ranks: 0,
            cpus: node.cpus,
            gpus: node.gpu_ids.len() as u32,
        };
        let mut nodes: Vec<_> =
            Allocation::of(self.scheduler, env)?.nodes.into_iter().map(plan_for).collect();
        if nodes.is_empty() {
            return Err(cannot_start(
                "the allocation has nothing free: start wasmpi from the batch script, not from a job that fills it",
            ));
        }
        if self.scheduler == Scheduler::Slurm && (wants_gpus || launchers::gpus_depend_on_shape()) {
            launchers::count_gpus(&mut nodes).map_err(cannot_start)?;
        }
        Ok(nodes)
    }
}

pub(crate) fn canonical_path(path: &std::path::Path, purpose: &str) -> Result<PathBuf> {
    path.canonicalize()
        .map_err(|error| bad_input(format_args!("cannot {purpose} {}: {error}", path.display())))
}
