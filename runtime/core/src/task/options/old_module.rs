//! A module whose cached results may stand for those of a later one.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use wasmpi_abi::Signature;

use crate::task::Digest;

/// An earlier module as its caller names it, and what has been learnt of it since.
pub struct OldModule {
    /// Its file, or the start of its digest.
    pub(crate) name: PathBuf,
    pub(crate) identity: OnceLock<Result<Identity, String>>,
    /// Whether its results fit a task, by that task's module and position there.
    pub(crate) fits: Mutex<HashMap<(Digest, u32), bool>>,
}

/// All that has to be known of a module to find its results.
pub(crate) struct Identity {
    pub(crate) digest: Digest,
    pub(crate) tasks: Vec<Signature>,
}

impl OldModule {
    /// The module with this file or digest. It is looked for when a call first has it.
    pub fn named(name: impl Into<PathBuf>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), identity: OnceLock::new(), fits: Mutex::default() })
    }
}
