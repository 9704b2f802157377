//! The command line and environment of each launcher.

mod environment;
mod flux;
mod mpiexec;
mod placing;
pub(super) mod srun;

use std::path::PathBuf;
use std::process::Command;

use super::run_for_output::{run_for_output, run_within};
use super::scratch::Scratch;
use super::sizing::NodePlan;
use super::{LaunchPlan, Launcher};
use crate::error::{Result, cannot_start};
use crate::text::message::{Mention, message};
use crate::text::notice;
use crate::wire::protocol::{NODE_MODE, VERSION};
use crate::wire::subprocess;

pub(super) use environment::leave_this_job;
pub(super) use mpiexec::names_hosts;
pub(super) use placing::might_place_ranks;

const WORKER: &str = "wasmpi-worker";
const WORKER_VARIABLE: &str = "WASMPI_WORKER";

/// The program that a launcher starts on the nodes.
#[derive(Clone, Debug)]
pub(super) enum RankProgram {
    /// `wasmpi-worker` for each rank, with the first line of its MPI's version if that matters.
    Worker { path: PathBuf, mpi: String },
    /// The `wasmpi` command once on each node, with a thread for each rank.
    Command(PathBuf),
}

impl RankProgram {
    pub(super) fn find(plan: &LaunchPlan) -> Result<Option<Self>> {
        if plan.launcher == Launcher::Embedded {
            return Ok(subprocess::delegate().cloned().map(Self::Command));
        }
        find(plan.launcher)?;
        let can_do_without = plan.launcher != Launcher::Mpiexec && !has_worker();
        if let Some(command) = can_do_without.then(subprocess::command_path).flatten() {
            notice::give(format_args!(
                "{WORKER} is not installed, so ranks are threads of one `wasmpi` on each node, \
                 and no task can span nodes"
            ));
            return Ok(Some(Self::Command(command)));
        }
        // One node under mpiexec is the case that has to start fastest, and needs to know nothing.
        let is_plain = plan.is_local && plan.launcher == Launcher::Mpiexec;
        let mpi = if is_plain { String::new() } else { mpi_of_worker()? };
        Ok(Some(Self::Worker { path: find_worker()?, mpi }))
    }
}

/// Whether a worker is installed, or at least named.
pub(super) fn has_worker() -> bool {
    std::env::var_os(WORKER_VARIABLE).is_some() || find_worker().is_ok()
}

/// Finds `wasmpi-worker`: where its variable says, beside the running program, or on `PATH`.
pub fn find_worker() -> Result<PathBuf> {
    if let Some(named) = std::env::var_os(WORKER_VARIABLE) {
        return which::which(&named).map_err(|_| {
            cannot_start(format_args!(
                "{WORKER_VARIABLE} is {}, which is not a program",
                named.display()
            ))
        });
    }
    subprocess::find_program(WORKER).ok_or_else(|| {
        cannot_start(message![
            format_args!(
                "{WORKER} is neither beside this program nor on PATH: install it (`cargo install \
                 --path runtime/mpi`), set {WORKER_VARIABLE}, or use "
            ),
            Mention::EmbeddedLauncher
        ])
    })
}

/// The first line of the version of the MPI that the worker was built with.
pub fn mpi_of_worker() -> Result<String> {
    let said =
        run_for_output(Command::new(find_worker()?).arg("--version")).map_err(cannot_start)?;
    let mut lines = said.lines();
    match lines.next().unwrap_or_default().strip_prefix("wasmpi-worker ") {
        Some(VERSION) => Ok(lines.next().unwrap_or_default().to_owned()),
        other => {
            Err(cannot_start(crate::wire::protocol::wrong_version(other.unwrap_or("unknown"))))
        }
    }
}

/// Finds a launcher's program on `PATH`.
pub fn find(launcher: Launcher) -> Result<PathBuf> {
    which::which(launcher.to_string()).map_err(|_| {
        let remedy = if launcher == Launcher::Mpiexec {
            "install MPI (Debian: openmpi-bin), load its module"
        } else {
            "load its module"
        };
        cannot_start(message![
            format_args!("{launcher} is not on PATH: {remedy}, or use "),
            Mention::EmbeddedLauncher
        ])
    })
}

/// For each rank of a world, its number in the pool. It has none if it was started only because
/// the launcher cannot be asked for fewer.
pub(crate) type PoolRanks = Vec<Option<u32>>;

/// The command that starts a world's ranks, and who those will be.
pub(super) fn command(plan: &LaunchPlan, scratch: &Scratch) -> Result<(Command, PoolRanks)> {
    if let (Launcher::Embedded, Some(RankProgram::Command(path))) = (plan.launcher, &plan.program) {
        let mut command = Command::new(path);
        command.arg(NODE_MODE).arg(plan.ranks().to_string()).current_dir(&plan.cwd);
        environment::tell_share(&mut command, plan);
        return Ok((command, (0..plan.ranks()).map(Some).collect()));
    }
    let mut on_each_node = 0;
    let mut command = if plan.launcher == Launcher::Flux {
        let request = flux::Request::for_plan(plan);
        if request == flux::Request::Even {
            on_each_node = flux::most_ranks(&plan.nodes);
        }
        let mut command = flux::wrapper(find(plan.launcher)?, &scratch.pending_mark());
        environment::prepare(&mut command, plan, Some(scratch));
        command.args(request.arguments(plan));
        command
    } else {
        on(plan, &plan.nodes, Some(scratch))?
    };
    add_users_arguments(&mut command, plan);
    match plan.program.as_ref().expect("every launcher but `embedded` has one") {
        RankProgram::Worker { path, .. } => command.arg(path),
        RankProgram::Command(path) => {
            command.arg(path).arg(NODE_MODE).arg(plan.ranks().to_string())
        }
    };
    let pool_ranks_on = |node: &NodePlan| {
        node.pool_ranks().map(Some).chain((node.ranks..on_each_node).map(|_| None))
    };
    Ok((command, plan.nodes.iter().flat_map(pool_ranks_on).collect()))
}

/// Whether `srun` or `mpiexec` can still run anything on a node.
pub(super) fn reaches(plan: &LaunchPlan, node: &NodePlan) -> bool {
    on(plan, &[NodePlan { ranks: 1, gpus: 0, ..node.clone() }], None).is_ok_and(|mut command| {
        add_users_arguments(&mut command, plan);
        run_within(command.arg("true"), plan.config.start_timeout).is_ok()
    })
}

/// The command of `srun` or `mpiexec` for these nodes, without the program to run.
fn on(plan: &LaunchPlan, nodes: &[NodePlan], scratch: Option<&Scratch>) -> Result<Command> {
    let mut command = Command::new(find(plan.launcher)?);
    environment::prepare(&mut command, plan, scratch);
    let arguments = match plan.launcher {
        Launcher::Srun => {
            srun::arguments(&mut command, plan, nodes, scratch).map_err(cannot_start)?
        }
        _ => mpiexec::arguments(&mut command, plan, nodes),
    };
    command.args(arguments);
    Ok(command)
}

/// Adds the user's arguments last, where they win.
fn add_users_arguments(command: &mut Command, plan: &LaunchPlan) {
    command.args(&plan.config.launcher_args).current_dir(&plan.cwd);
}

fn total(nodes: &[NodePlan]) -> u32 {
    nodes.iter().map(|node| node.ranks).sum()
}

fn hosts(nodes: &[NodePlan]) -> String {
    nodes.iter().map(|node| node.host.as_str()).collect::<Vec<_>>().join(",")
}

fn is_open_mpi(mpi: &str) -> bool {
    mpi.starts_with("Open MPI")
}
