//! One Slurm step for the whole pool.

use std::process::Command;

use super::{Scratch, Settings, Site, ask, environment, hosts, is_open_mpi, total};
use crate::gpu;

/// `--overlap` lets it share with a driver that is itself a step, and with a step that is dying.
/// There is no GPU option, so that each rank sees all of the job's GPUs on its node.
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
    if std::env::var_os("SLURM_MPI_TYPE").is_none() && !mpi.contains("CRAY") {
        arguments.push(format!("--mpi={}", if is_open_mpi(mpi) { "pmix" } else { "pmi2" }));
    }
    Ok(arguments)
}

/// Slurm tells a process only of its own node's GPUs, so each node is asked.
pub(in crate::cluster) fn count_gpus(
    settings: &Settings,
    sites: &mut [Site],
) -> Result<(), String> {
    let mut srun = Command::new("srun");
    environment::prepare(&mut srun, settings, None);
    srun.args(ALWAYS)
        .args(["--mpi=none", "--ntasks-per-node=1"])
        .args(["--nodes", "--ntasks"].map(|flag| format!("{flag}={}", sites.len())));
    let said = ask(srun.args(["sh", "-c", r#"echo "$SLURMD_NODENAME=$CUDA_VISIBLE_DEVICES""#]))?;
    let listed: std::collections::HashMap<_, _> =
        said.lines().filter_map(|line| line.split_once('=')).collect();
    sites.iter_mut().for_each(|site| {
        site.gpus = listed.get(site.host.as_str()).map_or(0, |ids| gpu::ids_in(ids).len() as u32)
    });
    Ok(())
}
