//! Modules by path: loaded in the background, and again when the file changes.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::LoadedModule;
use super::bundle::Bundle;
use crate::error::{Error, Result, bad_input, no_thread};
use crate::task::limits;
use crate::text::units;

const RECHECK: Duration = Duration::from_millis(50);
/// The age below which a file may change again without its timestamp changing, since those are
/// coarse.
const UNSETTLED: Duration = Duration::from_secs(2);
/// How long a failure to load stands. Its cause may pass, as a full disk does.
const FAILURE_STANDS: Duration = Duration::from_secs(5);
const MAX_FILES: usize = 64;

/// The module of a call, as its caller names it.
#[derive(Clone)]
pub enum ModuleRef {
    /// A module that stays as it was loaded.
    Loaded(LoadedModule),
    /// A file, which is loaded again when it changes.
    File(PathBuf),
}

/// A module that may still be loading.
#[derive(Clone)]
pub(crate) enum Loading {
    Done(LoadedModule),
    InBackground(Arc<OnceLock<Result<LoadedModule>>>),
}

impl Loading {
    pub(crate) fn get(&self) -> Option<Result<&LoadedModule>> {
        match self {
            Self::Done(module) => Some(Ok(module)),
            Self::InBackground(slot) => Some(slot.get()?.as_ref().map_err(Error::clone)),
        }
    }
}

/// The modules that have been named by their paths.
#[derive(Default)]
pub struct ModuleFiles(Mutex<FxHashMap<OsString, File>>);

struct File {
    checked: Instant,
    stamp: Option<[i64; 5]>,
    wasm: Bytes,
    module: Loading,
    /// When its loading was first seen to have failed.
    failed: Option<Instant>,
}

impl File {
    fn is_due_for_retry(&mut self, now: Instant) -> bool {
        let has_failed = self.module.get().is_some_and(|loaded| loaded.is_err());
        has_failed && now >= *self.failed.get_or_insert(now) + FAILURE_STANDS
    }
}

impl ModuleFiles {
    /// The module at a path, loaded or still loading. `on_loaded` makes the callback for a load
    /// that has to be started.
    pub(crate) fn get<F>(&self, path: &Path, on_loaded: impl FnOnce() -> F) -> Result<Loading>
    where
        F: FnOnce() + Send + 'static,
    {
        self.get_checked_within(RECHECK, path, on_loaded)
    }

    /// The module that is at a path now. It waits for the loading, and tries a failed one again.
    pub fn load(&self, path: &Path) -> Result<LoadedModule> {
        let loaded = match self.get_checked_within(Duration::ZERO, path, || || ())? {
            Loading::Done(module) => Ok(module),
            Loading::InBackground(slot) => slot.wait().clone(),
        };
        loaded.inspect_err(|_| drop(self.0.lock().remove(path.as_os_str())))
    }

    fn get_checked_within<F>(
        &self,
        age: Duration,
        path: &Path,
        on_loaded: impl FnOnce() -> F,
    ) -> Result<Loading>
    where
        F: FnOnce() + Send + 'static,
    {
        let mut files = self.0.lock();
        let now = Instant::now();
        let mut known = files.get_mut(path.as_os_str());
        known.take_if(|file| file.is_due_for_retry(now));
        if let Some(file) = known.as_ref().filter(|file| now < file.checked + age) {
            return Ok(file.module.clone());
        }
        let stamp = settled_stamp(path);
        let wasm = match &known {
            Some(file) if stamp.is_some() && stamp == file.stamp => None,
            _ => Some(read(path)?),
        };
        if let Some(file) = known.filter(|file| wasm.as_ref().is_none_or(|wasm| *wasm == file.wasm))
        {
            (file.checked, file.stamp) = (now, stamp);
            return Ok(file.module.clone());
        }
        let wasm = wasm.unwrap_or_default();
        let module = load_in_background(path, wasm.clone(), on_loaded())?;
        if files.len() >= MAX_FILES {
            let oldest = files.values().map(|file| file.checked).min();
            files.retain(|_, file| Some(file.checked) != oldest);
        }
        files.insert(
            path.into(),
            File { checked: now, stamp, wasm, module: module.clone(), failed: None },
        );
        Ok(module)
    }
}

fn load_in_background(
    path: &Path,
    wasm: Bytes,
    on_loaded: impl FnOnce() + Send + 'static,
) -> Result<Loading> {
    let loading = Arc::new(OnceLock::new());
    let path = path.to_owned();
    let slot = loading.clone();
    let load = move || {
        let module = std::panic::catch_unwind(|| LoadedModule::from_file(&path, wasm));
        slot.get_or_init(|| {
            module.unwrap_or_else(|_| Err(bad_input("loading the module panicked")))
        });
        on_loaded();
    };
    match std::thread::Builder::new().name("wasmpi-load".into()).spawn(load) {
        Ok(_) => Ok(Loading::InBackground(loading)),
        Err(error) => Err(no_thread(&error)),
    }
}

fn settled_stamp(path: &Path) -> Option<[i64; 5]> {
    let file = fs::metadata(path).ok()?;
    let is_new = file.modified().ok()?.elapsed().is_ok_and(|age| age < UNSETTLED);
    (!is_new).then(|| {
        [file.dev() as i64, file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()]
    })
}

pub(super) fn read(path: &Path) -> Result<Bytes> {
    let refuse = |why: &dyn std::fmt::Display| {
        bad_input(format_args!("cannot read the module {}: {why}", path.display()))
    };
    let file = fs::metadata(path).map_err(|error| refuse(&error))?;
    if file.is_dir() {
        return Err(refuse(&"it is a folder; compile a crate with `wasmpi build`"));
    }
    // Opening a pipe could wait for ever.
    if !file.is_file() {
        return Err(refuse(&"it is not a regular file"));
    }
    let is_bundle = || {
        let mut start = [0; 64];
        fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && Bundle::is_one(&start)
    };
    let len = file.len() as usize;
    if len > limits::MODULE_BYTES && (len > limits::BUNDLE_BYTES || !is_bundle()) {
        let [module, bundle] = [limits::MODULE_BYTES, limits::BUNDLE_BYTES].map(units::size);
        return Err(refuse(&format_args!(
            "a module may be at most {module}, and a bundle {bundle}"
        )));
    }
    fs::read(path).map(Bytes::from).map_err(|error| refuse(&error))
}

#[test]
fn a_failure_to_load_stands_only_for_a_while() {
    let module = Loading::InBackground(Arc::new(OnceLock::from(Err(bad_input("scripted")))));
    let now = Instant::now();
    let mut file = File { checked: now, stamp: None, wasm: Bytes::new(), module, failed: None };
    assert!(!file.is_due_for_retry(now + 9 * FAILURE_STANDS));
    assert!(file.is_due_for_retry(now + 10 * FAILURE_STANDS));
}
