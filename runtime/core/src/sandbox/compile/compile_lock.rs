//! Lets one process make an entry of the code cache while the others wait.
//!
//! It only saves work and memory, so a file system without locks does no harm.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::task::Stop;

/// The time between the holder's touches of the file.
const TOUCH_INTERVAL: Duration = Duration::from_secs(1);
/// How long a holder may leave the file untouched before it is taken to be frozen.
const LOCK_STALE_AFTER: Duration = Duration::from_secs(20);

const RELEASED: u32 = 0o700;

pub(in crate::sandbox) struct CompileLock {
    path: PathBuf,
    lock: Option<Arc<File>>,
    /// A channel whose closing ends the thread that touches the file.
    _alive: mpsc::Sender<()>,
}

impl CompileLock {
    /// Waits for the lock. It fails on a stop, and with the holder's error if the holder failed
    /// meanwhile.
    pub(in crate::sandbox) fn wait(path: PathBuf, stop: &Stop) -> Result<Self, String> {
        let lock =
            File::options().read(true).append(true).create(true).open(&path).ok().map(Arc::new);
        let (_alive, ended) = mpsc::channel();
        if let Some(file) = lock.clone() {
            acquire(&file, stop)?;
            if let Some(why) = io::read_to_string(&*file).ok().filter(|why| !why.is_empty()) {
                return Err(why);
            }
            if is_released(&file) {
                let _ = file.unlock();
            }
            let _ = thread::Builder::new().spawn(move || {
                while ended.recv_timeout(TOUCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let _ = file.set_modified(SystemTime::now());
                }
            });
        }
        Ok(Self { path, lock, _alive })
    }

    /// Lets every waiting process go ahead at once, as there will be nothing in the cache for them.
    /// The sign is the file's mode, which needs no room on the disk.
    pub(in crate::sandbox) fn release_those_waiting(&self) {
        let _ =
            self.lock.as_ref().map(|file| file.set_permissions(Permissions::from_mode(RELEASED)));
    }

    /// Passes the compile error to the processes that wait on this lock, which would otherwise each
    /// fail in turn. The file is unlinked first, so later runs do not see the error.
    pub(in crate::sandbox) fn tell_those_waiting(&self, why: &str) {
        let _ = fs::remove_file(&self.path);
        let has_no_name = |file: &&File| {
            !self.path.exists() || file.metadata().is_ok_and(|file| file.nlink() == 0)
        };
        if let Some(mut file) = self.lock.as_deref().filter(has_no_name) {
            let _ = file.write_all(why.as_bytes());
        }
    }
}

fn is_released(file: &File) -> bool {
    file.metadata().is_ok_and(|file| file.mode() & 0o777 == RELEASED)
}

fn acquire(file: &File, stop: &Stop) -> Result<(), String> {
    let mut touched = None;
    let mut since = Instant::now();
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock))
        && since.elapsed() < LOCK_STALE_AFTER
    {
        stop.check().map_err(|_| "it was stopped")?;
        thread::sleep(Duration::from_millis(2));
        let now_touched = file.metadata().and_then(|file| file.modified()).ok();
        if std::mem::replace(&mut touched, now_touched) != now_touched {
            since = Instant::now();
        }
    }
    Ok(())
}

impl Drop for CompileLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(path: &std::path::Path, is_stopped: bool) -> Result<CompileLock, String> {
        let stop = Stop::for_this_thread(Box::new(|| {}));
        stop.reset(is_stopped);
        CompileLock::wait(path.into(), &stop)
    }

    #[test]
    fn those_who_are_released_do_not_wait_for_each_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let same_file = folder.path().join("link");
        let holder = wait(&path, false).unwrap();
        fs::hard_link(&path, &same_file).unwrap();
        holder.release_those_waiting();
        drop(holder);
        // The second would fail for its stop if it had to wait.
        let both = [wait(&same_file, false), wait(&same_file, true)];
        assert!(both.iter().all(Result::is_ok));
    }

    #[test]
    fn a_failure_reaches_those_who_wait_and_nobody_later() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap().join("lock");
        let holder = wait(&path, false).unwrap();
        assert_eq!(wait(&path, true).err().unwrap(), "it was stopped");
        thread::scope(|scope| {
            let waiter = scope.spawn(|| wait(&path, false).err());
            let is_lock = |entry: &fs::DirEntry| {
                fs::read_link(entry.path()).is_ok_and(|target| target == path)
            };
            let deadline = Instant::now() + LOCK_STALE_AFTER;
            while fs::read_dir("/dev/fd").unwrap().flatten().filter(is_lock).count() < 2 {
                assert!(Instant::now() < deadline, "the waiter did not open the file");
                thread::yield_now();
            }
            holder.tell_those_waiting("too costly");
            drop(holder);
            assert_eq!(waiter.join().unwrap().as_deref(), Some("too costly"));
        });
        assert!(wait(&path, false).is_ok());
    }
}
