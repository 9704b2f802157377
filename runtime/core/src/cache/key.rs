//! What makes two calls the same. Stored caches depend on every byte here.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use crate::task::options::{DirGrant, Grants, Options, SandboxOptions};
use crate::task::{Arguments, Digest};
use crate::value::{Schema, call_digest};

/// The key of a call's result.
pub(crate) fn key(
    module: Digest,
    task: &Schema,
    arguments: &Arguments,
    gather: bool,
    options: &Options,
) -> Digest {
    // Every field is named, so that a new option does not compile until it is dealt with here.
    let Options {
        // The first three enter through the methods that fill in their defaults.
        ranks: _,
        cores_per_worker: _,
        affinity: _,
        gpus,
        plugin_digests,
        input_digests,
        output_listener: _,
        console: _,
        sandbox,
        // These do not bear on a value.
        retries: _,
        cache: _,
        reuse: _,
    } = options;
    let SandboxOptions {
        seed,
        // A plug-in counts by its digest, and not by its path.
        grants: Grants { env, dirs, gpu_kernels, plugins: _ },
        // These decide only whether a call fails, and what is seen of it.
        timeout: _,
        memory: _,
        checkpoint_every: _,
        fails_on_nan: _,
        is_profiled: _,
        streams_output: _,
        // A command's input is among the digests, and its output file enters below.
        streams: _,
    } = &**sandbox;
    let mut dirs: Vec<_> = dirs
        .iter()
        .map(|DirGrant { host, guest, writable }| (guest, tidy(host), writable))
        .collect();
    dirs.sort_unstable();
    let shape = (options.ranks(), gather, gpus, options.affinity().to_string());
    let granted = (env, dirs, gpu_kernels, plugin_digests);
    let key = call_digest(&("wasmpi result 1", module, shape, seed, granted), task, arguments);
    match (&input_digests[..], options.stdout_file().map(tidy)) {
        ([], None) => key,
        files => Digest::of_value(&("wasmpi command files 1", key, files), &[]),
    }
}

/// A path's bytes, without `.` and needless slashes.
fn tidy(path: &Path) -> Vec<u8> {
    path.components().collect::<PathBuf>().into_os_string().into_vec()
}
