//! What the reactor asks of a result cache, and what it is answered.

use std::path::Path;

use bytes::Bytes;

use crate::driver::{CallHandle, EncodedCall, Origin, Promise, Ran, Value};
use crate::error::{Error, Result};
use crate::module::command_task::Written;
use crate::task::{Digest, TaskId};

pub(in crate::driver) enum CacheAnswer {
    Found(TaskId, Bytes),
    /// The call has to run, and its result is to be stored under this key.
    Missing(TaskId, Digest),
    Failed(TaskId, Error),
    /// The result was not looked for, since the call's sweep has too many unread ones.
    PutOff(TaskId),
    /// A [`PendingStore`] is over, and its promise has been resolved.
    Concluded {
        id: TaskId,
        has_value: bool,
    },
}

/// A call whose result may be in its cache.
pub(in crate::driver) struct Lookup {
    pub(super) handle: CallHandle,
    pub(super) call: EncodedCall,
    pub(super) may_be_put_off: bool,
}

impl Lookup {
    /// Answers the lookup. `get` reads a key from the cache in a folder.
    pub(in crate::driver) fn answer(
        self,
        get: impl FnOnce(&Path, &Digest) -> Result<Option<Bytes>>,
    ) -> CacheAnswer {
        let id = self.handle.id();
        if self.may_be_put_off && self.handle.must_wait() {
            return CacheAnswer::PutOff(id);
        }
        let key = self.call.cache_key();
        match get(folder_of(&self.call), &self.call.key_to_look_up(key)) {
            Ok(Some(value)) => {
                self.handle.add_to_backlog(value.len());
                CacheAnswer::Found(id, value)
            }
            Ok(None) => CacheAnswer::Missing(id, key),
            Err(error) => CacheAnswer::Failed(id, error),
        }
    }
}

/// A result that is given to its caller only once it is stored.
pub(in crate::driver) struct PendingStore {
    pub(super) promise: Promise,
    pub(in crate::driver) call: EncodedCall,
    pub(in crate::driver) key: Digest,
    pub(in crate::driver) value: Value,
    pub(super) attempts: u32,
    pub(super) ran: Ran,
}

impl PendingStore {
    pub(in crate::driver) fn folder(&self) -> &Path {
        folder_of(&self.call)
    }

    /// Resolves the call with what the cache now holds for it, which may be another writer's value.
    pub(in crate::driver) fn conclude(self, stored: Result<Bytes>) -> CacheAnswer {
        let Self { promise, value, attempts, ran, .. } = self;
        let answer =
            CacheAnswer::Concluded { id: promise.handle().id(), has_value: stored.is_ok() };
        promise.resolve(stored.map(|bytes| Value { bytes, ..value }), attempts, Origin::Ran(ran));
        answer
    }
}

// A command's output file may have gone or changed since. So its result is kept under a key that
// also covers that file's contents, and is found only while they are there.
impl EncodedCall {
    fn key_to_look_up(&self, key: Digest) -> Digest {
        let Some(file) = self.task.options.stdout_file() else { return key };
        with_contents(key, &Digest::of_file(file).map(|now| now.to_string()).unwrap_or_default())
    }

    pub(super) fn key_for_result(&self, key: Digest, value: &Value) -> Digest {
        let written = self.task.options.stdout_file().and_then(|_| value.decode::<Written>().ok());
        written.map_or(key, |written| with_contents(key, &written.sha256))
    }
}

fn with_contents(key: Digest, sha256: &str) -> Digest {
    Digest::of(&[&key.0, sha256.as_bytes()])
}

fn folder_of(call: &EncodedCall) -> &Path {
    call.task.options.cache.as_deref().unwrap_or(Path::new(""))
}
