//! A module that has been read and checked, with the signatures of its tasks.

pub mod bundle;
mod command;
pub(crate) mod command_task;
mod contents;
pub(crate) mod delegated;
mod describe;
mod files;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod init;
mod linking;
mod package;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Result, bad_input};
use crate::task::{Digest, Output};
use crate::text::message::Message;
use crate::value::Schema;

pub use command_task::COMMAND_TASK;
pub(crate) use files::Loading;
pub use files::{ModuleFiles, ModuleRef};
pub(crate) use package::Code;
pub use package::{Package, refuse};

/// A [`Package`] of tasks whose `#[init]` has run, so that ranks can be sent it. Cloning it is cheap.
#[derive(Clone)]
pub struct LoadedModule(Arc<Loaded>);

struct Loaded {
    package: Package,
    /// The code that ranks run: the package's own, or its snapshot after `#[init]`.
    code: Code,
    init_output: Output,
}

impl LoadedModule {
    /// Reads and checks a `.wasm` file or a bundle, and runs its `#[init]` if it has one.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_file(path, files::read(path)?)
    }

    /// Does what [`load`](Self::load) does for a file that is already in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Package::check(bytes.into()).and_then(Self::new).map_err(bad_input)
    }

    fn from_file(path: &Path, bytes: Bytes) -> Result<Self> {
        Package::check(bytes).and_then(Self::new).map_err(|why| refuse(path, why))
    }

    /// Runs the package's `#[init]`, if it has one.
    pub fn new(package: Package) -> Result<Self, Message> {
        package.require_tasks()?;
        let (code, init_output) = match package.has_init {
            true => delegated::init(&package)?,
            false => (package.code.clone(), Output::default()),
        };
        Ok(Self(Arc::new(Loaded { package, code, init_output })))
    }

    /// A module whose calls will only be looked up in a cache, so that its `#[init]` need not run.
    pub fn for_cache_alone(package: Package) -> Self {
        let code = package.code.clone();
        Self(Arc::new(Loaded { package, code, init_output: Output::default() }))
    }

    /// What was read from its file.
    pub fn package(&self) -> &Package {
        &self.0.package
    }

    pub(crate) fn code(&self) -> &Code {
        &self.0.code
    }

    /// What `#[init]` printed. It is empty if the snapshot came from the cache.
    pub fn init_output(&self) -> &Output {
        &self.0.init_output
    }

    /// The digest of the file that it was read from.
    pub fn digest(&self) -> Digest {
        self.package().digest
    }

    /// Its tasks' signatures, in order of name.
    pub(crate) fn tasks(&self) -> &[Arc<Schema>] {
        &self.package().tasks
    }
}
