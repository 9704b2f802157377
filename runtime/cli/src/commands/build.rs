//! `wasmpi build`: a crate, or a folder of C or C++, to a module that carries its signatures.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use memchr::memmem;
use serde::Deserialize;
use wasmpi_core::error::{Error, Result, bad_input};
use wasmpi_core::module::{self, LoadedModule, Package};
use wasmpi_core::sandbox::{INTRINSICS_SECTION, list_intrinsics};

use crate::files::{self, replace};
use crate::{Failure, c, fast_numerics, terminal};

pub(crate) const TARGET: &str = "wasm32-wasip1";
/// The settings of the cargo profile that modules are built with. One of our own leaves the crate's
/// release builds alone. Stripping only debug information keeps the names for backtraces.
const PROFILE: [&str; 4] =
    ["inherits='release'", "lto=true", "codegen-units=1", "strip='debuginfo'"];
/// The profile's settings under `--debug`. Only line tables are kept, since other debug information
/// is not used, and would make the module many times larger.
const DEBUG_PROFILE: [&str; 4] =
    ["inherits='dev'", "opt-level=0", "debug='line-tables-only'", "strip='none'"];
/// The flags for rustc. Cranelift does not unroll vector loops, as LLVM expects of a wasm engine,
/// and has too few registers for the counters that LLVM's strength reduction adds. Neither flag for
/// that changes a result.
const FLAGS: [&str; 3] = [
    "-Ctarget-feature=+simd128",
    "-Cllvm-args=-force-vector-interleave=4",
    "-Cllvm-args=-disable-lsr",
];

/// Compiles a crate, or a folder of C or C++, to a module, optimised and with SIMD, and prints its path
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmpi build examples/calc -o calc.wasm")]
pub(crate) struct Build {
    /// The folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where to write the module [default: target/wasmpi/NAME.wasm]
    #[arg(short, long, value_name = "FILE", value_parser = files::named())]
    output: Option<PathBuf>,
    /// Do not optimise or inline, so that a backtrace shows every function and its line, and check for overflow
    #[arg(long)]
    debug: bool,
}

impl Build {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let (built, package) = build(&self.dir, Kind::Tasks, self.debug)?;
        if let Some(output) = &self.output {
            replace(output, &package.file)?;
        }
        Ok(files::announce(&self.output.unwrap_or(built))?)
    }
}

/// Which to build of a crate that has both a library and a `main`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Tasks,
    Command,
}

/// Loads a `.wasm` or a bundle, or builds a folder.
pub(crate) fn package(path: &Path, kind: Kind) -> Result<Package> {
    if path.is_dir() {
        build(path, kind, false).map(|(_, package)| package)
    } else {
        Package::load(path)
    }
}

/// Runs a package's `#[init]`, if it has one.
pub(crate) fn initialise(package: Package, path: &Path) -> Result<LoadedModule> {
    let module = LoadedModule::new(package).map_err(|why| module::refuse(path, why))?;
    module.init_output().lines().for_each(|line| terminal::note(format_args!("[init] {line}")));
    Ok(module)
}

fn build(dir: &Path, kind: Kind, debug: bool) -> Result<(PathBuf, Package)> {
    match (dir.join("Cargo.toml").is_file(), c::sources_in(dir).is_empty()) {
        (true, _) => build_crate(dir, kind, debug),
        (false, false) => build_c(dir, debug),
        (false, true) => Err(bad_input(format_args!(
            "{} has no Cargo.toml, and no C or C++: name a crate's folder, or one of sources",
            dir.display()
        ))),
    }
}

fn build_c(dir: &Path, debug: bool) -> Result<(PathBuf, Package)> {
    let check = |wasm: Vec<u8>| Package::check(wasm.into()).map_err(|why| module::refuse(dir, why));
    let package = check(check(c::build_folder(dir, debug)?)?.stamped())?;
    let whole = dir.canonicalize().unwrap_or_else(|_| dir.into());
    let mut name = whole.file_name().unwrap_or("module".as_ref()).to_owned();
    name.push(".wasm");
    let path = whole.join("target").join(profile(debug).0).join(name);
    replace(&path, &package.file)?;
    Ok((path, package))
}

fn build_crate(dir: &Path, kind: Kind, debug: bool) -> Result<(PathBuf, Package)> {
    ensure_target(dir)?;
    let has = |file| dir.join("src").join(file).is_file();
    let is_command = has("main.rs") && (kind == Kind::Command || !has("lib.rs"));
    let setting = fast_numerics::setting_of(dir)?;
    let is_fast = setting == Some(true);
    let Compiled { module: compiled, package_ids } = compile(dir, is_command, debug, is_fast)?;
    // From target/wasm32-wasip1/wasmpi/x.wasm, which is cargo's, to target/wasmpi/x.wasm.
    let target = compiled.ancestors().nth(3).unwrap_or(dir);
    let name = compiled.file_name().unwrap_or_default();
    let stamped = target.join(profile(debug).0).join(name);
    let is_current = |package: &Package| {
        let added = fs::read(&compiled).ok().and_then(|wasm| package.file.strip_prefix(&*wasm));
        added.is_some_and(|added| {
            memmem::find(added, INTRINSICS_SECTION.as_bytes()).is_some() == is_fast
        })
    };
    if let Some(package) = Package::load(&stamped).ok().filter(is_current) {
        return Ok((stamped, package));
    }
    let mut wasm = Package::load(&compiled)?.stamped();
    match setting {
        Some(true) => list_intrinsics(&mut wasm),
        Some(false) => {}
        None => fast_numerics::suggest(&wasm, &package_ids),
    }
    let package = Package::check(wasm.into()).map_err(bad_input)?;
    replace(&stamped, &package.file)?;
    Ok((stamped, package))
}

fn profile(debug: bool) -> (&'static str, &'static [&'static str]) {
    if debug { ("wasmpi-debug", &DEBUG_PROFILE) } else { ("wasmpi", &PROFILE) }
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
        _ => Err(bad_input(format_args!(
            "Rust has no {TARGET} target here, and `rustup target add {TARGET}` failed: add it, or \
             build on another machine and copy the .wasm"
        ))),
    }
}

pub(crate) fn no_rust(program: &str, error: &io::Error) -> Error {
    bad_input(format_args!(
        "cannot run {program} ({error}): install Rust, or build on another machine and copy the .wasm"
    ))
}

pub(crate) fn cargo(dir: &Path) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(dir).stdin(Stdio::null());
    cargo
}

/// What cargo has made.
struct Compiled {
    module: PathBuf,
    /// Those of all packages that went into it.
    package_ids: Vec<String>,
}

fn compile(dir: &Path, is_command: bool, debug: bool, has_fast_numerics: bool) -> Result<Compiled> {
    #[derive(Deserialize)]
    struct Artifact {
        package_id: String,
        filenames: Vec<PathBuf>,
    }

    let (profile, settings) = profile(debug);
    let mut cargo = cargo(dir);
    let mut flags = Vec::from(FLAGS.map(String::from));
    if has_fast_numerics {
        flags.push(fast_numerics::prepare(&mut cargo)?);
    }
    cargo
        .args(if is_command {
            &["rustc", "--bins"][..]
        } else {
            &["rustc", "--lib", "--crate-type=cdylib"]
        })
        .args(["--profile", profile, "--target", TARGET])
        .args(settings.iter().map(|setting| format!("--config=profile.{profile}.{setting}")))
        .arg(format!("--config=target.{TARGET}.rustflags={flags:?}"))
        .arg("--message-format=json-render-diagnostics")
        .args((!io::stderr().is_terminal()).then_some("--quiet"))
        .stderr(Stdio::inherit());
    // Either variable would replace the flags above. A CPU named in one is the host's.
    for (variable, separator) in [("RUSTFLAGS", " "), ("CARGO_ENCODED_RUSTFLAGS", "\x1f")] {
        if let Ok(users) = env::var(variable) {
            cargo.env(variable, for_wasm(&flags, &users, separator));
        }
    }
    let output = cargo.output().map_err(|error| no_rust("cargo", &error))?;
    let messages = output.stdout.split(|byte| *byte == b'\n');
    let artifacts = messages.filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let (package_ids, files): (_, Vec<_>) =
        artifacts.map(|artifact| (artifact.package_id, artifact.filenames)).unzip();
    let module =
        files.into_iter().flatten().rfind(|file| file.extension().is_some_and(|end| end == "wasm"));
    module.filter(|_| output.status.success()).map(|module| Compiled { module, package_ids }).ok_or_else(|| {
        bad_input(format_args!("cargo could not build {} for {TARGET}; see above. If a dependency failed, it may need sockets, \
 threads or a C library, which that target lacks: turn off its default features, or use another", dir.display()))
    })
}

fn for_wasm(ours: &[String], users: &str, separator: &str) -> OsString {
    let joined = users.replace(&format!("-C{separator}"), "-C");
    let kept = joined
        .split(separator)
        .filter(|flag| !flag.is_empty() && !flag.starts_with("-Ctarget-cpu"));
    ours.iter().map(String::as_str).chain(kept).collect::<Vec<_>>().join(separator).into()
}
