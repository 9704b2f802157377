//! What a detached sweep is: the words of its `map`, and its copies of the files that they name.
//!
//! Flags keep their meaning in every later release, so the words are all the options that need storing.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{ArgMatches, Args, FromArgMatches};
use serde::{Deserialize, Serialize};
use wasmpi_core::cluster::{JobConfig, PoolConfig};
use wasmpi_core::driver::{Pool, PreparedTask};
use wasmpi_core::error::{Error, Result, bad_input};
use wasmpi_core::module::{LoadedModule, Package};

use super::folder::Folder;
use crate::argument::Copies;
use crate::commands::map::{Map, OpenSweep};

/// The flags that say what the rows are, besides the files.
const ROW_FLAGS: [&str; 8] = ["task", "range", "grid", "set", "comment", "glob", "stdin", "stdout"];

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Definition {
    /// The words after `wasmpi map`, without those of a plain command.
    pub(super) words: Vec<String>,
    pub(super) command: Option<Vec<String>>,
    /// The module first.
    pub(super) files: Vec<StoredFile>,
    /// The folder that paths among the words are relative to, and the pool's.
    pub(super) cwd: PathBuf,
    pub(super) pool_cwd: PathBuf,
    /// The file that the last job writes, relative to the sweep's folder.
    pub(super) output: Option<PathBuf>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct StoredFile {
    /// Its name among the words.
    pub(super) named: PathBuf,
    /// Its path under `files`, which starts with a digest of its contents.
    pub(super) copy: PathBuf,
    pub(super) is_essential: bool,
}

/// A definition as flags that name the folder's copies, with its module.
pub(super) struct Loaded {
    pub(super) map: Map,
    pub(super) package: Package,
    command: Option<Vec<String>>,
    pool_cwd: PathBuf,
}

/// A sweep on a pool that only looks into its cache.
pub(super) struct Lookup {
    pub(super) map: Map,
    pub(super) sweep: OpenSweep,
    pub(super) pool: Arc<Pool>,
    pub(super) task: PreparedTask,
    pub(super) module: LoadedModule,
}

fn parser() -> clap::Command {
    Map::augment_args(clap::Command::new("wasmpi map")).no_binary_name(true)
}

fn matches(words: &[String]) -> Result<ArgMatches> {
    parser().try_get_matches_from(words).map_err(|error| unknown_words(&error))
}

fn values_of(matches: &ArgMatches, flag: &str) -> Vec<OsString> {
    matches.get_raw(flag).into_iter().flatten().map(OsString::from).collect()
}

fn unknown_words(error: &clap::Error) -> Error {
    let version = env!("CARGO_PKG_VERSION");
    let why = error.to_string();
    let why = why.lines().next().unwrap_or_default();
    bad_input(format_args!(
        "the folder's machine has wasmpi {version}, which does not know the sweep's flags ({why}): install a later one"
    ))
}

pub(super) fn parse(words: &[String]) -> Result<Map> {
    Map::from_arg_matches(&matches(words)?).map_err(|error| unknown_words(&error))
}

impl Definition {
    /// Whether another has the same module and the same rows, whatever its other options.
    pub(super) fn is_same_sweep(&self, other: &Self) -> Result<bool> {
        let essence = |definition: &Self| {
            let matches = matches(&definition.words)?;
            let rows = ROW_FLAGS.map(|flag| values_of(&matches, flag));
            let files = definition.files.iter().filter(|file| file.is_essential);
            let digests: Vec<_> = files.map(|file| file.copy.parent().map(PathBuf::from)).collect();
            Ok::<_, Error>((rows, digests, definition.command.clone()))
        };
        Ok(essence(self)? == essence(other)?)
    }

    /// Whether another gives each flag the same values, however it has ordered and joined its words.
    pub(super) fn has_same_options(&self, other: &Self) -> Result<bool> {
        let (ours, theirs) = (matches(&self.words)?, matches(&other.words)?);
        // They are in one folder, however each has named it.
        let is_same =
            |flag: &str| flag == "detach" || values_of(&ours, flag) == values_of(&theirs, flag);
        Ok(self.cwd == other.cwd
            && parser().get_arguments().all(|flag| is_same(flag.get_id().as_str())))
    }

    /// The options of the pool that would queue its jobs.
    pub(super) fn queue_config(&self) -> Result<PoolConfig> {
        Ok(PoolConfig { cwd: Some(self.pool_cwd.clone()), ..parse(&self.words)?.pool.config() })
    }

    /// Reads the module, and makes the sweep's current folder this process's.
    pub(super) fn load(&self, folder: &Folder) -> Result<Loaded> {
        // Results can be read where that folder is not, as in a copy of the sweep.
        let _ = std::env::set_current_dir(&self.cwd);
        let mut map = parse(&self.words)?;
        let copies =
            self.files.iter().map(|file| (file.named.clone(), folder.files().join(&file.copy)));
        map.copies = Copies(copies.collect());
        map.call.relocate(&map.copies, &self.cwd, folder.cache());
        let package = Package::load(map.copies.path(&map.module))?;
        Ok(Loaded { map, package, command: self.command.clone(), pool_cwd: self.pool_cwd.clone() })
    }
}

impl Loaded {
    /// Opens the rows, for an output of this name.
    pub(super) fn open(&self, output: &Path) -> Result<OpenSweep> {
        self.map.open(&self.package, self.command.as_deref(), output)
    }

    /// The options of the pool inside one of its jobs.
    pub(super) fn pool_config(&self) -> PoolConfig {
        PoolConfig {
            cwd: Some(self.pool_cwd.clone()),
            jobs: JobConfig::default(),
            ..self.map.pool.config()
        }
    }

    /// Prepares to look its rows up, which refuses whatever would fail them all.
    pub(super) fn for_lookup(self, output: &Path) -> Result<Lookup> {
        let sweep = self.open(output)?;
        let config = PoolConfig { is_for_cache_alone: true, ..self.pool_config() };
        let pool = Arc::new(futures::executor::block_on(Pool::start(config)?.ready())?);
        let Self { map, package, .. } = self;
        let module = LoadedModule::for_cache_alone(package);
        let task = map.prepare(&pool, &module, &sweep)?;
        Ok(Lookup { map, sweep, pool, task, module })
    }
}
