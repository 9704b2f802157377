//! Links a program with a `main` as a command, and one without as a module of tasks.

use std::ffi::OsString;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::process::{Output, Stdio};

use memchr::memmem;
use wasmpi_abi::CALL_PREFIX;
use wasmpi_core::error::{Result, bad_input};

use super::arguments::Arguments;
use super::blas::{self, BlasUse};
use super::{Language, Toolchain, compiler};
use crate::terminal;

const LINK_FLAGS: [&str; 6] = [
    // As on Linux.
    "-Wl,-z,stack-size=8388608",
    "-lwasi-emulated-getpid",
    "-lwasi-emulated-mman",
    "-lwasi-emulated-process-clocks",
    "-lwasi-emulated-signal",
    "-lm",
];
/// What zig does by itself, or refuses.
const CLANG_LINK_FLAGS: [&str; 2] = [
    // Otherwise an overflow of the stack overwrites static data.
    "-Wl,--stack-first",
    "-lc-printscan-long-double",
];
/// The linker's warning of a call that will trap, since it has other parameters than its function.
const MISMATCH: &str = "function signature mismatch";

/// Where a module starts.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Main,
    MainWithEnvironment,
    Tasks,
}

/// Whether a word names the program with which CMake or Autoconf asks if a function exists. That
/// declares it wrongly on purpose, and never runs.
fn is_probe(word: &str) -> bool {
    word.contains("CheckFunctionExists.") || word.starts_with("conftest.")
}

impl Toolchain {
    pub(super) fn link(&self, language: Language, arguments: &Arguments) -> Result<u8> {
        let (mut start, mut blas_use) = (Start::Main, BlasUse::default());
        let linked = loop {
            let linked = self.attempt_link(language, arguments, start, &blas_use)?;
            let complaint = said(&linked);
            if self.index_archive_named_in(&complaint)? || blas_use.learn_from(&complaint) {
                continue;
            }
            start = match start {
                Start::Main if complaint.contains(&format!("{MISMATCH}: main\n")) => {
                    Start::MainWithEnvironment
                }
                Start::Main | Start::MainWithEnvironment if lacks_main(&linked, arguments) => {
                    Start::Tasks
                }
                _ => break linked,
            };
        };
        let _ = io::stderr().write_all(&linked.stderr);
        let complaint = said(&linked);
        if blas::missing_routines(&complaint).next().is_some()
            || blas_use.is_linked && complaint.contains(MISMATCH)
        {
            terminal::note(blas::ADVICE);
        }
        let refusal = if !linked.status.success() {
            return Ok(compiler::as_number(linked.status));
        } else if complaint.contains(MISMATCH) && !arguments.has(is_probe) {
            "a function is called with other parameters than it has, which would trap: declare it \
             as it is defined"
        } else if start == Start::Tasks && !output_holds(arguments, CALL_PREFIX) {
            "the program has no `main`, and no WASMPI_TASK"
        } else {
            return Ok(0);
        };
        if arguments.output.is_file() {
            let _ = fs::remove_file(&arguments.output);
        }
        Err(bad_input(refusal))
    }

    fn attempt_link(
        &self,
        language: Language,
        arguments: &Arguments,
        start: Start,
        blas_use: &BlasUse,
    ) -> Result<Output> {
        let has_cxx = language == Language::Cxx || arguments.names_cxx_library;
        let mut command = self.command(language);
        command.args(io::stderr().is_terminal().then_some("-fcolor-diagnostics"));
        command.args((start == Start::Tasks).then_some("-mexec-model=reactor"));
        if start == Start::MainWithEnvironment {
            command.arg(self.library_object("main_with_environment.c", Language::C)?);
        }
        // Before the user's words, so that an `-x` among them is not taken to be about these.
        command.args(self.library_objects(has_cxx)?).args(LINK_FLAGS);
        command.args(CLANG_LINK_FLAGS.iter().filter(|_| !self.compiler.is_zig()));
        let is_replaced =
            |word: &&OsString| blas_use.replaced.iter().any(|library| word == library);
        command.args(arguments.words.iter().filter(|word| !is_replaced(word)));
        if blas_use.is_linked {
            // After them, so that a routine in one of their archives wins.
            command.args(["-x", "none"]).arg(self.library_object("blas/library.c", Language::C)?);
        }
        command.args(["-lc++", "-lc++abi"].iter().filter(|_| arguments.names_cxx_library));
        command.args(["-lunwind", "-lsetjmp"].iter().filter(|_| self.compiler.has_exceptions()));
        command.stdin(Stdio::inherit()).stdout(Stdio::inherit());
        command.output().map_err(|error| compiler::cannot_run(&command, &error))
    }

    /// Gives an index to an archive that lacks one, and gives true if there was such. The `ar` that
    /// makefiles call does not know WebAssembly, and older linkers need the index.
    fn index_archive_named_in(&self, complaint: &str) -> Result<bool> {
        let archive = complaint.lines().find_map(|line| {
            line.split_once("error: ")?.1.split_once(": archive has no index").map(|(path, _)| path)
        });
        let Some(archive) = archive else { return Ok(false) };
        let before = fs::read(archive).ok();
        compiler::status_of(self.compiler.archiver()?.arg("s").arg(archive))?;
        Ok(fs::read(archive).ok() != before)
    }
}

fn said(linked: &Output) -> String {
    String::from_utf8_lossy(&linked.stderr).into_owned()
}

/// Older C libraries refuse to link without a `main`, and newer ones put a trap in its place.
fn lacks_main(linked: &Output, arguments: &Arguments) -> bool {
    match linked.status.success() {
        true => output_holds(arguments, "undefined_weak:main"),
        false => said(linked).lines().any(|line| line.ends_with("undefined symbol: main")),
    }
}

fn output_holds(arguments: &Arguments, text: &str) -> bool {
    let module = arguments.output.is_file().then(|| fs::read(&arguments.output).ok()).flatten();
    module.is_some_and(|module| memmem::find(&module, text.as_bytes()).is_some())
}
