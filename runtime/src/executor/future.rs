//! The handle on a submitted task.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use serde::de::DeserializeOwned;

use crate::driver::{Report, Slot, Value};
use crate::error::{Error, Result, bad_input};
use crate::value::decode_result;

/// The result of a task that is already on its way.
///
/// Await it, or a reference to it, or call [`wait`](Self::wait). Clones share the one task.
/// Dropping it lets the task run on, and it outlives the executor.
pub struct TaskFuture<T> {
    pub(super) slot: Arc<Slot>,
    result: PhantomData<fn() -> T>,
}

impl<T> TaskFuture<T> {
    pub(super) fn new(slot: Arc<Slot>) -> Self {
        Self { slot, result: PhantomData }
    }

    /// Stops the task, whether it is queued or running, and returns at once. The future then
    /// resolves as [`Error::Cancelled`], unless the task finished first.
    pub fn cancel(&self) {
        self.slot.cancel();
    }

    /// Whether the result is there, so that waiting would not block.
    pub fn is_finished(&self) -> bool {
        self.slot.result().is_some()
    }

    /// Where and how the task ran, and what it printed. `None` until it has finished or failed.
    pub fn report(&self) -> Option<Report> {
        self.slot.report()
    }
}

impl<T: DeserializeOwned> TaskFuture<T> {
    /// Blocks this thread until the result is there.
    pub fn wait(&self) -> Result<T> {
        decode(self.slot.wait())
    }
}

fn decode<T: DeserializeOwned>(result: &Result<Value>) -> Result<T> {
    let value = result.as_ref().map_err(Error::clone)?;
    decode_result(&value.schema, &value.bytes).map_err(bad_input)
}

impl<T: DeserializeOwned> Future for TaskFuture<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        self.slot.poll(context).map(decode)
    }
}

impl<T: DeserializeOwned> IntoFuture for &TaskFuture<T> {
    type Output = Result<T>;
    type IntoFuture = TaskFuture<T>;

    fn into_future(self) -> TaskFuture<T> {
        self.clone()
    }
}

impl<T> Clone for TaskFuture<T> {
    fn clone(&self) -> Self {
        Self::new(self.slot.clone())
    }
}

impl<T> std::fmt::Debug for TaskFuture<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("TaskFuture")
            .field("id", &self.slot.id())
            .field("finished", &self.is_finished())
            .finish()
    }
}
