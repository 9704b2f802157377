//! What Slurm's controller knows of a job's nodes, and its variables do not say.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::process::Command;

use super::allocation::{Env, cpus_per_task, lists};
use super::run_for_output;
use super::sizing::NodePlan;
use crate::text::units::MIB;

/// What a job holds on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Holding {
    pub(super) gpus: u32,
    /// True if that is more than it asked for, as an exclusive job gets.
    pub(super) has_unrequested_gpus: bool,
    /// In bytes, where Slurm schedules memory.
    pub(super) memory: Option<usize>,
}

/// Fills in what the job holds on each node.
pub(super) fn find_holdings(nodes: &mut [NodePlan], env: &Env) -> Result<(), String> {
    let job = env.get("SLURM_JOB_ID").unwrap_or_default();
    let shown = run_for_output(Command::new("scontrol").args(["--details", "show", "job", job]))?;
    let holdings = holdings_by_host(&shown, job)?;
    let total: u64 = holdings.values().map(|holding| u64::from(holding.gpus)).sum();
    let is_old = LazyCell::new(|| major_version().is_some_and(|version| version < 24));
    for node in nodes {
        let holding = holdings.get(&node.host).copied().unwrap_or_default();
        node.gpus = holding.gpus;
        node.has_unrequested_gpus = holding.has_unrequested_gpus;
        node.memory = holding.memory;
        // 22.05 refuses a number for each node that is above the job's average. In 24.11 a total
        // waits for ever if an earlier node has more.
        let is_above_average = u64::from(node.gpus) * holdings.len() as u64 > total;
        node.needs_gpus_in_total = is_above_average && *is_old;
    }
    Ok(())
}

/// The 24 of `slurm 24.11.5`.
fn major_version() -> Option<u32> {
    let said = run_for_output(Command::new("scontrol").arg("--version")).ok()?;
    said.rsplit(' ').next()?.split('.').next()?.parse().ok()
}

/// Reads lines such as `Nodes=n[1-2] CPU_IDs=0-1 Mem=2000 GRES=gpu:a100:2(IDX:0,2)`.
pub(super) fn holdings_by_host(shown: &str, job: &str) -> Result<HashMap<String, Holding>, String> {
    // The id of an array's last task is also the array's, so all of its tasks may be shown.
    let ours = format!("JobId={job} ");
    let record = shown.lines().skip_while(|line| !line.starts_with(&ours)).skip(1);
    let record = record.take_while(|line| !line.starts_with("JobId=")).map(str::trim);
    let requested = record.clone().find_map(|line| line.strip_prefix("TresPerNode="));
    let requested = requested.map_or(0, gpus_in);
    let mut holdings = HashMap::new();
    for line in record.filter_map(|line| line.strip_prefix("Nodes=")) {
        let field = |name| line.split(' ').find_map(|word| word.strip_prefix(name));
        let gpus = field("GRES=").map_or(0, gpus_in);
        let memory = field("Mem=").and_then(|mib| mib.parse::<usize>().ok()?.checked_mul(MIB));
        // A node whose memory is not configured has 1 MiB.
        let memory = memory.filter(|bytes| *bytes > MIB);
        let holding = Holding { gpus, has_unrequested_gpus: gpus > requested, memory };
        let hosts = lists::hosts(line.split(' ').next().unwrap_or_default())?;
        holdings.extend(hosts.into_iter().map(|host| (host, holding)));
    }
    Ok(holdings)
}

/// The GPUs in a list of resources, such as `gres/gpu:a100:2,gres:gpu,nic:1`.
fn gpus_in(resources: &str) -> u32 {
    let counts = resources.split(',').filter_map(|resource| {
        let parts = resource.split('(').next()?.split([':', '/', '=']);
        let mut parts = parts.skip_while(|part| *part == "gres");
        parts.next().filter(|name| *name == "gpu")?;
        Some(parts.last().and_then(|count| count.parse().ok()).unwrap_or(1))
    });
    counts.fold(0, u32::saturating_add)
}

/// Leaves out the hardware threads that the job has asked not to use. Slurm grants whole cores, and
/// counts all their threads as its CPUs.
pub(super) fn drop_idle_threads(nodes: &mut [NodePlan], env: &Env) -> Result<(), String> {
    let Ok(tasks_per_core) = env.parse("SLURM_NTASKS_PER_CORE", str::parse::<u32>) else {
        return Ok(());
    };
    let used_of_core = tasks_per_core.max(1).saturating_mul(cpus_per_task(env)?);
    let hosts = format!("--nodes={}", env.get("SLURM_JOB_NODELIST").unwrap_or_default());
    let listing = ["--noheader", "--all", "--Node", "--format=%N %Z", &hosts];
    let listed = run_for_output(Command::new("sinfo").args(listing))?;
    let threads: HashMap<_, _> = listed.lines().filter_map(|line| line.split_once(' ')).collect();
    for node in nodes {
        let threads = threads.get(&*node.host).and_then(|threads| threads.parse().ok());
        let cores = node.cpus.div_ceil(threads.unwrap_or(1u32).max(1));
        node.cpus = node.cpus.min(cores.saturating_mul(used_of_core));
    }
    Ok(())
}

#[test]
fn gpus_of_several_types_add_up_for_our_own_job() {
    let shown = "JobId=71 x
          Nodes=q GRES=gpu:1\n\nJobId=7 x
        NumNodes=3
          Nodes=n[1-2] CPU_IDs=0 Mem=9 GRES=gpu:a100:2(IDX:0,2),gpu:t4:1(IDX:3),nic:1
          Nodes=m CPU_IDs=0 Mem=1 GRES=gpu:2(IDX:0-1)
        TresPerNode=gres:gpu:a100,gres/gpu:t4=1\n\nJobId=8 x
          Nodes=m GRES=gpu:4";
    let full = Holding { gpus: 3, has_unrequested_gpus: true, memory: Some(9 * MIB) };
    let poor = Holding { gpus: 2, has_unrequested_gpus: false, memory: None };
    assert_eq!(
        holdings_by_host(shown, "7"),
        Ok([("n1".into(), full), ("n2".into(), full), ("m".into(), poor)].into())
    );
}
