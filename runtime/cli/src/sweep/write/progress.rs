//! What a sweep says on stderr: a bar on a terminal or else a log, the guests' output and a summary.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use wasmpi_core::driver::{CallHandle, Pool};
use wasmpi_core::error::Error;
use wasmpi_core::task::{Arguments, Output};
use wasmpi_core::value::start_of_arguments;

use super::log::Log;
use super::repeat::{Failed, Repeat};
use super::tally::Tally;
use crate::hints;
use crate::sweep::in_flight::SubmittedRow;
use crate::sweep::read::input::RowSource;
use crate::terminal::note;

const COUNTING: &str = "{spinner} {human_pos} rows  {elapsed}  {msg}";
const BAR: &str = "{wide_bar} {human_pos}/{human_len}  {eta} left  {msg}";

pub(crate) struct Progress {
    bar: Option<ProgressBar>,
    log: Option<Log>,
    started: Instant,
    pub(crate) failed: u64,
    /// The slowest row's run time. This and the next two come with the row's index.
    slowest: Option<(Duration, u64)>,
    first_failure: Option<(u64, Error)>,
    first_unfinished: Option<(u64, Option<Arguments>)>,
    /// The arguments of the first failure that was a call and not an unreadable row.
    repeatable: Option<(u64, Failed)>,
}

impl Progress {
    /// Starts to show progress. There is no bar if results go to the terminal too, since they are
    /// the progress then.
    pub(crate) fn new(
        input: &mut RowSource,
        results_on_stdout: bool,
        log_interval: Duration,
    ) -> Self {
        let is_shown =
            io::stderr().is_terminal() && !(results_on_stdout && io::stdout().is_terminal());
        let style =
            |template| ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = is_shown.then(|| ProgressBar::no_length().with_style(style(COUNTING)));
        if let Some(bar) = bar.clone() {
            bar.enable_steady_tick(Duration::from_millis(100));
            let counter = input.take_counter();
            let _ = std::thread::Builder::new().spawn(move || {
                if let Some(total) = counter.and_then(|count| count()) {
                    bar.set_length(total);
                    bar.set_style(style(BAR));
                }
            });
        }
        Self {
            bar,
            log: (!io::stderr().is_terminal())
                .then(|| Log::new(log_interval, input.take_counter())),
            started: Instant::now(),
            failed: 0,
            slowest: None,
            first_failure: None,
            first_unfinished: None,
            repeatable: None,
        }
    }

    pub(crate) fn show_output(&self, index: u64, handle: &CallHandle) {
        let Some(output) = handle.take_live_output() else { return };
        let print = || print_output(index, &output);
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    pub(crate) fn advance(
        &mut self,
        SubmittedRow { index, handle, arguments, stdin, .. }: SubmittedRow,
        error: Option<Error>,
    ) {
        self.slowest = self.slowest.max(handle.ran().map(|ran| (ran.run_time(), index)));
        if let Some(error) = error {
            self.failed += 1;
            keep_first(&mut self.first_failure, index, error.clone());
            if let Some(arguments) = arguments {
                keep_first(&mut self.repeatable, index, Failed { arguments, stdin, error });
            }
            if let Some(bar) = &self.bar {
                bar.set_message(format!("{} failed", self.failed));
            }
        }
        if let Some(bar) = &self.bar {
            bar.inc(1);
        }
        if let Some(log) = &mut self.log {
            log.advance(handle.is_cache_hit());
        }
    }

    pub(crate) fn log_if_due(&mut self, pool: &Pool) {
        if let Some(log) = &mut self.log {
            log.write_if_due(self.failed, pool);
        }
    }

    pub(crate) fn note_unfinished(&mut self, row: &SubmittedRow) {
        keep_first(&mut self.first_unfinished, row.index, row.arguments.clone());
    }

    pub(crate) fn clear(&self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }

    pub(crate) fn summarise(
        self,
        Tally { done, cached, reused, failed, .. }: Tally,
        may_reuse: bool,
        repeat: &Repeat,
    ) {
        let seconds = self.started.elapsed().as_secs_f64();
        let rate = (done + cached + reused + failed) as f64 / seconds;
        let decimals = if rate < 10.0 { 2 } else { 0 };
        let slowest =
            self.slowest.map(|(time, index)| format!("; slowest {time:.1?}, at index {index}"));
        let reused = if may_reuse { format!("{reused} reused, ") } else { String::new() };
        note(format_args!(
            "{done} done, {cached} cached, {reused}{failed} failed in {seconds:.2} s ({rate:.decimals$} a second){}",
            slowest.unwrap_or_default()
        ));
        if let Some((index, arguments)) = self.first_unfinished {
            let json =
                arguments.map(|given| start_of_arguments(&repeat.schema, &given.joined(), 200));
            note(format_args!("first unfinished, at index {index}: {}", json.unwrap_or_default()));
        }
        let Some((first, error)) = self.first_failure else { return };
        note(format_args!("first failure, at index {first}: {}", hints::explain(&error)));
        repeat.advice.filter(|_| hints::is_the_guests_own(&error)).into_iter().for_each(note);
        let Some((index, failed)) = self.repeatable else { return };
        let which =
            if index == first { "it".into() } else { format!("the failure at index {index}") };
        match repeat.command(index, &failed) {
            Ok(command) => note(format_args!("to repeat {which}:\n{command}")),
            Err(why) => note(format_args!("there is no command to repeat {which}: {why}")),
        }
    }
}

/// Shows what a row has printed, with its index before each line.
pub(crate) fn print_output(index: u64, output: &Output) {
    output.lines().for_each(|line| note(format_args!("[{index}] {line}")));
}

fn keep_first<T>(first: &mut Option<(u64, T)>, index: u64, value: T) {
    if first.as_ref().is_none_or(|(earlier, _)| index < *earlier) {
        *first = Some((index, value));
    }
}
