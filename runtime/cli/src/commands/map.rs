//! `wasmpi map`: one call for each row.

use std::ffi::OsString;
use std::fs::File;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use wasmpi_core::driver::{Pool, PreparedTask};
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::module::{COMMAND_TASK, LoadedModule, Package};
use wasmpi_core::task::options::Options;
use wasmpi_core::value::Schema;

use super::build;
use crate::argument::{Copies, file_named_by};
use crate::detached::{self, DetachFlags};
use crate::flags::{CallFlags, PoolFlags, assignment};
use crate::records::{RecordFlags, Records};
use crate::sweep::command::{CommandFlags, CommandSweep};
use crate::sweep::failures::Failures;
use crate::sweep::read::echo::Echo;
use crate::sweep::read::grid::{self, Grid};
use crate::sweep::read::input::RowSource;
use crate::sweep::read::steps::Steps;
use crate::sweep::submit::Rows;
use crate::sweep::write::log;
use crate::sweep::write::order::Order;
use crate::sweep::write::output::{self, OutputKind};
use crate::sweep::write::progress::Progress;
use crate::sweep::write::repeat::Repeat;
use crate::sweep::write::writer::Writer;
use crate::terminal::note;
use crate::{Failure, files, hints, signals, unseen_files};

/// Makes one call for each row of a file or point of a grid, and writes one line for each
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  wasmpi map examples/ising ising examples/ising/sweep.csv -o results.csv --cache kept\n  \
                        wasmpi map examples/calc divide --grid a=1.5,2.0 --grid b=1..100\n  \
                        wasmpi map examples/calc calc --range 0..1000\n  \
                        wasmpi map tool.wasm main --glob f='in/*' --stdin {f} --stdout out/{f.stem} -- --fast\n  \
                        wasmpi map examples/calc calc --range 0..1000 --detach cluster:squares --job-time 2h"
)]
pub(crate) struct Map {
    /// A .wasm file, a bundle, or a crate's folder
    pub(crate) module: PathBuf,
    /// The task's name, or `main` for a plain command, whose words then follow --
    task: String,
    /// A CSV, TSV, Parquet, JSON or JSON Lines file, or - for stdin. Columns match arguments by name
    #[arg(required_unless_present_any = ["range", "grid", "glob"])]
    pub(crate) input: Option<PathBuf>,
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
    /// Write here: a table if it ends in .csv, .tsv or .parquet, and otherwise JSON Lines
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    pub(crate) output: PathBuf,
    /// Give each line of JSON its call's arguments too
    #[arg(long)]
    pub(crate) with_arguments: bool,
    /// Write each row as soon as it has finished
    #[arg(long)]
    unordered: bool,
    /// Stop after writing this many failed rows
    #[arg(long, value_name = "N")]
    max_failures: Option<NonZero<u64>>,
    #[command(flatten)]
    command: CommandFlags,
    #[command(flatten)]
    pub(crate) call: CallFlags,
    #[command(flatten)]
    pub(crate) records: RecordFlags,
    #[command(flatten)]
    pub(crate) pool: PoolFlags,
    #[command(flatten)]
    pub(crate) detach: DetachFlags,
    #[arg(skip)]
    pub(crate) copies: Copies,
}

/// A plain command that a sweep runs, and its words.
pub(crate) struct CommandLine {
    pub(crate) package: Result<Package>,
    pub(crate) words: Vec<OsString>,
}

/// A sweep whose flags and whose input's header have been checked against its task.
pub(crate) struct OpenSweep {
    pub(crate) input: RowSource,
    pub(crate) command: Option<CommandSweep>,
    schema: Arc<Schema>,
    grid: Arc<Grid>,
}

impl CommandLine {
    /// Takes the words after `--` off `wasmpi map MODULE main`. A module with a task of that name
    /// keeps them, since `--` then comes before INPUT.
    pub(crate) fn take(words: &mut Vec<OsString>, whole: &clap::Command) -> Option<Self> {
        words.get(1).filter(|word| *word == "map")?;
        let dashes = words.iter().position(|word| word == "--").unwrap_or(words.len());
        let matches =
            whole.clone().ignore_errors(true).try_get_matches_from(&words[..dashes]).ok()?;
        let map = matches.subcommand_matches("map")?;
        map.get_one::<String>("task").filter(|task| *task == COMMAND_TASK)?;
        let module = map.get_one::<PathBuf>("module")?;
        let as_tasks = build::package(module, build::Kind::Tasks);
        let package = match as_tasks {
            // A crate may have both a library and a `main`.
            Ok(tasks) if module.is_dir() && tasks.task(COMMAND_TASK).is_err() => {
                build::package(module, build::Kind::Command)
            }
            package => package,
        };
        let is_task = package.as_ref().is_ok_and(|package| package.command.is_none());
        (!is_task).then(|| Self { package, words: words.drain(dashes..).skip(1).collect() })
    }
}

impl Map {
    /// `words` are the whole command line's, without those of a plain command.
    pub(crate) fn execute(
        self,
        command_line: Option<CommandLine>,
        words: &[OsString],
    ) -> Result<(), Failure> {
        let began = Instant::now();
        let (package, command_words) = match command_line {
            Some(CommandLine { package, words }) => (package?, Some(as_text(&words)?)),
            None => (build::package(&self.module, build::Kind::Tasks)?, None),
        };
        self.protect_inputs()?;
        output::check_name(&self.output, self.with_arguments)?;
        if self.detach.is_given() {
            return detached::send(&self, &package, as_text(words)?, command_words);
        }
        let log_interval = log::interval()?;
        let mut sweep = self.open(&package, command_words.as_deref(), &self.output)?;
        let module = build::initialise(package, &self.module)?;

        let pool = Arc::new(self.pool.start()?);
        let task = self.prepare(&pool, &module, &sweep)?;
        let command = &sweep.command;
        let options = task.options().clone();
        sweep.warn(module.package(), &options);
        let flags = [self.call.words(&options), self.pool.words_for_one_call(&options)].concat();
        let repeat = Repeat {
            module: self.module.display().to_string(),
            schema: sweep.schema.clone(),
            grid: sweep.grid.clone(),
            flags,
            is_command: command.is_some(),
            advice: command
                .as_ref()
                .and_then(|_| unseen_files::advice_on_failure(module.package(), &options)),
        };
        let records = self.records.open(&pool.info(), &self.task, began)?;
        let is_stdout = self.output == Path::new("-");
        let file = if is_stdout { files::stdout()? } else { files::create(&self.output)? };
        let progress = Progress::new(&mut sweep.input, is_stdout, log_interval);
        let (mut writer, echo) =
            self.writer(file, &self.output, &task, &sweep, progress, records)?;
        let submitting = sweep.rows(task, echo, Failures::default()).submit_to(&pool)?;
        let in_flight = &submitting.in_flight;
        let written = writer.write_all(in_flight, &pool);
        let read = submitting.read();
        let was_stopped = writer.order.is_over() || signals::received().is_some();
        let finished =
            writer.out.finish(matches!((&written, &read), (Ok(None), Ok(()))) && !was_stopped);
        let written = written.and_then(|fatal| Ok(finished.map(|()| fatal)?));
        in_flight.close();
        writer.progress.clear();
        pool.abort();
        let closed = writer.records.finish();
        if written.is_ok() {
            writer.progress.summarise(writer.order.written, !options.reuse.is_empty(), &repeat);
        }
        // A pool that was lost for good has failed each row already.
        let _ = futures::executor::block_on(pool.drain());
        written?.map_or(Ok(()), Err)?;
        closed?;
        if let Some(caveat) = hints::on_cache_hit(&options)
            .filter(|_| writer.order.written.cached + writer.order.written.reused > 0)
        {
            note(caveat);
        }
        if writer.order.is_over() {
            note(format_args!("stopped by --max-failures {}", self.max_failures()));
        } else if let Some(stopped) = signals::stopped_by() {
            note(match options.cache {
                Some(_) => format!("{stopped}: run it again, and only the missing rows will run"),
                None => format!(
                    "{stopped}. With --cache DIR, a second run takes up where the first ended"
                ),
            });
            return Err(Failure::Status(1));
        } else {
            read?;
        }
        if writer.order.written.failed > 0 { Err(Failure::Status(1)) } else { Ok(()) }
    }

    /// Checks all that can be checked without a pool. `words` are a plain command's.
    pub(crate) fn open(
        &self,
        package: &Package,
        words: Option<&[String]>,
        output: &Path,
    ) -> Result<OpenSweep> {
        let command = words.map(|words| self.command_sweep(words)).transpose()?;
        let schema = package.task(&self.task)?;
        let range = self.range.clone();
        let (row_schema, grid) = match &command {
            Some(command) => command.reading(range, &self.grid, &self.set, self.input.is_some())?,
            None => {
                self.command.require_none()?;
                (schema.clone(), Grid::new(&schema, range, &self.grid, &self.set, &self.copies)?)
            }
        };
        let grid = Arc::new(grid);
        let is_echoed = OutputKind::of(output) != OutputKind::JsonLines;
        let input = self.input.as_deref().map(|input| self.copies.path(input));
        let input = RowSource::open(input, self.comment, is_echoed, grid.clone(), row_schema)?;
        Ok(OpenSweep { input, command, schema, grid })
    }

    /// The task as the rows will call it.
    pub(crate) fn prepare(
        &self,
        pool: &Pool,
        module: &LoadedModule,
        sweep: &OpenSweep,
    ) -> Result<PreparedTask> {
        let task = self.call.prepare(pool, module, &self.task)?;
        Ok(sweep.command.as_ref().map(|command| command.example(&task)).unwrap_or(task))
    }

    /// Begins the output in a file, in the format that its path asks for.
    pub(crate) fn writer(
        &self,
        file: File,
        path: &Path,
        task: &PreparedTask,
        sweep: &OpenSweep,
        progress: Progress,
        records: Records,
    ) -> Result<(Writer, Echo), Failure> {
        let is_ordered = !self.unordered;
        let (out, format, echo) = output::begin(
            file,
            path,
            task.schema(),
            sweep.input.columns(),
            self.with_arguments,
            is_ordered,
        )?;
        // Where the results go has room for them, and the temporary folder may be memory.
        let beside_output = path.is_file().then(|| files::folder_of(path).into());
        let order = Order::new(self.max_failures(), beside_output.into_iter().collect());
        Ok((
            Writer {
                format,
                order,
                is_ordered,
                is_from_cache_alone: false,
                out,
                progress,
                records,
            },
            echo,
        ))
    }

    pub(crate) fn max_failures(&self) -> u64 {
        self.max_failures.map_or(u64::MAX, NonZero::get)
    }

    fn command_sweep(&self, words: &[String]) -> Result<CommandSweep> {
        let own = self.input.iter().chain([&self.module, &self.output]).chain(self.records.paths());
        CommandSweep::new(&self.command, words, &own.cloned().collect::<Vec<_>>())
    }

    /// The files that words of the form `@FILE` name.
    pub(crate) fn argument_files(&self) -> Vec<PathBuf> {
        let listed = self.grid.iter().flat_map(|(_, list)| grid::split_values(list));
        let words = listed.chain(self.set.iter().map(|(_, word)| word.clone()));
        words.filter_map(|word| file_named_by(&word)).collect()
    }

    fn protect_inputs(&self) -> Result<()> {
        let named = [self.argument_files(), self.command.input_files()].concat();
        let inputs =
            self.input.iter().chain([&self.module]).chain(&named).chain(self.call.old_modules());
        files::protect(self.records.paths().chain([&self.output]), inputs)
    }
}

impl OpenSweep {
    /// Gives notes on what would make rows wrong, and not make them fail.
    pub(crate) fn warn(&self, package: &Package, options: &Options) {
        if let Some(command) = &self.command {
            unseen_files::note_first(package, options, &command.words_with_first_files());
        }
        self.warn_of_equal_random_numbers(package, options);
    }

    fn warn_of_equal_random_numbers(&self, package: &Package, options: &Options) {
        let draws_random = package.imports.iter().any(|import| import.ends_with(".random_get"));
        let repeats_results = options.sandbox.seed.is_some() || options.cache.is_some();
        if draws_random && repeats_results && self.input.has_unused_columns() {
            note(
                "note: with a seed or a cache, rows that differ only in those columns get the \
                 same random numbers. To repeat a call, give the task a parameter that \
                 tells the repeats apart",
            );
        }
        if options.sandbox.seed.is_some()
            && self.command.as_ref().is_some_and(CommandSweep::has_names_in_paths_alone)
        {
            note(
                "note: with a seed, rows that have the same words get the same random numbers, whatever their files",
            );
        }
    }

    pub(crate) fn rows(self, task: PreparedTask, echo: Echo, earlier_failures: Failures) -> Rows {
        Rows { input: self.input, task, command: self.command, echo, earlier_failures }
    }
}

fn as_text(words: &[OsString]) -> Result<Vec<String>> {
    let not_text = |word| bad_input(format_args!("the argument {word:?} is not UTF-8"));
    words.iter().map(|word| word.clone().into_string().map_err(not_text)).collect()
}

fn comment_mark(text: &str) -> Result<char, &'static str> {
    let mark = text.parse().ok().filter(|mark: &char| !mark.is_whitespace() && *mark != '"');
    mark.ok_or("give one character that is not a space or a quote, such as '#'")
}
