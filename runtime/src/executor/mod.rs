//! The library's front: what callers hold and call.

mod builder;
mod future;
mod inputs;
mod map;
mod submit;
mod task;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::driver::{Driver, Info};
use crate::error::{Result, bad_input};
use crate::module::{ModuleFiles, ModuleSource};
use crate::scheduler::WorldLayout;
use crate::task::options::Options;

pub use builder::Builder;
pub use future::TaskFuture;
pub use inputs::all;
pub use map::Map;
pub use task::Task;

/// A driver whose pool may not be there yet, and the options that its tasks start from.
pub(crate) type Starting = (Driver, Options);

/// A pool of ranks that run tasks.
///
/// It can be shared between threads, and works under any async runtime or none. Dropping it
/// stops the pool and resolves what is pending as [`Cancelled`](crate::Error::Cancelled);
/// [`shutdown`](Self::shutdown) waits for it instead.
pub struct Executor {
    driver: Driver,
    /// The pool as it started, which is what requests are checked against.
    started: Arc<Info>,
    layout: WorldLayout,
    defaults: Arc<Options>,
    files: ModuleFiles,
    next_id: AtomicU64,
    shut_down: AtomicBool,
}

impl Executor {
    /// Configures a pool. The defaults use every CPU.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) async fn of((driver, options): Starting) -> Result<Self> {
        driver.started().await?;
        let started = driver.info()?;
        let layout = driver.layout();
        let worker = layout.admit(started.cores_per_worker, started.gpus_per_worker);
        worker.map_err(|why| bad_input(format_args!("the pool cannot serve one worker: {why}")))?;
        let (cores_per_worker, gpus) = (Some(started.cores_per_worker), started.gpus_per_worker);
        let defaults = Arc::new(Options { cores_per_worker, gpus, ..options });
        let (files, next_id, shut_down) = Default::default();
        Ok(Self { driver, layout, started, defaults, files, next_id, shut_down })
    }

    /// Starts a call and returns at once. Every error arrives through the future.
    ///
    /// `arguments` is a tuple, or the argument itself if there is only one and it is no tuple or
    /// array. Arguments and `T` are checked against the task's signature: numbers convert when
    /// nothing is lost, and struct fields match by name. A [`TaskFuture`] may stand anywhere among
    /// the arguments for its value. A task with several ranks gives rank 0's value.
    pub fn submit<T: DeserializeOwned>(
        &self,
        module: impl ModuleSource,
        task: &str,
        arguments: impl Serialize,
    ) -> TaskFuture<T> {
        self.task(module, task).submit(arguments)
    }

    /// As [`submit`](Self::submit), but gives every rank's value in rank order.
    pub fn submit_gather<T: DeserializeOwned>(
        &self,
        module: impl ModuleSource,
        task: &str,
        arguments: impl Serialize,
    ) -> TaskFuture<Vec<T>> {
        self.task(module, task).submit_gather(arguments)
    }

    /// Makes one call for each input and yields the results in order. See [`Map`].
    pub fn map<'a, T: DeserializeOwned>(
        &'a self,
        module: impl ModuleSource,
        task: &str,
        inputs: impl IntoIterator<Item: Serialize, IntoIter: Send + 'a>,
    ) -> Map<'a, T> {
        self.task(module, task).map(inputs)
    }

    /// Names a task, to give it options before submitting it any number of times.
    pub fn task(&self, module: impl ModuleSource, name: &str) -> Task<'_> {
        Task::new(self, module.source(), name)
    }

    /// The pool's settings and ranks.
    pub fn info(&self) -> Info {
        Info::clone(&self.driver.info().unwrap_or_else(|_| self.started.clone()))
    }

    /// Waits for everything that was submitted, then stops the pool. Futures keep their results.
    /// It fails only if the pool was lost and could not be started again.
    pub async fn shutdown(&self) -> Result<()> {
        self.shut_down.store(true, Ordering::Relaxed);
        self.driver.drain().await
    }

    /// [`shutdown`](Self::shutdown) for programs that are not async.
    pub fn shutdown_blocking(&self) -> Result<()> {
        futures::executor::block_on(self.shutdown())
    }

    /// What a task's options start from.
    pub(crate) fn defaults(&self) -> Options {
        Options::clone(&self.defaults)
    }

    pub(crate) fn abort(&self) {
        self.driver.abort.now();
    }
}

impl std::fmt::Debug for Executor {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Executor").field(&self.info()).finish()
    }
}
