//! A task and its options.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmpi_core::driver::{Call, Expected, Pool};
use wasmpi_core::error::Result;
use wasmpi_core::module::ModuleRef;
use wasmpi_core::task::options::{DirGrant, GpuAffinity, OldModule, Options, SandboxOptions};

use crate::{Map, TaskFuture};

/// A task with its options, from [`Executor::task`](crate::Executor::task). A wrong option fails each call's future.
#[derive(Clone)]
#[must_use]
pub struct Task<'a> {
    pub(crate) pool: &'a Pool,
    module: ModuleRef,
    name: String,
    options: Arc<Options>,
}

impl<'a> Task<'a> {
    pub(crate) fn new(pool: &'a Pool, module: ModuleRef, name: &str) -> Self {
        Self { pool, module, name: name.to_owned(), options: pool.default_options().clone() }
    }

    /// How many ranks run it. The default is its bundle's, or the pool's `cores_per_worker`.
    pub fn ranks(mut self, ranks: u32) -> Self {
        self.options_mut().ranks = Some(ranks);
        self
    }

    /// How many GPUs it takes, over all its ranks. It sees no others, unless its affinity is `Off`.
    pub fn gpus(mut self, gpus: u32) -> Self {
        self.options_mut().gpus = gpus;
        self
    }

    /// Which GPUs each of its ranks sees.
    pub fn gpu_affinity(mut self, affinity: GpuAffinity) -> Self {
        self.options_mut().affinity = Some(affinity);
        self
    }

    /// Lets it load and launch GPU kernels. They run outside the sandbox, so allow it only for
    /// modules that you trust.
    pub fn allow_gpu_kernels(mut self, allow: bool) -> Self {
        self.sandbox().grants.gpu_kernels = allow;
        self
    }

    /// How often it is run again after its own rank or its world's launcher was lost. The default
    /// is 2. Being interrupted by the loss of another rank does not count, nor does a node that
    /// cannot run it.
    pub fn retries(mut self, retries: u32) -> Self {
        self.options_mut().retries = Some(retries);
        self
    }

    /// Stops it this long after the guest starts. Time in the queue does not count, nor does time
    /// for which its rank is suspended.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.sandbox().timeout = Some(limit);
        self
    }

    /// Caps the guest's memory, in bytes, at up to 4 GiB. The default shares three quarters of
    /// the node's memory between its ranks.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.sandbox().memory = Some(bytes);
        self
    }

    /// Makes the guest's random numbers follow from this seed, the task's name, its arguments and
    /// its rank, and from nothing else.
    pub fn seed(mut self, seed: u64) -> Self {
        self.sandbox().seed = Some(seed);
        self
    }

    /// Takes its result from this folder if an equal call has succeeded before, and otherwise
    /// stores it there before the future resolves. The contents of granted folders are not compared.
    pub fn cache(mut self, folder: impl AsRef<Path>) -> Self {
        self.options_mut().set_cache(folder.as_ref());
        self
    }

    /// Takes the results that an earlier module has in the [cache](Self::cache), where this one has
    /// none and the task's types are the same. `old` is that module's file, or its digest from
    /// `wasmpi cache list`. It may be called for several, of which the first is preferred.
    pub fn reuse(mut self, old: impl AsRef<Path>) -> Self {
        self.options_mut().reuse.push(OldModule::named(old.as_ref()));
        self
    }

    /// Makes a result that holds NaN a failure, as [`Error::Task`](crate::Error::Task). A call for
    /// which the cache has such a result runs again.
    pub fn fail_on_nan(mut self, fail: bool) -> Self {
        self.sandbox().fails_on_nan = fail;
        self
    }

    /// How long after one of its checkpoints the next is due. The default is ten minutes. With a
    /// [cache](Self::cache) they are kept there, and so outlive this process.
    pub fn checkpoint_every(mut self, interval: Duration) -> Self {
        self.sandbox().checkpoint_every = Some(interval);
        self
    }

    /// Sets an environment variable. A guest sees no others.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.sandbox().grants.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Lets the guest read the folder `host` of the worker's node, under the name `guest`.
    pub fn dir(self, host: impl AsRef<Path>, guest: &str) -> Self {
        self.grant(host.as_ref(), guest, false)
    }

    /// Like [`dir`](Self::dir), and lets it write there too.
    pub fn dir_writable(self, host: impl AsRef<Path>, guest: &str) -> Self {
        self.grant(host.as_ref(), guest, true)
    }

    fn grant(mut self, host: &Path, guest: &str, writable: bool) -> Self {
        let host = self.pool.info_at_start().cwd.join(host);
        self.sandbox().grants.dirs.push(DirGrant { host, guest: guest.to_owned(), writable });
        self
    }

    fn sandbox(&mut self) -> &mut SandboxOptions {
        self.options_mut().sandbox_mut()
    }

    fn options_mut(&mut self) -> &mut Options {
        Arc::make_mut(&mut self.options)
    }

    /// As [`Executor::submit`](crate::Executor::submit), with these options.
    pub fn submit<T: DeserializeOwned>(&self, arguments: impl Serialize) -> TaskFuture<T> {
        TaskFuture::new(self.pool.submit(None, || self.call(&arguments, Expected::one::<T>())))
    }

    /// As [`Executor::submit_gather`](crate::Executor::submit_gather), with these options.
    pub fn submit_gather<T: DeserializeOwned>(
        &self,
        arguments: impl Serialize,
    ) -> TaskFuture<Vec<T>> {
        TaskFuture::new(self.pool.submit(None, || self.call(&arguments, Expected::gathered::<T>())))
    }

    /// As [`Executor::map`](crate::Executor::map), with these options.
    pub fn map<T: DeserializeOwned>(
        &self,
        inputs: impl IntoIterator<Item: Serialize, IntoIter: Send + 'a>,
    ) -> Map<'a, T> {
        Map::new(self.clone(), inputs.into_iter())
    }

    pub(crate) fn call(&self, arguments: &impl Serialize, expected: Expected) -> Result<Call> {
        self.pool.call(&self.module, &self.name, &self.options, expected, arguments)
    }
}

impl std::fmt::Debug for Task<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Task").field("name", &self.name).finish_non_exhaustive()
    }
}
