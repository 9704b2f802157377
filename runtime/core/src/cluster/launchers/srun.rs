//! One Slurm step for each world.

use std::collections::HashMap;
use std::env;
use std::process::Command;

use super::{LaunchPlan, NodePlan, Scratch, hosts, is_open_mpi, run_for_output, total};
use crate::cluster::allocation::{Env, gpus_per_task, lists};
use crate::gpu;

const NO_GPUS: &str = "--gres=none";

/// The options of every step. `--overlap` lets it share with a driver that is itself a step, and
/// with a step that is dying.
const ALWAYS: [&str; 4] = ["--overlap", "--mem=0", "--kill-on-bad-exit=1", "--export=ALL"];

pub(super) fn arguments(
    command: &mut Command,
    plan: &LaunchPlan,
    nodes: &[NodePlan],
    scratch: Option<&Scratch>,
) -> std::io::Result<Vec<String>> {
    let mut arguments = ALWAYS.map(String::from).to_vec();
    let ranks_per_task = if plan.lacks_mpi() { nodes[0].ranks } else { 1 };
    arguments.push(format!("--ntasks={}", total(nodes) / ranks_per_task));
    let is_crowded = nodes.iter().any(|node| node.ranks * plan.threads_per_core > node.cpus);
    arguments.push(match is_crowded && !plan.lacks_mpi() {
        true => "--overcommit".into(),
        false => {
            let cpus = ranks_per_task * plan.threads_per_core;
            format!("--cpus-per-task={}", cpus.min(nodes[0].cpus))
        }
    });
    match scratch.filter(|_| nodes.iter().any(|node| node.ranks != nodes[0].ranks)) {
        Some(scratch) => {
            let file = scratch.path().join("hosts");
            std::fs::write(
                &file,
                nodes
                    .iter()
                    .map(|node| format!("{}\n", node.host).repeat(node.ranks as usize))
                    .collect::<String>(),
            )?;
            command.env("SLURM_HOSTFILE", file);
            arguments.push("--distribution=arbitrary".into());
        }
        None => arguments.extend([
            format!("--nodes={}", nodes.len()),
            format!("--nodelist={}", hosts(nodes)),
            format!("--ntasks-per-node={}", nodes[0].ranks / ranks_per_task),
            "--distribution=block".into(),
        ]),
    }
    // Inside a step the variable is what srun gave that step. Cray's MPI goes with the site's default.
    let is_chosen =
        env::var_os("SLURM_MPI_TYPE").is_some() && env::var_os("SLURM_STEP_ID").is_none();
    if plan.lacks_mpi() {
        arguments.push("--mpi=none".into());
    } else if !is_chosen && !plan.mpi().contains("CRAY") {
        arguments.push(format!("--mpi={}", if is_open_mpi(plan.mpi()) { "pmix" } else { "pmi2" }));
    }
    // Without a scratch folder it is only a probe.
    let gpus = if scratch.is_some() {
        gpu_option(command, &arguments, nodes)
    } else {
        Some(NO_GPUS.into())
    };
    if gpus.as_deref() == Some(NO_GPUS) {
        // Before 23.02.5 srun would join the two, and refuse the result.
        command.env_remove("SLURM_GPUS_PER_NODE");
    }
    arguments.extend(gpus);
    Ok(arguments)
}

/// Whether the job asked for GPUs by the task or in total. A step inherits that, and would then
/// get a number that depends on its own shape.
pub(in crate::cluster) fn gpus_depend_on_shape() -> bool {
    let env = Env::of_process();
    gpus_per_task(&env).is_some()
        || ["SLURM_NTASKS_PER_GPU", "SLURM_GPUS"].iter().any(|name| env.get(name).is_some())
}

/// The GPUs to ask for on each node, if a step has to say: as many as the poorest node has.
pub(super) fn gpus_to_ask_for(nodes: &[NodePlan]) -> Option<u32> {
    nodes.iter().map(|node| node.gpus).min().filter(|_| gpus_depend_on_shape())
}

/// The option that gives each rank all of the job's GPUs on its node, or as many as Slurm allows.
fn gpu_option(command: &Command, arguments: &[String], nodes: &[NodePlan]) -> Option<String> {
    let fewest = gpus_to_ask_for(nodes)?;
    // No option asks for unequal numbers, so those have to come by inheritance if they can.
    if nodes.iter().any(|node| node.gpus != fewest) {
        let mut trial = Command::new(command.get_program());
        for (name, value) in command.get_envs() {
            _ = match value {
                Some(value) => trial.env(name, value),
                None => trial.env_remove(name),
            };
        }
        let said = run_for_output(trial.args(arguments).args([
            "sh",
            "-c",
            r#"echo "$SLURMD_NODENAME=$CUDA_VISIBLE_DEVICES""#,
        ]))
        .unwrap_or_default();
        let seen: HashMap<_, _> = said.lines().filter_map(|line| line.split_once('=')).collect();
        if nodes.iter().all(|node| {
            seen.get(&*node.host).is_some_and(|ids| gpu::ids_in(ids).len() == node.gpus as usize)
        }) {
            return None;
        }
    }
    Some(match fewest {
        0 => NO_GPUS.into(),
        // Slurm refuses a number for each node that is above the job's average.
        _ if nodes.len() == 1 => format!("--gpus={fewest}"),
        _ => format!("--gpus-per-node={fewest}"),
    })
}

/// Fills in each node's number of GPUs. Slurm's variables tell only of this node's, so the
/// controller is asked.
pub(in crate::cluster) fn count_gpus(nodes: &mut [NodePlan]) -> Result<(), String> {
    let job = env::var("SLURM_JOB_ID").unwrap_or_default();
    let shown = run_for_output(Command::new("scontrol").args(["--details", "show", "job", &job]))?;
    let counts = gpus_by_host(&shown, &job)?;
    nodes.iter_mut().for_each(|node| node.gpus = counts.get(&node.host).copied().unwrap_or(0));
    Ok(())
}

/// Each host's number of GPUs, from lines such as `Nodes=n[1-2] CPU_IDs=0-1 Mem=2000
/// GRES=gpu:a100:2(IDX:0,2)`.
pub(in crate::cluster) fn gpus_by_host(
    shown: &str,
    job: &str,
) -> Result<HashMap<String, u32>, String> {
    // The id of an array's last task is also the array's, so all of its tasks may be shown.
    let mut counts = HashMap::new();
    let ours = format!("JobId={job} ");
    let record = shown.lines().skip_while(|line| !line.starts_with(&ours)).skip(1);
    for line in record
        .take_while(|line| !line.starts_with("JobId="))
        .filter_map(|line| line.trim().strip_prefix("Nodes="))
    {
        let hosts = line.split(' ').next();
        let resources = line.split_once("GRES=").map_or("", |(_, rest)| rest);
        let gpus = resources.split(',').filter_map(|resource| {
            resource
                .strip_prefix("gpu:")?
                .split('(')
                .next()?
                .rsplit(':')
                .next()?
                .parse::<u32>()
                .ok()
        });
        let gpus = gpus.fold(0, u32::saturating_add);
        counts
            .extend(lists::hosts(hosts.unwrap_or_default())?.into_iter().map(|host| (host, gpus)));
    }
    Ok(counts)
}

#[test]
fn gpus_of_several_types_add_up_for_our_own_job() {
    let job = "JobId=71 x\n Nodes=q GRES=gpu:1\n\nJobId=7 x\n NumNodes=3\n  Nodes=n[1-2] CPU_IDs=0 Mem=1 GRES=gpu:a100:2(IDX:0,2),gpu:t4:1(IDX:3),nic:1\n  Nodes=m CPU_IDs=0 Mem=1 GRES=\n\nJobId=8 x\n Nodes=m GRES=gpu:4";
    assert_eq!(
        gpus_by_host(job, "7"),
        Ok([("n1".into(), 3), ("n2".into(), 3), ("m".into(), 0)].into())
    );
}
