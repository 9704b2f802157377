//! What makes two calls the same. Stored caches and seeded results depend on every byte here.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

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
    let mut dirs: Vec<_> =
        (grants.dirs.iter()).map(|dir| (&dir.guest, tidy(&dir.host), dir.writable)).collect();
    dirs.sort_unstable();
    let shape = (options.ranks(), gather, options.gpus, options.affinity().to_string());
    let granted = (&grants.env, dirs, grants.gpu_kernels, &options.plugin_digests);
    digest(&("wasmpi result 1", module, shape, options.terms.seed, granted), task, arguments)
}

/// Without `.` and needless slashes.
fn tidy(path: &Path) -> Vec<u8> {
    path.components().collect::<PathBuf>().into_os_string().into_vec()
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
