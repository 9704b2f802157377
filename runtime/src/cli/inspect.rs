//! `wasmpi inspect`.

use std::path::PathBuf;

use serde_json::json;

use super::terminal::{print, print_json};
use super::{Failure, build};
use crate::limits;
use crate::value::Schema;

/// Shows a module's tasks, signatures, documentation, digest and imports
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmpi inspect examples/ising")]
pub(super) struct Inspect {
    /// A .wasm file, or a crate's folder
    module: PathBuf,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let module = build::open(&self.module)?;
        let digest = format!("sha256:{}", module.digest());
        if self.json {
            let tasks: Vec<_> = module.tasks().iter().map(|task| describe(task)).collect();
            let (bytes, imports) = (module.wasm().len(), module.imports());
            return Ok(print_json(
                &json!({"digest": digest, "bytes": bytes, "tasks": tasks, "imports": imports}),
            )?);
        }
        for task in module.tasks() {
            print(task)?;
            for line in task.signature().doc.lines().take(1) {
                print(format_args!("    {line}"))?;
            }
            for definition in task.definitions() {
                print(format_args!("    {definition}"))?;
            }
        }
        print(format_args!("\ndigest   {digest}\nsize     {}", limits::size(module.wasm().len())))?;
        Ok(print(format_args!("imports  {}", module.imports().join("\n         ")))?)
    }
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
