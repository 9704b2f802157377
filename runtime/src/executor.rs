//! The handle on a pool.

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmpi_core::driver::{Info, Pool};
use wasmpi_core::error::Result;

use crate::{Builder, Map, ModuleSource, Shared, Task, TaskFuture};

/// A pool of ranks that run tasks.
///
/// It can be shared between threads, and works under any async runtime or none. Dropping it
/// stops the pool and resolves what is pending as [`Cancelled`](crate::Error::Cancelled);
/// [`shutdown`](Self::shutdown) waits for it instead.
pub struct Executor {
    pub(crate) pool: Pool,
}

impl Executor {
    /// Configures a pool. The defaults use every CPU.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Starts a call, and returns without waiting for it. Every error arrives through the future.
    ///
    /// A module that is named by its path is read on this thread, the first time and whenever the
    /// file has changed. The rest of loading it happens in the background.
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

    /// Copies a value that many calls will take, so that it is encoded once for each parameter type
    /// and sent once to each node.
    ///
    /// What it gives may stand among the arguments wherever the value could, and a call has the
    /// same result, random numbers and cache entry. A value that cannot be serialised fails each
    /// call. An [`Array`](crate::Array) is held as its bytes, and each element of a `Vec` in 32.
    pub fn share(&self, value: &(impl Serialize + ?Sized)) -> Shared {
        wasmpi_core::value::share(value)
    }

    /// Names a task, to give it options before submitting it any number of times.
    pub fn task(&self, module: impl ModuleSource, name: &str) -> Task<'_> {
        Task::new(&self.pool, module.source(), name)
    }

    /// The pool's settings, and the ranks that it has now.
    pub fn info(&self) -> Info {
        Info::clone(&self.pool.info())
    }

    /// Waits for everything that was submitted, then stops the pool. Futures keep their results.
    /// It fails only if the pool was lost and could not be started again.
    pub async fn shutdown(&self) -> Result<()> {
        self.pool.drain().await
    }

    /// [`shutdown`](Self::shutdown) for programs that are not async.
    pub fn shutdown_blocking(&self) -> Result<()> {
        futures::executor::block_on(self.shutdown())
    }
}

impl std::fmt::Debug for Executor {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Executor").field(&self.info()).finish()
    }
}
