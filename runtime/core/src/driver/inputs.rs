//! Calls that stand among another call's arguments for their values.
//!
//! serde can pass only data, so a handle writes its position and leaves itself on the side.

use std::cell::RefCell;

use serde::ser::Error;
use serde::{Serialize, Serializer};

use super::CallHandle;
use crate::value::INPUT_MARKER;

thread_local! {
    static FOUND: RefCell<Option<Vec<CallHandle>>> = const { RefCell::new(None) };
}

/// Runs `serialize`, and also gives the handles that it came across.
pub(super) fn collect<R>(serialize: impl FnOnce() -> R) -> (R, Vec<CallHandle>) {
    let outer = FOUND.replace(Some(Vec::new()));
    let serialized = serialize();
    (serialized, FOUND.replace(outer).unwrap_or_default())
}

/// A handle can be serialised only as an argument of another call.
impl Serialize for CallHandle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let position = FOUND.with_borrow_mut(|found| {
            found.as_mut().map(|found| {
                found.push(self.clone());
                found.len() as u64 - 1
            })
        });
        match position {
            Some(position) => serializer.serialize_newtype_struct(INPUT_MARKER, &position),
            None => Err(S::Error::custom("a future can only be an argument of a task")),
        }
    }
}
