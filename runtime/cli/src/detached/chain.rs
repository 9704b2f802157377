//! One job of a detached sweep's chain: whether it is to work, and whether another is to follow.
//!
//! A job queues its successor before it does anything else, so the chain outlives a job that is
//! killed. It also counts itself as fruitless in advance, so that such jobs cannot go on for ever.

use std::path::Path;

use wasmpi_core::cluster::queue::{JobClock, JobName, Queue, Submission, end_of_log, text_of};
use wasmpi_core::error::Error;
use wasmpi_core::text::message::Message;

use super::definition::Definition;
use super::folder::Run;
use super::pass::{self, End};
use super::replay;
use super::state::{Outcome, State};
use crate::files::Replacement;
use crate::terminal::note;
use crate::{Failure, spelling};

/// The first argument of a `wasmpi` that is a job of a chain. The run's folder and the job's number follow.
pub(super) const MODE: &str = "--detached-job";

const MAX_JOBS_WITHOUT_PROGRESS: u32 = 3;
/// Checkpoints alone need not be getting anywhere.
const MAX_JOBS_WITHOUT_ROW: u32 = 100;
const MAX_JOBS: u32 = 1000;

/// Submits the job with this number, and gives its id.
pub(super) fn submit(
    queue: &Queue,
    run: &Run,
    name: &mut JobName,
    number: u32,
    after: Option<&str>,
) -> Result<String, Message> {
    let program = std::env::current_exe()?;
    let words = [text_of(&program)?, MODE.into(), text_of(&run.path)?, number.to_string()];
    let stem = &run.stem(number);
    let script = &stem.with_added_extension("sh");
    queue.submit(name, &Submission { script, stem, words: &words, after })
}

pub(super) fn run_job(run: &Path, number: u32) -> Result<(), Failure> {
    let run = Run::at(run)?;
    let state = run.state();
    if !run.is_wanted() || state.outcome.is_some() {
        note("the sweep needs no further job");
        return Ok(());
    }
    let name = run.job_name()?.from_inside();
    let mut job = Job { definition: run.definition()?, run, name, number, state };
    let outcome = match job.reason_to_stop() {
        Some(why) => {
            Some(Outcome::Failed(format!("{why}{}", end_of_log(&job.run.stem(job.state.job)))))
        }
        None => job.work().unwrap_or_else(|failure| Some(Outcome::Failed(failure.text()))),
    };
    job.state.longest_running.clear();
    job.state.outcome = outcome;
    // Writing would make it again, if it has been moved or removed.
    if job.run.path.exists() {
        job.run.set_state(&job.state)?;
    }
    if job.state.outcome.is_some() || !job.run.is_wanted() {
        // A successor that stays will find that it is not needed.
        let _ = job.name.cancel(false);
    }
    match &job.state.outcome {
        Some(Outcome::Failed(why)) => {
            note(why.lines().next().unwrap_or_default());
            Err(Failure::Status(1))
        }
        _ => Ok(()),
    }
}

struct Job {
    run: Run,
    definition: Definition,
    name: JobName,
    number: u32,
    state: State,
}

impl Job {
    /// Why no job is to follow those that the state has counted, if none is.
    fn reason_to_stop(&self) -> Option<String> {
        let State { job, jobs_without_row, jobs_without_progress, .. } = self.state;
        Some(if jobs_without_progress >= MAX_JOBS_WITHOUT_PROGRESS {
            format!(
                "{jobs_without_progress} jobs in a row have ended no row and written no checkpoint"
            )
        } else if jobs_without_row >= MAX_JOBS_WITHOUT_ROW {
            format!(
                "{jobs_without_row} jobs in a row have ended no row: see that the task loads its checkpoint, or raise --job-time"
            )
        } else if job.max(self.number - 1) >= MAX_JOBS {
            format!("one command submits at most {MAX_JOBS} jobs: run it again to go on")
        } else {
            return None;
        })
    }

    /// Works on the sweep, and gives the chain's outcome unless another job is to go on.
    fn work(&mut self) -> Result<Option<Outcome>, Failure> {
        self.state.job = self.number;
        self.state.jobs_without_row += 1;
        self.state.jobs_without_progress += 1;
        self.run.set_state(&self.state)?;
        let config = self.definition.queue_config()?;
        let clock = JobClock::of_new_job(config.jobs.time.unwrap_or_default());
        let queue = Queue::new(&config).map_err(|error| spelling::error_text(&error));
        let mut successor = self.queue_successor(&queue);
        let why = match pass::run(&self.run, &self.definition, &mut self.state, clock) {
            Ok(End::AllRows) => return self.write_output().map(|()| Some(Outcome::Finished)),
            Ok(End::MaxFailures) => {
                self.write_output()?;
                Some(format!("it was stopped by --max-failures {}", self.state.failed))
            }
            Ok(End::TimeLimit) if self.state.jobs_without_progress > 0 => Some(self.with_log(
                "a whole job has ended no row and written no checkpoint: raise --job-time, or have the task save checkpoints",
            )),
            Ok(End::Unwanted) => return Ok(None),
            Ok(End::TimeLimit | End::Signal) => None,
            // Other nodes may do better.
            Err(Failure::Error(error @ (Error::Start { .. } | Error::WorkerLost { .. }))) => {
                note(crate::hints::explain(&error));
                None
            }
            Err(failure) => return Err(failure),
        };
        let why = why.or_else(|| self.reason_to_stop().map(|why| self.with_log(&why)));
        if why.is_none() && successor.is_err() && self.run.is_wanted() {
            successor = self.queue_successor(&queue);
        }
        let unqueued = |why| {
            format!(
                "a job could not submit the next, so run the sweep's command again to go on: {why}"
            )
        };
        let why = why.or_else(|| successor.err().filter(|_| self.run.is_wanted()).map(unqueued));
        Ok(why.map(Outcome::Failed))
    }

    fn queue_successor(&mut self, queue: &Result<Queue, String>) -> Result<(), String> {
        let mut queue_it = || {
            let own = self.name.own_id()?;
            let submitted =
                submit(queue.as_ref()?, &self.run, &mut self.name, self.number + 1, Some(&own));
            submitted.map(drop).map_err(|why| spelling::text(&why))
        };
        queue_it().inspect_err(|why| note(format_args!("note: the next job is not queued: {why}")))
    }

    fn with_log(&self, why: &str) -> String {
        format!("{why}{}", end_of_log(&self.run.stem(self.number)))
    }

    fn write_output(&self) -> Result<(), Failure> {
        let Some(output) = &self.definition.output else { return Ok(()) };
        let output = self.run.folder.path.join(output);
        let (file, replacement) = Replacement::begin(&output)?;
        replay::write(&self.run, file, &output)?;
        Ok(replacement.commit()?)
    }
}
