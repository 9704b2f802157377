//! The two ends of a submitted call: the handle that watches it, and the promise to resolve it.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::reactor::ReactorEvent;
use super::{Backlog, Events, Origin, Ran, Report};
use crate::error::{Error, Result, bad_input};
use crate::os::spin;
use crate::task::console::ToCommand;
use crate::task::options::Options;
use crate::task::{Output, TaskId};
use crate::value::{FutureValue, Schema, decode_result};

/// A call's result, as its guest encoded it.
#[derive(Clone)]
pub struct Value {
    /// The signature whose result it is.
    pub schema: Arc<Schema>,
    /// The value in postcard.
    pub bytes: Bytes,
}

impl Value {
    /// Rank 0's value, or with `gather` a list of every rank's.
    pub(super) fn of_ranks(schema: &Arc<Schema>, values: &[Bytes], gather: bool) -> Self {
        let bytes = if gather {
            let mut list = postcard::to_stdvec(&values.len()).expect("a count serialises");
            values.iter().for_each(|value| list.extend_from_slice(value));
            list.into()
        } else {
            values[0].clone()
        };
        Self { schema: schema.clone(), bytes }
    }

    /// Converts it to a type of the caller's.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        decode_result(&self.schema, &self.bytes).map_err(bad_input)
    }
}

struct Outcome {
    result: Result<Value>,
    elapsed: Duration,
    attempts: u32,
    origin: Origin,
}

/// A submitted call, to watch or cancel. Clones share the one call, and outlive its pool.
#[derive(Clone)]
pub struct CallHandle(Arc<CallState>);

struct CallState {
    id: TaskId,
    events: Events,
    /// The signature that its value will follow, once that is known.
    schema: OnceLock<Arc<Schema>>,
    outcome: OnceLock<Box<Outcome>>,
    wakers: Mutex<Vec<Waker>>,
    /// What a call that streams its output has printed, until someone takes it.
    live_output: Mutex<Option<Box<Output>>>,
    /// Its sweep's backlog, and the bytes that it has there until its last handle is dropped.
    backlog: Option<(Arc<Backlog>, OnceLock<usize>)>,
}

impl Drop for CallState {
    fn drop(&mut self) {
        if let Some((backlog, bytes)) = &self.backlog
            && bytes.get().is_some_and(|bytes| backlog.remove(*bytes))
        {
            self.events.tell_reactor(ReactorEvent::Resume);
        }
    }
}

impl CallHandle {
    /// The call's number in its pool.
    pub fn id(&self) -> TaskId {
        self.0.id
    }

    /// The result, if it is there.
    pub fn result(&self) -> Option<&Result<Value>> {
        self.0.outcome.get().map(|outcome| &outcome.result)
    }

    /// Gives the result, or arranges for the waker to be called when it is there. The waker is also
    /// called when there is [output to take](Self::take_live_output).
    pub fn poll(&self, context: &mut Context) -> Poll<&Result<Value>> {
        if self.result().is_none() {
            let mut wakers = self.0.wakers.lock();
            if !wakers.iter().any(|waker| waker.will_wake(context.waker())) {
                wakers.push(context.waker().clone());
            }
        }
        self.result().map_or(Poll::Pending, Poll::Ready)
    }

    /// Blocks this thread until the result is there.
    pub fn wait(&self) -> &Result<Value> {
        spin::briefly_until(|| self.result().is_some());
        &self.0.outcome.wait().result
    }

    /// Stops the call, whether it is queued or running, and returns at once.
    pub fn cancel(&self) {
        if self.result().is_none() {
            self.0.events.tell_reactor(ReactorEvent::Cancel(self.id()));
        }
    }

    /// Stops the call, and also resolves it as cancelled now, so that it cannot still succeed.
    pub fn cancel_and_resolve(&self) {
        self.cancel();
        self.resolve(Outcome {
            result: Err(Error::Cancelled),
            elapsed: Duration::ZERO,
            attempts: 0,
            origin: Origin::Nowhere,
        });
    }

    /// Answers one rank of a running command that has a console.
    pub fn answer(&self, rank: u32, answer: ToCommand, payload: Bytes) {
        self.0.events.tell_reactor(ReactorEvent::Answer { id: self.id(), rank, answer, payload });
    }

    fn resolve(&self, outcome: Outcome) {
        let _ = self.0.outcome.set(Box::new(outcome));
        let wakers = std::mem::take(&mut *self.0.wakers.lock());
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Resolves the call as cancelled, unless it has ended.
    pub(super) fn give_up(&self) {
        let result = Err(Error::Cancelled);
        self.resolve(Outcome {
            result,
            elapsed: Duration::ZERO,
            attempts: 0,
            origin: Origin::Nowhere,
        });
    }

    /// Takes what the call has printed since the last time, if its options say that it streams output.
    pub fn take_live_output(&self) -> Option<Box<Output>> {
        self.0.live_output.lock().take()
    }

    /// Where and how the call ran, once it has ended.
    pub fn report(&self) -> Option<Report> {
        let outcome = self.0.outcome.get()?;
        Some(Report::new(&outcome.origin, outcome.elapsed, outcome.attempts))
    }

    /// The record of each of its ranks, if the call has ended after running.
    pub fn ran(&self) -> Option<&Ran> {
        match &self.0.outcome.get()?.origin {
            Origin::Ran(ran) => Some(ran),
            _ => None,
        }
    }

    /// Whether its result came from a cache.
    pub fn is_cache_hit(&self) -> bool {
        self.0.outcome.get().is_some_and(|outcome| matches!(outcome.origin, Origin::Cache { .. }))
    }

    /// Whether its result is an earlier module's.
    pub fn is_reused(&self) -> bool {
        let origin = self.0.outcome.get().map(|outcome| &outcome.origin);
        matches!(origin, Some(Origin::Cache { is_reused: true }))
    }

    /// Exempts the call from its backlog's limit, because the sweep's reader is waiting for it.
    pub fn let_pass(&self) {
        if self.backlog().is_some_and(|backlog| backlog.want(self.id())) {
            self.0.events.tell_reactor(ReactorEvent::Resume);
        }
    }

    /// Whether its sweep has too many unread results for it to start.
    pub(super) fn must_wait(&self) -> bool {
        self.backlog().is_some_and(|backlog| backlog.must_wait(self.id()))
    }

    /// Counts its result among its sweep's unread ones.
    pub(super) fn add_to_backlog(&self, bytes: usize) {
        if let Some((backlog, counted)) = &self.0.backlog
            && counted.set(bytes).is_ok()
        {
            backlog.add(bytes);
        }
    }

    fn backlog(&self) -> Option<&Backlog> {
        self.0.backlog.as_ref().map(|(backlog, _)| &**backlog)
    }

    /// The signature that its value will follow, once that is known.
    pub fn schema(&self) -> Option<&Arc<Schema>> {
        self.0.schema.get()
    }

    pub(super) fn set_schema(&self, schema: &Arc<Schema>) {
        self.0.schema.get_or_init(|| schema.clone());
    }

    /// Whether its result is still to come from another driver than this one.
    pub(super) fn is_pending_elsewhere(&self, driver: &Events) -> bool {
        self.result().is_none() && !self.0.events.is_same_queue(driver)
    }

    pub(super) fn as_input(&self) -> FutureValue {
        match self.result() {
            Some(Ok(value)) => FutureValue::Done(value.schema.clone(), value.bytes.clone()),
            _ => FutureValue::Pending(self.schema().cloned()),
        }
    }

    /// The size of its value and its output.
    pub(super) fn bytes_held(&self) -> usize {
        let value = self.result().and_then(|result| result.as_ref().ok());
        let live_output = self.0.live_output.lock().as_ref().map_or(0, |output| output.len());
        let output = self.ran().map_or(0, |ran| ran.output.len());
        value.map_or(0, |value| value.bytes.len()) + live_output + output
    }
}

/// The duty to resolve a call. Dropping it resolves the call as cancelled, so no handle can hang.
pub(super) struct Promise {
    handle: CallHandle,
    submitted: Instant,
}

impl Promise {
    pub(super) fn new(id: TaskId, events: Events, backlog: Option<Arc<Backlog>>) -> Self {
        let state = CallState {
            id,
            events,
            schema: OnceLock::new(),
            outcome: OnceLock::new(),
            wakers: Mutex::default(),
            live_output: Mutex::default(),
            backlog: backlog.map(|backlog| (backlog, OnceLock::new())),
        };
        Self { handle: CallHandle(Arc::new(state)), submitted: Instant::now() }
    }

    pub(super) fn handle(&self) -> &CallHandle {
        &self.handle
    }

    /// Resolves a call that has never run.
    pub(super) fn fail(self, error: Error) {
        self.resolve(Err(error), 0, Origin::Nowhere);
    }

    /// Passes on what the call has printed: to its listener, or else to those who wait for it.
    pub(super) fn stream(&self, output: &Output, options: &Options) {
        if output.is_empty() {
            return;
        }
        if let Some(listener) = &options.output_listener {
            return listener(output);
        }
        self.handle.0.live_output.lock().get_or_insert_default().append(output);
        let wakers = self.handle.0.wakers.lock().clone();
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Sets the result, unless there is one already, and wakes those who wait.
    pub(super) fn resolve(&self, result: Result<Value>, attempts: u32, origin: Origin) {
        self.handle.resolve(Outcome {
            result,
            elapsed: self.submitted.elapsed(),
            attempts,
            origin,
        });
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if self.handle.result().is_none() {
            self.resolve(Err(Error::Cancelled), 0, Origin::Nowhere);
        }
    }
}
