//! How drivers that share a cache tell which of them still run, without locks or a common clock.
//!
//! Taking a live driver for dead costs only work: its checkpoint is adopted whole, by a rename.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustc_hash::FxHashMap;

/// The time between two changes of a lease's file.
pub(crate) const RENEW_EVERY: Duration = Duration::from_secs(1);
/// How long a lease has to be seen unchanged for its driver to count as dead.
const WATCH_LIMIT: Duration = Duration::from_secs(5);
/// The age that needs no watching, since clocks differ by less.
const SURELY_STALE: Duration = Duration::from_secs(300);

pub(super) fn path(folder: &Path, owner: &str) -> PathBuf {
    folder.join(format!("{owner}.lease"))
}

/// The file by which this driver shows that it is alive. Dropping it abandons its checkpoints.
pub(super) struct Lease {
    path: PathBuf,
    renewals: u64,
    renewed: Instant,
}

impl Lease {
    pub(super) fn take(folder: &Path, owner: &str) -> io::Result<Self> {
        let path = path(folder, owner);
        fs::create_dir_all(folder).and_then(|()| fs::write(&path, "0"))?;
        Ok(Self { path, renewals: 0, renewed: Instant::now() })
    }

    pub(super) fn renew_if_due(&mut self) {
        if self.renewed.elapsed() >= RENEW_EVERY {
            self.renewals += 1;
            self.renewed = Instant::now();
            // A disk that fails is reported by the next save.
            let _ = fs::write(&self.path, self.renewals.to_string());
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

#[derive(PartialEq)]
pub(super) enum Owner {
    Alive,
    Gone,
    /// Its lease has not been watched for long enough.
    Unknown,
}

/// Whether a lease shows at a glance that its driver has gone.
pub(super) fn has_lapsed(lease: &Path) -> bool {
    let modified = lease.metadata().ok().filter(fs::Metadata::is_file).map(|file| file.modified());
    modified.is_none_or(|at| at.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > SURELY_STALE)))
}

struct Sighting {
    contents: Vec<u8>,
    since: Instant,
    /// When the lease was last read, whether or not it had changed.
    looked: Instant,
    has_changed: bool,
}

/// What has been seen of other drivers' leases.
#[derive(Default)]
pub(super) struct Watch(FxHashMap<PathBuf, Sighting>);

impl Watch {
    pub(super) fn judge(&mut self, lease: PathBuf) -> Owner {
        if has_lapsed(&lease) {
            return Owner::Gone;
        }
        let contents = fs::read(&lease).unwrap_or_default();
        let now = Instant::now();
        let first =
            || Sighting { contents: contents.clone(), since: now, looked: now, has_changed: false };
        let seen = self.0.entry(lease).or_insert_with(first);
        if seen.contents != contents {
            // After a long gap, a change says nothing of the present.
            *seen = Sighting { has_changed: now - seen.looked < WATCH_LIMIT, ..first() };
        }
        seen.looked = now;
        match (now - seen.since >= WATCH_LIMIT, seen.has_changed) {
            (true, _) => Owner::Gone,
            (false, true) => Owner::Alive,
            (false, false) => Owner::Unknown,
        }
    }
}
