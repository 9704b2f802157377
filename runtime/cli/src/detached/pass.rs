//! One job's pass over the rows of a detached sweep. Results go to the cache, failures to their
//! record, and the counts to the run's state.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use wasmpi_core::cluster::queue::JobClock;
use wasmpi_core::driver::{CallHandle, Pool, Running};
use wasmpi_core::error::Error;

use super::definition::{Definition, Loaded};
use super::folder::Run;
use super::state::{RunningRow, State};
use crate::commands::build;
use crate::records::ErrorRecord;
use crate::sweep::failures::{FailedRow, Failures};
use crate::sweep::in_flight::{InFlightRows, SubmittedRow};
use crate::sweep::read::echo::Echo;
use crate::sweep::write::log::spell_time;
use crate::sweep::write::progress::print_output;
use crate::terminal::note;
use crate::{Failure, hints, signals};

/// The time between two looks at the run's folder. The state is written then if rows have ended.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const WRITE_ANYWAY_EVERY: Duration = Duration::from_secs(10);
/// The rows that may fail as `worker_lost` before the job itself is taken to be at fault.
const MAX_LOST_ROWS: usize = 1000;
/// The failures that a job's log tells of.
const FAILURES_LOGGED: u64 = 10;

/// Why a pass is over.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    AllRows,
    MaxFailures,
    TimeLimit,
    Signal,
    /// The run has been cancelled, or a later one has taken over.
    Unwanted,
}

pub(super) fn run(
    run: &Run,
    definition: &Definition,
    state: &mut State,
    clock: JobClock,
) -> Result<End, Failure> {
    let loaded = definition.load(&run.folder)?;
    let sweep = loaded.open(Path::new("-"))?;
    let config = loaded.pool_config();
    let Loaded { map, package, .. } = loaded;
    let module = build::initialise(package, &map.module)?;
    let pool = match map.pool.start_as(config) {
        Err(_) if signals::received().is_some() => return Ok(End::Signal),
        started => Arc::new(started?),
    };
    let task = map.prepare(&pool, &module, &sweep)?;
    let rows = sweep.rows(task, Echo::Nothing, Failures::read(&run.failures())?);
    let now = Instant::now();
    let mut pass = Pass {
        run,
        pool: &pool,
        record: File::options().create(true).append(true).open(run.failures())?,
        done_before: state.done,
        failed_before: state.failed,
        state,
        done: 0,
        failed: 0,
        computed: 0,
        lost: Vec::new(),
        fatal: None,
        started: now,
        written: now,
    };
    let submitting = rows.submit_to(&pool)?;
    let end = pass.follow(&submitting.in_flight, clock, map.max_failures());
    submitting.in_flight.close();
    pool.abort();
    let pool_ended = block_on(pool.ended());
    let end = if signals::received().is_some() { End::Signal } else { end? };
    if end == End::AllRows && pass.fatal.is_none() && pool_ended.is_ok() {
        std::mem::take(&mut pass.lost).iter().try_for_each(|row| pass.add_failure(row))?;
        (pass.done_before, pass.failed_before) = (0, 0);
    }
    pass.update_state();
    pass.summarise(end);
    if end != End::Signal {
        pass.fatal.map_or(pool_ended, Err)?;
    }
    Ok(submitting.read().map(|()| end)?)
}

struct Pass<'a> {
    run: &'a Run,
    pool: &'a Pool,
    state: &'a mut State,
    record: File,
    /// What earlier jobs have counted, which stands until this one has come as far.
    done_before: u64,
    failed_before: u64,
    done: u64,
    failed: u64,
    /// The rows that have ended for the first time.
    computed: u64,
    /// The rows whose workers were lost. The job's own end may be the cause, so they count as failed
    /// only if it gets through all the others.
    lost: Vec<FailedRow>,
    /// An error that is no row's own.
    fatal: Option<Error>,
    started: Instant,
    written: Instant,
}

impl Pass<'_> {
    /// Takes rows as they end, until there are no more or the pass has been stopped.
    fn follow(
        &mut self,
        in_flight: &InFlightRows,
        clock: JobClock,
        max_failures: u64,
    ) -> io::Result<End> {
        let mut end = End::AllRows;
        let mut ask_at = Some(clock.near_end);
        let mut look_at = Instant::now();
        while let Some(rows) = in_flight.take_finished() {
            in_flight
                .take_printing()
                .iter()
                .for_each(|(index, handle)| show_output(*index, handle));
            rows.iter().try_for_each(|row| self.take(row))?;
            let now = Instant::now();
            if ask_at.take_if(|at| now >= *at).is_some() {
                self.pool.control().ask_for_checkpoints();
            }
            if end == End::AllRows && now >= look_at {
                look_at = now + LOOK_EVERY;
                match self.run.is_wanted() {
                    true => self.write_state_if_due(),
                    false => end = End::Unwanted,
                }
            }
            if end == End::AllRows && self.failed >= max_failures {
                end = End::MaxFailures;
            } else if end == End::AllRows && now >= clock.end {
                end = End::TimeLimit;
            }
            if end != End::AllRows || self.fatal.is_some() || signals::received().is_some() {
                in_flight.close();
                self.pool.abort();
            }
        }
        Ok(end)
    }

    fn take(&mut self, row: &SubmittedRow) -> io::Result<()> {
        show_output(row.index, &row.handle);
        let failed =
            |error: &Error| FailedRow::of(row, ErrorRecord::of(&row.locate(error.clone())));
        match row.handle.wait() {
            _ if row.earlier_failure.is_some() => self.failed += 1,
            Ok(_) => {
                self.done += 1;
                self.computed += u64::from(!row.handle.is_cache_hit());
            }
            Err(Error::Cancelled) => {}
            Err(error @ Error::WorkerLost { .. }) if self.lost.len() < MAX_LOST_ROWS => {
                self.lost.push(failed(error))
            }
            Err(error @ (Error::Cache { .. } | Error::Start { .. } | Error::WorkerLost { .. })) => {
                self.fatal.get_or_insert_with(|| error.clone());
            }
            Err(error) => {
                if self.failed < self.failed_before + FAILURES_LOGGED {
                    note(format_args!("[{}] {}", row.index, hints::explain(error)));
                }
                self.add_failure(&failed(error))?;
            }
        }
        Ok(())
    }

    fn add_failure(&mut self, row: &FailedRow) -> io::Result<()> {
        self.failed += 1;
        self.computed += 1;
        row.append_to(&self.record)
    }

    fn update_state(&mut self) {
        let state = &mut *self.state;
        state.done = self.done.max(self.done_before);
        state.failed = self.failed.max(self.failed_before);
        if self.computed > 0 {
            state.rate = Some(self.computed as f64 / self.started.elapsed().as_secs_f64());
            state.jobs_without_row = 0;
        }
        if self.computed > 0 || self.pool.checkpoints_written() > 0 {
            state.jobs_without_progress = 0;
        }
    }

    fn write_state_if_due(&mut self) {
        let waited = self.written.elapsed();
        let news = |state: &State| (state.done, state.failed, state.jobs_without_progress);
        let before = news(self.state);
        self.update_state();
        if news(self.state) == before
            && waited < WRITE_ANYWAY_EVERY
            && !self.state.longest_running.is_empty()
        {
            return;
        }
        // A sweep has its pool to itself, so a call's number is its row's index.
        let row =
            |Running { id, host, time }| RunningRow { index: id, host, seconds: time.as_secs() };
        let running = block_on(self.pool.control().survey()).longest_running;
        self.state.longest_running = running.into_iter().map(row).collect();
        self.written = Instant::now();
        // A disk that is full for a moment should not end the job. The cache's writes will tell.
        let _ = self.run.set_state(self.state);
    }

    fn summarise(&self, end: End) {
        let Self { computed, done, failed, .. } = self;
        let time = spell_time(self.started.elapsed());
        let checkpoints = self.pool.checkpoints_written();
        note(format_args!(
            "in {time} this job has computed {computed} rows and written {checkpoints} checkpoints. With those of earlier jobs, it has seen {done} rows done and {failed} failed"
        ));
        if let Some(RunningRow { index, seconds, .. }) =
            self.state.longest_running.first().filter(|_| end == End::TimeLimit)
        {
            note(format_args!(
                "at the job's time limit, index {index} had run for {}",
                spell_time(Duration::from_secs(*seconds))
            ));
        }
    }
}

fn show_output(index: u64, handle: &CallHandle) {
    if let Some(output) = handle.take_live_output() {
        print_output(index, &output);
    }
}
