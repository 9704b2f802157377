//! `wasmpi build`: a crate to a module that carries its signatures.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde::Deserialize;

use super::{Failure, terminal};
use crate::Module;
use crate::error::{Error, Result};

const TARGET: &str = "wasm32-wasip1";
/// A profile of our own leaves the crate's release builds alone. Stripping only debug
/// information keeps the names for backtraces.
const PROFILE: [&str; 4] =
    ["inherits='release'", "lto=true", "codegen-units=1", "strip='debuginfo'"];
const SIMD: &str = "-Ctarget-feature=+simd128";

/// Compiles a crate to a module, optimised and with SIMD, and prints its path
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmpi build examples/calc -o calc.wasm")]
pub(super) struct Build {
    /// The crate's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where to write the module [default: target/wasmpi/NAME.wasm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Build {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let (built, module) = build(&self.dir)?;
        if let Some(output) = &self.output {
            replace(output, module.wasm())?;
        }
        Ok(terminal::print(self.output.unwrap_or(built).display())?)
    }
}

/// Loads a `.wasm`, or builds a crate's folder.
pub(super) fn open(path: &Path) -> Result<Module> {
    if path.is_dir() { build(path).map(|(_, module)| module) } else { Module::load(path) }
}

fn build(dir: &Path) -> Result<(PathBuf, Module)> {
    if !dir.join("Cargo.toml").is_file() {
        return Err(Error::bad_input(format_args!(
            "{} has no Cargo.toml: name a crate's folder",
            dir.display()
        )));
    }
    ensure_target(dir)?;
    let compiled = compile(dir)?;
    // From target/wasm32-wasip1/wasmpi/x.wasm, which is cargo's, to target/wasmpi/x.wasm.
    let (target, name) =
        (compiled.ancestors().nth(3).unwrap_or(dir), compiled.file_name().unwrap_or_default());
    let stamped = target.join("wasmpi").join(name);
    let is_current =
        |module: &Module| fs::read(&compiled).is_ok_and(|wasm| module.wasm().starts_with(&wasm));
    if let Some(module) = Module::load(&stamped).ok().filter(is_current) {
        return Ok((stamped, module));
    }
    let module = Module::from_bytes(Module::load(&compiled)?.stamped())?;
    replace(&stamped, module.wasm())?;
    Ok((stamped, module))
}

fn ensure_target(dir: &Path) -> Result<()> {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let library = Command::new(rustc)
        .args(["--print", "target-libdir", "--target", TARGET])
        .current_dir(dir)
        .output();
    let library = library.map_err(|error| no_rust("rustc", &error))?;
    if Path::new(String::from_utf8_lossy(&library.stdout).trim()).is_dir() {
        return Ok(());
    }
    let mut rustup = Command::new("rustup");
    match rustup.args(["target", "add", TARGET]).current_dir(dir).stdout(io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        _ => Err(Error::bad_input(format_args!(
            "Rust has no {TARGET} target here, and `rustup target add {TARGET}` failed: add it, or \
             build on another machine and copy the .wasm"
        ))),
    }
}

fn no_rust(program: &str, error: &io::Error) -> Error {
    Error::bad_input(format_args!(
        "cannot run {program} ({error}): install Rust, or build on another machine and copy the .wasm"
    ))
}

fn compile(dir: &Path) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        filenames: Vec<PathBuf>,
    }

    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo
        .args(["rustc", "--lib", "--crate-type=cdylib", "--profile=wasmpi", "--target", TARGET])
        .args(PROFILE.map(|setting| format!("--config=profile.wasmpi.{setting}")))
        .arg(format!("--config=target.{TARGET}.rustflags=['{SIMD}']"))
        .arg("--message-format=json-render-diagnostics")
        .args((!io::stderr().is_terminal()).then_some("--quiet"))
        .current_dir(dir)
        .stdin(Stdio::null())
        .stderr(Stdio::inherit());
    // Either variable would replace the flags above. A CPU named in one is the host's.
    for (variable, separator) in [("RUSTFLAGS", " "), ("CARGO_ENCODED_RUSTFLAGS", "\x1f")] {
        if let Ok(flags) = env::var(variable) {
            cargo.env(variable, for_wasm(&flags, separator));
        }
    }
    let output = cargo.output().map_err(|error| no_rust("cargo", &error))?;
    let messages = output.stdout.split(|byte| *byte == b'\n');
    let artifacts = messages.filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let mut modules = artifacts.flat_map(|artifact| artifact.filenames);
    let module = modules.rfind(|file| file.extension().is_some_and(|end| end == "wasm"));
    module.filter(|_| output.status.success()).ok_or_else(|| {
        Error::bad_input(format_args!(
            "cargo could not build the library of {}; see above",
            dir.display()
        ))
    })
}

fn for_wasm(flags: &str, separator: &str) -> OsString {
    let joined = flags.replace(&format!("-C{separator}"), "-C");
    let kept = joined
        .split(separator)
        .filter(|flag| !flag.is_empty() && !flag.starts_with("-Ctarget-cpu"));
    [SIMD].into_iter().chain(kept).collect::<Vec<_>>().join(separator).into()
}

/// In one step, so that a running pool never reads half a module.
fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return fs::write(path, bytes);
        }
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let ordinary = fs::Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(ordinary).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write()
        .map_err(|error| Error::bad_input(format_args!("cannot write {}: {error}", path.display())))
}
