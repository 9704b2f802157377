//! The checkpoints in a cache, as `checkpoints/KEY/OWNER.CALL`.
//!
//! The owner is a driver. A checkpoint is abandoned once that has no live lease, and an equal call
//! adopts it by renaming it, which only one can do.

mod file;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod lease;

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::Label;
use crate::task::checkpoint::Checkpoint;
use crate::task::{Digest, TaskId};
use lease::{Lease, Owner, Watch};

pub(crate) use lease::RENEW_EVERY;

const FOLDER: &str = "checkpoints";
/// The owner of what a live driver has abandoned. It never has a lease.
const NOBODY: &str = "nobody";
const DRAFT: &str = "draft";

/// The call of this driver that a checkpoint belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) key: Digest,
    pub(crate) id: TaskId,
}

pub(crate) enum Adoption {
    /// An abandoned checkpoint is now the call's own.
    Adopted,
    Nothing,
    /// There is one whose owner may have died. Ask again.
    Undecided,
}

/// One driver's use of one cache's checkpoints.
pub(crate) struct CheckpointFolder {
    path: PathBuf,
    owner: String,
    lease: Option<Lease>,
    others: Watch,
}

impl CheckpointFolder {
    pub(crate) fn new(cache: &Path) -> Self {
        let owner = crate::os::machine::unique_name();
        Self { path: cache.join(FOLDER), owner, lease: None, others: Watch::default() }
    }

    fn folder_of(&self, key: Digest) -> PathBuf {
        self.path.join(key.to_string())
    }

    fn file_of(&self, Slot { key, id }: Slot) -> PathBuf {
        self.folder_of(key).join(format!("{}.{id}", self.owner))
    }

    fn hold_lease(&mut self) -> io::Result<()> {
        if self.lease.is_none() {
            self.lease = Some(Lease::take(&self.path, &self.owner)?);
        }
        Ok(())
    }

    /// Shows that this driver is alive. It has to be called about every [`RENEW_EVERY`].
    pub(crate) fn renew(&mut self) {
        if let Some(lease) = &mut self.lease {
            lease.renew_if_due();
        }
    }

    /// Takes over the newest checkpoint that an equal call has abandoned.
    pub(crate) fn adopt(&mut self, slot: Slot) -> io::Result<Adoption> {
        let mut files = files_in(&self.folder_of(slot.key));
        files.retain(|file| owner_of(file) != self.owner);
        files.sort_by_cached_key(|file| {
            Reverse(file.metadata().and_then(|file| file.modified()).ok())
        });
        let mut outcome = Adoption::Nothing;
        for file in files {
            match self.others.judge(lease::path(&self.path, owner_of(&file))) {
                Owner::Alive => {}
                Owner::Unknown => outcome = Adoption::Undecided,
                Owner::Gone if file.extension() == Some(DRAFT.as_ref()) => {
                    _ = fs::remove_file(file)
                }
                Owner::Gone => {
                    self.hold_lease()?;
                    match fs::rename(file, self.file_of(slot)) {
                        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                        renamed => return renamed.map(|()| Adoption::Adopted),
                    }
                }
            }
        }
        Ok(outcome)
    }

    pub(crate) fn read(&self, slot: Slot) -> io::Result<Checkpoint> {
        file::read(&self.file_of(slot), slot.key)
    }

    /// Replaces a call's checkpoint in one step. If this fails, the one before it stays.
    pub(crate) fn write(
        &mut self,
        slot: Slot,
        label: Label,
        checkpoint: &Checkpoint,
    ) -> io::Result<()> {
        self.hold_lease()?;
        fs::create_dir_all(self.folder_of(slot.key))?;
        let draft = self.file_of(slot).with_added_extension(DRAFT);
        let write = || {
            let out = File::create(&draft)?;
            file::write(&out, slot.key, label, checkpoint)?;
            out.sync_data().and_then(|()| fs::rename(&draft, self.file_of(slot)))
        };
        write().inspect_err(|_| _ = fs::remove_file(&draft))
    }

    /// Leaves a call's checkpoint, if it has one, to an equal call.
    pub(crate) fn abandon(&self, slot: Slot) {
        let name = format!("{NOBODY}.{}-{}", self.owner, slot.id);
        let _ = fs::rename(self.file_of(slot), self.folder_of(slot.key).join(name));
    }

    /// Removes the checkpoint of a call that has succeeded, and those that equal calls have abandoned.
    pub(crate) fn remove(&self, slot: Slot) {
        let _ = fs::remove_file(self.file_of(slot));
        remove_abandoned(&self.path, &self.folder_of(slot.key), |_| true);
    }
}

impl Drop for CheckpointFolder {
    fn drop(&mut self) {
        if self.lease.take().is_some() {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// Removes the abandoned checkpoints that are unwanted, and what dead drivers have left half done.
pub(super) fn prune(cache: &Path, is_unwanted: impl Fn(&Label) -> bool) {
    let root = cache.join(FOLDER);
    for entry in fs::read_dir(&root).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let is_draft = |file: &Path| file.extension() == Some(DRAFT.as_ref());
            let is_to_go = |file: &Path| {
                is_draft(file)
                    || file::label(file)
                        .map_or_else(|| file::may_be_ours(file), |label| is_unwanted(&label))
            };
            remove_abandoned(&root, &path, is_to_go);
        } else if path == lease::path(&root, owner_of(&path)) && lease::has_lapsed(&path) {
            let _ = fs::remove_file(path);
        }
    }
}

/// Removes some of the abandoned files of one key, and its folder if that is then empty.
fn remove_abandoned(root: &Path, folder: &Path, is_to_go: impl Fn(&Path) -> bool) {
    for file in files_in(folder) {
        if lease::has_lapsed(&lease::path(root, owner_of(&file))) && is_to_go(&file) {
            let _ = fs::remove_file(file);
        }
    }
    let _ = fs::remove_dir(folder);
}

/// The plain files of a folder that may not exist. Opening a pipe could wait for ever.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    files.map(|entry| entry.path()).collect()
}

fn owner_of(file: &Path) -> &str {
    file.file_prefix().and_then(|name| name.to_str()).unwrap_or(NOBODY)
}
