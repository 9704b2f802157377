//! `wasmpi completions`.

use std::io::{self, Write};

use clap_complete::Shell;

use crate::Failure;

/// Prints the script that makes a shell complete wasmpi's commands and flags
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(wasmpi completions bash)")]
pub(crate) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub(crate) fn execute(self, mut whole: clap::Command) -> Result<(), Failure> {
        // Not straight to stdout, where a closed pipe would make it panic.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut whole, "wasmpi", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
