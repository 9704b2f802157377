//! The thread that reads and writes result caches, so that a slow disk never stalls the driver.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bytes::Bytes;
use rustc_hash::FxHashMap;
use serde::de::IgnoredAny;
use tokio::sync::oneshot;

use super::reactor::{CacheAnswer, Lookup, PendingStore, ReactorEvent};
use super::{CallHandle, Events};
use crate::cache::{self, Cache, Label};
use crate::error::Result;
use crate::module::Package;
use crate::task::Digest;

/// How long a pool that is ending waits for its last results to reach the disk.
const FINAL_WRITES_LIMIT: Duration = Duration::from_secs(5);
const MAX_BATCH: usize = 1024;

#[derive(Default)]
struct Batch {
    lookups: Vec<Lookup>,
    stores: Vec<PendingStore>,
}

/// The driver's end of the thread, which starts with the first call that has a cache.
pub(super) struct CacheThread {
    events: Events,
    /// True if no result will ever be stored.
    only_reads: bool,
    running: Option<Running>,
    unsent: Batch,
    /// The calls that the thread may have yet to resolve, oldest first.
    storing: VecDeque<CallHandle>,
}

struct Running {
    batches: mpsc::Sender<Batch>,
    /// A channel that closes when the thread has ended.
    ended: oneshot::Receiver<()>,
}

impl CacheThread {
    pub(super) fn new(events: Events, only_reads: bool) -> Self {
        Self {
            events,
            only_reads,
            running: None,
            unsent: Batch::default(),
            storing: VecDeque::new(),
        }
    }

    pub(super) fn look_up(&mut self, lookup: Lookup) -> io::Result<()> {
        if self.running.is_none() {
            let (batches, inbox) = mpsc::channel();
            let (alive, ended) = oneshot::channel();
            let events = self.events.clone();
            let caches = Caches { only_reads: self.only_reads, ..Caches::default() };
            std::thread::Builder::new().name("wasmpi-cache".into()).spawn(move || {
                caches.serve(&inbox, &events);
                drop(alive);
            })?;
            self.running = Some(Running { batches, ended });
        }
        self.unsent.lookups.push(lookup);
        Ok(())
    }

    pub(super) fn store(&mut self, result: PendingStore) {
        self.storing.push_back(result.handle().clone());
        self.unsent.stores.push(result);
    }

    pub(super) fn flush(&mut self) {
        while self.storing.pop_front_if(|call| call.result().is_some()).is_some() {}
        let has_work = !(self.unsent.lookups.is_empty() && self.unsent.stores.is_empty());
        if has_work && let Some(running) = &self.running {
            let _ = running.batches.send(std::mem::take(&mut self.unsent));
        }
    }

    pub(super) async fn end(self) {
        if let Some(Running { batches, ended }) = self.running {
            drop(batches);
            let _ = tokio::time::timeout(FINAL_WRITES_LIMIT, ended).await;
        }
        // The thread may be stuck on a dead mount.
        self.storing.iter().for_each(CallHandle::give_up);
    }
}

#[derive(Default)]
struct Caches {
    only_reads: bool,
    /// Those that the thread has opened, by their folders.
    open: FxHashMap<PathBuf, Cache>,
    /// For each module, the folders that have been given its signatures.
    described: FxHashMap<Digest, Vec<PathBuf>>,
}

impl Caches {
    fn serve(mut self, inbox: &mpsc::Receiver<Batch>, events: &Events) {
        loop {
            match inbox.recv_timeout(cache::SYNC_INTERVAL) {
                Ok(mut batch) => {
                    for more in inbox.try_iter().take(MAX_BATCH) {
                        batch.lookups.extend(more.lookups);
                        batch.stores.extend(more.stores);
                    }
                    events.tell_reactor(ReactorEvent::Cache(self.answer(batch)));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            for (folder, cache) in &mut self.open {
                if let Err(error) = cache.sync_and_renew() {
                    log::warn!("{}", cache::failure(folder, &error));
                }
            }
        }
    }

    fn answer(&mut self, Batch { lookups, mut stores }: Batch) -> Vec<CacheAnswer> {
        let mut answers = Vec::new();
        while let Some(first) = stores.first() {
            let in_same_folder = stores.iter().take_while(|next| next.folder() == first.folder());
            let count = in_same_folder.take(MAX_BATCH).count();
            self.store(stores.drain(..count), &mut answers);
        }
        for lookup in lookups {
            answers.push(lookup.answer(|folder, key| self.get(folder, key)));
        }
        answers
    }

    /// Reads a result. If it is missing, this fails now unless it could be stored later.
    fn get(&mut self, folder: &Path, key: &Digest) -> Result<Option<Bytes>> {
        let will_store = !self.only_reads;
        self.with(folder, |cache| match cache.get(key)? {
            None if will_store => cache.check_writable().map(|()| None),
            value => Ok(value),
        })
    }

    /// Stores results of one folder in one write.
    fn store(
        &mut self,
        results: impl Iterator<Item = PendingStore>,
        answers: &mut Vec<CacheAnswer>,
    ) {
        let mut sound = Vec::new();
        for result in results {
            // A value that nobody could read is a failure, and those run again.
            match result.value.decode::<IgnoredAny>() {
                Ok(_) => sound.push(result),
                Err(error) => answers.push(result.conclude(Err(error))),
            }
        }
        let Some(first) = sound.first() else { return };
        let records = sound.iter().map(|PendingStore { call, key, value, .. }| {
            let label = Label::now(call.task.module.digest(), call.task.schema().name());
            (*key, label, value.bytes.clone())
        });
        let stored = self.with(first.folder(), |cache| cache.put(records.collect()));
        for (position, result) in sound.into_iter().enumerate() {
            if stored.is_ok() {
                self.describe(result.folder(), result.call.task.module.package());
            }
            let value = stored.as_ref().map(|values| values[position].clone());
            answers.push(result.conclude(value.map_err(Clone::clone)));
        }
    }

    /// Gives a cache a module's signatures. Its results are good without them.
    fn describe(&mut self, folder: &Path, module: &Package) {
        let folders = self.described.entry(module.digest).or_default();
        if folders.iter().all(|known| known.as_os_str() != folder.as_os_str()) {
            let tasks: Vec<_> = module.tasks.iter().map(|task| task.signature()).collect();
            match cache::modules::keep(folder, module.digest, &tasks) {
                Ok(()) => folders.push(folder.into()),
                Err(error) => log::debug!("{}", cache::failure(folder, &error)),
            }
        }
    }

    fn with<T>(
        &mut self,
        folder: &Path,
        act: impl FnOnce(&mut Cache) -> io::Result<T>,
    ) -> Result<T> {
        let cache = match self.open.entry(folder.into()) {
            Entry::Occupied(entry) => Ok(entry.into_mut()),
            Entry::Vacant(entry) => Cache::open(folder).map(|cache| entry.insert(cache)),
        };
        cache.and_then(act).map_err(|error| cache::failure(folder, &error))
    }
}
