//! One Slurm step for the whole pool.

use std::collections::HashMap;
use std::env;
use std::process::Command;

use super::{Scratch, Settings, Site, ask, hosts, is_open_mpi, total};
use crate::cluster::allocation::lists;
use crate::gpu;

const NO_GPUS: &str = "--gres=none";

/// `--overlap` lets it share with a driver that is itself a step, and with a step that is dying.
const ALWAYS: [&str; 4] = ["--overlap", "--mem=0", "--kill-on-bad-exit=1", "--export=ALL"];

pub(super) fn arguments(
    command: &mut Command,
    settings: &Settings,
    sites: &[Site],
    mpi: &str,
    scratch: Option<&Scratch>,
) -> std::io::Result<Vec<String>> {
    let mut arguments = ALWAYS.map(String::from).to_vec();
    arguments.push(format!("--ntasks={}", total(sites)));
    arguments.push(
        match sites.iter().any(|site| site.ranks * settings.threads_per_core > site.cpus) {
            true => "--overcommit".into(),
            false => format!("--cpus-per-task={}", settings.threads_per_core),
        },
    );
    match scratch.filter(|_| sites.iter().any(|site| site.ranks != sites[0].ranks)) {
        Some(scratch) => {
            let file = scratch.path().join("hosts");
            std::fs::write(
                &file,
                sites
                    .iter()
                    .map(|site| format!("{}\n", site.host).repeat(site.ranks as usize))
                    .collect::<String>(),
            )?;
            command.env("SLURM_HOSTFILE", file);
            arguments.push("--distribution=arbitrary".into());
        }
        None => arguments.extend([
            format!("--nodes={}", sites.len()),
            format!("--nodelist={}", hosts(sites)),
            format!("--ntasks-per-node={}", sites[0].ranks),
            "--distribution=block".into(),
        ]),
    }
    // Cray's MPI goes with the site's default.
    if env::var_os("SLURM_MPI_TYPE").is_none() && !mpi.contains("CRAY") {
        arguments.push(format!("--mpi={}", if is_open_mpi(mpi) { "pmix" } else { "pmi2" }));
    }
    // Without a scratch folder it is only a probe.
    let gpus = if scratch.is_some() {
        gpu_option(command, &arguments, sites)
    } else {
        Some(NO_GPUS.into())
    };
    arguments.extend(gpus);
    Ok(arguments)
}

/// Whether the job asked for GPUs by the task or in total. A step inherits that, and would then
/// get a number that depends on its own shape.
pub(in crate::cluster) fn gpus_depend_on_shape() -> bool {
    ["SLURM_GPUS_PER_TASK", "SLURM_GPUS"].iter().any(|name| env::var_os(name).is_some())
}

/// What gives each rank all of the job's GPUs on its node, or as many as Slurm allows.
fn gpu_option(command: &Command, arguments: &[String], sites: &[Site]) -> Option<String> {
    let fewest = sites.iter().map(|site| site.gpus).min().filter(|_| gpus_depend_on_shape())?;
    // No option asks for unequal numbers, so those have to come by inheritance if they can.
    if sites.iter().any(|site| site.gpus != fewest) {
        let mut trial = Command::new(command.get_program());
        for (name, value) in command.get_envs() {
            _ = match value {
                Some(value) => trial.env(name, value),
                None => trial.env_remove(name),
            };
        }
        let said = ask(trial.args(arguments).args([
            "sh",
            "-c",
            r#"echo "$SLURMD_NODENAME=$CUDA_VISIBLE_DEVICES""#,
        ]))
        .unwrap_or_default();
        let seen: HashMap<_, _> = said.lines().filter_map(|line| line.split_once('=')).collect();
        if sites.iter().all(|site| {
            seen.get(&*site.host).is_some_and(|ids| gpu::ids_in(ids).len() == site.gpus as usize)
        }) {
            return None;
        }
    }
    Some(if fewest == 0 { NO_GPUS.into() } else { format!("--gpus-per-node={fewest}") })
}

/// Slurm's variables tell only of this node's GPUs, so the controller is asked.
pub(in crate::cluster) fn count_gpus(sites: &mut [Site]) -> Result<(), String> {
    let job = env::var_os("SLURM_JOB_ID").unwrap_or_default();
    let counts =
        gpus_by_host(&ask(Command::new("scontrol").args(["--details", "show", "job"]).arg(job))?)?;
    sites.iter_mut().for_each(|site| site.gpus = counts.get(&site.host).copied().unwrap_or(0));
    Ok(())
}

/// From lines such as `Nodes=n[1-2] CPU_IDs=0-1 Mem=2000 GRES=gpu:a100:2(IDX:0,2)`.
fn gpus_by_host(job: &str) -> Result<HashMap<String, u32>, String> {
    let mut counts = HashMap::new();
    for line in job.lines().filter_map(|line| line.trim().strip_prefix("Nodes=")) {
        let (hosts, resources) =
            (line.split(' ').next(), line.split_once("GRES=").map_or("", |(_, rest)| rest));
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
fn gpus_of_several_types_add_up() {
    let job = "NumNodes=3\n  Nodes=n[1-2] CPU_IDs=0 Mem=1 GRES=gpu:a100:2(IDX:0,2),gpu:t4:1(IDX:3),nic:1\n  Nodes=m CPU_IDs=0 Mem=1 GRES=";
    assert_eq!(gpus_by_host(job), Ok([("n1".into(), 3), ("n2".into(), 3), ("m".into(), 0)].into()));
}
