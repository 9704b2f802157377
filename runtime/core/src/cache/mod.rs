//! Results on disk, by a key that covers all that they depend on.
//!
//! A cache is a folder of append-only segments, each with one writer at a time, so it needs no
//! locks. Every record has a checksum, and one that fails it is a miss. `docs/cache.md`
//! specifies the format.

pub(crate) mod checkpoints;
mod claim;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod key;
mod maintenance;
pub(crate) mod modules;
mod record;
mod segment;

use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::error::Error;
use crate::task::Digest;
use claim::Claim;
use record::Record;
use segment::Segment;

pub(crate) use key::key;
pub use maintenance::list;
pub use maintenance::prune;
pub use record::Label;

/// The time between looks at what other runs have added, and between syncs to the disk.
pub(crate) const SYNC_INTERVAL: Duration = Duration::from_secs(2);
const MAX_OPEN: usize = 64;

pub(crate) struct Cache {
    folder: PathBuf,
    segments: Vec<Segment>,
    /// Where each record lies, by the first bytes of its key. Should two keys share those, one is a
    /// miss.
    index: FxHashMap<u64, Location>,
    open: FxHashMap<usize, File>,
    /// The segment that this run appends to, with its position in `segments`.
    writer: Option<(usize, Claim)>,
    refreshed: Instant,
}

#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Location {
    segment: u32,
    offset: u64,
}

fn is_full(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

/// The error for a cache that could not be read or written.
pub fn failure(folder: &Path, error: &io::Error) -> Error {
    let advice =
        if is_full(error) { ". What it holds is safe: make room, and run again" } else { "" };
    Error::Cache { message: format!("cannot use the cache {}: {error}{advice}", folder.display()) }
}

/// Makes the folder if it is missing, and refuses one that cannot be read.
pub fn prepare(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    segment::list(folder)?.iter().try_for_each(|segment| segment.open().map(drop))
}

/// The start of a module's digest, if `name` is one as `wasmpi cache list` prints it and is no file.
pub fn digest_named(name: &Path) -> Option<Vec<u8>> {
    let digits = name.to_str().filter(|_| !name.exists())?.trim_start_matches("sha256:");
    hex::decode(digits).ok().filter(|start| start.len() >= size_of::<u64>())
}

fn prefix(key: &Digest) -> u64 {
    bytemuck::pod_read_unaligned(&key.0[..8])
}

impl Cache {
    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        let mut cache = Self {
            folder: folder.into(),
            segments: Vec::new(),
            index: FxHashMap::default(),
            open: FxHashMap::default(),
            writer: None,
            refreshed: Instant::now(),
        };
        prepare(folder)?;
        cache.refresh()?;
        log::debug!("the cache {} holds {} results", folder.display(), cache.index.len());
        Ok(cache)
    }

    /// Follows segments that were renamed, and indexes what has been added.
    fn refresh(&mut self) -> io::Result<()> {
        let known: FxHashMap<_, _> =
            self.segments.iter().map(|segment| segment.id.clone()).zip(0..).collect();
        for found in segment::list(&self.folder)? {
            let position = known.get(&found.id).copied().unwrap_or(self.segments.len());
            match self.segments.get_mut(position) {
                Some(segment) => segment.path = found.path,
                None => self.segments.push(found),
            }
            // A file that has come since the start must not end a run that is under way.
            self.scan(position)
                .unwrap_or_else(|error| log::warn!("{}", failure(&self.folder, &error)));
        }
        self.refreshed = Instant::now();
        Ok(())
    }

    fn scan(&mut self, position: usize) -> io::Result<()> {
        let index = &mut self.index;
        let mut repeats = Vec::new();
        self.segments[position].scan(|_, offset, key| {
            let location = Location { segment: position as u32, offset };
            match index.entry(prefix(key)) {
                Entry::Vacant(entry) => _ = entry.insert(location),
                Entry::Occupied(_) => repeats.push((*key, location)),
            }
            Ok(())
        })?;
        // The first record of a key counts, unless it is damaged or has been moved.
        for (key, location) in repeats {
            if !matches!(self.record_under(prefix(&key)), Ok(Some(_))) {
                self.index.insert(prefix(&key), location);
            }
        }
        Ok(())
    }

    pub(crate) fn get(&mut self, key: &Digest) -> io::Result<Option<Bytes>> {
        if !self.index.contains_key(&prefix(key)) && self.refreshed.elapsed() > self.patience() {
            self.refresh()?;
        }
        // Another run may have renamed the segment, or a prune moved the record.
        let read = self.read(key).or_else(|_| self.refresh().and_then(|()| self.read(key)));
        match read {
            Err(error) if segment::is_gone(&error) => {
                let gone = self.index.get(&prefix(key)).map(|location| location.segment);
                self.index.retain(|_, location| Some(location.segment) != gone);
                Ok(None)
            }
            read => read,
        }
    }

    /// How long to wait between looks at the folder, each of which costs a call to the file server
    /// for each segment.
    fn patience(&self) -> Duration {
        SYNC_INTERVAL * (1 + self.segments.len() as u32 / 16)
    }

    fn read(&mut self, key: &Digest) -> io::Result<Option<Bytes>> {
        let record = self.record_under(prefix(key))?.filter(|record| record.key == *key);
        Ok(record.map(|record| record.value))
    }

    fn record_under(&mut self, prefix: u64) -> io::Result<Option<Record>> {
        let Some(Location { segment, offset }) = self.index.get(&prefix).copied() else {
            return Ok(None);
        };
        if self.open.len() > MAX_OPEN {
            self.open.clear();
        }
        let file = match self.open.entry(segment as usize) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(File::open(&self.segments[segment as usize].path)?)
            }
        };
        record::read(file, offset)
    }

    /// Stores results, and gives what now stands under each key, which is the earlier result if
    /// there was one. On return the kernel has the records, so that killing the process cannot lose
    /// them.
    pub(crate) fn put(&mut self, results: Vec<(Digest, Label, Bytes)>) -> io::Result<Vec<Bytes>> {
        let mut values = Vec::<Bytes>::new();
        let mut new = Vec::new();
        let mut seen = FxHashMap::default();
        for (key, label, value) in results {
            let first = *seen.entry(key).or_insert(values.len());
            let earlier = values.get(first).cloned().or_else(|| self.read(&key).ok().flatten());
            values.push(earlier.unwrap_or_else(|| new.push_mut((key, label, value)).2.clone()));
        }
        self.sync_and_renew()?;
        let (position, claim) = self.writer()?;
        let offsets =
            claim.append(new.iter().map(|(key, label, value)| (*key, label.clone(), value)))?;
        let segment = *position as u32;
        let end = claim.end();
        self.index.extend(
            offsets
                .iter()
                .map(|(key, offset)| (prefix(key), Location { segment, offset: *offset })),
        );
        self.segments[segment as usize].scanned = end;
        Ok(values)
    }

    /// Fails if the cache cannot be written, so that this is found before any work is done for it.
    pub(crate) fn check_writable(&mut self) -> io::Result<()> {
        self.writer().map(drop)
    }

    fn writer(&mut self) -> io::Result<&mut (usize, Claim)> {
        let writer = self.writer.take().map_or_else(|| self.claim(), Ok)?;
        Ok(self.writer.insert(writer))
    }

    /// Claims a segment to append to. It is an earlier run's if one is free, so that runs do not
    /// pile up files.
    fn claim(&mut self) -> io::Result<(usize, Claim)> {
        for position in (0..self.segments.len()).rev() {
            let segment = &self.segments[position];
            if segment.is_torn || segment.is_copy || !segment.has_no_writer() {
                continue;
            }
            let Some(claim) = Claim::take(segment) else { continue };
            self.segments[position].path = claim.path().into();
            self.scan(position)?;
            if self.segments[position].scanned == claim.end() {
                return Ok((position, claim));
            }
        }
        let (segment, claim) = Claim::create(&self.folder)?;
        self.segments.push(segment);
        Ok((self.segments.len() - 1, claim))
    }

    /// Syncs what was stored and renews the claim. It has to be called at least every few seconds.
    pub(crate) fn sync_and_renew(&mut self) -> io::Result<()> {
        let is_held = self.writer.as_mut().map_or(Ok(true), |(_, claim)| claim.sync_and_renew())?;
        self.writer.take_if(|_| !is_held);
        Ok(())
    }
}
