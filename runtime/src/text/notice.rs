//! What a user should be told although nothing has failed.

/// The `log` target of notices. The command prints them, whatever `RUST_LOG` says.
pub(crate) const TARGET: &str = "wasmpi::notice";

pub(crate) fn give(line: std::fmt::Arguments) {
    log::warn!(target: TARGET, "{line}");
}
