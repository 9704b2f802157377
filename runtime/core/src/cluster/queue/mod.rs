//! Jobs that wasmpi submits itself, to Slurm or Flux.
//!
//! Every command of a scheduler is given a limited time, and one that fails is no news of any job.

pub mod agent;
mod clock;
mod config;
mod flux;
mod listing;
pub(crate) mod protocol;
mod site;
mod slurm;

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::run_for_output::{run_for_output, run_within};
use super::{Launcher, PoolConfig, launchers};
use crate::error::{Result, bad_input, cannot_start};
use crate::text::message::{Mention, Message, message};
use crate::text::shell::shell_words;
use crate::text::units::KIB;

pub use clock::JobClock;
pub use config::JobConfig;
pub use listing::{JobInfo, Listed};
pub(crate) use site::Site;

/// How long a scheduler has to cancel a job. It is short, since the user waits for it.
const CANCEL_LIMIT: Duration = Duration::from_secs(5);
const LOG_LINES: usize = 15;

/// The scheduler that takes jobs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum System {
    Slurm,
    Flux,
}

/// The name that some of our jobs have, and where to ask for them. Detached sweeps store it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobName {
    scheduler: System,
    name: String,
    /// The Slurm cluster that has them, if that is not this one.
    cluster: Option<String>,
    /// True if this process is in one of them. Under Flux it then has to ask the parent instance.
    #[serde(skip)]
    is_own: bool,
}

/// What a pool's jobs are submitted with.
pub struct Queue {
    scheduler: System,
    time: Duration,
    args: Vec<String>,
    setup: String,
    cwd: PathBuf,
}

/// One job to submit.
pub struct Submission<'a> {
    /// Where its script is written. The scheduler takes a copy.
    pub script: &'a Path,
    /// The path of its log, without the ending.
    pub stem: &'a Path,
    /// The command that it runs.
    pub words: &'a [String],
    /// The id of the job that has to end first.
    pub after: Option<&'a str>,
}

impl Queue {
    /// Finds the scheduler, and refuses arguments that would undo ours.
    pub fn new(config: &PoolConfig) -> Result<Self> {
        config.check().map_err(bad_input)?;
        let has = |program| which::which(program).is_ok();
        let scheduler = match config.launcher {
            Launcher::Srun if has("sbatch") => System::Slurm,
            Launcher::Flux if has("flux") => System::Flux,
            Launcher::Srun | Launcher::Flux => return Err(no_scheduler()),
            _ if std::env::var_os("FLUX_URI").is_some() => System::Flux,
            _ if has("sbatch") => System::Slurm,
            _ if has("flux") => System::Flux,
            _ => return Err(no_scheduler()),
        };
        let JobConfig { time, args, setup, .. } = config.jobs.clone();
        let reserved = if scheduler == System::Slurm { slurm::RESERVED } else { flux::RESERVED };
        config::refuse_reserved(&args, reserved).map_err(bad_input)?;
        let time = time.ok_or_else(|| bad_input(message!["jobs need ", Mention::JobTime]))?;
        Ok(Self { scheduler, time, args, setup: setup.join("\n"), cwd: config.whole_cwd()? })
    }

    /// A name that no other job has.
    pub fn new_name(&self) -> JobName {
        let name = format!("wasmpi-{}", crate::os::machine::unique_name());
        JobName { scheduler: self.scheduler, name, cluster: None, is_own: false }
    }

    /// Submits a job, and gives its id. The name learns the job's cluster.
    pub fn submit(&self, name: &mut JobName, job: &Submission) -> Result<String, Message> {
        let answer = run_for_output(&mut self.command(name, job)?);
        // Sites' wrappers print lines of their own.
        let mut lines = answer.iter().flat_map(|printed| printed.lines()).map(str::trim);
        let found = lines.find_map(|line| match self.scheduler {
            System::Slurm => slurm::parse_id(line),
            System::Flux => flux::is_id(line).then_some((line, None)),
        });
        if let Some((id, cluster)) = found {
            name.cluster = cluster.map(Into::into).or(name.cluster.take());
            return Ok(id.into());
        }
        // A scheduler may take a job and then fail to say so.
        let jobs = name.list().unwrap_or_default().into_iter().filter(Listed::is_alive);
        let id = jobs.map(|listed| listed.info.id).find(|id| Some(&**id) != job.after);
        id.ok_or_else(|| {
            refused(answer.map_or_else(|why| why, |printed| format!("{printed:.2000}")))
        })
    }

    /// Asks whether the scheduler would take a job.
    pub(crate) fn try_out(&self, script: &Path, stem: &Path) -> Result<(), Message> {
        let trial = if self.scheduler == System::Slurm { "--test-only" } else { "--dry-run" };
        let args = [&[trial.to_owned()][..], &self.args].concat();
        let queue = Self { args, setup: String::new(), cwd: self.cwd.clone(), ..*self };
        let job = Submission { script, stem, words: &["true".into()], after: None };
        run_for_output(&mut queue.command(&self.new_name(), &job)?).map(drop).map_err(refused)
    }

    /// Writes a job's script, and gives the command that submits it.
    fn command(&self, name: &JobName, job: &Submission) -> Result<Command, Message> {
        let script = job.script;
        let text =
            format!("#!/bin/bash\nset -e\n{}\nexec {}\n", self.setup, shell_words(job.words));
        fs::write(script, text)
            .map_err(|error| format!("cannot write {}: {error}", script.display()))?;
        let log = text_of(&log_of(job.stem))?;
        let words = match self.scheduler {
            System::Slurm => slurm::submit(self, name, &log, job.after),
            System::Flux => flux::submit(self, name, &log, job.after)?,
        };
        let mut command = command(&words);
        command.arg(script).current_dir(&self.cwd);
        Ok(command)
    }
}

impl JobName {
    /// The same name, for a process in one of its jobs.
    pub fn from_inside(self) -> Self {
        Self { is_own: true, ..self }
    }

    /// The id of the job that this process is in.
    pub fn own_id(&self) -> Result<String, String> {
        match self.scheduler {
            System::Slurm => {
                std::env::var("SLURM_JOB_ID").map_err(|_| "SLURM_JOB_ID is not set".into())
            }
            System::Flux => flux::own_id(),
        }
    }

    /// The jobs of this name that the scheduler still knows.
    pub fn list(&self) -> Result<Vec<Listed>, String> {
        let listed = run_for_output(&mut command(&self.list_words()))?;
        Ok(listed.lines().filter_map(Listed::parse).collect())
    }

    /// Fails if this machine lacks the program that lists them.
    pub fn check_lister(&self) -> Result<(), String> {
        let program = &self.list_words()[0];
        let lack =
            |_| format!("{program} is not on PATH: wait on a machine that has the scheduler");
        which::which(program).map(drop).map_err(lack)
    }

    fn list_words(&self) -> Vec<String> {
        match self.scheduler {
            System::Slurm => slurm::list(self),
            System::Flux => flux::list(self),
        }
    }

    /// Cancels the jobs of this name: all of them, or only those that have not started.
    pub fn cancel(&self, even_running: bool) -> Result<(), String> {
        run_within(&mut command(&self.cancel_words(even_running)), CANCEL_LIMIT).map(drop)
    }

    fn cancel_words(&self, even_running: bool) -> Vec<String> {
        match self.scheduler {
            System::Slurm => slurm::cancel(self, even_running),
            System::Flux => flux::cancel(self, even_running),
        }
    }

    /// The command that cancels them all, as words that need no other environment than ours.
    pub(crate) fn cancelling(&self) -> Vec<String> {
        let removed = launchers::leave_this_job().filter_map(|name| name.into_string().ok());
        let removals = removed.flat_map(|name| ["-u".into(), name]);
        ["env".into()].into_iter().chain(removals).chain(self.cancel_words(true)).collect()
    }
}

fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env(flux::ASCII_IDS, "1");
    launchers::leave_this_job().for_each(|name| _ = command.env_remove(name));
    command
}

fn no_scheduler() -> crate::error::Error {
    cannot_start(message![
        Mention::JobTime,
        " queues jobs with `sbatch` or `flux batch`, which this machine does not have on PATH: run this on a login node"
    ])
}

fn refused(why: String) -> Message {
    message![
        format_args!("the job was refused: {why}\nSee "),
        Mention::JobArg,
        " and ",
        Mention::JobTime
    ]
}

/// A path as the text that a job's script needs.
pub fn text_of(path: &Path) -> Result<String, String> {
    path.to_str()
        .map(Into::into)
        .ok_or_else(|| format!("a job cannot use {path:?}, which is not UTF-8"))
}

/// The path of a job's log.
pub fn log_of(stem: &Path) -> PathBuf {
    stem.with_added_extension("log")
}

/// The last lines of a job's log, as the end of a message.
pub fn end_of_log(stem: &Path) -> String {
    let log = log_of(stem);
    let mut bytes = Vec::new();
    let read = File::open(&log).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(4 * KIB as u64)))?;
        file.take(4 * KIB as u64).read_to_end(&mut bytes)
    });
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.trim().lines().collect();
    match (read, &lines[lines.len().saturating_sub(LOG_LINES)..]) {
        (Err(_), _) => format!(
            ". It left no log. If it has started, the nodes may not share {}",
            log.parent().unwrap_or(&log).display()
        ),
        (Ok(_), []) => ". Its log is empty".into(),
        (Ok(_), last) => format!(". Its log ends:\n{}", last.join("\n")),
    }
}
