//! The headers and the library that the command carries, as files for one compiler.

use std::fs;
use std::path::PathBuf;

use include_dir::{Dir, DirEntry, include_dir};
use tempfile::TempDir;
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::os::machine::temporary_folder;
use wasmpi_core::sandbox::code_cache_folder;
use wasmpi_core::task::Digest;

use super::{COMPILE_FLAGS, Compiler, Language, Toolchain, compiler};

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/c");

/// A folder with the sources, and with each object once a link has needed it. It is in the code
/// cache, since the dependencies that `make` records name its headers.
pub(super) struct Library {
    folder: PathBuf,
    /// What removes the folder, if there is no cache.
    _temporary: Option<TempDir>,
}

impl Library {
    pub(super) fn unpack(compiler: &Compiler) -> Result<Self> {
        let identity = compiler.identity();
        let mut parts = vec![&identity.0[..]];
        parts.extend(COMPILE_FLAGS.map(str::as_bytes));
        collect_contents(&SOURCES, &mut parts);
        let name = format!("c-{:.32}", Digest::of(&parts).to_string());
        let unpack = || {
            let Some(cache) = code_cache_folder() else {
                let temporary = tempfile::tempdir_in(temporary_folder())?;
                SOURCES.extract(&temporary)?;
                return Ok(Self { folder: temporary.path().into(), _temporary: Some(temporary) });
            };
            let folder = std::path::absolute(cache.join(name))?;
            if !folder.is_dir() {
                let unfinished = tempfile::tempdir_in(cache)?;
                SOURCES.extract(&unfinished)?;
                // Another compiler of a parallel build may have been quicker.
                fs::rename(&unfinished, &folder).or_else(|_| folder.metadata().map(drop))?;
            }
            Ok(Self { folder, _temporary: None })
        };
        unpack().map_err(|error: std::io::Error| {
            bad_input(format_args!("cannot unpack the headers into the code cache: {error}"))
        })
    }

    pub(super) fn include_folders(&self) -> [PathBuf; 2] {
        ["include", "library/posix"].map(|name| self.folder.join(name))
    }
}

fn collect_contents(folder: &'static Dir, parts: &mut Vec<&[u8]>) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(inner) => collect_contents(inner, parts),
            DirEntry::File(file) => parts.push(file.contents()),
        }
    }
}

impl Toolchain {
    /// The objects that every module is linked with. The linker keeps only what is used of them.
    pub(super) fn library_objects(&self, has_cxx: bool) -> Result<Vec<PathBuf>> {
        let lacks_throw = has_cxx && !self.compiler.has_exceptions();
        [("mpi/library.c", Language::C), ("posix.c", Language::C), ("memory.c", Language::C)]
            .into_iter()
            .chain(lacks_throw.then_some(("throw.cpp", Language::Cxx)))
            .map(|(name, language)| self.library_object(name, language))
            .collect()
    }

    pub(super) fn library_object(&self, name: &str, language: Language) -> Result<PathBuf> {
        let source = &self.library.folder.join("library").join(name);
        let object = source.with_extension("o");
        let cannot = |why: &dyn std::fmt::Display| {
            bad_input(format_args!("cannot compile {}: {why}", source.display()))
        };
        // Where the file system has no locks, the links of a parallel build each compile it.
        let lock = fs::File::open(source).map_err(|error| cannot(&error))?;
        let _ = lock.lock();
        if !object.is_file() {
            let unfinished =
                tempfile::Builder::new().suffix(".o").tempfile_in(&self.library.folder);
            let unfinished = unfinished.map_err(|error| cannot(&error))?.into_temp_path();
            let mut command = self.command(language);
            command.args(["-O2", "-w", "-c", "-o"]).arg(&unfinished).arg(source);
            if compiler::status_of(&mut command)? != 0 {
                return Err(cannot(&"see above. For C++, install libc++-dev-wasm32"));
            }
            unfinished.persist(&object).map_err(|error| cannot(&error))?;
        }
        Ok(object)
    }
}
