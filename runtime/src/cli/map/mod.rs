//! `wasmpi map`: one call for each row.
//!
//! One thread reads and submits rows, and the main thread writes results in order, so neither a
//! slow input nor a slow row holds back what is ready.

mod columns;
mod input;
mod json_rows;
mod lenient;
mod output;
mod progress;
mod table;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::de::IgnoredAny;

use super::flags::{PoolFlags, TaskFlags};
use super::{Failure, build, signals};
use crate::driver::Slot;
use crate::error::{Error, Result};
use crate::executor::Window;
use input::{Input, Row};
use output::Output;
use progress::Progress;

pub(super) use lenient::decode_text;

/// Makes one call for each row of a file, and writes one line for each in the same order
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  wasmpi map examples/ising ising examples/ising/sweep.csv -o results.csv\n  \
                        wasmpi map examples/calc calc --range 0..1000"
)]
pub(super) struct Map {
    /// A .wasm file, or a crate's folder
    module: PathBuf,
    /// The task's name
    task: String,
    /// A CSV, TSV, JSON or JSON Lines file, or - for stdin. Columns match arguments by name
    #[arg(required_unless_present = "range")]
    input: Option<PathBuf>,
    /// The integers from A up to but not including B, in place of INPUT
    #[arg(long, value_name = "A..B", conflicts_with = "input", allow_hyphen_values = true, value_parser = input::range)]
    range: Option<std::ops::Range<i128>>,
    /// Write here: a table if it ends in .csv or .tsv, and otherwise JSON Lines
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: TaskFlags,
    #[command(flatten)]
    pool: PoolFlags,
}

/// A row on its way to the output.
struct Pending {
    task: Arc<Slot>,
    weight: usize,
    /// Where it is in the input, such as `line 7`, if that is worth saying.
    place: Option<input::Place>,
    /// Its input cells, if the output repeats them.
    cells: Vec<String>,
}

/// Holds the reader back while the writer is a window behind.
struct Gate {
    window: Mutex<Window>,
    opened: Condvar,
}

impl Map {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let module = build::open(&self.module)?;
        let schema = module.tasks()[module.find(&self.task)?].clone();
        let mut input = match (&self.input, self.range) {
            (Some(path), _) => Input::open(path, schema.clone())?,
            (None, range) => Input::range(range.unwrap_or_default(), schema.clone())?,
        };
        output::protect(self.output.as_deref(), self.input.iter().chain([&self.module]))?;
        let executor = Arc::new(self.pool.start()?);
        let _ = self.options.apply(&executor, &module, &self.task)?;
        let mut output = Output::create(
            self.output.as_deref(),
            if self.options.gather { schema.gathered() } else { &schema },
            input.columns(),
        )?;
        let mut progress = Progress::new(&mut input, self.output.is_none());

        let window = Mutex::new(Window::new(executor.info().ranks.len()));
        let gate = Arc::new(Gate { window, opened: Condvar::new() });
        let (sender, rows) = mpsc::channel();
        let reader = {
            let (executor, gate, echo) = (executor.clone(), gate.clone(), output.repeats_input());
            // Not scoped: it may be waiting on stdin when the command has to end.
            std::thread::Builder::new().spawn(move || {
                let task = self.options.apply(&executor, &module, &self.task)?;
                input.for_each(&mut |row| {
                    submit(&task, self.options.gather, row, echo, &gate, &sender)
                })
            })?
        };
        let written = write(&rows, &gate, &mut output, &mut progress);
        let failed = progress.finish(written.is_ok());
        executor.abort();
        // A pool that was lost for good has failed each row already.
        let _ = executor.shutdown_blocking();
        written?;
        if signals::received().is_none() {
            reader
                .join()
                .unwrap_or_else(|_| Err(Error::bad_input("reading the input panicked")))?;
        }
        if failed { Err(Failure::TasksFailed) } else { Ok(()) }
    }
}

fn submit(
    task: &crate::Task,
    gather: bool,
    row: Row,
    echo: bool,
    gate: &Gate,
    to: &Sender<Pending>,
) -> ControlFlow<()> {
    let (future, bytes) = match &row.arguments {
        Ok(arguments) => task.submit_weighed::<IgnoredAny, ()>(arguments, gather),
        Err(why) => (task.refuse(Error::bad_input(why)), Some(0)),
    };
    let cells = if echo { (row.echo)() } else { Vec::new() };
    let mut window = gate.window.lock();
    let weight = window.enter(
        &future.slot,
        bytes.map(|bytes| bytes + cells.iter().map(String::len).sum::<usize>()),
    );
    if to.send(Pending { task: future.slot, weight, place: row.place, cells }).is_err() {
        return ControlFlow::Break(());
    }
    while !window.has_room() {
        // The window also widens when a task finishes, which nobody announces.
        gate.opened.wait_for(&mut window, Duration::from_millis(10));
    }
    ControlFlow::Continue(())
}

fn write(
    rows: &Receiver<Pending>,
    gate: &Gate,
    output: &mut Output,
    progress: &mut Progress,
) -> Result<(), Failure> {
    while let Some(row) = next(rows, output)? {
        if row.task.result().is_none() {
            output.flush()?;
        }
        if row.task.wait().as_ref().is_err_and(|error| *error == Error::Cancelled)
            && signals::received().is_some()
        {
            break;
        }
        let error = output.write(progress.rows(), &row)?;
        progress.advance(&row.task, error);
        let mut window = gate.window.lock();
        window.leave(row.weight, &row.task);
        if window.wants_refill() {
            gate.opened.notify_one();
        }
    }
    Ok(output.flush()?)
}

fn next(rows: &Receiver<Pending>, output: &mut Output) -> std::io::Result<Option<Pending>> {
    const LOOK_FOR_SIGNALS: Duration = Duration::from_millis(50);
    if let Ok(row) = rows.try_recv() {
        return Ok(Some(row));
    }
    output.flush()?;
    loop {
        match rows.recv_timeout(LOOK_FOR_SIGNALS) {
            Err(RecvTimeoutError::Timeout) if signals::received().is_none() => {}
            received => return Ok(received.ok()),
        }
    }
}
