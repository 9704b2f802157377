//! The variables that a launcher gets, and those that it must not.
//!
//! Settings go in variables, because each MPI ignores the others' variables but rejects their
//! flags, and because a user's own flags and variables then win.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;

use super::{LaunchPlan, Launcher, Scratch};
use crate::gpu;
use crate::os::machine;
use crate::wire::protocol::SHARE_VARIABLE;

const DEFAULTS: &[(&str, &str)] = &[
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
];

/// Cray's sites turn this on, and `MPI_Init` then aborts in a program that is not linked for GPUs.
const NO_GPU_TRANSFERS: (&str, &str) = ("MPICH_GPU_SUPPORT_ENABLED", "0");

/// The settings for a pool of one node. That needs no network, and probing for one takes most of
/// MPI's start-up time.
const ONE_NODE: &[(&str, &str)] = &[
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
];

/// The variables that an outer launcher leaves, which would make this one join its job or refuse to
/// start. A name ends in `*` if it is a prefix.
const INHERITED: &[&str] = &[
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
    "FLUX_JOB_*",
    "FLUX_TASK_*",
    "FLUX_KVS_NAMESPACE",
    "FLUX_PMI_LIBRARY_PATH",
    "OMPI_MCA_btl_vader_backing_directory",
];

/// The variables that Slurm would take as options for our step, or as this process's place in it.
const SLURM_REQUESTS: &[&str] = &[
    "SLURM_CPU_BIND*",
    "SLURM_MEM_BIND*",
    "SLURM_MEM_PER_*",
    "SLURM_STEP*",
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_NODEID",
    "SLURM_GTIDS",
    "SLURM_PMI*",
    "SLURM_SRUN_COMM_*",
    "SLURM_NTASKS*",
    "SLURM_NPROCS",
    "SLURM_NNODES",
    "SLURM_JOB_NUM_NODES",
    "SLURM_CPUS_PER_*",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_*",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPU_BIND",
    "SLURM_GPUS",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
    "SLURM_EXPORT_ENV",
];

/// The variables that match the lists above but are kept, since they are a user's tuning.
const KEPT: &[&str] = &[
    "PMIX_MCA_*",
    "PMIX_INSTALL_PREFIX",
    "PMI_TIME",
    "PMI_FANOUT*",
    // Cray's.
    "PMI_NO_*",
    "PMI_CONNECT_RETRIES",
    "PMI_DEBUG",
    "PMI_LABEL_ERROUT*",
    "PMI_MMAP_SYNC_WAIT_TIME",
    "PMI_VERSION_DISPLAY",
    "SLURM_PMI_KVS_NO_DUP_KEYS",
    "SLURM_PMIX_TIMEOUT",
    "SLURM_PMIX_TMPDIR",
    "SLURM_PMIX_DIRECT_*",
    "SLURM_PMIX_FENCE",
];

/// The variables that would make `mpiexec` ask a scheduler. From 23.11 on Slurm itself sets
/// Hydra's.
const SCHEDULERS: &[&str] = &[
    "SLURM_*",
    "PBS_*",
    "LSB_*",
    "LSF_*",
    "PE_HOSTFILE",
    "SGE_*",
    "HYDRA_BOOTSTRAP",
    "HYDRA_LAUNCHER_EXTRA_ARGS",
    "I_MPI_HYDRA_BOOTSTRAP*",
];

/// The variables of the job that this process is in, which a job that it submits must not inherit,
/// and those that would change what `sbatch` and `squeue` do for us.
const OF_THIS_JOB: &[&str] = &[
    "SLURM_*",
    "SLURMD_*",
    "SRUN_*",
    "SQUEUE_*",
    "SCANCEL_*",
    "SBATCH_ARRAY_INX",
    "SBATCH_ERROR",
    "SBATCH_WAIT",
];
/// Those of them that are a site's or a user's settings.
const SETTINGS: &[&str] = &["SLURM_CONF*", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_MPI_TYPE"];

/// The variables to remove for a command that submits, lists or cancels other jobs.
pub(in crate::cluster) fn leave_this_job() -> impl Iterator<Item = OsString> {
    // Inside a step, SLURM_MPI_TYPE is what srun gave that step.
    let is_in_step = env::var_os("SLURM_STEP_ID").is_some();
    let is_setting = move |name: &OsStr| {
        matches(KEPT, name) || matches(SETTINGS, name) && !(is_in_step && name == "SLURM_MPI_TYPE")
    };
    let names = env::vars_os().map(|(name, _)| name);
    names.filter(move |name| {
        [OF_THIS_JOB, INHERITED, &gpu::LISTS].iter().any(|list| matches(list, name))
            && !is_setting(name)
    })
}

pub(super) fn prepare(command: &mut Command, plan: &LaunchPlan, scratch: Option<&Scratch>) {
    let stays_here = plan.launcher == Launcher::Mpiexec && plan.is_local;
    let scheduler = if stays_here { SCHEDULERS } else { SLURM_REQUESTS };
    for (name, _) in env::vars_os() {
        if (matches(INHERITED, &name) || matches(scheduler, &name)) && !matches(KEPT, &name) {
            command.env_remove(name);
        }
    }
    // Slurm leaves them as they are on a node without GPUs, where they would name this node's.
    if plan.launcher == Launcher::Srun {
        gpu::LISTS.iter().for_each(|name| _ = command.env_remove(name));
    }
    // The workers will not know that they are in a job, in which no list means no GPUs.
    if stays_here && env::var_os("SLURM_JOB_ID").is_some() {
        let has_none = env::var_os(gpu::LISTS[0]).is_none() && gpu::devices().is_empty();
        let granted =
            has_none.then_some((gpu::LISTS[0], "")).into_iter().chain([gpu::SCHEDULERS_ORDER]);
        command.envs(granted.filter(|(name, _)| env::var_os(name).is_none()));
    }
    // Open MPI counts the machine's cores, and not those that the pool may use.
    let crowded = plan.rank_share().is_crowded.then_some(&("OMPI_MCA_mpi_yield_when_idle", "1"));
    let defaults = DEFAULTS.iter().chain(if stays_here { ONE_NODE } else { &[] }).chain(crowded);
    command.envs(defaults.copied().filter(|(name, _)| env::var_os(name).is_none()));
    command.envs([NO_GPU_TRANSFERS]);
    command.envs(env::var_os("TMPDIR").map(|_| ("TMPDIR", machine::temporary_folder())));
    tell_share(command, plan);
    if let Some(scratch) = scratch.filter(|_| stays_here) {
        command
            .env("TMPDIR", scratch.path())
            .env("OMPI_MCA_btl_vader_backing_directory", scratch.shared_memory());
    }
}

pub(super) fn tell_share(command: &mut Command, plan: &LaunchPlan) {
    let share = serde_json::to_string(&plan.rank_share()).expect("numbers serialise");
    command.env(SHARE_VARIABLE, share);
}

/// The names of the variables that a worker on another node needs.
pub(super) fn to_forward() -> impl Iterator<Item = &'static str> {
    DEFAULTS
        .iter()
        .chain([&NO_GPU_TRANSFERS])
        .map(|(name, _)| *name)
        .filter(|name| !name.starts_with("OMPI_") && !name.starts_with("PRTE_"))
}

fn matches(patterns: &[&str], name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == *pattern,
    })
}
