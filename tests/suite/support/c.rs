//! Programs in C, built by the command.

use std::path::Path;

use super::wasmpi;

/// Builds a source into the tests' own folder, under a name that no other test uses.
pub fn cc(source: &str, name: &str) -> String {
    let module = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).display().to_string();
    wasmpi(&["cc", "-O2", source, "-o", &module]).run().ok();
    module
}

/// One of the examples of Debian's `mpich-doc`.
pub fn mpich_example(name: &str) -> String {
    format!("/usr/share/doc/mpich/examples/{name}.c")
}
