//! `mpiexec`: on this node, over a Slurm or PBS job's nodes, or over hosts that the user names.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use super::srun::{asks_in_total, gpus_to_ask_for};
use super::{LaunchPlan, NodePlan, environment, is_open_mpi, total};
use crate::cluster::Scheduler;
use crate::gpu::helper;
use crate::wire::protocol::{ADDRESS_VARIABLE, PATIENCE_VARIABLE, SHARE_VARIABLE};
use crate::wire::tls::KEYS_VARIABLE;

pub(in crate::cluster) fn names_hosts(arguments: &[OsString]) -> bool {
    let flags =
        arguments.iter().filter_map(|word| word.to_str()?.strip_prefix('-')?.split('=').next());
    flags
        .map(|flag| flag.trim_start_matches('-'))
        .any(|flag| ["H", "f", "host", "hosts", "hostfile", "machinefile"].contains(&flag))
}

pub(super) fn arguments(
    command: &mut Command,
    plan: &LaunchPlan,
    nodes: &[NodePlan],
) -> Vec<String> {
    let mpi = plan.mpi();
    let mut arguments = vec!["-n".into(), total(nodes).to_string()];
    if plan.is_local {
        return arguments;
    }
    if !names_hosts(&plan.config.launcher_args) {
        let slots: Vec<_> =
            nodes.iter().map(|node| format!("{}:{}", node.host, node.ranks)).collect();
        arguments
            .extend([if is_open_mpi(mpi) { "--host" } else { "-hosts" }.into(), slots.join(",")]);
    }
    if plan.scheduler == Scheduler::Slurm {
        // mpiexec reads the job from these, which inside a step describe the step.
        for (name, source) in [
            ("SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"),
            ("SLURM_NNODES", "SLURM_JOB_NUM_NODES"),
        ] {
            command.envs(env::var_os(source).map(|value| (name, value)));
        }
        command.env("SLURM_OVERLAP", "1");
        // Its daemons are one task on each node, and would get one task's GPUs.
        let fewest = gpus_to_ask_for(nodes).filter(|gpus| *gpus > 0);
        let name = if asks_in_total(nodes) { "SLURM_GPUS" } else { "SLURM_GPUS_PER_NODE" };
        command.envs(fewest.map(|gpus| (name, gpus.to_string())));
    }
    if is_open_mpi(mpi) {
        // By name alone, so that the keys stand on no command line.
        let ours = env::vars_os()
            .filter_map(|(name, _)| name.into_string().ok())
            .filter(|name| name.starts_with("WASMPI_"));
        let names = environment::to_forward()
            .chain([ADDRESS_VARIABLE, KEYS_VARIABLE, PATIENCE_VARIABLE, SHARE_VARIABLE])
            .chain(helper::is_thread_count_chosen().then_some(helper::THREADS_VARIABLE))
            .map(String::from)
            .chain(ours);
        arguments.extend(names.flat_map(|name| ["-x".into(), name]));
    }
    arguments
}
