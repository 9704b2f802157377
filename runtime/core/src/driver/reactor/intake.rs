//! A job from its submission to the scheduler's queue: its inputs, its cache and its admission.

use std::sync::Arc;

use super::{CacheAnswer, Encoded, Job, Lookup, Outbox, PendingEncoding, Reactor};
use crate::driver::call::DeferredCall;
use crate::driver::{Call, CallHandle, EncodedCall, Origin, Value};
use crate::error::{Error, Result, no_thread};
use crate::task::TaskId;

impl<O: Outbox> Reactor<O> {
    pub(super) fn submit(&mut self, job: Job) {
        if let Some(error) = &self.broken {
            return job.promise.fail(error.clone());
        }
        let id = job.promise.handle().id();
        self.saw_call = true;
        match &self.jobs.insert(id, job).call {
            Call::Encoded(call) if call.task.options.cache.is_none() => self.enqueue(id),
            Call::Encoded(_) => self.scheduler.submit_after(id, &[]),
            Call::Deferred(call) => {
                if call.inputs.iter().any(|input| input.schema().is_none())
                    || call.module.get().is_none()
                {
                    self.loading.insert(id);
                }
                // A finished input may be another pool's, whose ids mean nothing here.
                let pending = call.inputs.iter().filter(|input| input.result().is_none());
                let awaited = match call.failed_input() {
                    Some(_) => Vec::new(),
                    None => pending.map(CallHandle::id).collect(),
                };
                self.scheduler.submit_after(id, &awaited);
            }
        }
    }

    /// Takes a job as far as it can go: encodes it if it was deferred, and then asks its cache or
    /// queues it.
    pub(super) fn advance(&mut self, id: TaskId) {
        let Some(job) = self.jobs.get(id) else { return };
        if let Call::Deferred(call) = &job.call {
            return self.encode(id, &call.clone());
        }
        let Some(call) = job.encoded() else { return };
        if call.task.options.cache.is_none() {
            return self.enqueue(id);
        }
        let handle = job.promise.handle().clone();
        let may_be_put_off = !self.is_draining;
        if may_be_put_off && handle.must_wait() {
            return self.scheduler.set_aside(id);
        }
        let lookup = Lookup { handle, call: call.clone(), may_be_put_off };
        if let Err(error) = self.outbox.look_up(lookup) {
            self.reject(id, no_thread(&error));
        }
    }

    fn encode(&mut self, id: TaskId, call: &Arc<DeferredCall>) {
        if call.module.get().is_none() {
            return self.loading.extend([id]);
        }
        let is_trial = self.scheduler.is_blocked(id);
        if !is_trial {
            self.loading.remove(&id);
        }
        let encoding = PendingEncoding::new(id, call, is_trial);
        if call.is_bulky() {
            if let Err(error) = self.outbox.encode(encoding) {
                self.reject(id, no_thread(&error));
            }
        } else if let Some(encoded) = encoding.run() {
            self.take_encoded(encoded);
        }
    }

    pub(super) fn take_encoded(&mut self, Encoded { id, call, is_trial }: Encoded) {
        // A call may be encoded twice, and a trial may end after the real thing.
        let Some(job) = self.jobs.get_mut(id).filter(|job| job.encoded().is_none()) else { return };
        let call = match call {
            Ok(call) => call,
            Err(error) => return self.reject(id, error),
        };
        job.promise.handle().set_schema(call.task.schema());
        if !is_trial {
            job.call = Call::Encoded(call);
            self.advance(id);
        }
    }

    pub(super) fn take_cache_answer(&mut self, answer: CacheAnswer) {
        match answer {
            CacheAnswer::Missing(id, key) => {
                if let Some(job) = self.jobs.get_mut(id) {
                    job.key = Some(Box::new(key));
                }
                self.enqueue(id);
            }
            CacheAnswer::Found { id, bytes, is_reused } => {
                if let Some(Job { promise, call: Call::Encoded(call), .. }) = self.jobs.remove(id) {
                    let value = Value { schema: call.task.schema().clone(), bytes };
                    promise.resolve(Ok(value), 0, Origin::Cache { is_reused });
                    self.scheduler.end(id, true);
                }
            }
            CacheAnswer::Failed(id, error) => self.reject(id, error),
            CacheAnswer::PutOff(id) => self.advance(id),
            CacheAnswer::Concluded { id, has_value } => {
                self.being_stored -= 1;
                self.scheduler.end(id, has_value);
            }
        }
    }

    fn enqueue(&mut self, id: TaskId) {
        let Some(call) = self.jobs.get(id).and_then(Job::encoded) else { return };
        match self.admit(call) {
            Ok(()) if self.config.is_for_cache_alone => self.reject(id, Error::Cancelled),
            Ok(()) => self.scheduler.submit(id, call.needs(), call.task.options.retries()),
            Err(error) => self.reject(id, error),
        }
    }

    pub(super) fn admit(&self, call: &EncodedCall) -> Result<()> {
        self.admission.as_ref().map_or(Ok(()), |admission| admission.check(&call.task.options))
    }

    /// Fails a job that the scheduler still holds.
    pub(super) fn reject(&mut self, id: TaskId, error: Error) {
        self.fail(id, error);
        self.scheduler.reject(id);
    }

    /// Fails a job that the scheduler has let go of.
    pub(super) fn fail(&mut self, id: TaskId, error: Error) {
        if let Some(job) = self.jobs.remove(id) {
            job.promise.fail(error);
        }
    }
}
