//! A pool's options.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use wasmpi_core::cluster::{Launcher, PoolConfig};
use wasmpi_core::driver::Pool;
use wasmpi_core::error::Result;

use crate::Executor;

/// The options of a pool that has not started. A wrong one is reported by [`start`](Self::start).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    config: PoolConfig,
}

impl Builder {
    /// What starts the ranks. The default is [`Launcher::Auto`].
    pub fn launcher(mut self, launcher: Launcher) -> Self {
        self.config.launcher = launcher;
        self
    }

    /// Adds one word to the launcher's command line.
    pub fn launcher_arg(mut self, word: impl Into<OsString>) -> Self {
        self.config.launcher_args.push(word.into());
        self
    }

    /// How many workers to start. The default is as many as the CPUs and GPUs can serve.
    pub fn max_workers(mut self, workers: u32) -> Self {
        self.config.workers = Some(workers);
        self
    }

    /// The ranks in a worker, which is what a task takes by default. The default is 1.
    pub fn cores_per_worker(mut self, ranks: u32) -> Self {
        self.config.cores_per_worker = ranks;
        self
    }

    /// The CPUs to set aside for each rank. The default is Slurm's `--cpus-per-task`, or 1. A
    /// guest has one thread, so more only serves a plug-in's threads or thins the pool out.
    pub fn threads_per_core(mut self, cpus: u32) -> Self {
        self.config.threads_per_core = Some(cpus);
        self
    }

    /// The GPUs that a task takes by default. The default is 0.
    pub fn gpus_per_worker(mut self, gpus: u32) -> Self {
        self.config.gpus_per_worker = gpus;
        self
    }

    /// How many tasks may hold one GPU at a time. The default is 1.
    pub fn tasks_per_gpu(mut self, tasks: u32) -> Self {
        self.config.tasks_per_gpu = tasks;
        self
    }

    /// Uses only the first so many GPUs of each node.
    pub fn max_gpus_per_node(mut self, gpus: u32) -> Self {
        self.config.max_gpus_per_node = Some(gpus);
        self
    }

    /// Passes over GPUs that NVML does not show to have this many bytes free when the pool starts.
    pub fn gpu_min_free(mut self, bytes: u64) -> Self {
        self.config.gpu_min_free = Some(bytes);
        self
    }

    /// Lets every task call the functions of a shared library, which runs outside the sandbox. It
    /// must be at the same path on every node.
    pub fn plugin(mut self, library: impl Into<PathBuf>) -> Self {
        self.config.plugins.push(library.into());
        self
    }

    /// The `HOST` or `HOST:PORT` at which ranks reach the driver, over TCP. By default a pool of one
    /// node uses no port, and a larger one any port of every IPv4 interface.
    pub fn listen(mut self, address: impl Into<String>) -> Self {
        self.config.listen = Some(address.into());
        self
    }

    /// Allows more ranks than there are CPUs, which is otherwise refused.
    pub fn oversubscribe(mut self, allow: bool) -> Self {
        self.config.oversubscribe = allow;
        self
    }

    /// The folder that workers start in and that granted folders are relative to. The default is
    /// the current one. Guests do not see it.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.config.cwd = Some(folder.into());
        self
    }

    /// How long the ranks may take to connect. The default is a minute.
    pub fn start_timeout(mut self, limit: Duration) -> Self {
        self.config.start_timeout = limit;
        self
    }

    /// How long a rank may stay silent before it is taken for lost. The default is 10 s. A rank
    /// sends heartbeats from a thread of its own, so a long task is not silence.
    pub fn heartbeat_timeout(mut self, limit: Duration) -> Self {
        self.config.heartbeat_timeout = limit;
        self
    }

    /// Has the pool queue its own Slurm or Flux jobs of this length, while tasks wait. The other
    /// options then describe the ranks of each job. It needs the `wasmpi` command, and a
    /// [`cwd`](Self::cwd) that the nodes share.
    pub fn job_time(mut self, length: Duration) -> Self {
        self.config.jobs.time = Some(length);
        self
    }

    /// Adds one word to the command line of `sbatch` or `flux batch`, such as `--ntasks=64`.
    pub fn job_arg(mut self, word: impl Into<String>) -> Self {
        self.config.jobs.args.push(word.into());
        self
    }

    /// Adds lines of bash that each job runs first, such as `module load openmpi`.
    pub fn job_setup(mut self, lines: impl Into<String>) -> Self {
        self.config.jobs.setup.push(lines.into());
        self
    }

    /// The most jobs that may be queued or running together. The default is 1.
    pub fn max_jobs(mut self, jobs: u32) -> Self {
        self.config.jobs.max_jobs = Some(jobs);
        self
    }

    /// How long a job may be idle before it is given back. The default is a minute.
    pub fn idle_timeout(mut self, limit: Duration) -> Self {
        self.config.jobs.idle_timeout = Some(limit);
        self
    }

    /// Starts the pool and waits until every rank is ready. One that queues its own jobs has none
    /// yet, and only asks whether the scheduler would take such a job.
    pub async fn start(self) -> Result<Executor> {
        Ok(Executor { pool: Pool::start(self.config)?.ready().await? })
    }

    /// [`start`](Self::start) for programs that are not async.
    pub fn start_blocking(self) -> Result<Executor> {
        futures::executor::block_on(self.start())
    }
}
