//! The command line and environment for `mpiexec`.
//!
//! Settings go in variables, because each MPI ignores the others' variables but rejects their
//! flags, and because a user's own flags and variables then win.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;

use tokio::process::Command;

use super::process::Process;
use super::scratch::Scratch;
use super::{Settings, find_worker};
use crate::error::{Error, Result};
use crate::machine;

const DEFAULTS: [(&str, &str); 13] = [
    // Open MPI would pin every pool on a node to the same first cores.
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    // The CPUs have been counted already, hardware threads included.
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    // Containers run as root, and guests are sandboxed.
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    // These libraries would take the signals that wasmtime needs for traps.
    ("UCX_HANDLE_ERRORS", "none"),
    ("UCX_ERROR_SIGNALS", ""),
    ("IPATH_NO_BACKTRACE", "1"),
    ("HFI_NO_BACKTRACE", "1"),
    // One node needs no network, and probing for one takes most of MPI's start-up time.
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
];

/// What an outer launcher or scheduler leaves, which would make this one join its job or refuse
/// to start. A name ends in `*` if it is a prefix.
const INHERITED: [&str; 37] = [
    "OMPI_COMM_WORLD_*",
    "OMPI_UNIVERSE_SIZE",
    "OMPI_APP_CTX_NUM_PROCS",
    "OMPI_NUM_APP_CTX",
    "OMPI_FIRST_RANKS",
    "OMPI_FILE_LOCATION",
    "OMPI_ARGV",
    "OMPI_COMMAND",
    "OMPI_MCA_ess*",
    "OMPI_MCA_pmix",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_shmem_RUNTIME_QUERY_hint",
    "OMPI_MCA_orte_ess_*",
    "OMPI_MCA_orte_hnp_uri",
    "OMPI_MCA_orte_local_daemon_uri",
    "OMPI_MCA_orte_app_num",
    "OMPI_MCA_orte_launch",
    "OMPI_MCA_orte_num_nodes",
    "OMPI_MCA_orte_num_restarts",
    "OMPI_MCA_orte_bound_at_launch",
    "OMPI_MCA_orte_precondition_transports",
    "OMPI_MCA_orte_top_session_dir",
    "OMPI_MCA_orte_jobfam_session_dir",
    "OMPI_MCA_orte_tmpdir_base",
    "PRTE_LAUNCHED",
    "PMI_*",
    "PMIX_*",
    "MPI_LOCALRANKID",
    "MPI_LOCALNRANKS",
    "HYDI_CONTROL_FD",
    "SLURM_*",
    "PBS_*",
    "FLUX_JOB_*",
    "FLUX_TASK_*",
    "FLUX_KVS_NAMESPACE",
    "FLUX_PMI_LIBRARY_PATH",
    "OMPI_MCA_btl_vader_backing_directory",
];
/// A user's tuning, among the above.
const KEPT: [&str; 2] = ["PMIX_MCA_*", "PMIX_INSTALL_PREFIX"];

pub(super) fn find() -> Result<PathBuf> {
    which::which("mpiexec").map_err(|_| {
        Error::start(
            "mpiexec is not on PATH: install MPI (Debian: openmpi-bin), load its module, or use \
             --launcher embedded",
        )
    })
}

pub(super) fn start(settings: &Settings) -> Result<Process> {
    let (mut command, worker) = (Command::new(find()?), find_worker()?);
    let scratch = Scratch::create()
        .map_err(|error| Error::start(format_args!("cannot make a temporary folder: {error}")))?;
    for (name, _) in env::vars_os() {
        if matches(&INHERITED, &name) && !matches(&KEPT, &name) {
            command.env_remove(name);
        }
    }
    // Open MPI counts the machine's cores, and not those that this process may use.
    let crowded =
        (settings.ranks() > machine::cpus()).then_some(("OMPI_MCA_mpi_yield_when_idle", "1"));
    command
        .envs(DEFAULTS.into_iter().chain(crowded).filter(|(name, _)| env::var_os(name).is_none()))
        .env("TMPDIR", scratch.path())
        .env("OMPI_MCA_btl_vader_backing_directory", scratch.shared_memory())
        .current_dir(&settings.cwd)
        .args(["-n", &settings.ranks().to_string()])
        .args(&settings.request.launcher_args)
        .arg(worker);
    Process::spawn(command, scratch)
        .map_err(|error| Error::start(format_args!("cannot run mpiexec: {error}")))
}

fn matches(patterns: &[&str], name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == *pattern,
    })
}
