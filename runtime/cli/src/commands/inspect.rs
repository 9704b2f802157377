//! `wasmpi inspect`.

use std::path::PathBuf;

use serde_json::json;
use wasmpi_core::module::Package;
use wasmpi_core::module::bundle::{Defaults, Manifest};
use wasmpi_core::task::options::{DATA_FOLDER, Options};
use wasmpi_core::text::shell::shell_words;
use wasmpi_core::text::units;
use wasmpi_core::value::Schema;

use super::build;
use crate::flags::flag;
use crate::terminal::{print, print_json};
use crate::{Failure, spelling};

/// Shows a module's tasks, signatures, documentation, digest, data and what it asks of the host
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmpi inspect examples/ising")]
pub(crate) struct Inspect {
    /// A .wasm file, a bundle, or a crate's folder
    module: PathBuf,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let package = build::package(&self.module, build::Kind::Tasks)?;
        let digest = format!("sha256:{}", package.digest);
        if self.json {
            let tasks: Vec<_> = package.own_tasks().map(|task| describe(task)).collect();
            let bundle =
                package.manifest.as_ref().map(|manifest| describe_bundle(manifest, &package));
            return Ok(print_json(&json!({
                "digest": digest,
                "bytes": package.file.len(),
                "tasks": tasks,
                "imports": package.imports,
                "init": package.has_init,
                "command": package.is_command,
                "bundle": bundle,
            }))?);
        }
        for task in &package.tasks {
            print(task)?;
            for line in task.signature().doc.lines().take(1) {
                print(format_args!("    {line}"))?;
            }
            for definition in task.definitions() {
                print(format_args!("    {definition}"))?;
            }
        }
        print(format_args!("\ndigest   {digest}\nsize     {}", units::size(package.file.len())))?;
        let (defaults, requests) =
            package.manifest.as_ref().map(|all| (defaults(all), requests(all))).unzip();
        let flags =
            |words: Option<Vec<String>>| words.map(|words| shell_words(&words)).unwrap_or_default();
        let data = files(&package)
            .map(|(path, bytes)| format!("{DATA_FOLDER}/{path}  {}", units::size(bytes)));
        let starts =
            [(package.has_init, "#[init], once"), (package.is_command, "as a plain command")];
        let starts = starts.into_iter().filter_map(|(is_so, how)| is_so.then_some(how));
        for (label, text) in [
            ("runs", starts.collect::<Vec<_>>().join("\n")),
            ("defaults", flags(defaults)),
            ("asks for", flags(requests)),
            ("data", data.collect::<Vec<_>>().join("\n")),
            ("imports", package.imports.join("\n")),
        ] {
            if !text.is_empty() {
                print(format_args!("{label:<9}{}", text.replace('\n', "\n         ")))?;
            }
        }
        Ok(())
    }
}

fn files(package: &Package) -> impl Iterator<Item = (&String, usize)> {
    package.data.iter().filter_map(|(path, contents)| Some((path, contents.as_ref()?.len())))
}

/// A bundle's defaults, as the flags that would give them.
fn defaults(manifest: &Manifest) -> Vec<String> {
    let Defaults { ranks, timeout, retries, seed } = manifest.defaults;
    let timeout = timeout.map(humantime::format_duration);
    [
        flag("--ranks", ranks),
        flag("--timeout", timeout),
        flag("--retries", retries),
        flag("--seed", seed),
    ]
    .concat()
}

fn requests(manifest: &Manifest) -> Vec<String> {
    manifest.requests.unmet_by(&Options::default()).iter().flat_map(spelling::words).collect()
}

fn describe(task: &Schema) -> serde_json::Value {
    let params = task
        .params()
        .iter()
        .map(|param| json!({"name": param.name, "type": task.spell_ref(param.ty)}));
    json!({
        "name": task.name(),
        "doc": task.signature().doc,
        "signature": task.to_string(),
        "params": params.collect::<Vec<_>>(),
        "result": task.spell_ref(task.signature().result),
        "types": task.definitions(),
    })
}

/// A bundle as JSON. Its options are as the manifest has them, but with the time in seconds.
fn describe_bundle(manifest: &Manifest, package: &Package) -> serde_json::Value {
    let mut bundle = json!(manifest);
    bundle["defaults"]["timeout"] =
        json!(manifest.defaults.timeout.map(|limit| limit.as_secs_f64()));
    bundle["data"] =
        files(package).map(|(path, bytes)| json!({"path": path, "bytes": bytes})).collect();
    bundle
}
