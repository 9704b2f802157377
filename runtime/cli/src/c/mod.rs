//! Compiling C and C++ to modules, with a compiler that the user has and a library that the command
//! carries as source.

mod arguments;
mod blas;
mod compiler;
mod folder;
mod library;
mod link;

use std::ffi::OsString;
use std::process::Command;

use wasmpi_core::error::{Result, bad_input};

use crate::terminal;
use arguments::Arguments;
use library::Library;

pub(crate) use compiler::Compiler;
pub(crate) use folder::{build_folder, sources_in};

/// Which of the two languages a source is in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    C,
    Cxx,
}

/// The flags that come before the user's own, which may override them.
const COMPILE_FLAGS: [&str; 12] = [
    "-Qunused-arguments",
    "-msimd128",
    "-mnontrapping-fptoint",
    "-msign-ext",
    // For the same reason as in a crate's build.
    "-mllvm",
    "-force-vector-interleave=4",
    // The version whose line tables a backtrace reads.
    "-fdebug-default-version=4",
    "-D_WASI_EMULATED_GETPID",
    "-D_WASI_EMULATED_MMAN",
    "-D_WASI_EMULATED_PROCESS_CLOCKS",
    "-D_WASI_EMULATED_SIGNAL",
    // The C library of Linux declares POSIX and BSD's calls unless a program asks for less.
    "-D_DEFAULT_SOURCE",
];

/// A compiler, with the headers and the library for it.
pub(crate) struct Toolchain {
    compiler: Compiler,
    library: Library,
}

impl Toolchain {
    pub(crate) fn find() -> Result<Self> {
        let compiler = Compiler::find()?;
        Ok(Self { library: Library::unpack(&compiler)?, compiler })
    }

    /// Does what `mpicc` does with these words, and gives the exit status.
    pub(crate) fn run(&self, language: Language, words: Vec<OsString>) -> Result<u8> {
        let arguments = Arguments::adapt(words);
        for note in &arguments.notes {
            terminal::note(format_args!("note: {note}"));
        }
        if arguments.has(|word| word == "-shared") {
            return Err(bad_input(
                "a module has no shared libraries: build static ones, as CMake does with -DBUILD_SHARED_LIBS=OFF",
            ));
        }
        if arguments.has(|word| {
            ["show", "showme", "showme:compile", "showme:link"]
                .contains(&word.trim_start_matches('-'))
                && word.starts_with('-')
        }) {
            return Err(bad_input(
                "no flags make another compiler do what this does: use it as the compiler",
            ));
        }
        match arguments.links {
            true => self.link(language, &arguments),
            false => compiler::status_of(self.command(language).args(&arguments.words)),
        }
    }

    /// The compiler with every flag that is not the user's.
    fn command(&self, language: Language) -> Command {
        let mut command = self.compiler.command(language, &self.library.include_folders());
        command.args(COMPILE_FLAGS);
        command
    }
}
