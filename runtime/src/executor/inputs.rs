//! Futures among a call's arguments.
//!
//! serde can pass only data, so a future writes its position and leaves itself on the side.

use std::cell::RefCell;
use std::sync::Arc;

use serde::ser::Error;
use serde::{Serialize, Serializer};

use super::TaskFuture;
use crate::driver::Slot;
use crate::value::INPUT_MARKER;

thread_local! {
    static FOUND: RefCell<Option<Vec<Arc<Slot>>>> = const { RefCell::new(None) };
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

/// Also gives the futures that `serialize` came across.
pub(super) fn collect<R>(serialize: impl FnOnce() -> R) -> (R, Vec<Arc<Slot>>) {
    let outer = FOUND.replace(Some(Vec::new()));
    let serialized = serialize();
    (serialized, FOUND.replace(outer).unwrap_or_default())
}

/// Only as an argument of another task, where it stands for its value.
impl<T> Serialize for TaskFuture<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let position = FOUND.with_borrow_mut(|found| {
            found.as_mut().map(|found| {
                found.push(self.slot.clone());
                found.len() as u64 - 1
            })
        });
        match position {
            Some(position) => serializer.serialize_newtype_struct(INPUT_MARKER, &position),
            None => Err(S::Error::custom("a future can only be an argument of a task")),
        }
    }
}
