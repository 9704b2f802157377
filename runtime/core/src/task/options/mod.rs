//! A task's options.

mod grants;
mod old_module;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::console::Console;
use super::{Digest, Output, limits};
use crate::text::units;

pub use grants::DATA_FOLDER;
pub use grants::DirGrant;
pub use grants::Grants;
pub(crate) use old_module::Identity;
pub use old_module::OldModule;

const RETRIES: u32 = 2;

/// Which GPUs each rank of a task sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GpuAffinity {
    /// Its own consecutive share of the task's GPUs on its node. Ranks share if there are too few.
    #[default]
    PerTask,
    /// All of the task's GPUs on its node.
    On,
    /// All of the pool's GPUs on its node. None is reserved.
    Off,
}

/// Writes it as `--gpu-affinity` spells it. Bundles and cache keys hold these words.
impl fmt::Display for GpuAffinity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::PerTask => "per-task",
            Self::On => "on",
            Self::Off => "off",
        })
    }
}

/// What is given a call's output as it comes. It runs on the driver's thread, so it must not wait.
pub type OutputListener = Arc<dyn Fn(&Output) + Send + Sync>;

/// The options of a call. Where one is `None`, a bundle's default or the usual one applies.
#[derive(Clone, Default)]
pub struct Options {
    /// How many ranks run it.
    pub ranks: Option<u32>,
    /// The pool's default for `ranks`, which a bundle's default replaces.
    pub cores_per_worker: Option<u32>,
    /// How many GPUs it takes, over all its ranks.
    pub gpus: u32,
    /// Which GPUs each of its ranks sees.
    pub affinity: Option<GpuAffinity>,
    /// How often it runs again after a loss that is charged to it.
    pub retries: Option<u32>,
    /// The folder of its result cache.
    pub cache: Option<PathBuf>,
    /// The modules whose results in that cache stand for its own, in order of preference.
    pub reuse: Vec<Arc<OldModule>>,
    /// The digests of the plug-ins that `sandbox` grants.
    pub plugin_digests: Vec<Digest>,
    /// Where its streamed output goes. Without one, its handle keeps that until it is taken.
    pub output_listener: Option<OutputListener>,
    /// The other end of [`Streams::Console`].
    pub console: Option<Console>,
    /// The digests of files that a command reads, for its cache's key.
    pub input_digests: Vec<Digest>,
    /// The options that travel to its ranks.
    pub sandbox: Arc<SandboxOptions>,
}

/// The options of a task that its ranks enforce.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SandboxOptions {
    /// The time limit, counted from the guest's start.
    pub timeout: Option<Duration>,
    /// The memory cap in bytes.
    pub memory: Option<u64>,
    /// What its random numbers follow from.
    pub seed: Option<u64>,
    /// How long after one checkpoint the next is due, if not the usual time.
    pub checkpoint_every: Option<Duration>,
    /// True if a result that holds NaN is a failure.
    pub fails_on_nan: bool,
    /// True if its guests' stacks are sampled.
    pub is_profiled: bool,
    /// What it may reach.
    pub grants: Grants,
    /// True if someone is showing its output, and wants it while it runs.
    pub streams_output: bool,
    /// A plain command's input and output. Without them it reads nothing, and its output is its result.
    pub streams: Option<Box<Streams>>,
}

/// Where the standard streams of a plain command in a pool lead.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Streams {
    /// To files on the node of its rank 0, which have absolute paths.
    Files {
        /// What it reads.
        stdin: Option<OsString>,
        /// What it writes, in place of making a result of its output.
        stdout: Option<OsString>,
    },
    /// To the front end, as they are read and written. Such a call never runs twice.
    Console {
        /// The name by which the command knows itself.
        program: String,
    },
}

impl Options {
    /// The options that travel to ranks, copied first if other calls share them.
    pub fn sandbox_mut(&mut self) -> &mut SandboxOptions {
        Arc::make_mut(&mut self.sandbox)
    }

    /// Sets the cache's folder, as an absolute path, so that it stays the same if the current
    /// folder changes.
    pub fn set_cache(&mut self, folder: &Path) {
        self.cache = Some(std::path::absolute(folder).unwrap_or_else(|_| folder.into()));
    }

    /// How many ranks run it, with the default filled in.
    pub fn ranks(&self) -> u32 {
        self.ranks.or(self.cores_per_worker).unwrap_or(1)
    }

    /// The file that a plain command's output goes to.
    pub(crate) fn stdout_file(&self) -> Option<&Path> {
        match self.sandbox.streams.as_deref()? {
            Streams::Files { stdout, .. } => stdout.as_deref().map(Path::new),
            Streams::Console { .. } => None,
        }
    }

    pub(crate) fn retries(&self) -> u32 {
        self.retries.unwrap_or(RETRIES)
    }

    pub(crate) fn affinity(&self) -> GpuAffinity {
        self.affinity.unwrap_or_default()
    }

    /// The GPUs that it takes from other tasks.
    pub(crate) fn reserved_gpus(&self) -> u32 {
        if self.affinity() == GpuAffinity::Off { 0 } else { self.gpus }
    }

    /// Finds what is wrong whatever the pool.
    pub fn check(&self) -> Result<(), String> {
        let SandboxOptions { timeout, memory, grants: Grants { env, dirs, .. }, .. } =
            &*self.sandbox;
        if timeout.is_some_and(|limit| limit.is_zero()) {
            return Err("a timeout of 0 stops every task: leave it out for no limit".into());
        }
        if let Some(bytes) = memory.filter(|bytes| *bytes > limits::MEMORY_BYTES as u64) {
            return Err(format!(
                "a memory cap of {} is more than the 4 GiB that a guest can address",
                units::size(bytes as usize)
            ));
        }
        let variables = env.iter().map(|(name, value)| name.len() + value.len() + 2);
        let folders = dirs.iter().map(|dir| dir.host.as_os_str().len() + dir.guest.len());
        if variables.chain(folders).sum::<usize>() > limits::GRANTS_BYTES {
            let limit = units::size(limits::GRANTS_BYTES);
            return Err(format!(
                "a task's variables and folder names may take at most {limit}: pass data as an argument"
            ));
        }
        for (name, value) in env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(format!(
                    "{name:?} cannot be set: a name is not empty and has no `=`, and neither part has a NUL"
                ));
            }
        }
        for (position, dir) in dirs.iter().enumerate() {
            let guest = &dir.guest;
            if guest.is_empty() || dirs[..position].iter().any(|earlier| earlier.is_named(guest)) {
                return Err(format!("each granted folder needs a name of its own, not {guest:?}"));
            }
        }
        Ok(())
    }
}
