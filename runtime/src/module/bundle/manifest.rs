//! The options that a bundle carries. This is a stored format: change it only with the version.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::units;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Manifest {
    pub(crate) defaults: Defaults,
    pub(crate) requests: Requests,
}

/// What applies unless the caller says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Defaults {
    pub(crate) ranks: Option<u32>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retries: Option<u32>,
    pub(crate) seed: Option<u64>,
}

/// What only the caller can give.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Requests {
    pub(crate) gpus: u32,
    /// As `--gpu-affinity` spells it.
    pub(crate) gpu_affinity: Option<String>,
    pub(crate) gpu_kernels: bool,
    pub(crate) memory: Option<u64>,
    pub(crate) env: BTreeMap<String, String>,
    /// By the name that the guest uses.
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
