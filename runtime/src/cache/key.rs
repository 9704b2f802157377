//! What makes two calls the same. Stored caches depend on every byte here.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use crate::task::Digest;
use crate::task::options::Options;
use crate::value::{Schema, call_digest};

/// Leaves out the timeout, the memory cap and retries, which decide only whether a call fails.
pub(crate) fn key(
    module: Digest,
    task: &Schema,
    arguments: &[u8],
    gather: bool,
    options: &Options,
) -> Digest {
    let grants = &options.sandbox.grants;
    let mut dirs: Vec<_> =
        (grants.dirs.iter()).map(|dir| (&dir.guest, tidy(&dir.host), dir.writable)).collect();
    dirs.sort_unstable();
    let shape = (options.ranks(), gather, options.gpus, options.affinity().to_string());
    let granted = (&grants.env, dirs, grants.gpu_kernels, &options.plugin_digests);
    call_digest(&("wasmpi result 1", module, shape, options.sandbox.seed, granted), task, arguments)
}

/// Without `.` and needless slashes.
fn tidy(path: &Path) -> Vec<u8> {
    path.components().collect::<PathBuf>().into_os_string().into_vec()
}
