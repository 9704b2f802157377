//! A task's options.

mod grants;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Digest, limits};
use crate::text::units;

pub(crate) use grants::{DATA_FOLDER, DirGrant, Grants};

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

/// As `--gpu-affinity` spells it. Bundles and cache keys hold these words.
impl fmt::Display for GpuAffinity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::PerTask => "per-task",
            Self::On => "on",
            Self::Off => "off",
        })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) ranks: Option<u32>,
    pub(crate) cores_per_worker: Option<u32>,
    pub(crate) gpus: u32,
    pub(crate) affinity: Option<GpuAffinity>,
    pub(crate) retries: Option<u32>,
    pub(crate) cache: Option<PathBuf>,
    /// Of the plug-ins in `terms`.
    pub(crate) plugin_digests: Vec<Digest>,
    pub(crate) sandbox: Arc<SandboxOptions>,
}

/// The options of a task that its ranks enforce.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SandboxOptions {
    pub(crate) timeout: Option<Duration>,
    pub(crate) memory: Option<u64>,
    pub(crate) seed: Option<u64>,
    pub(crate) grants: Grants,
    /// Someone is showing its output, and wants it while it runs.
    pub(crate) streams_output: bool,
}

impl Options {
    pub(crate) fn sandbox_mut(&mut self) -> &mut SandboxOptions {
        Arc::make_mut(&mut self.sandbox)
    }

    /// The folder stays the same if the current one changes.
    pub(crate) fn set_cache(&mut self, folder: &Path) {
        self.cache = Some(std::path::absolute(folder).unwrap_or_else(|_| folder.into()));
    }

    pub(crate) fn ranks(&self) -> u32 {
        self.ranks.or(self.cores_per_worker).unwrap_or(1)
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
    pub(crate) fn check(&self) -> Result<(), String> {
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
