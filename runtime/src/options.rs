//! A task's options: what the caller gave, and then what its bundle adds.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::bundle::{DATA_FOLDER, Defaults, DirRequest, Manifest, Requests};
use crate::digest::Digest;
use crate::limits;
use crate::sandbox::Grants;
use crate::shell::shell_words;

const RETRIES: u32 = 2;

/// Which GPUs each rank of a task sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum GpuAffinity {
    /// Its own run of the task's GPUs on its node. Ranks share if there are too few.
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
    pub(crate) terms: Arc<Terms>,
}

/// The options of a task that its ranks enforce.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) timeout: Option<Duration>,
    pub(crate) memory: Option<u64>,
    pub(crate) seed: Option<u64>,
    pub(crate) grants: Grants,
}

impl Options {
    pub(crate) fn terms_mut(&mut self) -> &mut Terms {
        Arc::make_mut(&mut self.terms)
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
        let Terms { timeout, memory, grants: Grants { env, dirs, .. }, .. } = &*self.terms;
        if timeout.is_some_and(|limit| limit.is_zero()) {
            return Err("a timeout of 0 stops every task: leave it out for no limit".into());
        }
        if let Some(bytes) = memory.filter(|bytes| *bytes > limits::MEMORY_BYTES as u64) {
            return Err(format!(
                "a memory cap of {} is more than the 4 GiB that a guest can address",
                limits::size(bytes as usize)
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

    /// Fills in a bundle's defaults, and refuses a bundle that asks for what was not given.
    pub(crate) fn under(&self, manifest: &Manifest, has_data: bool) -> Result<Self, String> {
        let missing = self.flags_to_grant(&manifest.requests);
        if !missing.is_empty() {
            return Err(format!(
                "the bundle asks for what only its caller can give. If you trust it, add {}",
                shell_words(&missing)
            ));
        }
        refuse_clash_with_data(self.terms.grants.dirs.iter().map(|dir| &dir.guest), has_data)?;
        let Defaults { ranks, timeout, retries, seed } = manifest.defaults;
        let mut options =
            Self { ranks: self.ranks.or(ranks), retries: self.retries.or(retries), ..self.clone() };
        if timeout.is_some() || seed.is_some() {
            let terms = options.terms_mut();
            (terms.timeout, terms.seed) = (terms.timeout.or(timeout), terms.seed.or(seed));
        }
        options.check().map(|()| options)
    }

    /// A request is met by any value that the caller has chosen, as long as it grants enough.
    pub(crate) fn flags_to_grant(&self, requests: &Requests) -> Vec<String> {
        let (grants, mut flags) = (&self.terms.grants, Vec::new());
        if self.gpus < requests.gpus {
            flags.extend(["--gpus".into(), requests.gpus.to_string()]);
        }
        if let (None, Some(affinity)) = (self.affinity, &requests.gpu_affinity) {
            flags.extend(["--gpu-affinity".into(), affinity.clone()]);
        }
        if requests.gpu_kernels && !grants.gpu_kernels {
            flags.push("--allow-gpu-kernels".into());
        }
        if let (None, Some(bytes)) = (self.terms.memory, requests.memory) {
            flags.extend(["--memory".into(), limits::exact_size(bytes)]);
        }
        for (name, value) in requests.env.iter().filter(|(name, _)| !grants.env.contains_key(*name))
        {
            flags.extend(["--env".into(), format!("{name}={value}")]);
        }
        for (guest, request) in &requests.dirs {
            let writes = *request == DirRequest::Write;
            if !grants.dirs.iter().any(|dir| dir.is_named(guest) && (dir.writable || !writes)) {
                let mode = if writes { ":rw" } else { "" };
                flags.extend(["--dir".into(), format!("FOLDER::{guest}{mode}")]);
            }
        }
        flags
    }

    /// Records what was given in a bundle's manifest, over what it held.
    pub(crate) fn record_in(&self, Manifest { defaults, requests }: &mut Manifest) {
        let Terms { timeout, memory, seed, grants } = &*self.terms;
        *defaults = Defaults {
            ranks: self.ranks.or(defaults.ranks),
            timeout: timeout.or(defaults.timeout),
            retries: self.retries.or(defaults.retries),
            seed: seed.or(defaults.seed),
        };
        requests.gpus = self.gpus;
        requests.gpu_affinity =
            self.affinity.map(|affinity| affinity.to_string()).or(requests.gpu_affinity.take());
        requests.gpu_kernels |= grants.gpu_kernels;
        requests.memory = memory.or(requests.memory);
        requests.env.extend(grants.env.clone());
        requests.dirs.extend(grants.dirs.iter().map(|dir| {
            (dir.guest.clone(), if dir.writable { DirRequest::Write } else { DirRequest::Read })
        }));
    }
}

pub(crate) fn refuse_clash_with_data<'a>(
    mut granted: impl Iterator<Item = &'a String>,
    has_data: bool,
) -> Result<(), String> {
    match granted.find(|name| has_data && Path::new("/").join(name).starts_with(DATA_FOLDER)) {
        Some(name) => Err(format!(
            "the bundle's own data is at {DATA_FOLDER}: grant a folder under another name than {name}"
        )),
        None => Ok(()),
    }
}
