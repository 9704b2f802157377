//! A Slurm job, from its environment.

use std::collections::HashMap;
use std::num::NonZeroU32;

use super::{Env, Node, lists};
use crate::gpu;

/// The step of an `salloc` shell under `use_interactive_step`, which is not one of tasks.
const INTERACTIVE_STEP: &str = "4294967290";

pub(super) fn nodes(env: &Env) -> Result<Vec<Node>, String> {
    let cpus = paired(env, "SLURM_JOB_NODELIST", "SLURM_JOB_CPUS_PER_NODE")?;
    // Inside a step SLURM_TASKS_PER_NODE is the step's, and no longer matches the job's nodes.
    let tasks: HashMap<_, _> = match step_tasks(env)? {
        Some(tasks) => tasks,
        None if env.get("SLURM_TASKS_PER_NODE").is_none() => cpus.clone(),
        None => paired(env, "SLURM_JOB_NODELIST", "SLURM_TASKS_PER_NODE")?,
    }
    .into_iter()
    .collect();
    let node = |(host, cpus): (String, u32)| {
        let listed = env.get("CUDA_VISIBLE_DEVICES").or(env.get("ROCR_VISIBLE_DEVICES"));
        let listed = listed.filter(|_| env.get("SLURMD_NODENAME") == Some(&host));
        Node {
            cpus,
            tasks: tasks.get(&host).copied().unwrap_or(0),
            gpu_ids: gpu::ids_in(listed.unwrap_or("")),
            host,
        }
    };
    Ok(cpus.into_iter().map(node).collect())
}

/// The tasks on each of the step's nodes, if this process is in a step.
pub(super) fn step_tasks(env: &Env) -> Result<Option<Vec<(String, u32)>>, String> {
    let is_step = env.get("SLURM_STEP_NODELIST").is_some()
        && env.get("SLURM_STEP_ID") != Some(INTERACTIVE_STEP);
    is_step.then(|| paired(env, "SLURM_STEP_NODELIST", "SLURM_STEP_TASKS_PER_NODE")).transpose()
}

pub(in crate::cluster) fn cpus_per_task(env: &Env) -> Result<u32, String> {
    match env.get("SLURM_CPUS_PER_TASK") {
        Some(_) => env.parse("SLURM_CPUS_PER_TASK", str::parse::<NonZeroU32>).map(NonZeroU32::get),
        None => Ok(1),
    }
}

/// What `--gpus-per-task` asked for. From 23.11 on only the second variable says so.
pub(in crate::cluster) fn gpus_per_task(env: &Env) -> Option<u32> {
    let in_resources = || {
        env.get("SLURM_TRES_PER_TASK")?
            .split(',')
            .find(|one| one.split([':', '=', '/']).any(|part| part == "gpu"))
    };
    env.get("SLURM_GPUS_PER_TASK").or_else(in_resources)?.rsplit([':', '=']).next()?.parse().ok()
}

pub(in crate::cluster) fn paired(
    env: &Env,
    hosts: &str,
    counts: &str,
) -> Result<Vec<(String, u32)>, String> {
    match (env.parse(hosts, lists::hosts)?, env.parse(counts, lists::counts)?) {
        (names, numbers) if names.len() == numbers.len() => {
            Ok(names.into_iter().zip(numbers).collect())
        }
        (names, numbers) => Err(format!(
            "{hosts} has {} hosts, but {counts} has {} counts",
            names.len(),
            numbers.len()
        )),
    }
}
