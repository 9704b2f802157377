//! One Flux job for each world.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{LaunchPlan, NodePlan, total};
use crate::cluster::allocation::flux::brokers;

/// The shell script that submits the job, follows it and cancels it by id, since a job outlives a
/// `flux run` that is killed. The shell gets SIGTERM even if the driver is killed outright, and
/// holds it until it has the id. A file marks the time for which the job is pending.
const WRAPPER: &str = r#"flux=$1 pending=$2; shift 2
trap 'ending=1' TERM
id=$(trap '' TERM; "$flux" submit "$@") || exit
follow() {
  true >"$pending"
  "$flux" job wait-event -q "$id" alloc >/dev/null 2>&1
  rm -f "$pending"
  exec "$flux" job attach "$id"
}
[ -z "$ending" ] && { follow & wait $!; }
status=$?
trap '' TERM
[ $status = 0 ] || "$flux" cancel "$id" 2>/dev/null
exit $status"#;

pub(super) fn wrapper(flux: PathBuf, pending_mark: &Path) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WRAPPER, "wasmpi-flux"]).arg(flux).arg(pending_mark);
    shell
}

/// A way to ask Flux for a world's nodes. No one way suits all that are unequal.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Request {
    /// As many tasks on every node as the one with the most needs, on as many cores and GPUs as
    /// the poorest has. The tasks that are too many stay idle.
    Even,
    /// So many tasks of so many cores, without GPUs.
    ByTask,
    /// The whole nodes, which is the only way to get unequal numbers of GPUs.
    Whole,
}

fn cores_for(plan: &LaunchPlan, ranks: u32) -> u32 {
    ranks * plan.threads_per_core
}

pub(super) fn most_ranks(nodes: &[NodePlan]) -> u32 {
    nodes.iter().map(|node| node.ranks).max().unwrap_or(0)
}

impl Request {
    pub(super) fn for_plan(plan: &LaunchPlan) -> Self {
        let nodes = &plan.nodes;
        let gpus = |node: &NodePlan| node.usable_gpus(&plan.config);
        let most_cores = cores_for(plan, most_ranks(nodes));
        let are_alike =
            nodes.iter().all(|node| node.cpus >= most_cores && gpus(node) == gpus(&nodes[0]));
        let is_crowded = nodes.iter().any(|node| cores_for(plan, node.ranks) > node.cpus);
        let are_wholly_ours = || {
            let all = brokers("all").unwrap_or_default();
            nodes.iter().all(|node| {
                let whole = all.get(&node.broker).map(|all| (all.cpus, all.gpu_ids.len() as u32));
                whole == Some((node.cpus, gpus(node)))
            })
        };
        if are_alike || is_crowded {
            Self::Even
        } else if nodes.iter().all(|node| gpus(node) == 0) {
            Self::ByTask
        } else if are_wholly_ours() {
            Self::Whole
        } else {
            Self::Even
        }
    }

    pub(super) fn arguments(self, plan: &LaunchPlan) -> Vec<String> {
        let nodes = &plan.nodes;
        let mut arguments =
            ["-o", "exit-on-error", "-o", "gpu-affinity=on"].map(String::from).to_vec();
        let version = plan.mpi().strip_prefix("Open MPI v");
        if version.is_some_and(|version| !version.starts_with(['2', '3', '4'])) {
            arguments.extend(["-o".into(), "pmi=pmix".into()]);
        }
        // By broker, since several may have one host name.
        let brokers: Vec<_> = nodes.iter().map(|node| node.broker.to_string()).collect();
        arguments.push(format!("--requires=rank:{}", brokers.join(",")));
        arguments.extend(match self {
            Self::Even => even_shares(plan),
            Self::ByTask => vec![
                format!("--ntasks={}", total(nodes)),
                format!("--cores-per-task={}", plan.threads_per_core),
            ],
            Self::Whole => whole_nodes(nodes),
        });
        arguments
    }
}

fn even_shares(plan: &LaunchPlan) -> Vec<String> {
    let nodes = &plan.nodes;
    let least = |of: &dyn Fn(&NodePlan) -> u32| nodes.iter().map(of).min().unwrap_or(0);
    let ranks = most_ranks(nodes);
    let cores = least(&|node| node.cpus).min(cores_for(plan, ranks));
    let gpus = least(&|node| node.usable_gpus(&plan.config));
    let mut arguments = vec![
        format!("--nodes={}", nodes.len()),
        format!("--tasks-per-node={}", if plan.lacks_mpi() { 1 } else { ranks }),
        format!("--cores={}", nodes.len() as u32 * cores),
    ];
    arguments.extend((gpus > 0).then(|| format!("--gpus-per-node={gpus}")));
    // Or a larger node's ranks would be pinned to as few cores as the smallest has.
    if nodes.iter().any(|node| node.cpus.min(cores_for(plan, node.ranks)) > cores) {
        arguments.extend(["-o".into(), "cpu-affinity=off".into()]);
    }
    arguments
}

fn whole_nodes(nodes: &[NodePlan]) -> Vec<String> {
    let span = |next: &mut u32, node: &NodePlan| {
        let first = std::mem::replace(next, *next + node.ranks);
        let last = *next - 1;
        Some(if first == last { first.to_string() } else { format!("{first}-{last}") })
    };
    let map = nodes.iter().scan(0, span).collect::<Vec<_>>().join(";");
    vec![
        format!("--nodes={}", nodes.len()),
        format!("--ntasks={}", total(nodes)),
        "--exclusive".into(),
        format!("--taskmap=manual:{map}"),
    ]
}
