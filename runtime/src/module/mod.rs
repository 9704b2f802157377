//! A module that has been read and checked, with the signatures of its tasks.

pub(crate) mod bundle;
mod contents;
mod describe;
mod files;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod init;
mod linking;
mod package;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Result, bad_input};
use crate::task::{Digest, Output};
use crate::value::Schema;

pub(crate) use files::{Loading, ModuleFiles};
pub(crate) use package::{Code, Package};

/// A WebAssembly module of tasks, or a bundle of one. Cloning it is cheap.
///
/// `submit` also takes a path. Load a `Module` to see its errors at once, to keep one version
/// while the file changes, or to use bytes that are in no file.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    package: Package,
    /// What ranks run: the package's own, or its snapshot.
    code: Code,
    init_output: Output,
}

impl Module {
    /// Reads and checks a `.wasm` file or a bundle, and runs its `#[init]` if it has one.
    ///
    /// A module that did not come from `wasmpi build` is compiled now, to learn its signatures.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_file(path.as_ref(), files::read(path.as_ref())?)
    }

    /// The same for a module or bundle that is already in memory.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Package::check(bytes.into().into()).and_then(Self::new).map_err(bad_input)
    }

    fn from_file(path: &Path, bytes: Bytes) -> Result<Self> {
        Package::check(bytes).and_then(Self::new).map_err(|why| package::refuse(path, &why))
    }

    pub(crate) fn new(package: Package) -> Result<Self, String> {
        package.require_tasks()?;
        let (code, init_output) = match package.has_init {
            true => init::run(&package)?,
            false => (package.code.clone(), Output::default()),
        };
        Ok(Self(Arc::new(Loaded { package, code, init_output })))
    }

    pub(crate) fn package(&self) -> &Package {
        &self.0.package
    }

    pub(crate) fn code(&self) -> &Code {
        &self.0.code
    }

    pub(crate) fn init_output(&self) -> &Output {
        &self.0.init_output
    }

    pub(crate) fn digest(&self) -> Digest {
        self.package().digest
    }

    /// In order of name.
    pub(crate) fn tasks(&self) -> &[Arc<Schema>] {
        &self.package().tasks
    }
}

impl std::fmt::Debug for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Module({})", self.digest())
    }
}

/// What names a module: a path, as text or as a [`Path`], or a loaded [`Module`].
pub trait ModuleSource: sealed::Sealed {}

impl<T: sealed::Sealed + ?Sized> ModuleSource for T {}

pub(crate) mod sealed {
    use super::{Module, Path, PathBuf};

    #[derive(Clone)]
    pub enum ModuleName {
        Loaded(Module),
        File(PathBuf),
    }

    pub trait Sealed {
        fn source(&self) -> ModuleName;
    }

    impl Sealed for Module {
        fn source(&self) -> ModuleName {
            ModuleName::Loaded(self.clone())
        }
    }

    impl<T: Sealed + ?Sized> Sealed for &T {
        fn source(&self) -> ModuleName {
            T::source(self)
        }
    }

    macro_rules! paths {
        ($($path:ty)*) => {$(
            impl Sealed for $path {
                fn source(&self) -> ModuleName {
                    ModuleName::File(self.into())
                }
            }
        )*};
    }
    paths!(str String Path PathBuf);
}
