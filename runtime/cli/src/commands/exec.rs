//! `wasmpi exec`: a plain WASI command, in this process or on a pool.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use wasmpi_core::cluster;
use wasmpi_core::driver::Expected;
use wasmpi_core::error::{self, Error, bad_input};
use wasmpi_core::module::{COMMAND_TASK, Package};
use wasmpi_core::sandbox::{PlainCommand, Sink, Stdin};
use wasmpi_core::task::options::{Options, Streams};
use wasmpi_core::task::{Fault, Stop};
use wasmpi_core::value::encode_arguments;

use super::build;
use crate::console::Console;
use crate::flags::{PoolFlags, TaskFlags};
use crate::{Failure, hints, signals, terminal, unseen_files};

/// The most that is written at once. A pipe that says it has room takes this much without blocking.
const PIECE: usize = libc::PIPE_BUF;
const LOOK_FOR_STOP: Duration = Duration::from_millis(10);

/// Runs a plain WASI command with this stdin, stdout and stderr, and exits with its status
///
/// It runs in this process, or with --ranks on a pool, as under mpiexec.
#[derive(clap::Args)]
#[command(
    mut_group("PoolFlags", |flags| flags.requires("ranks")),
    mut_arg("ranks", |flag| flag.help("Run it on so many ranks of a pool. Rank 0 reads stdin")),
    mut_arg("retries", |flag| flag.hide(true)),
    after_help = "Example:\n  wasmpi exec grep.wasm --timeout 5s --dir logs::/logs -- ERROR /logs/today\n  \
                  wasmpi exec --ranks 4 solver.wasm --dir .:rw -- input.txt"
)]
pub(crate) struct Exec {
    /// A .wasm file, a bundle, or the folder of a program with a `main`
    module: PathBuf,
    /// The command's own arguments. Put -- before them if one starts with a dash
    #[arg(value_name = "ARG")]
    arguments: Vec<String>,
    #[command(flatten)]
    flags: TaskFlags,
    #[command(flatten)]
    pool: PoolFlags,
}

impl Exec {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let refuse = |why: &str| Err(bad_input(why).into());
        let package = build::package(&self.module, build::Kind::Command)?;
        if !package.is_command || package.has_init {
            let why = "this is not a plain WASI command: call its tasks with `wasmpi run`";
            return refuse(&format!("{}: {why}", self.module.display()));
        }
        let name = self.module.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        match self.flags.ranks {
            _ if self.flags.retries.is_some() => refuse(
                "--retries is for `map`: `exec` never runs a command again, since its output is out",
            ),
            Some(0) => refuse("--ranks must be at least 1"),
            Some(_) if package.command.is_none() => {
                refuse("the module has a task named `main` beside its command: rename that task")
            }
            Some(ranks) => self.on_pool(package, name, ranks),
            None if self.flags.need_a_pool() => refuse("GPUs come from a pool: give --ranks"),
            None => match cluster::copies() {
                copies @ 2.. if uses_mpi(&package) => refuse(&format!(
                    "a launcher has started {copies} copies of wasmpi, and in each the MPI program \
                     would be the only rank: drop the launcher, and give --ranks {copies}"
                )),
                _ => self.here(&package, name),
            },
        }
    }

    /// Notes a path that the command will not find, and gives the advice in case it fails.
    fn advise(&self, package: &Package, options: &Options) -> Option<&'static str> {
        unseen_files::note_first(package, options, &self.arguments);
        unseen_files::advice_on_failure(package, options)
    }

    fn here(self, package: &Package, name: String) -> Result<(), Failure> {
        let mut options = Options::default();
        self.flags.apply(&mut options, Path::new(""));
        let advice = self.advise(package, &options);
        let broken = Arc::new(OnceLock::new());
        let command = PlainCommand {
            arguments: [name].into_iter().chain(self.arguments).collect(),
            stdin: Stdin::Inherited,
            stdout: Some(sink(io::stdout().as_fd(), &broken)?),
            stderr: Some(sink(io::stderr().as_fd(), &broken)?),
        };
        let status = package.run_command(command, options);
        if let Some(errno) = broken.get() {
            return Err(io::Error::from_raw_os_error(*errno).into());
        }
        status.map_or_else(|error| fail(error, None, advice), Failure::unless_zero)
    }

    fn on_pool(self, package: Package, program: String, ranks: u32) -> Result<(), Failure> {
        let module = build::initialise(package, &self.module)?;
        let pool = self.pool.start_for_one_call(ranks)?;
        let mut console = Console::new(ranks);
        let mut options = Options::clone(pool.default_options());
        self.flags.apply(&mut options, &pool.info_at_start().cwd);
        options.console = Some(console.listener());
        options.sandbox_mut().streams = Some(Box::new(Streams::Console { program }));
        let advice = self.advise(module.package(), &options);
        let task =
            pool.prepare(&module, COMMAND_TASK, &Arc::new(options), Expected::anything(false))?;
        let arguments =
            encode_arguments(task.schema(), &(self.arguments,), &[]).map_err(bad_input)?;
        let call = pool.submit(None, || Ok(task.with_encoded(arguments)));
        signals::cancel_first(&call);
        console.serve(&call)?;
        let Err(error) = call.wait().clone() else { return Ok(()) };
        let status = console.statuses.get(&error::rank(&error).unwrap_or(0)).copied();
        let status = status.filter(|status| *status != 0 && matches!(error, Error::Task { .. }));
        fail(error, status, advice)
    }
}

/// Whether a module has the MPI of `wasmpi cc`, whose `MPI_Finalize` makes this call.
fn uses_mpi(package: &Package) -> bool {
    package.imports.iter().any(|import| import.ends_with(".comm_flush"))
}

/// Ends with an error, and with the command's own status if it has exited with one.
fn fail(error: Error, status: Option<u8>, advice: Option<&str>) -> Result<(), Failure> {
    if !hints::is_the_guests_own(&error) {
        return Err(error.into());
    }
    terminal::note(hints::explain(&error));
    advice.into_iter().for_each(terminal::note);
    Err(Failure::Status(status.unwrap_or(1)))
}

/// Passes a guest's output to a descriptor: escaped for a terminal, and otherwise exactly. The
/// first write that fails ends the guest, as SIGPIPE would, and leaves its error's number in
/// `broken`.
fn sink(descriptor: BorrowedFd, broken: &Arc<OnceLock<i32>>) -> io::Result<Sink> {
    let file = File::from(descriptor.try_clone_to_owned()?);
    let broken = broken.clone();
    let unfinished = file.is_terminal().then(|| Mutex::new(Vec::new()));
    Ok(Arc::new(move |bytes: &[u8], stop: &Stop| {
        let text = unfinished
            .as_ref()
            .map(|held| terminal::escape_controls_in_piece(&mut held.lock(), bytes));
        let mut rest = text.as_ref().map_or(bytes, String::as_bytes);
        while !rest.is_empty() {
            stop.check()?;
            let limit = LOOK_FOR_STOP.try_into().ok();
            if poll(&mut [PollFd::new(&file, PollFlags::OUT)], limit.as_ref()).unwrap_or(0) == 0 {
                continue;
            }
            match (&file).write(&rest[..rest.len().min(PIECE)]) {
                Ok(written) => rest = &rest[written..],
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock
                    ) => {}
                Err(error) => {
                    broken.get_or_init(|| error.raw_os_error().unwrap_or(libc::EIO));
                    return Err(Fault::trap(error));
                }
            }
        }
        Ok(())
    }))
}
