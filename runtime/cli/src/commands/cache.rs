//! `wasmpi cache`.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::json;
use wasmpi_core::cache::{self, Label};
use wasmpi_core::error::Result;
use wasmpi_core::text::units;

use super::build;
use crate::Failure;
use crate::terminal::{note, print, print_json};

/// The last second that RFC 3339 can spell.
const LATEST: u64 = 253_402_300_799;

/// Lists or prunes a folder of results that --cache has filled
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  wasmpi cache list results\n  wasmpi cache prune results --older-than 30d"
)]
pub(crate) struct Cache {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Counts the results of each task of each module
    #[command(after_help = "Example:\n  wasmpi cache list results")]
    List {
        /// The cache
        dir: PathBuf,
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Removes the results that match every flag, and merges the rest into one file
    ///
    /// Without flags it removes only what is damaged or stored twice.
    #[command(after_help = "Example:\n  wasmpi cache prune results --except decay.bundle")]
    Prune(Prune),
}

#[derive(clap::Args)]
struct Prune {
    /// The cache
    dir: PathBuf,
    /// Results stored longer ago than this, such as 30d
    #[arg(long, value_name = "TIME", value_parser = age)]
    older_than: Option<Duration>,
    /// Results of the task with this name
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// Results of this module or bundle, or of this digest from `list`
    #[arg(long, value_name = "MODULE")]
    module: Option<PathBuf>,
    /// Results of any module but this one; may be repeated
    #[arg(long, value_name = "MODULE")]
    except: Vec<PathBuf>,
    /// Every result
    #[arg(long, conflicts_with_all = ["older_than", "task", "module", "except"])]
    all: bool,
}

impl Cache {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        match self.action {
            Action::List { dir, json } => list(&dir, json),
            Action::Prune(prune) => prune.execute(),
        }
    }
}

fn list(dir: &Path, json: bool) -> Result<(), Failure> {
    let listing = cache::list(dir).map_err(|error| cache::failure(dir, &error))?;
    let date = |seconds: u64| {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.min(LATEST));
        humantime::format_rfc3339_seconds(time).to_string()
    };
    let results: u64 = listing.groups.values().map(|group| group.results).sum();
    if json {
        let tasks = listing.groups.iter().map(|((module, task), group)| {
            json!({
                "module": hex::encode(module),
                "task": task,
                "results": group.results,
                "bytes": group.bytes,
                "newest": date(group.newest),
            })
        });
        let tasks: Vec<_> = tasks.collect();
        let whole = json!({"results": results, "files": listing.files, "bytes": listing.bytes, "tasks": tasks});
        return Ok(print_json(&whole)?);
    }
    print(format_args!(
        "{:<16}  {:>10}  {:>10}  {:<20}  task",
        "module", "results", "values", "newest"
    ))?;
    for ((module, task), group) in &listing.groups {
        let module = hex::encode(module);
        let size = units::size(group.bytes as usize);
        let newest = date(group.newest);
        print(format_args!("{module}  {:>10}  {size:>10}  {newest}  {task}", group.results))?;
    }
    let files = listing.files;
    let size = units::size(listing.bytes as usize);
    Ok(print(format_args!("{results} results in {files} file(s), {size}"))?)
}

impl Prune {
    fn execute(self) -> Result<(), Failure> {
        let module = self.module.as_deref().map(short_digest).transpose()?;
        let spared =
            self.except.iter().map(|path| short_digest(path)).collect::<Result<Vec<_>>>()?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let is_unwanted = |label: &Label| {
            let age = now.saturating_sub(Duration::from_secs(label.written));
            let tests = [
                self.older_than.map(|limit| age > limit),
                self.task.as_ref().map(|task| *task == label.task),
                module.map(|module| module == label.module),
                (!spared.is_empty()).then(|| !spared.contains(&label.module)),
            ];
            tests.into_iter().flatten().reduce(|a, b| a && b).unwrap_or(self.all)
        };
        let pruned = cache::prune(&self.dir, is_unwanted)
            .map_err(|error| cache::failure(&self.dir, &error))?;
        if pruned.in_use > 0 {
            note(format_args!(
                "note: {} file(s) were left as they are: a run has written to them within an hour \
                 and may still be going, or they are not yours, or not readable as a cache",
                pruned.in_use
            ));
        }
        Ok(print(format_args!("{} results removed, {} kept", pruned.removed, pruned.kept))?)
    }
}

fn short_digest(module: &Path) -> Result<[u8; 8]> {
    match cache::digest_named(module).as_deref().and_then(<[u8]>::first_chunk) {
        Some(start) => Ok(*start),
        None => Ok(Label::now(build::package(module, build::Kind::Tasks)?.digest, "").module),
    }
}

/// Parses `--older-than`. It refuses a bare number, which may be meant as days, and as seconds
/// would remove everything.
fn age(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<f64>() {
        Ok(_) => Err("write its unit, as in 30d or 12h".into()),
        Err(_) if units::has_unit(text, "m") => {
            Err("`m` could be minutes or months: write `min` or `months`".into())
        }
        Err(_) => units::parse_duration(text),
    }
}
