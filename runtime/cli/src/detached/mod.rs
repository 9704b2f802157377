//! Detached sweeps: a folder, and a chain of jobs that runs until every row is done.
//!
//! A command makes a [`Request`] of the folder's machine. That is served in this process, or by the
//! `wasmpi` that `ssh` starts over there, with the same code.

mod accept;
mod answer;
mod chain;
mod definition;
mod folder;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod pass;
mod replay;
mod serve;
mod ssh;
mod state;
mod status;
mod target;
mod upload;

use std::ffi::OsString;
use std::path::Path;

use wasmpi_core::module::Package;

use crate::Failure;
use crate::commands::map::Map;
use crate::files::{self, Replacement};
use folder::Folder;
pub(crate) use serve::Action;
use serve::Request;
pub(crate) use target::{Destination, DetachFlags};
use upload::Uploads;

/// The status of `results` while rows are missing.
const ROWS_MISSING: u8 = 4;

/// Works as a job of a chain or as the far side of `ssh`, if these words ask for that.
pub(crate) fn run_if_asked(words: &[OsString]) -> Option<Result<(), Failure>> {
    match words {
        [_, mode] if mode == ssh::MODE => Some(ssh::answer()),
        [_, mode, run, number] if mode == chain::MODE => {
            Some(chain::run_job(run.as_ref(), number.to_str()?.parse().ok()?))
        }
        _ => None,
    }
}

/// Carries out `map --detach`. `words` are its whole command line's, and `command` a plain command's.
pub(crate) fn send(
    map: &Map,
    package: &Package,
    words: Vec<String>,
    command: Option<Vec<String>>,
) -> Result<(), Failure> {
    accept::check_flags(map)?;
    let uploads = Uploads::of(map, package, command.is_some())?;
    let action = Action::Start { words: words[2..].into(), command, files: uploads.list() };
    map.detach.destination().request(action, uploads, files::stdout()?)
}

impl Destination {
    /// Has the folder's machine carry out an action, and prints what that gives.
    pub(crate) fn ask(&self, action: Action) -> Result<(), Failure> {
        self.request(action, Uploads::default(), files::stdout()?)
    }

    /// Has it write results. They replace a file only if they have all arrived.
    pub(crate) fn ask_for_results(&self, output: &Path, wait: bool) -> Result<(), Failure> {
        let name = output.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let action = Action::Results { name, wait };
        if output == Path::new("-") {
            return self.ask(action);
        }
        // Serving the request may change the current folder.
        let output = std::path::absolute(output)?;
        if self.host()?.is_none() {
            Folder::open(&self.target.folder)?.protect_from(&output)?;
        }
        let (file, replacement) = Replacement::begin(&output)?;
        // Ctrl-C is how a wait is left.
        let _guard = replacement.guard();
        let ended = self.request(action, Uploads::default(), file);
        if matches!(ended, Ok(()) | Err(Failure::Status(1 | ROWS_MISSING))) {
            replacement.commit()?;
        }
        ended
    }

    fn request(&self, action: Action, uploads: Uploads, out: std::fs::File) -> Result<(), Failure> {
        let request = Request {
            folder: self.target.folder.clone(),
            shown: self.words(),
            is_remote: self.target.host.is_some(),
            action,
        };
        match self.host()? {
            Some(host) => ssh::call(host, &self.remote_command(), &request, uploads, out),
            None => request.serve(&mut uploads.into_reader(), out),
        }
    }
}
