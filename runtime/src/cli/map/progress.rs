//! What a sweep says on stderr: a bar on a terminal, the guests' output and a summary.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::input::Input;
use crate::cli::terminal::{self, note};
use crate::driver::Slot;
use crate::error::Error;

const COUNTING: &str = "{spinner} {human_pos} rows  {elapsed}  {msg}";
const BAR: &str = "{wide_bar} {human_pos}/{human_len}  {eta} left  {msg}";

pub(super) struct Progress {
    bar: Option<ProgressBar>,
    started: Instant,
    rows: u64,
    failed: u64,
    first_failure: Option<(u64, Error)>,
}

impl Progress {
    /// There is no bar if results go to the terminal too, since they are the progress then.
    pub(super) fn new(input: &mut Input, results_on_stdout: bool) -> Self {
        let is_shown =
            io::stderr().is_terminal() && !(results_on_stdout && io::stdout().is_terminal());
        let style =
            |template| ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = is_shown.then(|| ProgressBar::no_length().with_style(style(COUNTING)));
        if let Some(bar) = bar.clone() {
            bar.enable_steady_tick(Duration::from_millis(100));
            input.count_rows(move |total| {
                bar.set_length(total);
                bar.set_style(style(BAR));
            });
        }
        Self { bar, started: Instant::now(), rows: 0, failed: 0, first_failure: None }
    }

    pub(super) fn advance(&mut self, task: &Slot, error: Option<Error>) {
        let index = self.rows;
        self.rows += 1;
        let mut printed = terminal::printed_by(task).peekable();
        if printed.peek().is_some() {
            let print = || printed.for_each(|line| note(format_args!("[{index}] {line}")));
            match &self.bar {
                Some(bar) => bar.suspend(print),
                None => print(),
            }
        }
        if let Some(error) = error {
            self.failed += 1;
            self.first_failure.get_or_insert((index, error));
            self.bar.iter().for_each(|bar| bar.set_message(format!("{} failed", self.failed)));
        }
        self.bar.iter().for_each(|bar| bar.inc(1));
    }

    pub(super) fn rows(&self) -> u64 {
        self.rows
    }

    /// Returns whether any row failed.
    pub(super) fn finish(self, summarise: bool) -> bool {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
        let (rows, failed, seconds) =
            (self.rows, self.failed, self.started.elapsed().as_secs_f64());
        if summarise {
            let rate = rows as f64 / seconds;
            note(format_args!(
                "{} done, {failed} failed in {seconds:.2} s ({rate:.0} a second)",
                rows - failed
            ));
            if let Some((index, error)) = self.first_failure {
                note(format_args!(
                    "first failure, at index {index}: error[{}]: {error}",
                    error.kind()
                ));
            }
        }
        failed > 0
    }
}
