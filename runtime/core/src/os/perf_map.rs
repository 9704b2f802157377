//! The file in which `perf` looks for the names of code that a process has made.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

/// Whether `WASMPI_PERF_MAP` asks for it.
pub(crate) fn is_wanted() -> Result<bool, String> {
    match std::env::var("WASMPI_PERF_MAP").as_deref() {
        Ok("on" | "1") => Ok(true),
        Ok("off" | "0" | "") | Err(_) => Ok(false),
        Ok(other) => Err(format!("WASMPI_PERF_MAP is `{other}`: use `on` or `off`")),
    }
}

/// Adds functions to this process's map.
pub(crate) fn add(functions: impl Iterator<Item = (Range<usize>, String)>) -> io::Result<()> {
    // `perf` knows only this name, which another user of the node may have taken.
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let mut file = OpenOptions::new().append(true).create(true).custom_flags(flags).open(&path)?;
    if file.metadata()?.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(format!("{path} is another user's")));
    }
    let line =
        |(code, name): (Range<usize>, _)| format!("{:x} {:x} {name}\n", code.start, code.len());
    file.write_all(functions.map(line).collect::<String>().as_bytes())
}
