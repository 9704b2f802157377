//! Finds a compiler for WASI, and knows how each kind has to be called.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use wasmpi_core::error::{Error, Result, bad_input};
use wasmpi_core::task::Digest;

use super::Language;
use crate::signals;

const VARIABLE: &str = "WASMPI_CC";
/// The names of the target, from the newest.
const TARGETS: [&str; 2] = ["wasm32-wasip1", "wasm32-wasi"];
const HOW_TO_GET_ONE: &str = "run `apt install clang lld llvm wasi-libc libclang-rt-dev-wasm32 \
    libc++-dev-wasm32`. Without root, unpack wasi-sdk and set WASI_SDK_PATH to its folder, or run \
    `pip install ziglang`";
const STANDARD_EXCEPTIONS: [&str; 2] = ["-mllvm", "-wasm-use-legacy-eh=false"];

pub(crate) struct Compiler {
    program: PathBuf,
    /// The words that follow the program in every call.
    words: Vec<OsString>,
    kind: Kind,
}

enum Kind {
    Clang { target: &'static str, libc: PathBuf },
    Zig,
}

impl Compiler {
    pub(crate) fn find() -> Result<Self> {
        let named = |variable| env::var_os(variable).filter(|value| !value.is_empty());
        let refuse = |why: &str| bad_input(format_args!("{why}: {HOW_TO_GET_ONE}"));
        if let Some(program) = named(VARIABLE) {
            let is_zig = Path::new(&program).ends_with("zig");
            let found = if is_zig { Self::zig(&program, &[]) } else { Self::clang(&program) };
            let why =
                format!("{VARIABLE} names no zig, and no clang that has a C library for WASI");
            return found.ok_or_else(|| refuse(&why));
        }
        if let Some(sdk) = named("WASI_SDK_PATH") {
            let found = Self::clang(Path::new(&sdk).join("bin/clang"));
            return found.ok_or_else(|| refuse("WASI_SDK_PATH is not the folder of wasi-sdk"));
        }
        Self::clang("clang")
            .or_else(|| Self::zig("zig", &[]))
            .or_else(|| Self::zig("python3", &["-m", "ziglang"]))
            .ok_or_else(|| refuse("there is no C compiler for WASI"))
    }

    fn clang(program: impl AsRef<std::ffi::OsStr>) -> Option<Self> {
        let program = which::which(program).ok()?;
        let kind = TARGETS.into_iter().find_map(|target| {
            let libc =
                answer(&program, &[&format!("--target={target}"), "-print-file-name=libc.a"])?;
            // A clang that does not know the target may find the machine's own library.
            let is_for_wasi = Path::new(&libc).is_file() && libc.contains("wasi");
            is_for_wasi.then(|| Kind::Clang { target, libc: libc.into() })
        })?;
        Some(Self { program, words: Vec::new(), kind })
    }

    fn zig(program: impl AsRef<std::ffi::OsStr>, words: &[&str]) -> Option<Self> {
        let program = which::which(program).ok()?;
        answer(&program, &[words, &["version"]].concat())?;
        Some(Self { program, words: words.iter().map(OsString::from).collect(), kind: Kind::Zig })
    }

    /// Its own command and version, for a person.
    pub(crate) fn describe(&self) -> String {
        let printed = self.command(Language::C, &[]).arg("--version").output();
        let printed = printed.map(|output| output.stdout).unwrap_or_default();
        let version = String::from_utf8_lossy(&printed);
        format!("{} ({})", self.program.display(), version.lines().next().unwrap_or_default())
    }

    /// What differs between compilers whose objects may not go together.
    pub(super) fn identity(&self) -> Digest {
        let stamp = |file: &Path| file.metadata().and_then(|file| file.modified()).ok();
        let detail = match &self.kind {
            Kind::Clang { libc, .. } => format!("{:?}", (stamp(&self.program), libc, stamp(libc))),
            Kind::Zig => self.describe(),
        };
        Digest::of(&[self.program.as_os_str().as_encoded_bytes(), detail.as_bytes()])
    }

    /// The compiler for a language and the target, which looks in `includes` before its C library.
    pub(super) fn command(&self, language: Language, includes: &[PathBuf]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.words);
        let is_cxx = language == Language::Cxx;
        match &self.kind {
            Kind::Zig => {
                command.args([if is_cxx { "c++" } else { "cc" }, "-target", "wasm32-wasi"])
            }
            Kind::Clang { target, .. } => command
                .args(is_cxx.then_some("--driver-mode=g++"))
                .arg(format!("--target={target}")),
        };
        if let Some(headers) = self.headers_among_the_machines() {
            command.arg("-nostdlibinc").arg("-idirafter").arg(&headers);
            if is_cxx {
                command.arg("-isystem").arg(headers.join("c++/v1"));
            }
        }
        for folder in includes {
            // zig puts its own headers before any other system's.
            command.arg(if self.is_zig() { "-I" } else { "-isystem" }).arg(folder);
        }
        if is_cxx && self.has_exceptions() {
            command.arg("-fwasm-exceptions");
        }
        if self.has_exceptions() {
            command.args(STANDARD_EXCEPTIONS).args(["-mllvm", "-wasm-enable-sjlj"]);
        }
        command
    }

    /// The folder of WASI's headers, if it is in `/usr/include`. clang then looks there too, and
    /// takes from the machine's C library whatever WASI's lacks.
    fn headers_among_the_machines(&self) -> Option<PathBuf> {
        let folder = self.library_folder()?.canonicalize().ok()?;
        Some(Path::new("/usr/include").join(folder.strip_prefix("/usr/lib").ok()?))
            .filter(|headers| headers.is_dir())
    }

    fn library_folder(&self) -> Option<&Path> {
        match &self.kind {
            Kind::Clang { libc, .. } => libc.parent(),
            Kind::Zig => None,
        }
    }

    pub(super) fn is_zig(&self) -> bool {
        matches!(self.kind, Kind::Zig)
    }

    /// Whether its C++ library can unwind, as that of wasi-sdk 33 can.
    pub(super) fn has_exceptions(&self) -> bool {
        let unwinders = ["libunwind.a", "eh/libunwind.a"];
        self.library_folder()
            .is_some_and(|folder| unwinders.iter().any(|name| folder.join(name).is_file()))
    }

    /// The command that does what `ar` does, and indexes WebAssembly objects.
    pub(crate) fn archiver(&self) -> Result<Command> {
        if self.is_zig() {
            let mut command = Command::new(&self.program);
            command.args(&self.words).arg("ar");
            return Ok(command);
        }
        let beside = answer(&self.program, &["-print-prog-name=llvm-ar"]).unwrap_or_default();
        let found = which::which(beside).or_else(|_| which::which("llvm-ar"));
        let why = "there is no llvm-ar, which a library of WebAssembly needs: install llvm";
        found.map(Command::new).map_err(|_| bad_input(why))
    }
}

/// The line that a program prints, if it succeeds.
fn answer(program: &Path, words: &[&str]) -> Option<String> {
    let output = Command::new(program).args(words).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub(super) fn cannot_run(command: &Command, error: &std::io::Error) -> Error {
    bad_input(format_args!("cannot run {}: {error}", command.get_program().display()))
}

/// Runs a command, and gives its status as a shell would.
pub(super) fn status_of(command: &mut Command) -> Result<u8> {
    command.status().map(as_number).map_err(|error| cannot_run(command, &error))
}

pub(super) fn as_number(status: ExitStatus) -> u8 {
    status.signal().map_or(status.code().unwrap_or(1) as u8, signals::exit_status)
}
