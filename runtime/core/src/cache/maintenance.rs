//! Reads a whole cache, to list it or to prune it.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use rustc_hash::FxHashSet;

use super::claim::Claim;
use super::record::{self, Record};
use super::segment::{self, Segment};
use super::{Label, checkpoints, modules};
use crate::text::units::{self, MIB};

/// The results of one task of one module.
#[derive(Default)]
pub struct TaskTotals {
    pub results: u64,
    pub bytes: u64,
    pub newest: u64,
}

#[derive(Default)]
pub struct Listing {
    pub groups: BTreeMap<([u8; 8], String), TaskTotals>,
    pub files: usize,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Pruned {
    pub removed: u64,
    pub kept: u64,
    /// How many segments were left as they are, since someone writes to them.
    pub in_use: usize,
}

/// The keys met so far, to pass over a result that two runs both stored.
type Seen = FxHashSet<[u8; 32]>;

fn each_sound_record(
    segment: &mut Segment,
    mut visit: impl FnMut(Record) -> io::Result<()>,
) -> io::Result<()> {
    segment.scanned = 0;
    segment.scan(|file, offset, _| record::read(file, offset)?.map_or(Ok(()), &mut visit))
}

/// Counts the results in a cache's folder, by module and task.
pub fn list(folder: &Path) -> io::Result<Listing> {
    let mut listing = Listing::default();
    let mut seen = Seen::default();
    for mut segment in segment::list(folder)? {
        each_sound_record(&mut segment, |Record { key, label, value }| {
            if seen.insert(key.0) {
                let group = listing.groups.entry((label.module, label.task)).or_default();
                group.results += 1;
                group.bytes += value.len() as u64;
                group.newest = group.newest.max(label.written);
            }
            Ok(())
        })?;
        listing.files += 1;
        listing.bytes += segment.path.metadata().map_or(0, |file| file.len());
    }
    Ok(listing)
}

/// Moves what is to stay into one new segment. An old one goes only when that is on the disk.
pub fn prune(folder: &Path, is_unwanted: impl Fn(&Label) -> bool) -> io::Result<Pruned> {
    checkpoints::prune(folder, &is_unwanted);
    let mut unused_modules = modules::list(folder)?;
    let mut used_modules = FxHashSet::default();
    let mut plan = Vec::new();
    for mut segment in segment::list(folder)? {
        let mut staying = 0;
        each_sound_record(&mut segment, |record| {
            if !is_unwanted(&record.label) {
                staying += record.len();
                used_modules.insert(record.label.module);
            }
            Ok(())
        })?;
        plan.push((staying, segment));
    }
    // Those that need the least copying go first, which makes room on a full disk.
    plan.sort_by_key(|(staying, _)| *staying);
    let mut merge =
        Merge { folder, merged: None, seen: Seen::default(), pruned: Pruned::default() };
    for position in 0..plan.len() {
        let end = merge.merged.as_ref().map(Claim::end);
        let Err(error) = merge.absorb(&mut plan[position].1, &is_unwanted) else { continue };
        // A part of a copy would only fill the disk further.
        match (merge.merged, end) {
            (Some(mut merged), Some(end)) => merged.truncate(end)?,
            (Some(merged), None) => merged.remove()?,
            (None, _) => {}
        }
        let need = units::size(room_for(&plan[position..]));
        let why = format!("{error}. Pruning needs {need} free, to copy the results that stay");
        return Err(if super::is_full(&error) { io::Error::new(error.kind(), why) } else { error });
    }
    unused_modules.retain(|module| !used_modules.contains(&module.0[..8]));
    // A file that was left may hold results of any of them.
    for module in unused_modules.into_iter().filter(|_| merge.pruned.in_use == 0) {
        // Another prune may have been quicker, and what stays does no harm.
        let _ = modules::remove(folder, module);
    }
    Ok(merge.pruned)
}

/// The free bytes that it takes to copy so much of each segment in turn, and then remove it.
fn room_for(plan: &[(usize, Segment)]) -> usize {
    let mut need = 0;
    let mut freed = 0;
    for (staying, segment) in plan {
        need = need.max(staying.saturating_sub(freed));
        freed += (segment.scanned as usize).saturating_sub(*staying);
    }
    // File systems give out whole blocks.
    need.next_multiple_of(MIB) + MIB
}

/// A prune that is under way.
struct Merge<'a> {
    folder: &'a Path,
    merged: Option<Claim>,
    seen: Seen,
    pruned: Pruned,
}

impl Merge<'_> {
    fn absorb(
        &mut self,
        segment: &mut Segment,
        is_unwanted: impl Fn(&Label) -> bool,
    ) -> io::Result<()> {
        let is_free =
            (segment.has_no_writer() || segment.is_abandoned()) && !segment.is_foreign()?;
        let Some(mut old) = is_free.then(|| Claim::take(segment)).flatten() else {
            self.pruned.in_use += 1;
            return Ok(());
        };
        let mut batch = Vec::new();
        let mut bytes = 0;
        each_sound_record(&mut Segment::new(segment.id.clone(), old.path().into()), |record| {
            old.sync_and_renew()?;
            if is_unwanted(&record.label) {
                self.pruned.removed += 1;
            } else if self.seen.insert(record.key.0) {
                self.pruned.kept += 1;
                bytes += record.len();
                batch.push(record);
            }
            if bytes > MIB {
                bytes = 0;
                copy(&std::mem::take(&mut batch), self.folder, &mut self.merged)?;
            }
            Ok(())
        })?;
        copy(&batch, self.folder, &mut self.merged)?;
        self.merged.as_mut().map_or(Ok(()), Claim::sync)?;
        old.remove()
    }
}

fn copy(records: &[Record], folder: &Path, to: &mut Option<Claim>) -> io::Result<()> {
    let to = match to {
        _ if records.is_empty() => return Ok(()),
        Some(to) => to,
        None => to.insert(Claim::create(folder)?.1),
    };
    to.append(records.iter().map(|record| (record.key, record.label.clone(), &record.value)))
        .map(drop)
}
