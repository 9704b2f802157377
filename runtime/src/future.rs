//! The handle on a submitted task.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use wasmpi_core::driver::{CallHandle, Report, Value};
use wasmpi_core::error::{Error, Result};

/// The result of a task that is already on its way.
///
/// Await it, or a reference to it, or call [`wait`](Self::wait). Clones share the one task.
/// Dropping it lets the task run on, and it outlives the executor.
pub struct TaskFuture<T> {
    pub(crate) handle: CallHandle,
    result: PhantomData<fn() -> T>,
}

impl<T> TaskFuture<T> {
    pub(crate) fn new(handle: CallHandle) -> Self {
        Self { handle, result: PhantomData }
    }

    /// Stops the task, whether it is queued or running, and returns at once. The future then
    /// resolves as [`Error::Cancelled`], unless the task finished first.
    pub fn cancel(&self) {
        self.handle.cancel();
    }

    /// Whether the result is there, so that waiting would not block.
    pub fn is_finished(&self) -> bool {
        self.handle.result().is_some()
    }

    /// Where and how the task ran, and what it printed. `None` until it has finished or failed.
    pub fn report(&self) -> Option<Report> {
        self.handle.report()
    }
}

impl<T: DeserializeOwned> TaskFuture<T> {
    /// Blocks this thread until the result is there.
    pub fn wait(&self) -> Result<T> {
        decode(self.handle.wait())
    }
}

fn decode<T: DeserializeOwned>(result: &Result<Value>) -> Result<T> {
    result.as_ref().map_err(Error::clone)?.decode()
}

impl<T: DeserializeOwned> Future for TaskFuture<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        self.handle.poll(context).map(decode)
    }
}

impl<T: DeserializeOwned> IntoFuture for &TaskFuture<T> {
    type Output = Result<T>;
    type IntoFuture = TaskFuture<T>;

    fn into_future(self) -> TaskFuture<T> {
        self.clone()
    }
}

/// A future can be serialised only as an argument of another task, where it stands for its value.
impl<T> Serialize for TaskFuture<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.handle.serialize(serializer)
    }
}

impl<T> Clone for TaskFuture<T> {
    fn clone(&self) -> Self {
        Self::new(self.handle.clone())
    }
}

impl<T> std::fmt::Debug for TaskFuture<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("TaskFuture")
            .field("id", &self.handle.id())
            .field("finished", &self.is_finished())
            .finish()
    }
}

/// Passes several futures as one argument, a list of their values.
///
/// ```no_run
/// # fn example(exe: &wasmpi::Executor) {
/// let [a, b] = [1, 2].map(|i| exe.submit::<u64>("calc.wasm", "calc", (i,)));
/// let total = exe.submit::<u64>("calc.wasm", "sum", (wasmpi::all([&a, &b]),));
/// # }
/// ```
pub fn all<'a, T: 'a>(futures: impl IntoIterator<Item = &'a TaskFuture<T>>) -> Vec<TaskFuture<T>> {
    futures.into_iter().cloned().collect()
}
