//! Which checkpoint each call has, and where that lies.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use crate::cache::Label;
use crate::cache::checkpoints::{Adoption, CheckpointFolder, Slot};
use crate::driver::reactor::CheckpointRequest;
use crate::driver::{CallHandle, EncodedCall};
use crate::task::checkpoint::{Checkpoint, Part};
use crate::task::{Digest, limits};
use crate::text::notice;

/// The most notes that one pool gives, since every row of a sweep may have the same cause.
const MAX_NOTES: u32 = 10;
/// The most abandoned checkpoints that are kept in memory, however small they are.
const MAX_ABANDONED: usize = 4096;

/// A call that uses checkpoints, and has not been seen to end.
pub(super) struct Owner {
    pub(super) handle: CallHandle,
    call: EncodedCall,
    slot: Slot,
    /// True once it has looked for an abandoned checkpoint, or has saved its own.
    has_searched: bool,
    /// Its latest checkpoint, if that is in memory.
    in_memory: Option<Checkpoint>,
    is_on_disk: bool,
    /// The attempt whose ranks have sent `arriving`.
    attempt: u32,
    arriving: BTreeMap<u32, Part>,
}

impl Owner {
    pub(super) fn new(CheckpointRequest { handle, call, attempt, .. }: &CheckpointRequest) -> Self {
        Self {
            handle: handle.clone(),
            call: call.clone(),
            slot: Slot { key: call.cache_key(call.task.module.digest()), id: handle.id() },
            has_searched: false,
            in_memory: None,
            is_on_disk: false,
            attempt: *attempt,
            arriving: BTreeMap::new(),
        }
    }

    fn ranks(&self) -> usize {
        self.call.task.options.ranks() as usize
    }

    /// Takes one rank's part, and gives them all if that was the last.
    pub(super) fn gather(&mut self, attempt: u32, rank: u32, part: Part) -> Option<Vec<Part>> {
        if std::mem::replace(&mut self.attempt, attempt) != attempt {
            self.arriving.clear();
        }
        self.arriving.insert(rank, part);
        let is_whole = self.arriving.len() == self.ranks();
        is_whole.then(|| std::mem::take(&mut self.arriving).into_values().collect())
    }
}

/// Where checkpoints lie.
#[derive(Default)]
pub(super) struct Store {
    /// The caches that calls have named, by their folders.
    folders: FxHashMap<PathBuf, CheckpointFolder>,
    /// The checkpoints of failed calls that no cache has, the oldest first.
    abandoned: VecDeque<(Digest, Checkpoint)>,
    notes: u32,
}

impl Store {
    fn folder_of(&mut self, owner: &Owner) -> Option<&mut CheckpointFolder> {
        let cache = owner.call.task.options.cache.as_ref()?;
        Some(self.folders.entry(cache.clone()).or_insert_with(|| CheckpointFolder::new(cache)))
    }

    pub(super) fn renew_leases(&mut self) {
        self.folders.values_mut().for_each(CheckpointFolder::renew);
    }

    fn note(&mut self, owner: &Owner, what: std::fmt::Arguments) {
        self.notes = self.notes.saturating_add(1);
        if self.notes <= MAX_NOTES {
            let task = owner.call.task.schema().name();
            let last = if self.notes == MAX_NOTES { " (no more such notes follow)" } else { "" };
            notice::give(format_args!("the checkpoint of a call of `{task}` {what}{last}"));
        }
    }

    /// Has a call adopt what an equal one has abandoned. It gives false while that is undecided.
    pub(super) fn search(&mut self, owner: &mut Owner) -> bool {
        if owner.has_searched {
            return true;
        }
        let position = self.abandoned.iter().rposition(|(key, _)| *key == owner.slot.key);
        owner.in_memory = position.and_then(|at| self.abandoned.remove(at)).map(|(_, kept)| kept);
        match self.folder_of(owner).map(|folder| folder.adopt(owner.slot)) {
            Some(Ok(Adoption::Undecided)) if owner.in_memory.is_none() => return false,
            Some(Ok(Adoption::Adopted)) => owner.is_on_disk = true,
            Some(Err(error)) => self
                .note(owner, format_args!("cannot be taken over ({error}), so it starts afresh")),
            _ => {}
        }
        owner.has_searched = true;
        true
    }

    /// A rank's part of its call's checkpoint. That stays in memory until the next save, so that
    /// every rank is given the same.
    pub(super) fn load(
        &mut self,
        owner: &mut Owner,
        rank: u32,
        type_name: &[u8],
        len: Option<u32>,
    ) -> Option<Part> {
        if owner.in_memory.is_none() && std::mem::take(&mut owner.is_on_disk) {
            match self.folder_of(owner)?.read(owner.slot) {
                Ok(read) => (owner.in_memory, owner.is_on_disk) = (Some(read), true),
                Err(error) => {
                    self.note(owner, format_args!("cannot be read ({error}), so it starts afresh"))
                }
            }
        }
        let saved = owner.in_memory.as_ref().filter(|saved| saved.parts.len() == owner.ranks())?;
        let part = &saved.parts[rank as usize];
        // Ranks may differ in their lengths, and one must not start afresh while the others resume.
        let len = len.filter(|_| owner.ranks() == 1).map_or(part.state.len(), |len| len as usize);
        if saved.type_name == type_name && len == part.state.len() {
            return Some(part.clone());
        }
        let [found, wanted] =
            [&saved.type_name, type_name].map(|name| String::from_utf8_lossy(name));
        let found_len = part.state.len();
        if rank == 0 {
            let misfit = match found == wanted {
                true => format!("has {found_len} bytes and not {len}"),
                false => format!("is a `{found:.200}` and not a `{wanted:.200}`"),
            };
            self.note(owner, format_args!("{misfit}, so it starts afresh"));
        }
        None
    }

    /// Replaces a call's checkpoint, and gives true if it has reached a disk.
    pub(super) fn save(&mut self, owner: &mut Owner, checkpoint: Checkpoint) -> bool {
        owner.has_searched = true;
        let label = Label::now(owner.call.task.module.digest(), owner.call.task.schema().name());
        let written =
            self.folder_of(owner).map(|folder| folder.write(owner.slot, label, &checkpoint));
        if let Some(Err(error)) = &written {
            self.note(
                owner,
                format_args!(
                    "cannot be written to the cache ({error}), and is kept only in memory"
                ),
            );
        }
        let is_written = matches!(written, Some(Ok(())));
        owner.is_on_disk |= is_written;
        owner.in_memory = (!is_written).then_some(checkpoint);
        is_written
    }

    /// Removes the checkpoint of a call that has succeeded, and abandons any other's.
    pub(super) fn release(&mut self, owner: Owner) {
        let has_succeeded = matches!(owner.handle.result(), Some(Ok(_)));
        match self.folder_of(&owner) {
            Some(folder) if has_succeeded => folder.remove(owner.slot),
            Some(folder) => folder.abandon(owner.slot),
            None => {}
        }
        // Its folders may have changed by the next call. Only who asks for a cache says that they do not.
        let options = &owner.call.task.options;
        let may_go_stale = options.cache.is_none() && !options.sandbox.grants.dirs.is_empty();
        let is_kept = !has_succeeded && !owner.is_on_disk && !may_go_stale;
        let Some(kept) = owner.in_memory.filter(|_| is_kept) else {
            return;
        };
        self.abandoned.push_back((owner.slot.key, kept));
        let mut bytes: usize = self.abandoned.iter().map(|(_, kept)| kept.bytes()).sum();
        while bytes > limits::CHECKPOINT_BYTES || self.abandoned.len() > MAX_ABANDONED {
            bytes -= self.abandoned.pop_front().map_or(0, |(_, oldest)| oldest.bytes());
        }
    }
}
