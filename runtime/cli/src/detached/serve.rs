//! What can be asked of the machine that has a sweep's folder.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wasmpi_core::error::cannot_start;

use super::folder::{Folder, Run};
use super::status::{Stage, Status};
use super::upload::Upload;
use super::{ROWS_MISSING, accept, replay};
use crate::Failure;
use crate::terminal::{self, note};

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) folder: PathBuf,
    /// How the user names the sweep, for the commands that they are advised.
    pub(super) shown: String,
    pub(super) is_remote: bool,
    pub(super) action: Action,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Action {
    /// Start or resume the sweep of these words of `map`. The bytes of its files follow.
    Start {
        words: Vec<String>,
        command: Option<Vec<String>>,
        files: Vec<Upload>,
    },
    Status {
        json: bool,
    },
    /// Write the results, in the format that a file of this name has.
    Results {
        name: String,
        wait: bool,
    },
    Cancel,
}

impl Request {
    pub(super) fn serve(&self, uploaded: &mut dyn Read, mut out: File) -> Result<(), Failure> {
        let run = || Folder::open(&self.folder)?.latest_run();
        match &self.action {
            Action::Start { words, command, files } => {
                accept::start(self, words, command.as_deref(), files, uploaded)
            }
            Action::Status { json } => {
                let status = Status::of(&run()?)?;
                Ok(out.write_all(&match json {
                    true => terminal::json_line(
                        serde_json::to_vec(&status).map_err(std::io::Error::from)?,
                    )?,
                    false => terminal::escape_controls(&status.to_string()).into_bytes(),
                })?)
            }
            Action::Results { name, wait } => {
                if *wait {
                    Status::wait_for_end(&Folder::open(&self.folder)?)?;
                }
                self.write_results(&run()?, out, Path::new(name))
            }
            Action::Cancel => cancel(&run()?),
        }
    }

    fn write_results(&self, run: &Run, out: File, name: &Path) -> Result<(), Failure> {
        let written = replay::write(run, out, name)?;
        let tally = written.tally;
        let done = tally.cached + tally.reused;
        note(format_args!("{done} done, {} failed, {} missing", tally.failed, tally.interrupted));
        if let Some((index, error)) = written.first_failure {
            note(format_args!(
                "first failure, at index {index}: error[{}]: {}",
                error.kind, error.message
            ));
        }
        if tally.interrupted > 0 && !written.is_at_max_failures {
            let status = Status::of(run)?;
            note(match (status.state, status.reason) {
                (Stage::Finished, _) => "the sweep had finished, but its cache lacks these rows now. The same `wasmpi map` runs them again".into(),
                (Stage::Failed, Some(reason)) => format!("the sweep has failed: {reason}\nThe same `wasmpi map` resumes it"),
                (Stage::Cancelled, _) => "the sweep was cancelled. The same `wasmpi map` resumes it".into(),
                (stage, _) => format!("the sweep is {stage}: `wasmpi results {} --wait` waits for the rest", self.shown),
            });
            return Err(Failure::Status(ROWS_MISSING));
        }
        Failure::unless_zero((tally.failed > 0).into())
    }
}

fn cancel(run: &Run) -> Result<(), Failure> {
    if !matches!(Status::of(run)?.state, Stage::Finished | Stage::Failed) {
        // First, or the job that waits for the running one would go on with the sweep.
        run.mark_cancelled()?;
    } else {
        note("the sweep had ended already");
    }
    let failed = |why| {
        cannot_start(format_args!(
            "the sweep's jobs will leave by themselves, but they could not be cancelled: {why}"
        ))
    };
    Ok(run.job_name()?.cancel(true).map_err(failed)?)
}
