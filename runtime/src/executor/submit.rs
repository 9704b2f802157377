//! A call's way to the driver.
//!
//! Its arguments are encoded here, on the caller's thread. Only if its module is still loading or
//! they hold futures are they copied, for the driver to encode later.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Executor, Task, TaskFuture, inputs};
use crate::driver::{
    Backlog, DeferredCall, EncodedCall, Event, Expected, Job, Promise, Slot, Work,
};
use crate::error::{Result, bad_input};
use crate::module::Loading;
use crate::module::sealed::ModuleName;
use crate::task::options::Options;
use crate::value::check_result_type;

impl Task<'_> {
    /// Each rank gives an `Each`. Also returns the size of the arguments, unless the module is
    /// still loading.
    pub(super) fn submit_weighed<Each: DeserializeOwned, T>(
        &self,
        arguments: &impl Serialize,
        gather: bool,
        backlog: Option<&Arc<Backlog>>,
    ) -> (TaskFuture<T>, Option<usize>) {
        let (promise, mut bytes) = (self.executor.promise(backlog), None);
        let expected = Expected { gather, check: check_result_type::<Each> };
        let work = self.work(arguments, expected, |call| {
            promise.slot().set_schema(call.schema());
            bytes = Some(call.arguments.len());
            self.executor.admit(&call.options)
        });
        let bytes = if work.is_ok() { bytes } else { Some(0) };
        (TaskFuture::new(self.executor.hand_over(promise, work)), bytes)
    }

    /// `accept` is shown the call, or as much of it as is known, unless the module is loading.
    fn work(
        &self,
        arguments: &impl Serialize,
        expected: Expected,
        accept: impl FnOnce(&EncodedCall) -> Result<()>,
    ) -> Result<Work> {
        self.options.check().map_err(bad_input)?;
        if self.executor.shut_down.load(Ordering::Relaxed) {
            return Err(bad_input("the executor has been shut down"));
        }
        let module = self.executor.load(&self.module)?;
        if let Some(module) = module.get().transpose()? {
            let encode =
                || EncodedCall::new(module, &self.name, arguments, &[], &self.options, expected);
            let (call, futures) = inputs::collect(encode);
            if futures.is_empty() {
                return call.and_then(|call| accept(&call).map(|()| Work::Encoded(call)));
            }
        }
        let call = self.copy(module, arguments, expected)?;
        // A mistake shows now, and not after the inputs have run for an hour.
        call.encode().map_or(Ok(()), |call| accept(&call?))?;
        Ok(Work::Deferred(Box::new(call)))
    }

    fn copy(
        &self,
        module: Loading,
        arguments: &impl Serialize,
        expected: Expected,
    ) -> Result<DeferredCall> {
        let (arguments, inputs) =
            inputs::collect(|| serde_content::Serializer::new().serialize(arguments));
        let is_foreign = |input: &Arc<Slot>| {
            input.result().is_none() && !input.belongs_to(&self.executor.driver.events)
        };
        if inputs.iter().any(is_foreign) {
            let why = "an argument is a future of another executor: wait for it first";
            return Err(bad_input(why));
        }
        let (name, options) = (self.name.clone(), self.options.clone());
        let arguments = arguments.map_err(bad_input)?;
        Ok(DeferredCall { module, name, arguments, inputs, options, expected })
    }
}

impl Executor {
    /// For a caller that has done the checks itself.
    pub(crate) fn submit_bound(
        &self,
        call: Result<EncodedCall>,
        backlog: Option<&Arc<Backlog>>,
    ) -> Arc<Slot> {
        self.hand_over(self.promise(backlog), call.map(Work::Encoded))
    }

    /// Refuses what even an idle pool could not run.
    pub(crate) fn admit(&self, options: &Options) -> Result<()> {
        self.layout.admit(options.ranks(), options.gpus).map_err(bad_input)
    }

    fn load(&self, module: &ModuleName) -> Result<Loading> {
        match module {
            ModuleName::Loaded(module) => Ok(Loading::Done(module.clone())),
            ModuleName::File(path) => self.files.get(path, || {
                let events = self.driver.events.clone();
                move || _ = events.send(Event::ModuleLoaded)
            }),
        }
    }

    fn promise(&self, backlog: Option<&Arc<Backlog>>) -> Promise {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        Promise::new(id, self.driver.events.clone(), backlog.cloned())
    }

    fn hand_over(&self, promise: Promise, work: Result<Work>) -> Arc<Slot> {
        let slot = promise.slot().clone();
        match work {
            // Without a driver the event is dropped, and the promise with it.
            Ok(work) => {
                _ = self.driver.events.send(Event::Submit(Job { promise, work, key: None }))
            }
            Err(error) => promise.fail(error),
        }
        slot
    }
}
