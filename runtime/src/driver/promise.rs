//! Where a task's outcome is left for its futures, exactly once.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Backlog, Event, Events, Origin, Ran, Report};
use crate::error::{Error, Result};
use crate::os::spin;
use crate::task::{Output, TaskId};
use crate::value::{FutureValue, Schema};

/// A result that has not been decoded.
#[derive(Clone)]
pub(crate) struct Value {
    pub(crate) schema: Arc<Schema>,
    pub(crate) bytes: Bytes,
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
}

struct Outcome {
    result: Result<Value>,
    elapsed: Duration,
    attempts: u32,
    origin: Origin,
}

pub(crate) struct Slot {
    id: TaskId,
    events: Events,
    /// What its value will follow, once that is known.
    schema: OnceLock<Arc<Schema>>,
    outcome: OnceLock<Box<Outcome>>,
    wakers: Mutex<Vec<Waker>>,
    /// What a watched task has printed, until its watcher takes it.
    live_output: Mutex<Option<Box<Output>>>,
    /// Its sweep's, and the bytes that it has there until this is dropped.
    backlog: Option<(Arc<Backlog>, OnceLock<usize>)>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some((backlog, bytes)) = &self.backlog
            && bytes.get().is_some_and(|bytes| backlog.remove(*bytes))
        {
            let _ = self.events.send(Event::Resume);
        }
    }
}

impl Slot {
    pub(crate) fn id(&self) -> TaskId {
        self.id
    }

    pub(crate) fn result(&self) -> Option<&Result<Value>> {
        self.outcome.get().map(|outcome| &outcome.result)
    }

    pub(crate) fn schema(&self) -> Option<&Arc<Schema>> {
        self.schema.get()
    }

    pub(crate) fn set_schema(&self, schema: &Arc<Schema>) {
        self.schema.get_or_init(|| schema.clone());
    }

    pub(crate) fn belongs_to(&self, driver: &Events) -> bool {
        self.events.same_channel(driver)
    }

    pub(super) fn as_input(&self) -> FutureValue {
        match self.result() {
            Some(Ok(value)) => FutureValue::Done(value.schema.clone(), value.bytes.clone()),
            _ => FutureValue::Pending(self.schema().cloned()),
        }
    }

    /// A watched task also wakes its waker when there is [output to take](Self::take_live_output).
    pub(crate) fn poll(&self, context: &mut Context) -> Poll<&Result<Value>> {
        if self.result().is_none() {
            let mut wakers = self.wakers.lock();
            if !wakers.iter().any(|waker| waker.will_wake(context.waker())) {
                wakers.push(context.waker().clone());
            }
        }
        self.result().map_or(Poll::Pending, Poll::Ready)
    }

    pub(crate) fn wait(&self) -> &Result<Value> {
        spin::briefly_until(|| self.result().is_some());
        &self.outcome.wait().result
    }

    pub(crate) fn cancel(&self) {
        if self.result().is_none() {
            let _ = self.events.send(Event::Cancel(self.id));
        }
    }

    /// Whether its sweep has too many unread results for it to start.
    pub(super) fn must_wait(&self) -> bool {
        self.backlog.as_ref().is_some_and(|(backlog, _)| backlog.must_wait(self.id))
    }

    /// Counts its result among its sweep's unread ones.
    pub(super) fn add_to_backlog(&self, bytes: usize) {
        if let Some((backlog, counted)) = &self.backlog
            && counted.set(bytes).is_ok()
        {
            backlog.add(bytes);
        }
    }

    /// Lets it start however many unread results its sweep has, since they wait behind it.
    pub(crate) fn let_pass(&self) {
        if self.backlog.as_ref().is_some_and(|(backlog, _)| backlog.want(self.id)) {
            let _ = self.events.send(Event::Resume);
        }
    }

    pub(crate) fn ran(&self) -> Option<&Ran> {
        match &self.outcome.get()?.origin {
            Origin::Ran(ran) => Some(ran),
            _ => None,
        }
    }

    pub(crate) fn take_live_output(&self) -> Option<Box<Output>> {
        self.live_output.lock().take()
    }

    pub(crate) fn is_cache_hit(&self) -> bool {
        self.outcome.get().is_some_and(|outcome| matches!(outcome.origin, Origin::Cache))
    }

    pub(crate) fn bytes_held(&self) -> usize {
        let value = self
            .result()
            .and_then(|result| result.as_ref().ok())
            .map_or(0, |value| value.bytes.len());
        let live_output = self.live_output.lock().as_ref().map_or(0, |output| output.len());
        value + live_output + self.ran().map_or(0, |ran| ran.output.len())
    }

    pub(crate) fn report(&self) -> Option<Report> {
        let outcome = self.outcome.get()?;
        Some(Report::new(&outcome.origin, outcome.elapsed, outcome.attempts))
    }
}

/// The duty to resolve a slot. Dropping it resolves the slot as cancelled, so no future can hang.
pub(crate) struct Promise {
    slot: Arc<Slot>,
    submitted: Instant,
}

impl Promise {
    pub(crate) fn new(id: TaskId, events: Events, backlog: Option<Arc<Backlog>>) -> Self {
        let slot = Slot {
            id,
            events,
            schema: OnceLock::new(),
            outcome: OnceLock::new(),
            wakers: Mutex::default(),
            live_output: Mutex::default(),
            backlog: backlog.map(|backlog| (backlog, OnceLock::new())),
        };
        Self { slot: Arc::new(slot), submitted: Instant::now() }
    }

    pub(crate) fn slot(&self) -> &Arc<Slot> {
        &self.slot
    }

    pub(crate) fn fail(self, error: Error) {
        self.resolve(Err(error), 0, Origin::Nowhere);
    }

    pub(super) fn add_live_output(&self, output: &Output) {
        if !output.is_empty() {
            self.slot.live_output.lock().get_or_insert_default().append(output);
        }
    }

    /// Wakes those who wait, although there is no result yet.
    pub(super) fn wake_for_output(&self) {
        let wakers = self.slot.wakers.lock().clone();
        wakers.into_iter().for_each(Waker::wake);
    }

    pub(super) fn resolve(&self, result: Result<Value>, attempts: u32, origin: Origin) {
        let _ = self.slot.outcome.set(Box::new(Outcome {
            result,
            elapsed: self.submitted.elapsed(),
            attempts,
            origin,
        }));
        let wakers = std::mem::take(&mut *self.slot.wakers.lock());
        wakers.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if self.slot.result().is_none() {
            self.resolve(Err(Error::Cancelled), 0, Origin::Nowhere);
        }
    }
}
