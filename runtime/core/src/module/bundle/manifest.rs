//! The options that a bundle carries. This is a stored format: change it only with the version.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::units;

/// A bundle's options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The options that apply unless the caller says otherwise.
    pub defaults: Defaults,
    /// The options that only the caller can give.
    pub requests: Requests,
}

/// What applies unless the caller says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Defaults {
    /// The ranks that a call takes.
    pub ranks: Option<u32>,
    /// A call's time limit.
    pub timeout: Option<Duration>,
    /// How often a call runs again after a loss that is charged to it.
    pub retries: Option<u32>,
    /// The seed of random numbers.
    pub seed: Option<u64>,
}

/// What only the caller can give.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Requests {
    pub gpus: u32,
    /// The GPU affinity, as `--gpu-affinity` spells it.
    pub gpu_affinity: Option<String>,
    pub gpu_kernels: bool,
    pub(crate) memory: Option<u64>,
    pub(crate) env: BTreeMap<String, String>,
    /// The folders to be granted, by the name that the guest uses.
    pub(crate) dirs: BTreeMap<String, DirRequest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DirRequest {
    Read,
    Write,
}

impl Manifest {
    pub(super) fn read(json: &[u8]) -> io::Result<Self> {
        if json.len() > units::MIB {
            return Err(io::Error::other("its options take more than 1 MiB"));
        }
        serde_json::from_slice(json).map_err(|why| io::Error::other(format!("its options: {why}")))
    }
}
