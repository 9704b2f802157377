//! The thread that reads and writes result caches, so that a slow disk never stalls the driver.

use std::collections::hash_map::Entry;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use serde::de::IgnoredAny;
use tokio::sync::oneshot;

use super::{EncodedCall, Event, Events, Origin, Promise, Ran, Slot, Value};
use crate::cache::{self, Cache, Label};
use crate::error::{Error, Result, bad_input};
use crate::task::{Digest, TaskId};
use crate::value::decode_result;

/// How long a pool that is ending waits for its last results to reach the disk.
const FINAL_WRITES_LIMIT: Duration = Duration::from_secs(5);
const MAX_BATCH: usize = 1024;

/// A result that is given to its future only once it is stored.
pub(super) struct PendingStore {
    pub(super) promise: Promise,
    pub(super) call: EncodedCall,
    pub(super) key: Digest,
    pub(super) value: Value,
    pub(super) attempts: u32,
    pub(super) ran: Ran,
}

pub(crate) enum Answer {
    Found(TaskId, Bytes),
    Missing(TaskId, Digest),
    Failed(TaskId, Error),
    /// It was not looked for, since its sweep has too many unread results.
    PutOff(TaskId),
    /// Its future has been resolved, and with a value if this says so.
    Stored(TaskId, bool),
}

/// A call whose result may be in its cache.
pub(super) struct Lookup {
    pub(super) task: Arc<Slot>,
    pub(super) call: EncodedCall,
    pub(super) may_be_put_off: bool,
}

#[derive(Default)]
struct Batch {
    lookups: Vec<Lookup>,
    pending: Vec<PendingStore>,
}

/// The driver's end. The thread starts with the first task that has a cache.
pub(super) struct CacheThread {
    events: Events,
    /// The second closes when the thread has ended.
    thread: Option<(mpsc::Sender<Batch>, oneshot::Receiver<()>)>,
    unsent: Batch,
    /// How many results it has yet to store.
    being_stored: usize,
}

impl CacheThread {
    pub(super) fn new(events: Events) -> Self {
        Self { events, thread: None, unsent: Batch::default(), being_stored: 0 }
    }

    pub(super) fn lookup(&mut self, lookup: Lookup) -> io::Result<()> {
        if self.thread.is_none() {
            let ((batches, inbox), (alive, ended)) = (mpsc::channel(), oneshot::channel());
            let events = self.events.clone();
            std::thread::Builder::new().name("wasmpi-cache".into()).spawn(move || {
                Caches::default().serve(&inbox, &events);
                drop(alive);
            })?;
            self.thread = Some((batches, ended));
        }
        self.unsent.lookups.push(lookup);
        Ok(())
    }

    pub(super) fn store(&mut self, result: PendingStore) {
        self.being_stored += 1;
        self.unsent.pending.push(result);
    }

    pub(super) fn note_stored(&mut self) {
        self.being_stored -= 1;
    }

    pub(super) fn is_idle(&self) -> bool {
        self.being_stored == 0
    }

    pub(super) fn flush(&mut self) {
        let has_work = !(self.unsent.lookups.is_empty() && self.unsent.pending.is_empty());
        if let Some((batches, _)) = self.thread.as_ref().filter(|_| has_work) {
            let _ = batches.send(std::mem::take(&mut self.unsent));
        }
    }

    pub(super) async fn end(self) {
        if let Some((batches, ended)) = self.thread {
            drop(batches);
            let _ = tokio::time::timeout(FINAL_WRITES_LIMIT, ended).await;
        }
    }
}

#[derive(Default)]
struct Caches(FxHashMap<PathBuf, Cache>);

impl Caches {
    fn serve(mut self, inbox: &mpsc::Receiver<Batch>, events: &Events) {
        loop {
            match inbox.recv_timeout(cache::SYNC_INTERVAL) {
                Ok(Batch { mut lookups, mut pending }) => {
                    for more in inbox.try_iter().take(MAX_BATCH) {
                        lookups.extend(more.lookups);
                        pending.extend(more.pending);
                    }
                    let mut answers = Vec::new();
                    while let Some(first) = pending.first() {
                        let folder = &first.call.options.cache;
                        let same =
                            pending.iter().take_while(|next| next.call.options.cache == *folder);
                        let count = same.take(MAX_BATCH).count();
                        self.store(pending.drain(..count).collect(), &mut answers);
                    }
                    answers.extend(lookups.into_iter().map(|lookup| self.lookup(&lookup)));
                    let _ = events.send(Event::Cache(answers));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            for (folder, cache) in &mut self.0 {
                cache
                    .sync_and_renew()
                    .unwrap_or_else(|error| log::warn!("{}", cache::failure(folder, &error)));
            }
        }
    }

    fn lookup(&mut self, Lookup { task, call, may_be_put_off }: &Lookup) -> Answer {
        let id = task.id();
        if *may_be_put_off && task.must_wait() {
            return Answer::PutOff(id);
        }
        let key = call.key();
        let answer = self.with(call, |cache| match cache.get(&key)? {
            Some(value) => {
                task.add_to_backlog(value.len());
                Ok(Answer::Found(id, value))
            }
            None => cache.check_writable().map(|()| Answer::Missing(id, key)),
        });
        answer.unwrap_or_else(|error| Answer::Failed(id, error))
    }

    fn store(&mut self, results: Vec<PendingStore>, answers: &mut Vec<Answer>) {
        let mut give = |PendingStore { promise, value, attempts, ran, .. },
                        bytes: Result<Bytes>| {
            answers.push(Answer::Stored(promise.slot().id(), bytes.is_ok()));
            promise.resolve(
                bytes.map(|bytes| Value { bytes, ..value }),
                attempts,
                Origin::Ran(ran),
            );
        };
        let mut sound = Vec::new();
        for pending in results {
            // A value that nobody could read is a failure, and those run again.
            match decode_result::<IgnoredAny>(&pending.value.schema, &pending.value.bytes) {
                Ok(_) => sound.push(pending),
                Err(why) => give(pending, Err(bad_input(why))),
            }
        }
        let Some(first) = sound.first() else { return };
        let records = sound.iter().map(|PendingStore { call, key, value, .. }| {
            (*key, Label::now(call.module.digest(), call.schema().name()), value.bytes.clone())
        });
        match self.with(&first.call, |cache| cache.put(records.collect())) {
            Ok(values) => {
                sound.into_iter().zip(values).for_each(|(pending, value)| give(pending, Ok(value)))
            }
            Err(error) => sound.into_iter().for_each(|pending| give(pending, Err(error.clone()))),
        }
    }

    fn with<T>(
        &mut self,
        call: &EncodedCall,
        act: impl FnOnce(&mut Cache) -> io::Result<T>,
    ) -> Result<T> {
        let folder = call.options.cache.as_deref().unwrap_or(Path::new(""));
        let cache = match self.0.entry(folder.into()) {
            Entry::Occupied(entry) => Ok(entry.into_mut()),
            Entry::Vacant(entry) => Cache::open(folder).map(|cache| entry.insert(cache)),
        };
        cache.and_then(act).map_err(|error| cache::failure(folder, &error))
    }
}
