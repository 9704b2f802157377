//! The flags that shape a pool.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use wasmpi_core::cluster::{JobConfig, Launcher, PoolConfig};
use wasmpi_core::driver::{Info, Pool};
use wasmpi_core::error::{Error, Result, bad_input, describe};
use wasmpi_core::task::options::Options;
use wasmpi_core::text::units::{parse_duration, parse_size};

use super::{flag, one_of};
use crate::{signals, spelling, terminal};

const LAUNCHERS: &[(Launcher, &str)] = &[
    (Launcher::Auto, "flux or srun in their jobs, else mpiexec if it is installed, else embedded"),
    (Launcher::Embedded, "Threads of this process, without MPI"),
    (Launcher::Mpiexec, "Here, over a Slurm job, or on hosts that its arguments name"),
    (Launcher::Srun, "Steps of this Slurm job"),
    (Launcher::Flux, "Jobs of this Flux instance"),
];

#[derive(Args)]
#[command(next_help_heading = "Pool")]
pub(crate) struct PoolFlags {
    /// What starts the ranks
    #[arg(long, value_parser = one_of(LAUNCHERS), default_value_t)]
    launcher: Launcher,
    /// One word for the launcher's command line; may be repeated
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    launcher_arg: Vec<OsString>,
    /// How many workers to start [default: what the CPUs and GPUs can serve]
    #[arg(long, value_name = "N")]
    workers: Option<u32>,
    /// The ranks in a worker, which a task takes by default [default: 1]
    #[arg(long, value_name = "N")]
    cores_per_worker: Option<u32>,
    /// The CPUs to set aside for each rank [default: Slurm's --cpus-per-task, or 1]
    #[arg(long, value_name = "N")]
    threads_per_core: Option<u32>,
    /// The GPUs that a task takes by default [default: 0]
    #[arg(long, value_name = "N")]
    gpus_per_worker: Option<u32>,
    /// How many tasks may hold one GPU at a time [default: 1]
    #[arg(long, value_name = "N")]
    tasks_per_gpu: Option<u32>,
    /// Use only the first N GPUs of each node
    #[arg(long, value_name = "N")]
    max_gpus_per_node: Option<u32>,
    /// Pass over GPUs with less memory free, such as 2GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    gpu_min_free: Option<u64>,
    /// A shared library whose functions tasks may call; may be repeated
    #[arg(long, value_name = "FILE")]
    plugin: Vec<PathBuf>,
    /// Where ranks reach the driver over TCP [default: no port for one node, else every interface]
    #[arg(long, value_name = "HOST[:PORT]")]
    listen: Option<String>,
    /// Allow more ranks than CPUs
    #[arg(long)]
    oversubscribe: bool,
    /// The folder that workers start in and that --dir is relative to
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// How long the ranks may take to connect [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    start_timeout: Option<Duration>,
    /// How long a rank may stay silent before it is taken for lost [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    heartbeat_timeout: Option<Duration>,
    // These are not a struct of their own, since clap would then leave the group `PoolFlags` empty.
    /// Queue Slurm or Flux jobs of this length, such as 2h. The pool's flags then hold for each job
    #[arg(long, help_heading = "Jobs", value_name = "TIME", value_parser = parse_duration)]
    job_time: Option<Duration>,
    /// One word for sbatch or flux batch, such as --job-arg=--ntasks=64; may be repeated
    #[arg(long, help_heading = "Jobs", value_name = "WORD", allow_hyphen_values = true)]
    job_arg: Vec<String>,
    /// Lines of bash that each job runs first, such as 'module load openmpi'; may be repeated
    #[arg(long, help_heading = "Jobs", value_name = "TEXT")]
    job_setup: Vec<String>,
    /// The most jobs that are queued or running together [default: 1]
    #[arg(long, help_heading = "Jobs", value_name = "N")]
    max_jobs: Option<u32>,
    /// Give a job back when it has been idle for this long [default: 60s]
    #[arg(long, help_heading = "Jobs", value_name = "TIME", value_parser = parse_duration)]
    idle_timeout: Option<Duration>,
}

impl PoolFlags {
    pub(crate) fn start(&self) -> Result<Pool> {
        self.start_as(self.config())
    }

    /// Starts a pool whose options are these flags', with changes.
    pub(crate) fn start_as(&self, config: PoolConfig) -> Result<Pool> {
        self.refuse_copies()?;
        let pool = signals::start_pool(config)?;
        self.note_idle_cpus(&pool.info());
        Ok(pool)
    }

    /// Starts a pool for one call of so many ranks, which is its one worker unless flags say otherwise.
    pub(crate) fn start_for_one_call(&self, ranks: u32) -> Result<Pool> {
        if self.workers.is_some() {
            return self.start();
        }
        let cores_per_worker = self.cores_per_worker.unwrap_or(ranks);
        let workers = Some(ranks.div_ceil(cores_per_worker.max(1)));
        let started = self.start_as(PoolConfig { workers, cores_per_worker, ..self.config() });
        started.map_err(|error| match error {
            Error::BadInput { .. } => bad_input(spelling::text_with_ranks(&describe(&error))),
            other => other,
        })
    }

    pub(crate) fn config(&self) -> PoolConfig {
        let default = PoolConfig::default();
        PoolConfig {
            launcher: self.launcher,
            launcher_args: self.launcher_arg.clone(),
            listen: self.listen.clone(),
            workers: self.workers,
            cores_per_worker: self.cores_per_worker.unwrap_or(default.cores_per_worker),
            threads_per_core: self.threads_per_core,
            gpus_per_worker: self.gpus_per_worker.unwrap_or(default.gpus_per_worker),
            tasks_per_gpu: self.tasks_per_gpu.unwrap_or(default.tasks_per_gpu),
            max_gpus_per_node: self.max_gpus_per_node,
            gpu_min_free: self.gpu_min_free,
            plugins: self.plugin.clone(),
            oversubscribe: self.oversubscribe,
            cwd: self.cwd.clone(),
            start_timeout: self.start_timeout.unwrap_or(default.start_timeout),
            heartbeat_timeout: self.heartbeat_timeout.unwrap_or(default.heartbeat_timeout),
            jobs: JobConfig {
                time: self.job_time,
                args: self.job_arg.clone(),
                setup: self.job_setup.clone(),
                max_jobs: self.max_jobs,
                idle_timeout: self.idle_timeout,
            },
            is_for_cache_alone: false,
        }
    }

    /// Refuses to be one of several copies under an MPI launcher. The library allows that, since one
    /// rank of an MPI program may well start a pool.
    fn refuse_copies(&self) -> Result<()> {
        match wasmpi_core::cluster::mpi_copies() {
            Some(copies @ 2..) if self.launcher != Launcher::Embedded => {
                Err(bad_input(format_args!(
                    "an MPI launcher has started {copies} copies of this driver, and each would do all the work: \
                 run wasmpi by itself, and it starts its own ranks"
                )))
            }
            _ => Ok(()),
        }
    }

    fn note_idle_cpus(&self, info: &Info) {
        let threads = info.threads_per_core;
        if threads > 1
            && self.threads_per_core.is_none()
            && self.plugin.is_empty()
            && info.ranks.iter().all(|rank| rank.gpu_ids.is_empty())
        {
            terminal::note(format_args!(
                "note: --cpus-per-task gives each rank {threads} CPUs, and a task uses one. --threads-per-core 1 uses them all"
            ));
        }
        if env::var("SLURM_HET_SIZE").is_ok_and(|components| components != "1") {
            terminal::note(
                "note: the pool uses only the first component of this heterogeneous job",
            );
        }
    }

    /// The pool flags that one call needs, to run on any machine as it did here.
    pub(crate) fn words_for_one_call(&self, options: &Options) -> Vec<String> {
        let mut words =
            flag("--launcher", Some(self.launcher).filter(|l| *l == Launcher::Embedded));
        words.extend(flag("--workers", Some(options.ranks())));
        words.extend((options.ranks() > 1).then(|| "--oversubscribe".into()));
        words.extend(flag("--cwd", self.cwd.iter().map(|path| path.display())));
        words.extend(flag("--plugin", self.plugin.iter().map(|path| path.display())));
        words
    }
}
