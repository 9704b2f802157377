//! What the scheduler gave this job.

pub(super) mod flux;
pub(super) mod lists;
pub(super) mod pbs;
mod slurm;
#[cfg(test)]
pub(super) mod tests;

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Result, bad_input};
use crate::gpu;
use crate::os::machine;

pub(super) use slurm::{cpus_per_task, gpus_per_task, paired};

/// The nodes that this process may use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Allocation {
    /// Who granted them.
    pub scheduler: Scheduler,
    /// The nodes, in the scheduler's order.
    pub nodes: Vec<Node>,
}

/// Who granted an [`Allocation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Scheduler {
    /// Nobody: it is this machine, within the process's CPU affinity.
    Local,
    /// Slurm.
    Slurm,
    /// Flux. The allocation is what is free in the enclosing instance.
    Flux,
    /// PBS Professional, OpenPBS or Torque.
    Pbs,
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// One node of an [`Allocation`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Node {
    /// The scheduler's name for it.
    pub host: String,
    /// The CPUs granted there.
    pub cpus: u32,
    /// Slurm's tasks there: the step's inside a step, and otherwise the job's. Under PBS its lines in
    /// the node file, and elsewhere `cpus`.
    pub tasks: u32,
    /// The GPUs granted there. Slurm and PBS say so only for the node that this process is on.
    pub gpu_ids: Vec<String>,
}

/// The environment variables, as a value that tests can make.
pub(super) struct Env(pub(super) HashMap<String, String>);

impl Env {
    pub(super) fn of_process() -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Self(std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Parses a variable, if it is set. The error names the variable.
    pub(super) fn parse<T, E: fmt::Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, String> {
        let value = self.get(name).ok_or_else(|| format!("{name} is not set"))?;
        parse(value).map_err(|why| format!("{name} is `{value:.80}`: {why}"))
    }

    /// The scheduler whose job this is. Flux comes first, since it may run inside a Slurm job.
    pub(super) fn scheduler(&self) -> Scheduler {
        match (self.get("FLUX_URI"), self.get("SLURM_JOB_ID")) {
            (Some(_), _) => Scheduler::Flux,
            (_, Some(_)) => Scheduler::Slurm,
            _ if pbs::is_in_script(self) => Scheduler::Pbs,
            _ => Scheduler::Local,
        }
    }

    /// How many copies of this process an MPI launcher has started, if one has started it.
    pub(super) fn mpi_copies(&self) -> Option<u32> {
        ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].iter().find_map(|name| self.get(name)?.parse().ok())
    }

    /// The scheduler of a job that has several hosts, if that is one whose hosts wasmpi cannot use.
    pub(super) fn foreign_scheduler(&self) -> Option<&'static str> {
        // Each of LSF's hosts is a name and a count.
        let lsf =
            self.get("LSB_MCPU_HOSTS").map_or(0, |hosts| hosts.split_whitespace().count() / 2);
        let grid_engine = self.get("PE_HOSTFILE").and(self.parse("NHOSTS", str::parse).ok());
        let hosts = [("LSF", lsf), ("Grid Engine", grid_engine.unwrap_or(0))];
        hosts.into_iter().find(|(_, hosts)| *hosts > 1).map(|(name, _)| name)
    }
}

impl Allocation {
    /// Reads the allocation that this process runs in. It starts nothing.
    pub fn discover() -> Result<Self> {
        let env = Env::of_process();
        Self::of(env.scheduler(), &env)
    }

    pub(super) fn of(scheduler: Scheduler, env: &Env) -> Result<Self> {
        let own_gpus = || gpu::devices().iter().map(|device| device.id.clone()).collect();
        let nodes = match scheduler {
            Scheduler::Flux => flux::brokers("free")?.into_values().collect(),
            Scheduler::Slurm => slurm::nodes(env).map_err(bad_input)?,
            Scheduler::Pbs => {
                let mut nodes = pbs::nodes(env).map_err(bad_input)?;
                // The script runs on the first.
                nodes[0].gpu_ids = own_gpus();
                nodes
            }
            Scheduler::Local => {
                let cpus = machine::cpus();
                vec![Node { host: machine::host_name(), cpus, tasks: cpus, gpu_ids: own_gpus() }]
            }
        };
        Ok(Self { scheduler, nodes })
    }
}

/// How many copies of this process an MPI launcher has started, if one has started it.
pub fn mpi_copies() -> Option<u32> {
    Env::of_process().mpi_copies()
}

/// How many copies of this process any launcher has started.
pub fn copies() -> u64 {
    let env = Env::of_process();
    let by_scheduler = scheduler_copies(env.scheduler(), &env).unwrap_or(1);
    by_scheduler.max(env.mpi_copies().unwrap_or(1).into())
}

/// How many copies of this process `srun` or `flux run` has started.
fn scheduler_copies(scheduler: Scheduler, env: &Env) -> Result<u64, String> {
    Ok(match scheduler {
        Scheduler::Local | Scheduler::Pbs => 1,
        Scheduler::Slurm => slurm::step_tasks(env)?
            .map_or(1, |nodes| nodes.iter().map(|(_, tasks)| u64::from(*tasks)).sum()),
        Scheduler::Flux => env.parse("FLUX_JOB_SIZE", str::parse).unwrap_or(1),
    })
}

/// Refuses a driver that was started as one of several copies, or as a job of the outermost Flux
/// instance.
pub(super) fn refuse_misplaced_driver(scheduler: Scheduler, env: &Env) -> Result<(), String> {
    let copies = scheduler_copies(scheduler, env)?;
    if copies > 1 {
        let launcher = if scheduler == Scheduler::Flux { "flux run" } else { "srun" };
        return Err(format!(
            "{launcher} has started {copies} copies of this driver, and each would fill the job: \
             run it without {launcher}, or with `{launcher} -n1`"
        ));
    }
    if scheduler == Scheduler::Flux && env.get("FLUX_JOB_ID").is_some() && flux::is_outermost() {
        return Err(
            "this is a job of the outermost Flux instance, so the pool would take all that \
                    is free on the machine: use `flux batch` or `flux alloc` in place of `flux run`"
                .into(),
        );
    }
    Ok(())
}
