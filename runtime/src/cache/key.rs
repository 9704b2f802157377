//! What makes two calls the same. Stored caches and seeded results depend on every byte here.

use std::os::unix::ffi::OsStrExt;

use serde::Serialize;

use crate::digest::Digest;
use crate::options::Options;
use crate::value::{Schema, canonical};

/// Leaves out the timeout, the memory cap and retries, which decide only whether a call fails.
pub(crate) fn key(
    module: Digest,
    task: &Schema,
    arguments: &[u8],
    gather: bool,
    options: &Options,
) -> Digest {
    let grants = &options.terms.grants;
    let mut dirs: Vec<_> = (grants.dirs.iter())
        .map(|dir| (&dir.guest, dir.host.as_os_str().as_bytes(), dir.writable))
        .collect();
    dirs.sort_unstable();
    let shape = (options.ranks(), gather, options.gpus, options.affinity().to_string());
    let granted = (&grants.env, dirs, grants.gpu_kernels, &options.plugin_digests);
    digest(&("wasmpi result 1", module, shape, options.terms.seed, granted), task, arguments)
}

/// The key of a call's random numbers. Rebuilding the module does not change it.
pub(crate) fn seed(seed: u64, task: &Schema, arguments: &[u8]) -> Digest {
    digest(&("wasmpi seed 1", seed), task, arguments)
}

/// The same for a plain WASI command.
pub(crate) fn command_seed(seed: u64, arguments: &[String]) -> Digest {
    Digest::of(&[&encode(&("wasmpi command seed 1", seed, arguments))])
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain values serialise")
}

fn digest(context: &impl Serialize, task: &Schema, arguments: &[u8]) -> Digest {
    Digest::of(&[&encode(&(context, task.name())), &canonical(task, arguments)])
}
