//! One Slurm step for each world.

use std::collections::HashMap;
use std::env;
use std::process::Command;

use super::{
    LaunchPlan, Launcher, NodePlan, Scratch, find, hosts, is_open_mpi, run_for_output, total,
};
use crate::cluster::allocation::{Env, gpus_per_task};
use crate::error::{Result, cannot_start};
use crate::gpu;
use crate::text::message::{Mention, Message, message};
use crate::text::notice;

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
    arguments.extend(pmi_to_ask_for(plan).map(|pmi| format!("--mpi={pmi}")));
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

/// The PMI that the environment chooses. Inside a step the variable is only what srun gave that step.
fn chosen_pmi() -> Option<String> {
    env::var("SLURM_MPI_TYPE").ok().filter(|_| env::var_os("SLURM_STEP_ID").is_none())
}

/// The PMI that the worker's MPI speaks. Cray's goes with the site's default.
fn usual_pmi(plan: &LaunchPlan) -> Option<&'static str> {
    (!plan.mpi().contains("CRAY")).then(|| if is_open_mpi(plan.mpi()) { "pmix" } else { "pmi2" })
}

fn pmi_to_ask_for(plan: &LaunchPlan) -> Option<&'static str> {
    if plan.lacks_mpi() { Some("none") } else { usual_pmi(plan).filter(|_| chosen_pmi().is_none()) }
}

fn names_pmi(plan: &LaunchPlan) -> bool {
    plan.config.launcher_args.iter().any(|word| word.as_encoded_bytes().starts_with(b"--mpi"))
}

/// The launcher to use in this job: `srun`, unless its Slurm was built without the PMI that the worker
/// needs.
pub(in crate::cluster) fn or_substitute(plan: &LaunchPlan) -> Result<Launcher> {
    // Older versions list them on stderr.
    let list = || run_for_output(Command::new("/bin/sh").args(["-c", "srun --mpi=list 2>&1"]));
    let is_needed = pmi_to_ask_for(plan) == Some("pmix") && !names_pmi(plan);
    if !is_needed || list().ok().is_none_or(|listed| listed.contains("pmix")) {
        return Ok(Launcher::Srun);
    }
    let why = "this Slurm has no PMIx plug-in, which Open MPI needs under srun";
    let is_free = plan.config.launcher == Launcher::Auto && plan.config.launcher_args.is_empty();
    if is_free && find(Launcher::Mpiexec).is_ok() {
        notice::give(format_args!("{why}, so mpiexec starts the ranks"));
        return Ok(Launcher::Mpiexec);
    }
    Err(cannot_start(message![
        format_args!("{why}: use the launcher mpiexec, or for an Open MPI that has PMI-2 pass "),
        Mention::LauncherArg("--mpi=pmi2".into())
    ]))
}

/// What to try if a step's ranks never connect.
pub(in crate::cluster) fn advice_on_failure(plan: &LaunchPlan) -> Option<Message> {
    let is_ours_to_choose =
        plan.launcher == Launcher::Srun && !plan.lacks_mpi() && !names_pmi(plan);
    let (chosen, usual) = chosen_pmi().zip(usual_pmi(plan)).filter(|_| is_ours_to_choose)?;
    (!chosen.starts_with(usual)).then(|| {
        message![
            format_args!(
                "SLURM_MPI_TYPE is `{chosen}`, which the worker's MPI may not speak: try "
            ),
            Mention::LauncherArg(format!("--mpi={usual}"))
        ]
    })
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
    let must_ask = gpus_depend_on_shape() || nodes.iter().any(|node| node.has_unrequested_gpus);
    nodes.iter().map(|node| node.gpus).min().filter(|_| must_ask)
}

/// Whether a step has to ask for its GPUs in total, and not for each node.
pub(super) fn asks_in_total(nodes: &[NodePlan]) -> bool {
    matches!(nodes, [only] if only.needs_gpus_in_total) && gpus_depend_on_shape()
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
            r#"echo "$SLURMD_NODENAME=${CUDA_VISIBLE_DEVICES:-$ROCR_VISIBLE_DEVICES}""#,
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
        _ if asks_in_total(nodes) => format!("--gpus={fewest}"),
        _ => format!("--gpus-per-node={fewest}"),
    })
}
