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

use super::{Bound, Event, Events, Origin, Promise, Ran, Slot, Value};
use crate::cache::{self, Cache, Label};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::task_id::TaskId;
use crate::value::decode_result;

/// How long a pool that is ending waits for its last results to reach the disk.
const GRACE: Duration = Duration::from_secs(5);
const MAX_BATCH: usize = 1024;

/// A result that is given to its future only once it is stored.
pub(super) struct Fresh {
    pub(super) promise: Promise,
    pub(super) call: Bound,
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
    Kept(TaskId, bool),
}

/// A call whose result may be in its cache.
pub(super) struct Look {
    pub(super) task: Arc<Slot>,
    pub(super) call: Bound,
    pub(super) may_be_put_off: bool,
}

#[derive(Default)]
struct Batch {
    looks: Vec<Look>,
    fresh: Vec<Fresh>,
}

/// The driver's end. The thread starts with the first task that has a cache.
pub(super) struct Keeper {
    events: Events,
    /// The second closes when the thread has ended.
    thread: Option<(mpsc::Sender<Batch>, oneshot::Receiver<()>)>,
    unsent: Batch,
    /// How many results it has yet to store.
    being_kept: usize,
}

impl Keeper {
    pub(super) fn new(events: Events) -> Self {
        Self { events, thread: None, unsent: Batch::default(), being_kept: 0 }
    }

    pub(super) fn look(&mut self, look: Look) -> io::Result<()> {
        if self.thread.is_none() {
            let ((batches, inbox), (alive, ended)) = (mpsc::channel(), oneshot::channel());
            let events = self.events.clone();
            std::thread::Builder::new().name("wasmpi-cache".into()).spawn(move || {
                Caches::default().serve(&inbox, &events);
                drop(alive);
            })?;
            self.thread = Some((batches, ended));
        }
        self.unsent.looks.push(look);
        Ok(())
    }

    pub(super) fn keep(&mut self, result: Fresh) {
        self.being_kept += 1;
        self.unsent.fresh.push(result);
    }

    pub(super) fn note_kept(&mut self) {
        self.being_kept -= 1;
    }

    pub(super) fn is_idle(&self) -> bool {
        self.being_kept == 0
    }

    pub(super) fn flush(&mut self) {
        let has_work = !(self.unsent.looks.is_empty() && self.unsent.fresh.is_empty());
        if let Some((batches, _)) = self.thread.as_ref().filter(|_| has_work) {
            let _ = batches.send(std::mem::take(&mut self.unsent));
        }
    }

    pub(super) async fn end(self) {
        if let Some((batches, ended)) = self.thread {
            drop(batches);
            let _ = tokio::time::timeout(GRACE, ended).await;
        }
    }
}

#[derive(Default)]
struct Caches(FxHashMap<PathBuf, Cache>);

impl Caches {
    fn serve(mut self, inbox: &mpsc::Receiver<Batch>, events: &Events) {
        loop {
            match inbox.recv_timeout(cache::TENDING) {
                Ok(Batch { mut looks, mut fresh }) => {
                    for more in inbox.try_iter().take(MAX_BATCH) {
                        looks.extend(more.looks);
                        fresh.extend(more.fresh);
                    }
                    let mut answers = Vec::new();
                    while let Some(first) = fresh.first() {
                        let folder = &first.call.options.cache;
                        let same =
                            fresh.iter().take_while(|next| next.call.options.cache == *folder);
                        let count = same.take(MAX_BATCH).count();
                        self.keep(fresh.drain(..count).collect(), &mut answers);
                    }
                    answers.extend(looks.into_iter().map(|look| self.look(&look)));
                    let _ = events.send(Event::Cache(answers));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            for (folder, cache) in &mut self.0 {
                cache
                    .tend()
                    .unwrap_or_else(|error| log::warn!("{}", cache::failure(folder, &error)));
            }
        }
    }

    fn look(&mut self, Look { task, call, may_be_put_off }: &Look) -> Answer {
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

    fn keep(&mut self, results: Vec<Fresh>, answers: &mut Vec<Answer>) {
        let mut give = |Fresh { promise, value, attempts, ran, .. }, bytes: Result<Bytes>| {
            answers.push(Answer::Kept(promise.slot().id(), bytes.is_ok()));
            promise.resolve(
                bytes.map(|bytes| Value { bytes, ..value }),
                attempts,
                Origin::Ran(ran),
            );
        };
        let mut sound = Vec::new();
        for fresh in results {
            // A value that nobody could read is a failure, and those run again.
            match decode_result::<IgnoredAny>(&fresh.value.schema, &fresh.value.bytes) {
                Ok(_) => sound.push(fresh),
                Err(why) => give(fresh, Err(Error::bad_input(why))),
            }
        }
        let Some(first) = sound.first() else { return };
        let records = sound.iter().map(|Fresh { call, key, value, .. }| {
            (*key, Label::now(call.module.digest(), call.schema().name()), value.bytes.clone())
        });
        match self.with(&first.call, |cache| cache.put(records.collect())) {
            Ok(values) => {
                sound.into_iter().zip(values).for_each(|(fresh, value)| give(fresh, Ok(value)))
            }
            Err(error) => sound.into_iter().for_each(|fresh| give(fresh, Err(error.clone()))),
        }
    }

    fn with<T>(
        &mut self,
        call: &Bound,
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
