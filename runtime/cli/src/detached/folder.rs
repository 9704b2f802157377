//! The files of a detached sweep. `docs/jobs.md` specifies them, and later versions have to read them.
//!
//! Each submission is a *run*, with a folder of its own. So a job of an earlier one that is still
//! ending cannot write over what a later one does, and nothing needs a lock.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmpi_core::cluster::queue::{JobName, text_of};
use wasmpi_core::error::{Error, Result, bad_input};

use super::definition::Definition;
use super::state::State;
use crate::files::{self, cannot_write};

const FORMAT_FILE: &str = "format";
const FORMAT_NAME: &str = "wasmpi sweep ";
const FORMAT_VERSION: &str = "1";
const FILES: &str = "files";
const CACHE: &str = "cache";
const RUNS: &str = "runs";
/// The names in the folder that are ours.
const OWN_NAMES: [&str; 4] = [FORMAT_FILE, FILES, CACHE, RUNS];
/// The time by which a scheduler has answered or has been given up, unless the command was killed.
const LONGEST_SUBMISSION: Duration = Duration::from_secs(70);

#[derive(Clone)]
pub(super) struct Folder {
    /// Absolute, and without links.
    pub(super) path: PathBuf,
}

/// One submission of a sweep, and the chain of jobs that follows from it.
pub(super) struct Run {
    pub(super) folder: Folder,
    number: u32,
    pub(super) path: PathBuf,
}

impl Folder {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let refuse = |why: &str| bad_input(format_args!("{} {why}", path.display()));
        let whole =
            path.canonicalize().map_err(|error| refuse(&format!("cannot be opened: {error}")))?;
        let mut format = String::new();
        let file = Some(whole.join(FORMAT_FILE)).filter(|file| file.is_file());
        let _ = file.map(|file| fs::File::open(file)?.take(100).read_to_string(&mut format));
        match format.trim().strip_prefix(FORMAT_NAME) {
            Some(FORMAT_VERSION) => Ok(Self { path: whole }),
            Some(version) => Err(refuse(&format!(
                "is a sweep of format {version}, and this wasmpi reads format {FORMAT_VERSION}: use a later one"
            ))),
            None => Err(refuse("is not the folder of a detached sweep")),
        }
    }

    /// Opens a sweep's folder, or makes one of a folder that is empty or missing.
    pub(super) fn open_or_create(path: &Path) -> Result<Self> {
        let mut entries = fs::create_dir_all(path)
            .and_then(|()| fs::read_dir(path))
            .map_err(|error| cannot_write(path, &error))?;
        if entries.next().is_none() {
            files::replace(
                &path.join(FORMAT_FILE),
                format!("{FORMAT_NAME}{FORMAT_VERSION}\n").as_bytes(),
            )?;
        } else if !path.join(FORMAT_FILE).exists() {
            return Err(bad_input(format_args!(
                "{} holds other files: name a new folder for the sweep",
                path.display()
            )));
        }
        let folder = Self::open(path)?;
        text_of(&folder.path).map_err(bad_input)?;
        Ok(folder)
    }

    pub(super) fn files(&self) -> PathBuf {
        self.path.join(FILES)
    }

    pub(super) fn cache(&self) -> PathBuf {
        self.path.join(CACHE)
    }

    /// Refuses an output that would replace one of the folder's own files, or the original of a copy.
    pub(super) fn protect_from(&self, output: &Path) -> Result<()> {
        let is_own = |path: &Path| {
            let folder = files::folder_of(path).canonicalize();
            OWN_NAMES.iter().any(|own| path.ends_with(own))
                && folder.is_ok_and(|at| at == self.path)
        };
        if output.ancestors().any(is_own) {
            return Err(bad_input(format_args!(
                "the output {} is among the sweep's own files: name another",
                output.display()
            )));
        }
        let Some(Ok(definition)) = self.find_latest_run().map(|run| run.definition()) else {
            return Ok(());
        };
        let originals = definition.files.iter().map(|file| definition.cwd.join(&file.named));
        files::protect([&output.to_path_buf()], &originals.collect::<Vec<_>>())
    }

    /// Takes back what a start that has failed has made, if the folder holds no sweep.
    pub(super) fn remove_if_unused(&self) {
        for name in [FILES, CACHE, RUNS] {
            let _ = fs::remove_dir(self.path.join(name));
        }
        if fs::read_dir(&self.path).is_ok_and(|entries| entries.count() == 1) {
            let _ = fs::remove_file(self.path.join(FORMAT_FILE));
        }
    }

    fn run(&self, number: u32) -> Run {
        Run { folder: self.clone(), number, path: self.path.join(RUNS).join(number.to_string()) }
    }

    pub(super) fn find_latest_run(&self) -> Option<Run> {
        let entries = fs::read_dir(self.path.join(RUNS)).ok()?.flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .max()
            .map(|number| self.run(number))
    }

    pub(super) fn latest_run(&self) -> Result<Run> {
        let missing =
            || bad_input(format_args!("no sweep has been submitted in {}", self.path.display()));
        self.find_latest_run().ok_or_else(missing)
    }

    /// Makes the run after `previous` in one step. It fails if another command has been quicker.
    pub(super) fn add_run(
        &self,
        previous: Option<&Run>,
        definition: &Definition,
        name: &JobName,
        state: &State,
    ) -> Result<Run> {
        let run = self.run(previous.map_or(1, |run| run.number + 1));
        let draft = Run {
            path: run.path.with_added_extension(wasmpi_core::os::machine::unique_name()),
            ..self.run(0)
        };
        draft.write(Run::DEFINITION, definition)?;
        draft.set_job_name(name)?;
        draft.set_state(state)?;
        files::replace(&draft.path.join(Run::SUBMITTING), b"")?;
        fs::rename(&draft.path, &run.path).map_err(|error| {
            draft.remove();
            match run.path.exists() {
                true => bad_input("another command has just submitted this sweep"),
                false => cannot_write(&run.path, &error),
            }
        })?;
        Ok(run)
    }
}

impl Run {
    const DEFINITION: &str = "sweep.json";
    const JOB_NAME: &str = "jobs.json";
    const STATE: &str = "state.json";
    const CANCELLED: &str = "cancelled";
    const SUBMITTING: &str = "submitting";

    /// The run with this folder, as one of its jobs is told it.
    pub(super) fn at(path: &Path) -> Result<Self> {
        let number = path.file_name().and_then(|name| name.to_str()?.parse().ok());
        let (number, folder) = number
            .zip(path.ancestors().nth(2))
            .ok_or_else(|| bad_input("that is no run of a sweep"))?;
        Ok(Folder::open(folder)?.run(number))
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.path.join(name);
        let read = fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        read.map_err(|error| self.damaged(&path, &error))
    }

    fn damaged(&self, path: &Path, error: &io::Error) -> Error {
        bad_input(format_args!(
            "cannot read {}: {error}. The results so far are safe: remove {}, and run the sweep's command again",
            path.display(),
            self.path.display()
        ))
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        files::replace(&self.path.join(name), &serde_json::to_vec_pretty(value).map_err(bad_input)?)
    }

    pub(super) fn definition(&self) -> Result<Definition> {
        self.read(Self::DEFINITION)
    }

    pub(super) fn job_name(&self) -> Result<JobName> {
        self.read(Self::JOB_NAME)
    }

    pub(super) fn set_job_name(&self, name: &JobName) -> Result<()> {
        self.write(Self::JOB_NAME, name)
    }

    /// Its state. One that a node's crash has torn is as at the start, and the next job counts anew.
    pub(super) fn state(&self) -> State {
        self.read(Self::STATE).unwrap_or_default()
    }

    pub(super) fn set_state(&self, state: &State) -> Result<()> {
        self.write(Self::STATE, state)
    }

    pub(super) fn failures(&self) -> PathBuf {
        self.path.join("failures.jsonl")
    }

    /// The path of a job's script and log, without their endings. Jobs count from 1.
    pub(super) fn stem(&self, job: u32) -> PathBuf {
        self.path.join(format!("job-{job}"))
    }

    /// Whether a command is waiting for the scheduler to take its first job.
    pub(super) fn is_being_submitted(&self) -> bool {
        let began = self.path.join(Self::SUBMITTING).metadata().and_then(|file| file.modified());
        began.is_ok_and(|at| at.elapsed().unwrap_or_default() < LONGEST_SUBMISSION)
    }

    pub(super) fn mark_submitted(&self) {
        let _ = fs::remove_file(self.path.join(Self::SUBMITTING));
    }

    pub(super) fn mark_cancelled(&self) -> Result<()> {
        files::replace(&self.path.join(Self::CANCELLED), b"")
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.path.join(Self::CANCELLED).exists()
    }

    /// Whether its jobs are still to work: it is there, it is not cancelled, and no later run has taken
    /// over. A file system that fails for a moment says none of that.
    pub(super) fn is_wanted(&self) -> bool {
        !self.is_cancelled()
            && self.path.try_exists().unwrap_or(true)
            && self.folder.find_latest_run().is_none_or(|latest| latest.number <= self.number)
    }

    /// Removes a run of which no job has started.
    pub(super) fn remove(&self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}
