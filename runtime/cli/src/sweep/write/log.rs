//! The line that a sweep logs each minute where nobody watches a bar.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use wasmpi_core::driver::{Pool, Running};
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::text::units;

use crate::sweep::read::input::RowCounter;
use crate::terminal::note;

const INTERVAL_VARIABLE: &str = "WASMPI_PROGRESS_EVERY";

/// The time between two lines.
pub(crate) fn interval() -> Result<Duration> {
    match units::from_env(INTERVAL_VARIABLE, units::parse_duration).map_err(bad_input)? {
        Some(Duration::ZERO) => {
            Err(bad_input(format_args!("{INTERVAL_VARIABLE} is 0: give a time such as 10min")))
        }
        interval => Ok(interval.unwrap_or(Duration::from_secs(60))),
    }
}

pub(super) struct Log {
    interval: Duration,
    started: Instant,
    last: Instant,
    /// The means to count the rows, until that has begun. A short sweep never pays for it.
    counter: Option<RowCounter>,
    total: Arc<OnceLock<u64>>,
    finished: u64,
    /// The finished rows that no cache has given, which say how long the others will take.
    computed: u64,
}

impl Log {
    pub(super) fn new(interval: Duration, counter: Option<RowCounter>) -> Self {
        let started = Instant::now();
        Self {
            interval,
            started,
            last: started,
            counter,
            total: Arc::default(),
            finished: 0,
            computed: 0,
        }
    }

    pub(super) fn advance(&mut self, is_cache_hit: bool) {
        self.finished += 1;
        self.computed += u64::from(!is_cache_hit);
    }

    pub(super) fn write_if_due(&mut self, failed: u64, pool: &Pool) {
        let waited = self.last.elapsed();
        if let Some(count) = self.counter.take_if(|_| waited > self.interval / 4) {
            let total = self.total.clone();
            let _ = thread::Builder::new().spawn(move || count().map(|rows| total.set(rows)));
        }
        if waited < self.interval {
            return;
        }
        self.last = Instant::now();
        let rate = self.computed as f64 / self.started.elapsed().as_secs_f64();
        let mut line = format!("progress: {}", self.finished);
        line.extend(self.total.get().map(|total| format!(" of {total}")));
        line += &format!(" rows, {failed} failed, {} a second", spell_rate(rate));
        let rows_left = self.total.get().map(|total| total.saturating_sub(self.finished));
        let time_left =
            rows_left.and_then(|rows| Duration::try_from_secs_f64(rows as f64 / rate).ok());
        line.extend(time_left.map(|time| format!(", {} left", spell_time(time))));
        // A sweep has its pool to itself, so a call's number is its row's index.
        let survey = futures::executor::block_on(pool.control().survey());
        if let Some(Running { id, host, time }) = survey.longest_running.into_iter().next() {
            line += &format!("; index {id} has run longest, for {} on {host}", spell_time(time));
        }
        note(line);
    }
}

/// A rate with at least two digits that are not zero.
pub(crate) fn spell_rate(rate: f64) -> String {
    let decimals = if rate > 0.0 { (1.0 - rate.log10().floor()).clamp(0.0, 9.0) } else { 0.0 };
    format!("{rate:.*}", decimals as usize)
}

pub(crate) fn spell_time(time: Duration) -> String {
    let seconds = time.as_secs();
    format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
