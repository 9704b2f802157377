//! One call for each input, as a stream.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::{FutureExt, Stream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmpi_core::driver::{Expected, Window};
use wasmpi_core::error::Result;

use crate::{Task, TaskFuture};

/// An iterator that submits a call for each input, and gives the size of its arguments if that is
/// known.
type Submissions<'a, T> = Box<dyn Iterator<Item = (TaskFuture<T>, Option<usize>)> + Send + 'a>;

/// The results of [`Executor::map`](crate::Executor::map), in the order of the inputs.
///
/// Inputs are taken only as results are read, a few thousand ahead, so they may be endless. A
/// failed call is one `Err` among the results. Dropping it cancels the calls that are under way.
#[must_use]
pub struct Map<'a, T> {
    submissions: Submissions<'a, T>,
    pending: VecDeque<(TaskFuture<T>, usize)>,
    window: Window,
}

impl<'a, T: DeserializeOwned> Map<'a, T> {
    pub(crate) fn new(task: Task<'a>, inputs: impl Iterator<Item: Serialize> + Send + 'a) -> Self {
        let window = task.pool.window();
        let backlog = window.backlog();
        let submissions = Box::new(inputs.fuse().map(move |input| {
            let mut bytes = Some(0);
            let handle = task.pool.submit(Some(&backlog), || {
                let call = task.call(&input, Expected::one::<T>())?;
                bytes = call.argument_bytes();
                Ok(call)
            });
            (TaskFuture::new(handle), bytes)
        }));
        let mut map = Self { submissions, pending: VecDeque::new(), window };
        map.refill();
        map
    }

    fn refill(&mut self) {
        while self.window.has_room() {
            let Some((future, bytes)) = self.submissions.next() else { return };
            let weight = self.window.enter(&future.handle, bytes);
            self.pending.push_back((future, weight));
        }
    }

    /// The next result, or `None` after the last. It is also a [`Stream`].
    pub async fn next(&mut self) -> Option<Result<T>> {
        StreamExt::next(self).await
    }

    /// The results as a blocking iterator, for programs that are not async.
    pub fn wait(self) -> impl Iterator<Item = Result<T>> {
        futures::executor::block_on_stream(self)
    }
}

impl<T: DeserializeOwned> Stream for Map<'_, T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<T>>> {
        let Some((first, _)) = self.pending.front_mut() else { return Poll::Ready(None) };
        let Poll::Ready(result) = first.poll_unpin(context) else {
            first.handle.let_pass();
            while self.window.newest().is_some_and(|task| task.poll(context).is_ready()) {
                self.refill();
            }
            return Poll::Pending;
        };
        if let Some((first, weight)) = self.pending.pop_front() {
            self.window.leave(weight, &first.handle);
        }
        if self.window.wants_refill() {
            self.refill();
        }
        Poll::Ready(Some(result))
    }
}

impl<T> Drop for Map<'_, T> {
    fn drop(&mut self) {
        // From the back, so that no queued task starts in the place of a cancelled one.
        self.pending.iter().rev().for_each(|(future, _)| future.cancel());
    }
}

impl<T> std::fmt::Debug for Map<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Map").field("pending", &self.pending.len()).finish_non_exhaustive()
    }
}
