//! One Flux job for the whole pool.

use std::path::PathBuf;
use std::process::Command;

use super::{LaunchPlan, NodePlan, hosts, total};

/// The shell script that submits the job, follows it and cancels it by id, since a job outlives a
/// `flux run` that is killed. The shell gets SIGTERM even if the driver is killed outright, and
/// holds it until it has the id.
const WRAPPER: &str = r#"flux=$1; shift
trap 'ending=1' TERM
id=$(trap '' TERM; "$flux" submit "$@") || exit
[ -z "$ending" ] && { "$flux" job attach "$id" & wait $!; }
status=$?
trap '' TERM
[ $status = 0 ] || "$flux" cancel "$id" 2>/dev/null
exit $status"#;

pub(super) fn wrapper(flux: PathBuf) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WRAPPER, "wasmpi-flux"]).arg(flux);
    shell
}

pub(super) fn arguments(plan: &LaunchPlan, nodes: &[NodePlan], mpi: &str) -> Vec<String> {
    let mut arguments = ["-o", "exit-on-error", "-o", "gpu-affinity=on"].map(String::from).to_vec();
    if mpi.strip_prefix("Open MPI v").is_some_and(|version| !version.starts_with(['2', '3', '4'])) {
        arguments.extend(["-o".into(), "pmi=pmix".into()]);
    }
    arguments.push(format!("--requires=host:{}", hosts(nodes)));
    let first = &nodes[0];
    let node_count = nodes.len() as u32;
    let cores = |node: &NodePlan| node.cpus.min(node.ranks * plan.threads_per_core);
    if nodes
        .iter()
        .all(|node| (node.ranks, node.gpus, cores(node)) == (first.ranks, first.gpus, cores(first)))
    {
        arguments.extend([
            format!("--nodes={node_count}"),
            format!("--tasks-per-node={}", first.ranks),
            format!("--cores={}", node_count * cores(first)),
        ]);
        arguments.extend((first.gpus > 0).then(|| format!("--gpus-per-node={}", first.gpus)));
    } else if nodes.iter().all(|node| node.gpus == 0) {
        // With a number of nodes, Flux would want an equal share of each.
        arguments.extend([
            format!("--ntasks={}", total(nodes)),
            format!("--cores-per-task={}", plan.threads_per_core),
        ]);
    } else {
        // Whole nodes are the only way to ask for unequal numbers of GPUs.
        let span = |next: &mut u32, node: &NodePlan| {
            let first = std::mem::replace(next, *next + node.ranks);
            let last = *next - 1;
            Some(if first == last { first.to_string() } else { format!("{first}-{last}") })
        };
        let map = nodes.iter().scan(0, span).collect::<Vec<_>>().join(";");
        arguments.extend([
            format!("--nodes={node_count}"),
            format!("--ntasks={}", total(nodes)),
            "--exclusive".into(),
            format!("--taskmap=manual:{map}"),
        ]);
    }
    arguments
}
