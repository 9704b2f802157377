//! A pool's means to queue jobs: its scheduler, and a private folder that the nodes share.
//!
//! Keys lie only in that folder. A scheduler keeps a job's script and environment, and may show them.
//! A task may have been granted a folder above it, so nothing in it can change what a job runs.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::{NamedTempFile, TempDir};

use super::protocol::{AGENT_MODE, Ticket};
use super::{JobConfig, JobName, Queue, Submission, System, log_of, run_for_output, text_of};
use crate::cluster::switchboard::Pass;
use crate::cluster::{Launcher, PoolConfig};
use crate::error::{Result, bad_input, cannot_start};
use crate::os::cleanup_process::CleanupProcess;
use crate::os::machine;
use crate::task::Digest;
use crate::text::message::{Mention, Message, message};
use crate::wire::protocol::VERSION;
use crate::wire::subprocess;

pub(crate) struct Site {
    pub(crate) queue: Queue,
    /// The pool as each job is to hold it.
    in_job: PoolConfig,
    /// The path of the `wasmpi` command.
    agent: String,
    folder: TempDir,
    _cleanup: CleanupProcess,
}

impl std::fmt::Debug for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.folder.fmt(f)
    }
}

impl Site {
    /// Makes the folder, and fails now if the scheduler would refuse a job.
    pub(in crate::cluster) fn open(config: &PoolConfig) -> Result<Self> {
        let queue = Queue::new(config)?;
        text_of(&queue.cwd).map_err(bad_input)?;
        let agent = find_agent().map_err(cannot_start)?;
        let mut folder = tempfile::Builder::new();
        let folder = folder.prefix(".wasmpi-jobs-").permissions(Permissions::from_mode(0o700));
        let folder = folder.tempdir_in(&queue.cwd).map_err(|error| {
            bad_input(message![
                format_args!("cannot make a folder for the jobs' logs ({error}): name one that the nodes share with "),
                Mention::Cwd
            ])
        })?;
        let cleanup = CleanupProcess::watch([folder.path()]);
        let script = new_script().map_err(cannot_start)?;
        queue.try_out(script.path(), &folder.path().join("trial")).map_err(cannot_start)?;
        let in_job = PoolConfig {
            cwd: Some(queue.cwd.clone()),
            jobs: JobConfig::default(),
            // These two are the driver's business.
            listen: None,
            plugins: Vec::new(),
            ..config.clone()
        };
        Ok(Self { queue, in_job, agent, folder, _cleanup: cleanup })
    }

    /// What will start the ranks in each job.
    pub(in crate::cluster) fn launcher(&self) -> Launcher {
        match (self.in_job.launcher, self.queue.scheduler) {
            (Launcher::Auto, System::Slurm) => Launcher::Srun,
            (Launcher::Auto, System::Flux) => Launcher::Flux,
            (chosen, _) => chosen,
        }
    }

    /// The path of the files of the pool's job with this number, without their endings.
    pub(crate) fn stem(&self, number: u32) -> PathBuf {
        self.folder.path().join(number.to_string())
    }

    /// Submits a job whose agent has this pass, and gives its id.
    pub(crate) fn submit(
        &self,
        number: u32,
        name: &mut JobName,
        pass: Pass,
    ) -> Result<String, Message> {
        let stem = self.stem(number);
        let ticket = Ticket { pass, config: self.in_job.clone(), length: self.queue.time };
        let path = ticket_of(&stem);
        let write = || {
            let bytes = postcard::to_stdvec(&ticket).map_err(std::io::Error::other)?;
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
            file.write_all(&bytes).map(|()| Digest::of(&[&bytes]))
        };
        let digest =
            write().map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        let words = [self.agent.clone(), AGENT_MODE.into(), text_of(&path)?, digest.to_string()];
        let script = new_script()?;
        let job = Submission { script: script.path(), stem: &stem, words: &words, after: None };
        self.queue.submit(name, &job)
    }

    /// Removes the files of a job that has ended.
    pub(crate) fn forget(&self, number: u32) {
        let stem = self.stem(number);
        for file in [ticket_of(&stem), log_of(&stem)] {
            let _ = fs::remove_file(file);
        }
    }
}

fn new_script() -> Result<NamedTempFile, String> {
    NamedTempFile::new_in(machine::temporary_folder())
        .map_err(|error| format!("cannot write a job's script: {error}"))
}

fn ticket_of(stem: &Path) -> PathBuf {
    stem.with_added_extension("ticket")
}

fn find_agent() -> Result<String, String> {
    let path = subprocess::command_path().ok_or(
        "a job runs the `wasmpi` command, which is neither beside this program nor on PATH: install it",
    )?;
    let is_ours = subprocess::is_this_program()
        || run_for_output(Command::new(&path).arg(AGENT_MODE))
            .is_ok_and(|version| version == VERSION);
    match is_ours {
        true => text_of(&path),
        false => Err(format!(
            "{} is not version {VERSION}: build both from the same source",
            path.display()
        )),
    }
}
