//! From what the caller asked for to a pool that the allocation can hold.

use std::path::PathBuf;
use std::sync::Arc;

use super::allocation::{self, Allocation, Env, Scheduler};
use super::config::PoolConfig;
use super::launchers::{RankProgram, srun};
use super::queue::Site;
use super::sizing::{NodePlan, Sizing};
use super::{Launcher, launchers, slurm_job};
use crate::error::{Result, bad_input, cannot_start};
use crate::os::machine;
use crate::text::message::{Mention, message};
use crate::text::notice;
use crate::wire::protocol::RankShare;

/// A [`PoolConfig`] with nothing left open, or the part of one that is for one world.
#[derive(Clone, Debug)]
pub(crate) struct LaunchPlan {
    pub(crate) launcher: Launcher,
    pub(super) scheduler: Scheduler,
    /// The nodes, in the order of their ranks. If the launcher's arguments name hosts, one stands
    /// for them all.
    pub(super) nodes: Vec<NodePlan>,
    /// True if every rank will be on the driver's own node.
    pub(super) is_local: bool,
    /// What the launcher starts. There is none if the ranks are threads of this process.
    pub(super) program: Option<RankProgram>,
    /// Where it queues jobs of its own, if it does. It then has no nodes.
    pub(crate) site: Option<Arc<Site>>,
    pub(crate) threads_per_core: u32,
    pub(crate) cwd: PathBuf,
    pub(crate) config: PoolConfig,
}

impl LaunchPlan {
    pub(crate) fn ranks(&self) -> u32 {
        self.nodes.iter().map(|node| node.ranks).sum()
    }

    pub(crate) fn rank_share(&self) -> RankShare {
        let memory_of = |node: &NodePlan| node.memory?.checked_div(node.ranks as usize);
        RankShare {
            cpus: self.threads_per_core,
            is_crowded: self.nodes.iter().any(|node| node.ranks > node.cpus),
            memory: self.nodes.iter().filter_map(memory_of).min(),
        }
    }

    /// Whether its ranks are threads of this process.
    pub(crate) fn is_in_process(&self) -> bool {
        self.program.is_none()
    }

    /// Whether each node's ranks are threads of one `wasmpi` command, for want of a worker.
    pub(crate) fn lacks_mpi(&self) -> bool {
        matches!(self.program, Some(RankProgram::Command(_)))
    }

    /// The first line of the version of the worker's MPI, or nothing if that is not known.
    pub(super) fn mpi(&self) -> &str {
        match &self.program {
            Some(RankProgram::Worker { mpi, .. }) => mpi,
            _ => "",
        }
    }
}

impl PoolConfig {
    /// Makes the plan for this allocation. It may run a scheduler's commands, and so take a while.
    pub(crate) fn resolve(self) -> Result<LaunchPlan> {
        self.check().map_err(bad_input)?;
        if self.is_for_cache_alone {
            let cwd = self.cwd.clone().unwrap_or_default();
            return Ok(self.without_nodes(Launcher::Embedded, cwd, None));
        }
        let cwd = self.whole_cwd()?;
        if self.jobs.time.is_some() {
            let site = Site::open(&self)?;
            return Ok(self.without_nodes(site.launcher(), cwd, Some(site.into())));
        }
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
        let mut plan =
            LaunchPlan { scheduler, threads_per_core, ..self.without_nodes(launcher, cwd, None) };
        if names_hosts {
            let workers = plan.config.workers.ok_or_else(|| {
                bad_input(message!["with hosts named for mpiexec, set ", Mention::Workers])
            })?;
            let ranks = workers.saturating_mul(plan.config.cores_per_worker);
            plan.nodes = vec![NodePlan { ranks, cpus: u32::MAX, ..NodePlan::default() }];
        } else {
            // First, since that may be why the pool does not fit.
            plan.note_what_is_left_unused(&env);
            plan.fill_allocation(&env)?;
        }
        plan.program = RankProgram::find(&plan)?;
        if plan.launcher == Launcher::Srun {
            plan.launcher = srun::or_substitute(&plan)?;
        }
        Ok(plan)
    }

    /// The folder that workers start in, as an absolute path without links.
    pub fn whole_cwd(&self) -> Result<PathBuf> {
        let cwd = self.cwd.clone().unwrap_or_else(|| ".".into());
        canonical_path(&cwd.join("."), "work in the folder")
    }

    fn without_nodes(
        self,
        launcher: Launcher,
        cwd: PathBuf,
        site: Option<Arc<Site>>,
    ) -> LaunchPlan {
        LaunchPlan {
            launcher,
            scheduler: Scheduler::Local,
            nodes: Vec::new(),
            is_local: false,
            program: None,
            site,
            threads_per_core: self.threads_per_core.unwrap_or(1),
            cwd,
            config: self,
        }
    }
}

impl LaunchPlan {
    fn fill_allocation(&mut self, env: &Env) -> Result<()> {
        self.nodes = self.find_nodes(env)?;
        let here = match self.scheduler {
            Scheduler::Slurm => env.get("SLURMD_NODENAME").map(String::from),
            // A script runs on its job's first node, which PBS may know by another name.
            Scheduler::Pbs => Some(self.nodes[0].host.clone()),
            _ => Some(machine::host_name()),
        };
        let Self { config, nodes, threads_per_core, .. } = &*self;
        let sizing = Sizing { config, nodes, threads_per_core: *threads_per_core };
        let ranks = sizing.ranks_by_node().map_err(bad_input)?;
        let mut next = 0;
        for (node, ranks) in self.nodes.iter_mut().zip(ranks) {
            node.first_rank = next;
            node.ranks = ranks;
            next += ranks;
        }
        self.nodes.retain(|node| node.ranks > 0);
        self.is_local = self.nodes.iter().all(|node| Some(&node.host) == here.as_ref());
        Ok(())
    }

    fn find_nodes(&self, env: &Env) -> Result<Vec<NodePlan>> {
        allocation::refuse_misplaced_driver(self.scheduler, env).map_err(bad_input)?;
        let wants_gpus = self.config.gpus_per_worker > 0;
        if self.scheduler == Scheduler::Local && !wants_gpus {
            // Spares the driver the start-up of NVML.
            return Ok(vec![NodePlan {
                host: machine::host_name(),
                cpus: machine::cpus(),
                ..NodePlan::default()
            }]);
        }
        let plan_for = |(broker, node): (u32, allocation::Node)| NodePlan {
            host: node.host,
            broker,
            cpus: node.cpus,
            gpus: node.gpu_ids.len() as u32,
            ..NodePlan::default()
        };
        let mut nodes: Vec<_> = match self.scheduler {
            Scheduler::Flux => {
                allocation::flux::brokers("free")?.into_iter().map(plan_for).collect()
            }
            other => (0..).zip(Allocation::of(other, env)?.nodes).map(plan_for).collect(),
        };
        // Flux also lists a node of which only GPUs are free.
        nodes.retain(|node| node.cpus > 0);
        if nodes.is_empty() {
            return Err(cannot_start(
                "the allocation has nothing free: start wasmpi from the batch script, not from a job that fills it",
            ));
        }
        if self.scheduler == Scheduler::Slurm {
            if let Err(why) = slurm_job::drop_idle_threads(&mut nodes, env) {
                notice::give(format_args!("--ntasks-per-core is not followed: {why}"));
            }
            match slurm_job::find_holdings(&mut nodes, env) {
                Err(why) if wants_gpus || srun::gpus_depend_on_shape() => {
                    return Err(cannot_start(why));
                }
                // A container may have srun and not scontrol.
                Err(why) => log::warn!("the job's memory and GPUs are not known: {why}"),
                Ok(()) => {}
            }
        }
        if self.scheduler == Scheduler::Pbs {
            // Only the first node's are known, and a job's chunks are usually alike.
            let gpus = nodes[0].gpus;
            nodes.iter_mut().for_each(|node| node.gpus = gpus);
        }
        Ok(nodes)
    }
}

pub(crate) fn canonical_path(path: &std::path::Path, purpose: &str) -> Result<PathBuf> {
    path.canonicalize()
        .map_err(|error| bad_input(format_args!("cannot {purpose} {}: {error}", path.display())))
}
