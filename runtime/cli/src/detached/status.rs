//! What `status` says of a detached sweep: its state's file, and one question to the scheduler.

use std::fmt;
use std::time::{Duration, Instant};

use serde::Serialize;
use wasmpi_core::cluster::JobInfo;
use wasmpi_core::cluster::queue::{Listed, end_of_log, log_of};
use wasmpi_core::error::{Result, cannot_start};

use super::folder::{Folder, Run};
use super::state::{Outcome, RunningRow, State};
use crate::spelling;
use crate::sweep::write::log::{spell_rate, spell_time};
use crate::terminal::note;

/// The time between looks at the folder, and at first between questions to the scheduler.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const LONGEST_POLL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stage {
    Queued,
    Running,
    Finished,
    Failed,
    Cancelled,
}

#[derive(Serialize)]
pub(super) struct Status {
    pub(super) state: Stage,
    /// Why it has failed.
    pub(super) reason: Option<String>,
    total: Option<u64>,
    done: u64,
    failed: u64,
    /// Rows in a second.
    rate: Option<f64>,
    /// The seconds that the other rows would take at that rate.
    time_left: Option<f64>,
    jobs: Vec<JobInfo>,
    longest_running: Vec<RunningRow>,
}

impl Status {
    pub(super) fn of(run: &Run) -> Result<Self> {
        // In this order, since a job writes its outcome before it leaves the queue.
        let is_being_submitted = run.is_being_submitted();
        let jobs = run.job_name()?.list();
        let state = run.state();
        let (stage, reason) = match (&state.outcome, &jobs) {
            (Some(Outcome::Finished), _) => (Stage::Finished, None),
            _ if run.is_cancelled() => (Stage::Cancelled, None),
            (Some(Outcome::Failed(why)), _) => (Stage::Failed, Some(why.clone())),
            (None, _) if is_being_submitted => (Stage::Queued, None),
            (None, Ok(jobs)) => judge(run, &state, jobs),
            (None, Err(why)) => {
                note(format_args!(
                    "note: this is what the folder says, since the scheduler does not answer: {why}"
                ));
                (if state.job == 0 { Stage::Queued } else { Stage::Running }, None)
            }
        };
        let State { total, done, failed, rate, longest_running, .. } = state;
        let is_under_way = matches!(stage, Stage::Queued | Stage::Running);
        let rows_left = total
            .map(|total| total.saturating_sub(done).saturating_sub(failed))
            .filter(|_| is_under_way);
        Ok(Self {
            state: stage,
            reason,
            total,
            done,
            failed,
            rate,
            time_left: rows_left.zip(rate).map(|(rows, rate)| rows as f64 / rate),
            jobs: jobs.into_iter().flatten().filter(Listed::is_alive).map(|job| job.info).collect(),
            longest_running: if stage == Stage::Running { longest_running } else { Vec::new() },
        })
    }

    /// Waits until no job will do more. The scheduler is asked ever more rarely.
    pub(super) fn wait_for_end(folder: &Folder) -> Result<()> {
        let mut poll_every = LOOK_EVERY;
        let mut poll_at = Instant::now();
        loop {
            let run = folder.latest_run()?;
            if run.state().outcome.is_some() || run.is_cancelled() {
                return Ok(());
            }
            if Instant::now() >= poll_at {
                // Without it a chain that has died could not be told from one that waits.
                run.job_name()?.check_lister().map_err(cannot_start)?;
                if Self::of(&run)?.state == Stage::Failed {
                    return Ok(());
                }
                poll_every = (2 * poll_every).min(LONGEST_POLL);
                poll_at = Instant::now() + poll_every;
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }
}

/// The stage of a run that has no outcome, from its jobs.
fn judge(run: &Run, state: &State, jobs: &[Listed]) -> (Stage, Option<String>) {
    let is_running = jobs.iter().any(|job| job.is_alive() && !job.is_queued());
    if is_running {
        return (Stage::Running, None);
    }
    if let Some(why) = jobs.iter().find_map(Listed::hopeless) {
        return (Stage::Failed, Some(spelling::text(&why)));
    }
    if jobs.iter().any(Listed::is_alive) {
        return (Stage::Queued, None);
    }
    // A job that fails in its set-up has a log, but has not counted itself.
    let has_log = |job: &u32| log_of(&run.stem(*job)).exists();
    let last = Some(state.job + 1).filter(has_log).unwrap_or(state.job.max(1));
    let fate = jobs.iter().max_by_key(|job| (job.info.id.len(), &job.info.id)).map(Listed::fate);
    let fate = fate.unwrap_or_else(|| "its last job has ended".into());
    (Stage::Failed, Some(format!("{fate}, and no other is queued{}", end_of_log(&run.stem(last)))))
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { state, reason, total, done, failed, rate, time_left, jobs, longest_running } =
            self;
        let of_total = total.map(|total| format!(" of {total}")).unwrap_or_default();
        writeln!(f, "state      {state}\nrows       {done}{of_total} done, {failed} failed")?;
        if let Some(rate) = rate {
            writeln!(f, "rate       {} a second", spell_rate(*rate))?;
        }
        if let Some(left) = time_left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        {
            writeln!(f, "time left  {}, and the wait for jobs", spell_time(left))?;
        }
        for JobInfo { id, state, reason, .. } in jobs {
            let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            writeln!(f, "job        {id} is {state}{reason}")?;
        }
        for RunningRow { index, host, seconds } in longest_running {
            writeln!(
                f,
                "longest    index {index}, for {} on {host}",
                spell_time(Duration::from_secs(*seconds))
            )?;
        }
        reason.iter().try_for_each(|reason| writeln!(f, "reason     {reason}"))
    }
}
