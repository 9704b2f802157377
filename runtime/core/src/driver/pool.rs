//! The one way in which every front end starts a pool and gives it calls.
//!
//! Arguments are encoded here, on the caller's thread. Only if the module is still loading, or they
//! hold other calls, are they copied for the driver to encode later.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use serde::Serialize;

use super::admission::Admission;
use super::call::{DeferredCall, EncodedCall, Trial};
use super::reactor::{Job, PoolStatus, ReactorEvent};
use super::reuse::identify_old_modules;
use super::thread::{Control, DriverThread};
use super::{Backlog, Call, CallHandle, Expected, Info, PreparedTask, Promise, Window, inputs};
use crate::cluster::{PoolConfig, canonical_path};
use crate::error::{Result, bad_input};
use crate::module::{LoadedModule, Loading, ModuleFiles, ModuleRef};
use crate::scheduler::Needs;
use crate::task::Digest;
use crate::task::options::Options;
use crate::value::{CopiedArguments, FutureValue};

/// A pool whose ranks may not all have connected yet.
pub struct StartingPool {
    driver: DriverThread,
    defaults: Options,
}

impl StartingPool {
    /// Gives a way to reach the pool from another thread, whether or not it has started by then.
    pub fn control(&self) -> &Control {
        &self.driver.control
    }

    /// Waits until every rank is ready.
    pub async fn ready(self) -> Result<Pool> {
        let Self { driver, mut defaults } = self;
        let PoolStatus { info: started, admission } = driver.started().await?;
        if let Some(admission) = &admission {
            let worker =
                admission.fits_first(Needs::new(started.cores_per_worker, started.gpus_per_worker));
            worker.map_err(|why| {
                bad_input(format_args!("the pool cannot serve one worker: {why}"))
            })?;
        }
        defaults.cores_per_worker = Some(started.cores_per_worker);
        defaults.gpus = started.gpus_per_worker;
        Ok(Pool {
            driver,
            started,
            admission,
            defaults: Arc::new(defaults),
            files: ModuleFiles::default(),
            next_id: AtomicU64::new(0),
            is_draining: AtomicBool::new(false),
        })
    }
}

/// Ranks that run calls. Dropping it stops them, and resolves what is pending as cancelled.
pub struct Pool {
    driver: DriverThread,
    started: Arc<Info>,
    /// The check of calls against the pool as it started. The driver checks again, against the pool
    /// as it is. There is none if the pool starts without ranks.
    admission: Option<Admission>,
    defaults: Arc<Options>,
    files: ModuleFiles,
    next_id: AtomicU64,
    is_draining: AtomicBool,
}

impl Pool {
    /// Begins to launch the ranks, and returns at once.
    pub fn start(config: PoolConfig) -> Result<StartingPool> {
        let mut defaults = Options::default();
        for plugin in &config.plugins {
            let path = canonical_path(plugin, "find the plug-in")?;
            // Now and not when a cache asks, by when the file may not be what the ranks have loaded.
            defaults.plugin_digests.push(Digest::of_file(&path).map_err(|error| {
                bad_input(format_args!("cannot read the plug-in {}: {error}", path.display()))
            })?);
            defaults.sandbox_mut().grants.plugins.push(path.into());
        }
        Ok(StartingPool { driver: DriverThread::spawn(config)?, defaults })
    }

    /// The pool's settings and ranks as they are now.
    pub fn info(&self) -> Arc<Info> {
        self.driver.info().unwrap_or_else(|| self.started.clone())
    }

    /// The pool's settings and ranks as they were when it started.
    pub fn info_at_start(&self) -> &Info {
        &self.started
    }

    /// The options of a call that has been given none of its own.
    pub fn default_options(&self) -> &Arc<Options> {
        &self.defaults
    }

    /// Finds a task, and refuses now whatever would fail every call of it.
    pub fn prepare(
        &self,
        module: &LoadedModule,
        name: &str,
        options: &Arc<Options>,
        expected: Expected,
    ) -> Result<PreparedTask> {
        options.check().map_err(bad_input)?;
        identify_old_modules(options)?;
        let task = PreparedTask::new(module, module.package().find(name)?, options, expected)?;
        self.check_size(&task)?;
        Ok(task)
    }

    fn check_size(&self, task: &PreparedTask) -> Result<()> {
        match &self.admission {
            Some(admission) => admission.check(&task.options),
            None if task.options.ranks() == 0 => {
                Err(bad_input("the task asks for 0 ranks, and needs at least 1"))
            }
            None => Ok(()),
        }
    }

    /// An empty window for a sweep on this pool.
    pub fn window(&self) -> Window {
        Window::new(self.driver.gauges.clone(), self.admission.is_none())
    }

    /// Makes a call of a task, among whose arguments a [`CallHandle`] may stand for its value. A
    /// module's file is read here if it is new, and the rest of its loading is not waited for.
    pub fn call(
        &self,
        module: &ModuleRef,
        name: &str,
        options: &Arc<Options>,
        expected: Expected,
        arguments: &impl Serialize,
    ) -> Result<Call> {
        options.check().map_err(bad_input)?;
        identify_old_modules(options)?;
        let module = self.load(module)?;
        if let Some(module) = module.get().transpose()? {
            let encode = || EncodedCall::new(module, name, options, expected, arguments, &[]);
            let (call, inputs) = inputs::collect(encode);
            if inputs.is_empty() {
                return call.map(Call::Encoded);
            }
        }
        let (copy, inputs) = inputs::collect(|| CopiedArguments::of(arguments));
        if inputs.iter().any(|input| input.is_pending_elsewhere(&self.driver.events)) {
            let why = "an argument is a future of another executor: wait for it first";
            return Err(bad_input(why));
        }
        // The encoder meets the same fault as the copy did, and also knows where it lies.
        let locate = |why| {
            let pending: Vec<_> = inputs.iter().map(|_| FutureValue::Pending(None)).collect();
            let encode =
                |module| EncodedCall::new(module, name, options, expected, arguments, &pending);
            let (encoded, _) =
                inputs::collect(|| module.get().map(|module| module.and_then(encode)));
            encoded.and_then(Result::err).unwrap_or_else(|| bad_input(why))
        };
        let arguments = copy.map_err(locate)?;
        let mut call = DeferredCall {
            module,
            name: name.to_owned(),
            arguments,
            inputs,
            options: options.clone(),
            expected,
            trial: None,
        };
        // A mistake shows now, and not after the inputs have run for an hour.
        call.trial = call.encode().transpose()?.map(|encoded| Trial {
            argument_bytes: encoded.arguments.added_bytes(),
            task: encoded.task,
        });
        Ok(Call::Deferred(Arc::new(call)))
    }

    fn load(&self, module: &ModuleRef) -> Result<Loading> {
        match module {
            ModuleRef::Loaded(module) => Ok(Loading::Done(module.clone())),
            ModuleRef::File(path) => self.files.get(path, || {
                let events = self.driver.events.clone();
                move || events.tell_reactor(ReactorEvent::ModuleLoaded)
            }),
        }
    }

    /// Hands the driver the call that `make_call` gives. If that fails, or the pool could never run
    /// it, the handle resolves with the error. The calls of one sweep share a `backlog`.
    pub fn submit(
        &self,
        backlog: Option<&Arc<Backlog>>,
        make_call: impl FnOnce() -> Result<Call>,
    ) -> CallHandle {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        // Made first, so that the time for making the call is part of its report.
        let promise = Promise::new(id, self.driver.events.clone(), backlog.cloned());
        let handle = promise.handle().clone();
        match self.admit(&handle, make_call) {
            // Without a driver the event is dropped, which resolves the promise as cancelled.
            Ok(call) => {
                self.driver.events.tell_reactor(ReactorEvent::Submit(Job::new(promise, call)))
            }
            Err(error) => promise.fail(error),
        }
        handle
    }

    fn admit(&self, handle: &CallHandle, make_call: impl FnOnce() -> Result<Call>) -> Result<Call> {
        if self.is_draining.load(Ordering::Relaxed) {
            return Err(bad_input("the executor has been shut down"));
        }
        let call = make_call()?;
        if let Some(task) = call.task() {
            handle.set_schema(task.schema());
            self.check_size(task)?;
        }
        Ok(call)
    }

    /// How many checkpoints its calls have written to caches.
    pub fn checkpoints_written(&self) -> u64 {
        self.driver.gauges.checkpoints_written()
    }

    /// Gives a way to reach the pool from another thread.
    pub fn control(&self) -> &Control {
        &self.driver.control
    }

    /// Waits for everything that was submitted, then stops the ranks. It fails only if they were
    /// lost and could not be started again.
    pub async fn drain(&self) -> Result<()> {
        self.begin_to_drain();
        self.ended().await
    }

    /// Takes no more calls, and lets the ranks stop once there are none.
    pub fn begin_to_drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
        self.driver.events.tell_reactor(ReactorEvent::Drain);
    }

    /// Waits until every call has been resolved and every rank is gone.
    pub async fn ended(&self) -> Result<()> {
        self.driver.ended().await
    }

    /// Stops the ranks now, and resolves what is pending as cancelled.
    pub fn abort(&self) {
        self.driver.control.abort();
    }
}
