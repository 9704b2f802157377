//! A module that has been read and checked, with the signatures of its tasks.

mod contents;
mod describe;
mod files;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use wasmpi_abi::SIGNATURE_SECTION;

use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::value::Schema;
use contents::Contents;

pub(crate) use files::{Loading, ModuleFiles};

/// A WebAssembly module of tasks. Cloning it is cheap.
///
/// `submit` also takes a path. Load a `Module` to see its errors at once, to keep one version
/// while the file changes, or to use bytes that are in no file.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    wasm: Bytes,
    digest: Digest,
    tasks: Vec<Arc<Schema>>,
    imports: Vec<String>,
    /// The tasks whose signatures had to be asked for.
    described: Vec<usize>,
}

impl Module {
    /// Reads and checks a `.wasm` file.
    ///
    /// A module that did not come from `wasmpi build` is compiled now, to learn its signatures.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_file(path.as_ref(), files::read(path.as_ref())?)
    }

    /// Checks a module that is already in memory.
    pub fn from_bytes(wasm: impl Into<Vec<u8>>) -> Result<Self> {
        Self::check(wasm.into().into()).map_err(Error::bad_input)
    }

    fn from_file(path: &Path, wasm: Bytes) -> Result<Self> {
        Self::check(wasm).map_err(|why| Error::bad_input(format_args!("{}: {why}", path.display())))
    }

    fn check(wasm: Bytes) -> Result<Self, String> {
        let digest = Digest::of(&[&wasm]);
        let Contents { mut tasks, undescribed, imports } = Contents::read(&wasm)?;
        tasks.extend(describe::ask(&wasm, digest, &undescribed)?);
        tasks.sort_by(|a, b| a.name().cmp(b.name()));
        let was_described =
            |index: &usize| undescribed.iter().any(|name| name == tasks[*index].name());
        let described = (0..tasks.len()).filter(was_described).collect();
        let tasks = tasks.into_iter().map(Arc::new).collect();
        Ok(Self(Arc::new(Loaded { wasm, digest, tasks, imports, described })))
    }

    pub(crate) fn wasm(&self) -> &Bytes {
        &self.0.wasm
    }

    pub(crate) fn digest(&self) -> Digest {
        self.0.digest
    }

    /// In order of name.
    pub(crate) fn tasks(&self) -> &[Arc<Schema>] {
        &self.0.tasks
    }

    pub(crate) fn imports(&self) -> &[String] {
        &self.0.imports
    }

    /// A position in [`tasks`](Self::tasks).
    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        self.tasks().binary_search_by(|task| task.name().cmp(name)).map_err(|_| {
            let known: Vec<_> = self.tasks().iter().map(|task| task.name()).collect();
            Error::bad_input(format_args!(
                "the module has no task `{name}`; it has {}",
                known.join(", ")
            ))
        })
    }

    /// The module with every signature in a custom section, so that loading it runs nothing.
    pub(crate) fn stamped(&self) -> Vec<u8> {
        let mut wasm = self.wasm().to_vec();
        for index in &self.0.described {
            let data = postcard::to_stdvec(self.tasks()[*index].signature());
            let data = data.expect("a signature serialises").into();
            let section = wasm_encoder::CustomSection { name: SIGNATURE_SECTION.into(), data };
            wasm_encoder::Section::append_to(&section, &mut wasm);
        }
        wasm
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

    pub enum Source<'a> {
        Loaded(&'a Module),
        File(&'a Path),
    }

    pub trait Sealed {
        fn source(&self) -> Source<'_>;
    }

    impl Sealed for Module {
        fn source(&self) -> Source<'_> {
            Source::Loaded(self)
        }
    }

    impl<T: Sealed + ?Sized> Sealed for &T {
        fn source(&self) -> Source<'_> {
            T::source(self)
        }
    }

    macro_rules! paths {
        ($($path:ty)*) => {$(
            impl Sealed for $path {
                fn source(&self) -> Source<'_> {
                    Source::File(self.as_ref())
                }
            }
        )*};
    }
    paths!(str String Path PathBuf);
}
