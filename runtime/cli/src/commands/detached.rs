//! `wasmpi status`, `results` and `cancel`.

use std::path::PathBuf;

use crate::Failure;
use crate::detached::{Action, Destination};

/// Shows how far a detached sweep is, and its jobs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmpi status cluster:squares")]
pub(crate) struct Status {
    #[command(flatten)]
    sweep: Destination,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

/// Writes the rows of a detached sweep that have ended. It exits with 4 while some are missing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmpi results cluster:squares -o squares.csv --wait")]
pub(crate) struct Results {
    #[command(flatten)]
    sweep: Destination,
    /// Write here: a table if it ends in .csv, .tsv or .parquet, and otherwise JSON Lines
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    /// First wait until the sweep has finished, failed or been cancelled
    #[arg(long)]
    wait: bool,
}

/// Ends a detached sweep's jobs. Its results stay, and its command resumes it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmpi cancel cluster:squares")]
pub(crate) struct Cancel {
    #[command(flatten)]
    sweep: Destination,
}

impl Status {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        self.sweep.ask(Action::Status { json: self.json })
    }
}

impl Results {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        // Now, and not after a wait of hours.
        crate::sweep::write::output::check_name(&self.output, false)?;
        self.sweep.ask_for_results(&self.output, self.wait)
    }
}

impl Cancel {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        self.sweep.ask(Action::Cancel)
    }
}
