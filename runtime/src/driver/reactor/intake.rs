//! A job from its submission to the queue: binding, the cache, and what the pool can admit.

use super::Reactor;
use crate::driver::cache_thread::{Answer, Lookup};
use crate::driver::{EncodedCall, Job, Origin, Value, Work};
use crate::error::worker_lost;
use crate::error::{Error, Result, bad_input, no_thread};
use crate::task::TaskId;

impl Reactor {
    pub(super) fn submit(&mut self, job: Job) {
        if let Some(error) = &self.broken {
            return job.promise.fail(error.clone());
        }
        let id = job.promise.slot().id();
        self.saw_task = true;
        match &self.jobs.insert(id, job).work {
            Work::Encoded(call) if call.options.cache.is_none() => self.enqueue(id),
            Work::Encoded(_) => self.scheduler.submit_after(id, &[]),
            Work::Deferred(call) => {
                if call.inputs.iter().any(|input| input.schema().is_none())
                    || call.module.get().is_none()
                {
                    self.loading.insert(id);
                }
                // A finished one may be another executor's, whose ids mean nothing here.
                let awaited = call
                    .inputs
                    .iter()
                    .filter(|input| input.result().is_none())
                    .map(|input| input.id());
                let awaited: Vec<_> =
                    if call.failed_input().is_some() { Vec::new() } else { awaited.collect() };
                self.scheduler.submit_after(id, &awaited);
            }
        }
    }

    /// Binds a call if it can be, and then asks its cache or queues it.
    pub(super) fn prepare(&mut self, id: TaskId) {
        let Some(job) = self.jobs.get_mut(id) else { return };
        if let Work::Deferred(call) = &job.work {
            let call = match call.encode() {
                None => return self.loading.extend([id]),
                Some(Err(error)) => return self.reject(id, error),
                Some(Ok(call)) => call,
            };
            job.promise.slot().set_schema(call.schema());
            // Its inputs are still to come, but its types have been checked.
            if self.scheduler.is_blocked(id) {
                return;
            }
            self.loading.remove(&id);
            job.work = Work::Encoded(call);
        }
        let Work::Encoded(call @ EncodedCall { options, .. }) = &job.work else { return };
        if options.cache.is_none() {
            return self.enqueue(id);
        }
        let (task, may_be_put_off) = (job.promise.slot().clone(), !self.draining);
        if may_be_put_off && task.must_wait() {
            return self.scheduler.set_aside(id);
        }
        if let Err(error) =
            self.cache_thread.lookup(Lookup { task, call: call.clone(), may_be_put_off })
        {
            self.reject(id, no_thread(&error));
        }
    }

    pub(super) fn answered(&mut self, answer: Answer) {
        match answer {
            Answer::Missing(id, key) => {
                self.jobs.get_mut(id).into_iter().for_each(|job| job.key = Some(Box::new(key)));
                self.enqueue(id);
            }
            Answer::Found(id, bytes) => {
                if let Some(Job { promise, work: Work::Encoded(call), .. }) = self.jobs.remove(id) {
                    promise.resolve(
                        Ok(Value { schema: call.schema().clone(), bytes }),
                        0,
                        Origin::Cache,
                    );
                    self.scheduler.end(id, true);
                }
            }
            Answer::Failed(id, error) => self.reject(id, error),
            Answer::PutOff(id) => self.prepare(id),
            Answer::Stored(id, succeeded) => {
                self.cache_thread.note_stored();
                self.scheduler.end(id, succeeded);
            }
        }
    }

    fn enqueue(&mut self, id: TaskId) {
        let Some(Job { work: Work::Encoded(call), .. }) = self.jobs.get(id) else { return };
        match self.admit(call) {
            Ok(()) => self.scheduler.submit(id, call.needs(), call.options.retries()),
            Err(error) => self.reject(id, error),
        }
    }

    pub(super) fn admit(&self, call: &EncodedCall) -> Result<()> {
        let Some((first, latest)) = &self.layouts else { return Ok(()) };
        let (ranks, gpus) = (call.options.ranks(), call.options.gpus);
        latest.admit(ranks, gpus).map_err(|why| match first.admit(ranks, gpus) {
            Ok(()) => worker_lost(format_args!("the pool has lost a node, and {why}")),
            Err(why) => bad_input(why),
        })
    }

    pub(super) fn reject(&mut self, id: TaskId, error: Error) {
        self.fail(id, error);
        self.scheduler.reject(id);
    }

    pub(super) fn fail(&mut self, id: TaskId, error: Error) {
        if let Some(job) = self.jobs.remove(id) {
            job.promise.fail(error);
        }
    }
}
