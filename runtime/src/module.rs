//! Modules, and the types that can name one.

use std::path::{Path, PathBuf};

use wasmpi_core::error::Result;
use wasmpi_core::module::{LoadedModule, ModuleRef};

/// A WebAssembly module of tasks, or a bundle of one. Cloning it is cheap.
///
/// `submit` also takes a path. Load a `Module` to see its errors at once, to keep one version
/// while the file changes, or to use bytes that are in no file.
#[derive(Clone)]
pub struct Module(LoadedModule);

impl Module {
    /// Reads and checks a `.wasm` file or a bundle, and runs its `#[init]` if it has one.
    ///
    /// A module that did not come from `wasmpi build` is compiled now, to learn its signatures.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        LoadedModule::load(path.as_ref()).map(Self)
    }

    /// Does what [`load`](Self::load) does for a module or bundle that is already in memory.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        LoadedModule::from_bytes(bytes.into()).map(Self)
    }
}

impl std::fmt::Debug for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Module({})", self.0.digest())
    }
}

/// What names a module: a path, as text or as a [`Path`], or a loaded [`Module`].
pub trait ModuleSource: sealed::Sealed {}

impl<T: sealed::Sealed + ?Sized> ModuleSource for T {}

mod sealed {
    use super::{Module, ModuleRef, Path, PathBuf};

    pub trait Sealed {
        fn source(&self) -> ModuleRef;
    }

    impl Sealed for Module {
        fn source(&self) -> ModuleRef {
            ModuleRef::Loaded(self.0.clone())
        }
    }

    impl<T: Sealed + ?Sized> Sealed for &T {
        fn source(&self) -> ModuleRef {
            T::source(self)
        }
    }

    macro_rules! paths {
        ($($path:ty)*) => {$(
            impl Sealed for $path {
                fn source(&self) -> ModuleRef {
                    ModuleRef::File(self.into())
                }
            }
        )*};
    }
    paths!(str String Path PathBuf);
}
