//! A pool's options.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::Executor;
use crate::cluster::{Launcher, Request};
use crate::driver::Driver;
use crate::error::Result;

/// The options of a pool that has not started. A wrong one is reported by [`start`](Self::start).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder(Request);

impl Builder {
    /// What starts the ranks. The default is [`Launcher::Auto`].
    pub fn launcher(mut self, launcher: Launcher) -> Self {
        self.0.launcher = launcher;
        self
    }

    /// Adds one word to the launcher's command line.
    pub fn launcher_arg(mut self, word: impl Into<OsString>) -> Self {
        self.0.launcher_args.push(word.into());
        self
    }

    /// How many workers to start. The default is as many as the CPUs and GPUs can serve.
    pub fn max_workers(mut self, workers: u32) -> Self {
        self.0.workers = Some(workers);
        self
    }

    /// The ranks in a worker, which is what a task takes by default. The default is 1.
    pub fn cores_per_worker(mut self, ranks: u32) -> Self {
        self.0.cores_per_worker = ranks;
        self
    }

    /// The CPUs to set aside for each rank. The default is 1. A guest has one thread, so more
    /// only thins the pool out, for memory bandwidth or to leave hardware threads unused.
    pub fn threads_per_core(mut self, cpus: u32) -> Self {
        self.0.threads_per_core = cpus;
        self
    }

    /// The GPUs that a task takes by default. The default is 0.
    pub fn gpus_per_worker(mut self, gpus: u32) -> Self {
        self.0.gpus_per_worker = gpus;
        self
    }

    /// Allows more ranks than there are CPUs, which is otherwise refused.
    pub fn oversubscribe(mut self, allow: bool) -> Self {
        self.0.oversubscribe = allow;
        self
    }

    /// The folder that workers start in and that granted folders are relative to. The default is
    /// the current one. Guests do not see it.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.cwd = Some(folder.into());
        self
    }

    /// How long the ranks may take to connect. The default is a minute.
    pub fn start_timeout(mut self, limit: Duration) -> Self {
        self.0.start_timeout = limit;
        self
    }

    /// How long a rank may stay silent before it is taken for lost. The default is 10 s. A rank
    /// sends heartbeats from a thread of its own, so a long task is not silence.
    pub fn heartbeat_timeout(mut self, limit: Duration) -> Self {
        self.0.heartbeat_timeout = limit;
        self
    }

    /// Starts the pool and waits until every rank is ready.
    pub async fn start(self) -> Result<Executor> {
        Executor::of(self.spawn()?).await
    }

    /// [`start`](Self::start) for programs that are not async.
    pub fn start_blocking(self) -> Result<Executor> {
        futures::executor::block_on(self.start())
    }

    pub(crate) fn spawn(self) -> Result<Driver> {
        Driver::spawn(self.0.settle()?)
    }
}
