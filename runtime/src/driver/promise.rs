//! Where a task's outcome is left for its futures, exactly once.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Event, Events, Info};
use crate::error::{Error, Result};
use crate::protocol::{Finished, TaskId};
use crate::scheduler::Booking;
use crate::value::{Input, Schema};

/// Where and how a task ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The node of its rank 0. Empty if it never reached one.
    pub host: String,
    /// The pool's ranks that it had.
    pub ranks: Vec<u32>,
    /// The GPUs that were reserved for it.
    pub gpu_ids: Vec<String>,
    /// From `submit` to the result, less `run_time`.
    pub queue_time: Duration,
    /// From the guest's start to its end.
    pub run_time: Duration,
    /// The size in bytes that the guest's memory reached, on the rank where it was largest.
    pub peak_memory: u64,
    /// How many times it was sent to run. More than one means that a worker was lost meanwhile.
    pub attempts: u32,
    /// What it printed, rank by rank. Past 64 KiB from a rank the middle is left out.
    pub stdout: String,
    /// The same for its standard error.
    pub stderr: String,
}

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

/// What a [`Report`] is made from, if anyone asks.
pub(super) struct Ran {
    pub(super) pool: Arc<Info>,
    pub(super) booking: Booking,
    pub(super) finished: Finished,
}

struct Outcome {
    result: Result<Value>,
    elapsed: Duration,
    attempts: u32,
    ran: Option<Ran>,
}

pub(crate) struct Slot {
    id: TaskId,
    events: Events,
    /// What its value will follow, once that is known.
    schema: OnceLock<Arc<Schema>>,
    outcome: OnceLock<Box<Outcome>>,
    wakers: Mutex<Vec<Waker>>,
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

    pub(super) fn as_input(&self) -> Input {
        match self.result() {
            Some(Ok(value)) => Input::Done(value.schema.clone(), value.bytes.clone()),
            _ => Input::Pending(self.schema().cloned()),
        }
    }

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
        &self.outcome.wait().result
    }

    pub(crate) fn cancel(&self) {
        if self.result().is_none() {
            let _ = self.events.send(Event::Cancel(self.id));
        }
    }

    /// The run time and what was printed, without the cost of a whole report.
    pub(crate) fn finished(&self) -> Option<&Finished> {
        self.outcome.get()?.ran.as_ref().map(|ran| &ran.finished)
    }

    pub(crate) fn bytes_held(&self) -> usize {
        let value = self
            .result()
            .and_then(|result| result.as_ref().ok())
            .map_or(0, |value| value.bytes.len());
        value + self.finished().map_or(0, |f| f.output.stdout.len() + f.output.stderr.len())
    }

    pub(crate) fn report(&self) -> Option<Report> {
        let outcome = self.outcome.get()?;
        let Some(Ran { pool, booking, finished }) = &outcome.ran else {
            return Some(Report {
                queue_time: outcome.elapsed,
                attempts: outcome.attempts,
                ..Report::default()
            });
        };
        let gpus = booking.iter().flat_map(|seat| {
            let rank = &pool.ranks[seat.rank as usize];
            seat.gpus.iter().map(|gpu| (seat.node, &rank.gpu_ids[*gpu as usize]))
        });
        let mut gpus: Vec<_> = gpus.collect();
        gpus.dedup();
        Some(Report {
            host: pool.ranks[booking[0].rank as usize].host.clone(),
            ranks: booking.iter().map(|seat| seat.rank).collect(),
            gpu_ids: gpus.into_iter().map(|(_, id)| id.clone()).collect(),
            queue_time: outcome.elapsed.saturating_sub(finished.run_time),
            run_time: finished.run_time,
            peak_memory: finished.peak_memory,
            attempts: outcome.attempts,
            stdout: finished.output.stdout.clone(),
            stderr: finished.output.stderr.clone(),
        })
    }
}

/// The duty to resolve a slot. Dropping it resolves the slot as cancelled, so no future can hang.
pub(crate) struct Promise {
    slot: Arc<Slot>,
    submitted: Instant,
}

impl Promise {
    pub(crate) fn new(id: TaskId, events: Events) -> Self {
        let slot = Slot {
            id,
            events,
            schema: OnceLock::new(),
            outcome: OnceLock::new(),
            wakers: Mutex::default(),
        };
        Self { slot: Arc::new(slot), submitted: Instant::now() }
    }

    pub(crate) fn slot(&self) -> &Arc<Slot> {
        &self.slot
    }

    pub(crate) fn fail(self, error: Error) {
        self.resolve(Err(error), 0, None);
    }

    pub(super) fn resolve(&self, result: Result<Value>, attempts: u32, ran: Option<Ran>) {
        let _ = self.slot.outcome.set(Box::new(Outcome {
            result,
            elapsed: self.submitted.elapsed(),
            attempts,
            ran,
        }));
        let wakers = std::mem::take(&mut *self.slot.wakers.lock());
        wakers.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if self.slot.result().is_none() {
            self.resolve(Err(Error::Cancelled), 0, None);
        }
    }
}
