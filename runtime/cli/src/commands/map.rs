//! `wasmpi map`: one call for each row.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use wasmpi_core::driver::{Pool, PreparedTask};
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::value::encode_arguments;

use super::build;
use crate::argument::file_named_by;
use crate::flags::{CallFlags, PoolFlags, assignment};
use crate::records::RecordFlags;
use crate::row_file::RowFile;
use crate::sweep::in_flight::{InFlightRows, SubmittedRow};
use crate::sweep::read::grid::{self, Grid};
use crate::sweep::read::input::RowSource;
use crate::sweep::read::steps::Steps;
use crate::sweep::write::order::Order;
use crate::sweep::write::output::{self, OutputFormat};
use crate::sweep::write::progress::Progress;
use crate::sweep::write::repeat::Repeat;
use crate::sweep::write::writer::Writer;
use crate::terminal::note;
use crate::{Failure, files, hints, signals};

/// Makes one call for each row of a file or point of a grid, and writes one line for each
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  wasmpi map examples/ising ising examples/ising/sweep.csv -o results.csv --cache kept\n  \
                        wasmpi map examples/calc divide --grid a=1.5,2.0 --grid b=1..100\n  \
                        wasmpi map examples/calc calc --range 0..1000"
)]
pub(crate) struct Map {
    /// A .wasm file, a bundle, or a crate's folder
    module: PathBuf,
    /// The task's name
    task: String,
    /// A CSV, TSV, JSON or JSON Lines file, or - for stdin. Columns match arguments by name
    #[arg(required_unless_present_any = ["range", "grid"])]
    input: Option<PathBuf>,
    /// The integers from A up to but not including B, in place of INPUT
    #[arg(long, value_name = "A..B", conflicts_with = "input", allow_hyphen_values = true, value_parser = Steps::parse)]
    range: Option<Steps>,
    /// Values and ranges A..B[:STEP] for an argument, split by commas. Every combination is
    /// called, for each row of INPUT if there is one; may be repeated
    #[arg(long, value_name = "NAME=VALUES", value_parser = assignment)]
    grid: Vec<(String, String)>,
    /// One value, or @FILE, for an argument that has no column; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Skip the lines of a table that start with this character
    #[arg(long, value_name = "CHAR", requires = "input", conflicts_with = "range", value_parser = comment_mark)]
    comment: Option<char>,
    /// Write here: a table if it ends in .csv or .tsv, and otherwise JSON Lines
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    /// Give each line of JSON its call's arguments too
    #[arg(long)]
    with_arguments: bool,
    /// Write each row as soon as it has finished
    #[arg(long)]
    unordered: bool,
    /// Stop after writing this many failed rows
    #[arg(long, value_name = "N")]
    max_failures: Option<NonZero<u64>>,
    #[command(flatten)]
    call: CallFlags,
    #[command(flatten)]
    records: RecordFlags,
    #[command(flatten)]
    pool: PoolFlags,
}

impl Map {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let began = Instant::now();
        let package = build::package(&self.module, build::Kind::Tasks)?;
        let schema = package.task(&self.task)?;
        let grid = Arc::new(Grid::new(&schema, self.range.clone(), &self.grid, &self.set)?);
        let mut input =
            RowSource::open(self.input.as_deref(), self.comment, grid.clone(), schema.clone())?;
        self.protect_inputs()?;
        output::check_name(&self.output, self.with_arguments)?;
        let draws_random = package.imports.iter().any(|import| import.ends_with(".random_get"));
        let module = build::initialise(package, &self.module)?;

        let pool = Arc::new(self.pool.start()?);
        let task = self.call.prepare(&pool, &module, &self.task)?;
        let options = task.options().clone();
        let repeats_results = options.sandbox.seed.is_some() || options.cache.is_some();
        if draws_random && repeats_results && input.has_unused_columns() {
            note(
                "note: with a seed or a cache, rows that differ only in those columns get the \
                 same random numbers. To repeat a call, give the task a parameter that \
                 tells the repeats apart",
            );
        }
        let flags = [self.call.words(&options), self.pool.words_for_one_call(&options)].concat();
        let repeat = Repeat { module: self.module.display().to_string(), schema, grid, flags };
        let info = pool.info();
        let records = self.records.open(&info, &self.task, began)?;
        let is_stdout = self.output == Path::new("-");
        let out = if is_stdout { RowFile::stdout()? } else { RowFile::create(&self.output)? };
        // Where the results go has room for them, and the temporary folder may be memory.
        let beside_output = self.output.is_file().then(|| files::folder_of(&self.output).into());
        let max_failures = self.max_failures.map_or(u64::MAX, NonZero::get);
        let mut writer = Writer {
            format: OutputFormat::of(
                &self.output,
                task.schema(),
                input.columns(),
                self.with_arguments,
            ),
            order: Order::new(max_failures, beside_output.into_iter().collect()),
            is_ordered: !self.unordered,
            out,
            progress: Progress::new(&mut input, is_stdout),
            records,
        };

        let in_flight = InFlightRows::new(info.ranks.len());
        let echo = writer.format.repeats_input();
        let read = spawn_reader(input, task, echo, pool.clone(), in_flight.clone())?;
        let written = writer.write_all(&in_flight, &pool);
        in_flight.close();
        writer.progress.clear();
        pool.abort();
        let closed = writer.records.finish();
        if written.is_ok() {
            writer.progress.summarise(writer.order.written, &repeat);
        }
        // A pool that was lost for good has failed each row already.
        let _ = futures::executor::block_on(pool.drain());
        written?.map_or(Ok(()), Err)?;
        closed?;
        if let Some(caveat) =
            hints::on_cache_hit(&options).filter(|_| writer.order.written.cached > 0)
        {
            note(caveat);
        }
        if writer.order.is_over() {
            note(format_args!("stopped by --max-failures {max_failures}"));
        } else if let Some(stopped) = signals::stopped_by() {
            note(match options.cache {
                Some(_) => format!("{stopped}: run it again, and only the missing rows will run"),
                None => format!(
                    "{stopped}. With --cache DIR, a second run takes up where the first ended"
                ),
            });
            return Err(Failure::Status(1));
        } else {
            read.try_recv().unwrap_or(Ok(()))?;
        }
        if writer.order.written.failed > 0 { Err(Failure::Status(1)) } else { Ok(()) }
    }

    fn protect_inputs(&self) -> Result<()> {
        let listed = self.grid.iter().flat_map(|(_, list)| grid::split_values(list));
        let words = listed.chain(self.set.iter().map(|(_, word)| word.clone()));
        let named: Vec<_> = words.filter_map(|word| file_named_by(&word)).collect();
        let inputs = self.input.iter().chain([&self.module]).chain(&named);
        files::protect(self.records.paths().chain([&self.output]), inputs)
    }
}

fn comment_mark(text: &str) -> Result<char, &'static str> {
    let mark = text.parse().ok().filter(|mark: &char| !mark.is_whitespace() && *mark != '"');
    mark.ok_or("give one character that is not a space or a quote, such as '#'")
}

/// Starts the thread that submits the rows, and gives the channel on which it says how that ended.
/// It is not scoped, since it may be waiting on stdin when the command has to end.
fn spawn_reader(
    input: RowSource,
    task: PreparedTask,
    echo: bool,
    pool: Arc<Pool>,
    in_flight: Arc<InFlightRows>,
) -> std::io::Result<mpsc::Receiver<Result<()>>> {
    let (tell, ended) = mpsc::channel();
    std::thread::Builder::new().name("wasmpi-reader".into()).spawn(move || {
        let submit = AssertUnwindSafe(|| submit_all(input, &task, echo, &pool, &in_flight));
        let panicked = |_| Err(bad_input("reading the input panicked"));
        let _ = tell.send(catch_unwind(submit).unwrap_or_else(panicked));
        in_flight.close();
    })?;
    Ok(ended)
}

/// Submits a call of `task` for each row. With `echo`, a row's cells are kept for the output.
fn submit_all(
    input: RowSource,
    task: &PreparedTask,
    echo: bool,
    pool: &Pool,
    in_flight: &Arc<InFlightRows>,
) -> Result<()> {
    let backlog = in_flight.backlog();
    let mut index = 0;
    input.for_each(&mut |row| {
        let encoded = row.arguments.and_then(|given| encode_arguments(given.schema, &given, &[]));
        let arguments = encoded.map_err(bad_input);
        let handle =
            pool.submit(Some(&backlog), || Ok(task.clone().with_encoded(arguments.clone()?)));
        let cells = if echo { (row.echo)() } else { Vec::new() };
        index += 1;
        in_flight.push(SubmittedRow {
            index: index - 1,
            handle,
            arguments: arguments.ok(),
            place: row.place,
            cells,
        })
    })
}
