//! What the reactor asks of a result cache, and what it is answered.

use std::path::Path;

use bytes::Bytes;

use crate::driver::{CallHandle, EncodedCall, Origin, Promise, Ran, Value};
use crate::error::{Error, Result};
use crate::module::command_task::Written;
use crate::task::{Digest, TaskId};
use crate::value::find_nan;

pub(in crate::driver) enum CacheAnswer {
    Found {
        id: TaskId,
        bytes: Bytes,
        is_reused: bool,
    },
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
        mut get: impl FnMut(&Path, &Digest) -> Result<Option<Bytes>>,
    ) -> CacheAnswer {
        let id = self.handle.id();
        if self.may_be_put_off && self.handle.must_wait() {
            return CacheAnswer::PutOff(id);
        }
        self.search(&mut get).unwrap_or_else(|error| CacheAnswer::Failed(id, error))
    }

    fn search(
        &self,
        get: &mut impl FnMut(&Path, &Digest) -> Result<Option<Bytes>>,
    ) -> Result<CacheAnswer> {
        let Self { handle, call, .. } = self;
        let found = |bytes: Bytes, is_reused| {
            handle.add_to_backlog(bytes.len());
            Ok(CacheAnswer::Found { id: handle.id(), bytes, is_reused })
        };
        // First, so that the user hears of a useless one even if no call needs it.
        let old_modules: Vec<_> = call.task.reusable_modules().collect();
        let key = match call.look_up(call.task.module.digest(), get)? {
            Entry::Value(bytes) => return found(bytes, false),
            Entry::Vacant(key) => key,
        };
        for old in old_modules {
            if let Entry::Value(bytes) = call.look_up(old, get)? {
                return found(bytes, true);
            }
        }
        Ok(CacheAnswer::Missing(handle.id(), key))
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
    pub(in crate::driver) fn handle(&self) -> &CallHandle {
        self.promise.handle()
    }

    pub(in crate::driver) fn folder(&self) -> &Path {
        folder_of(&self.call)
    }

    /// Resolves the call with what the cache now holds for it, which may be another writer's value.
    pub(in crate::driver) fn conclude(self, stored: Result<Bytes>) -> CacheAnswer {
        let Self { promise, call, value, attempts, ran, .. } = self;
        let stored =
            stored.map(|bytes| if call.refuses(&bytes) { value.bytes.clone() } else { bytes });
        let answer =
            CacheAnswer::Concluded { id: promise.handle().id(), has_value: stored.is_ok() };
        promise.resolve(stored.map(|bytes| Value { bytes, ..value }), attempts, Origin::Ran(ran));
        answer
    }
}

/// What a cache has for a call of one module.
enum Entry {
    Value(Bytes),
    /// Nothing, and a result belongs under this key.
    Vacant(Digest),
}

impl EncodedCall {
    fn refuses(&self, value: &[u8]) -> bool {
        self.task.options.sandbox.fails_on_nan && find_nan(self.task.schema(), value).is_some()
    }

    fn look_up(
        &self,
        module: Digest,
        get: &mut impl FnMut(&Path, &Digest) -> Result<Option<Bytes>>,
    ) -> Result<Entry> {
        let key = self.cache_key(module);
        // A key's first result stays, so one that takes the place of a NaN needs another.
        let second = || Digest::of(&[b"wasmpi result without NaN 1", &key.0]);
        let (key, value) = match get(folder_of(self), &self.key_to_look_up(key))? {
            Some(value) if self.refuses(&value) => (second(), get(folder_of(self), &second())?),
            value => (key, value),
        };
        Ok(value.map_or(Entry::Vacant(key), Entry::Value))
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
