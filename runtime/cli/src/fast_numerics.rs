//! A crate's setting `fast-numerics`, by which the host does the matrix products of its dependencies.
//!
//! This command is then cargo's wrapper of rustc, and compiles a substitute of ours in place of a crate
//! that it knows. Cargo sees the same packages as ever, so the lock file and other builds are untouched.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use memchr::memmem;
use serde_json::Value;
use wasmpi_core::error::{Result, bad_input, cannot_start};
use wasmpi_core::task::Digest;

use crate::Failure;
use crate::commands::build::{TARGET, cargo, no_rust};
use crate::terminal::note;

const SETTING: &str = "fast-numerics";
/// The variable that makes this command a wrapper. It names the user's own wrapper, or is empty.
const NEXT_WRAPPER: &str = "WASMPI_NEXT_RUSTC_WRAPPER";
const HOST: &str = include_str!("../substitutes/host.rs");

struct Substitute {
    name: &'static str,
    /// The releases whose interface it has been compared with.
    versions: &'static [&'static str],
    /// A feature of theirs that it lacks.
    lacks: Option<&'static str>,
    /// Part of a function's name in a module that uses the real crate.
    sign: &'static str,
    source: &'static str,
}

const SUBSTITUTES: [Substitute; 2] = [
    Substitute {
        name: "matrixmultiply",
        versions: &["0.3.8", "0.3.9", "0.3.10", "0.3.11"],
        lacks: None,
        sign: "14matrixmultiply",
        source: include_str!("../substitutes/matrixmultiply.rs"),
    },
    Substitute {
        name: "gemm",
        versions: &["0.19.0"],
        lacks: Some(r#"feature="f16""#),
        sign: "11gemm_common",
        source: include_str!("../substitutes/gemm.rs"),
    },
];

/// The setting of the crate in a folder, if it has one.
pub(crate) fn setting_of(dir: &Path) -> Result<Option<bool>> {
    let manifest = dir.join("Cargo.toml");
    if !fs::read_to_string(&manifest).is_ok_and(|text| text.contains("metadata")) {
        return Ok(None);
    }
    let described = cargo(dir)
        .args(["metadata", "--no-deps", "--format-version=1"])
        .stderr(Stdio::null())
        .output();
    // If the manifest is wrong, the build will say how.
    let described: Value =
        serde_json::from_slice(&described.map_err(|error| no_rust("cargo", &error))?.stdout)
            .unwrap_or_default();
    let is_own = |package: &&Value| {
        package["manifest_path"]
            .as_str()
            .is_some_and(|path| Path::new(path).canonicalize().ok() == manifest.canonicalize().ok())
    };
    let own = described["packages"].as_array().into_iter().flatten().find(is_own);
    let refuse = |what: &str| {
        bad_input(format_args!(
            "{}: {what}: write `{SETTING} = true` under [package.metadata.wasmpi]",
            manifest.display()
        ))
    };
    if !described["metadata"]["wasmpi"].is_null() {
        return Err(refuse("a workspace has no settings of wasmpi's"));
    }
    match own.map_or(&Value::Null, |package| &package["metadata"]["wasmpi"]) {
        Value::Null => Ok(None),
        Value::Object(settings) => settings.iter().try_fold(None, |_, (name, value)| {
            let is_on = value.as_bool().filter(|_| name == SETTING);
            is_on.map(Some).ok_or_else(|| refuse(&format!("`{name} = {value}` is no setting")))
        }),
        other => Err(refuse(&format!("`wasmpi = {other}` is no setting"))),
    }
}

/// Has a build use the substitutes, and gives a flag for rustc by which cargo tells it from other builds.
pub(crate) fn prepare(cargo: &mut Command) -> Result<String> {
    cargo.env(NEXT_WRAPPER, env::var_os("RUSTC_WRAPPER").unwrap_or_default());
    cargo.env("RUSTC_WRAPPER", env::current_exe().map_err(cannot_start)?);
    let of_each = SUBSTITUTES
        .iter()
        .flat_map(|substitute| substitute.versions.iter().chain([&substitute.source]));
    let parts: Vec<_> = of_each.chain([&HOST]).map(|text| text.as_bytes()).collect();
    Ok(format!("--cfg=wasmpi_substitutes_{:.16}", Digest::of(&parts).to_string()))
}

/// Tells of the setting, if a module that was built without it from these packages would gain.
pub(crate) fn suggest(wasm: &[u8], package_ids: &[String]) {
    let has = |text: &str| memmem::find(wasm, text.as_bytes()).is_some();
    let would_be_replaced = |Substitute { name, versions, sign, .. }: &Substitute| {
        let is_known = |id: &String| {
            versions.iter().any(|version| id.ends_with(&format!("#{name}@{version}")))
        };
        package_ids.iter().any(is_known) && has(sign)
    };
    // A name has its length before it.
    if SUBSTITUTES.iter().any(would_be_replaced) || has("\x03fma") || has("\x04fmaf") {
        note(format_args!(
            "note: this crate's matrix products or `mul_add` would be several times as fast with `{SETTING} = true` under [package.metadata.wasmpi] in its Cargo.toml. That changes the last bits of products, and `false` ends this note"
        ));
    }
}

/// Works as a wrapper of rustc, if cargo has started this process as one.
pub(crate) fn run_if_asked(words: &[OsString]) -> Option<Result<(), Failure>> {
    let next = env::var_os(NEXT_WRAPPER)?;
    let [_, rustc, arguments @ ..] = words else { return None };
    let is_rustc = |word: &OsString| {
        env::var_os("RUSTC").as_ref() == Some(word)
            || Path::new(word).file_name().is_some_and(|name| name == "rustc")
    };
    // A build script that runs wasmpi has the variable too. A workspace's own wrapper comes before rustc.
    words[1..].iter().take(2).find(|word| is_rustc(word))?;
    let failed = |error: io::Error| Failure::from(no_rust("rustc", &error));
    Some(match SUBSTITUTES.iter().find(|substitute| substitute.fits(arguments)) {
        Some(substitute) => {
            substitute.compile(rustc, arguments).map_err(failed).and_then(Failure::unless_zero)
        }
        None if next.is_empty() => Err(failed(Command::new(rustc).args(arguments).exec())),
        None => Err(failed(Command::new(next).arg(rustc).args(arguments).exec())),
    })
}

impl Substitute {
    /// Whether rustc is to compile the crate for a module, as it was published and not as a fork.
    fn fits(&self, arguments: &[OsString]) -> bool {
        let variable = |name| env::var(name).unwrap_or_default();
        let has = |word: &str| arguments.iter().any(|argument| argument == word);
        variable("CARGO_PKG_NAME") == self.name
            && self.versions.contains(&&*variable("CARGO_PKG_VERSION"))
            && variable("CARGO_CRATE_NAME") == self.name
            && has(TARGET)
            && !self.lacks.is_some_and(has)
            // Cargo gives this for whatever is not a path of the user's, and a registry's crates have that.
            && has("--cap-lints")
            && Path::new(&variable("CARGO_MANIFEST_DIR")).join("Cargo.toml.orig").exists()
            // A build script may ask rustc what it can do.
            && arguments.iter().any(is_crate_root)
    }

    /// It is given on standard input, so that cargo has no file to watch.
    fn compile(&self, rustc: &OsString, arguments: &[OsString]) -> io::Result<u8> {
        let mut command = Command::new(rustc);
        command.args(arguments.iter().filter(|argument| !is_crate_root(argument))).arg("-");
        let mut child = command.stdin(Stdio::piped()).spawn()?;
        child.stdin.take().map_or(Ok(()), |mut stdin| write!(stdin, "{}\n{HOST}", self.source))?;
        Ok((!child.wait()?.success()).into())
    }
}

fn is_crate_root(argument: &OsString) -> bool {
    Path::new(argument).ends_with("src/lib.rs")
}
