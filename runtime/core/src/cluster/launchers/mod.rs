//! The command line and environment of each launcher.

mod environment;
mod flux;
mod mpiexec;
pub(super) mod srun;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use super::run_for_output::{run_for_output, run_within};
use super::scratch::Scratch;
use super::sizing::NodePlan;
use super::{LaunchPlan, Launcher};
use crate::error::{Result, cannot_start};
use crate::text::message::{Mention, message};
use crate::wire::protocol::VERSION;

pub(super) use mpiexec::names_hosts;
pub(super) use srun::{count_gpus, gpus_depend_on_shape};

const WORKER: &str = "wasmpi-worker";
pub(super) const WORKER_VARIABLE: &str = "WASMPI_WORKER";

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
    crate::os::machine::find_program(WORKER).ok_or_else(|| {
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

/// The command that starts the pool's workers.
pub(super) fn command(plan: &LaunchPlan, scratch: &Scratch) -> Result<Command> {
    let program = find(plan.launcher)?;
    // One node under mpiexec is the case that has to start fastest, and needs to know nothing.
    let mpi = if plan.is_local && plan.launcher == Launcher::Mpiexec {
        String::new()
    } else {
        mpi_of_worker()?
    };
    let mut command = on(plan, program, &plan.nodes, &mpi, Some(scratch)).map_err(cannot_start)?;
    command.arg(find_worker()?);
    Ok(command)
}

/// Whether the launcher can still run anything on a node.
pub(super) fn reaches(plan: &LaunchPlan, node: &NodePlan) -> bool {
    let probe = || {
        let program = find(plan.launcher).ok()?;
        let mpi = mpi_of_worker().ok()?;
        let mut command =
            on(plan, program, &[NodePlan { ranks: 1, gpus: 0, ..node.clone() }], &mpi, None)
                .ok()?;
        run_within(command.arg("true"), plan.config.start_timeout).ok()
    };
    probe().is_some()
}

/// The launcher's command for these nodes, without the program to run.
fn on(
    plan: &LaunchPlan,
    program: PathBuf,
    nodes: &[NodePlan],
    mpi: &str,
    scratch: Option<&Scratch>,
) -> std::io::Result<Command> {
    let mut command = if plan.launcher == Launcher::Flux {
        flux::wrapper(program)
    } else {
        Command::new(program)
    };
    environment::prepare(&mut command, plan, scratch);
    let arguments: Vec<OsString> = match plan.launcher {
        Launcher::Srun => srun::arguments(&mut command, plan, nodes, mpi, scratch)?,
        Launcher::Flux => flux::arguments(plan, nodes, mpi),
        _ => mpiexec::arguments(&mut command, plan, nodes, mpi),
    }
    .into_iter()
    .map(OsString::from)
    .collect();
    // The user's come last, where they win.
    command.args(arguments).args(&plan.config.launcher_args).current_dir(&plan.cwd);
    Ok(command)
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
