//! The `wasmpi` command. Stdout carries results alone.

mod argument;
mod build;
mod bundle;
mod cache;
mod cluster;
mod columns;
mod completions;
mod doctor;
mod exec;
mod files;
mod flags;
mod hints;
mod info;
mod inspect;
mod logging;
pub(crate) mod map;
mod new;
mod normalize;
mod records;
mod row_file;
mod run;
mod signals;
mod spelling;
mod terminal;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::error::Error;

/// Runs WebAssembly task functions in sandboxes on a pool of MPI workers.
#[derive(Parser)]
#[command(name = "wasmpi", version, after_help = "Example:\n  wasmpi run examples/calc calc 21")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    New(new::New),
    Build(build::Build),
    Inspect(inspect::Inspect),
    Run(Box<run::Run>),
    Map(Box<map::Map>),
    Exec(exec::Exec),
    Bundle(bundle::Bundle),
    Cache(cache::Cache),
    Info(info::Info),
    Allocation(cluster::Allocation),
    ClusterSpec(cluster::ClusterSpec),
    Doctor(doctor::Doctor),
    Completions(completions::Completions),
}

/// Why the command does not succeed.
enum Failure {
    Error(Error),
    /// There is nothing more to say.
    Status(u8),
    Output(io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    if let Some(status) = crate::worker::child_modes::run_child_mode() {
        return status;
    }
    logging::start();
    let (mut words, mut whole) = (std::env::args_os().collect::<Vec<_>>(), Cli::command());
    run::mark_negative_numbers(&mut words, &whole);
    let matches = whole.try_get_matches_from_mut(words);
    let cli = matches.and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches));
    let ended = match cli.unwrap_or_else(|error| error.exit()).command {
        Command::New(command) => command.execute(),
        Command::Build(command) => command.execute(),
        Command::Inspect(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Map(command) => command.execute(),
        Command::Exec(command) => command.execute(),
        Command::Bundle(command) => command.execute(),
        Command::Cache(command) => command.execute(),
        Command::Info(command) => command.execute(),
        Command::Allocation(command) => command.execute(),
        Command::ClusterSpec(command) => command.execute(),
        Command::Doctor(command) => command.execute(),
        Command::Completions(command) => command.execute(Cli::command()),
    };
    ExitCode::from(match (signals::received(), ended) {
        (Some(signal), Err(Failure::Status(_))) => signals::exit_status(signal),
        (Some(signal), _) => {
            signals::stopped_by().into_iter().for_each(terminal::note);
            signals::exit_status(signal)
        }
        (None, Ok(())) => 0,
        (None, Err(Failure::Status(status))) => status,
        (None, Err(Failure::Output(error))) if error.kind() == io::ErrorKind::BrokenPipe => {
            signals::exit_status(libc::SIGPIPE)
        }
        (None, Err(Failure::Output(error))) => {
            terminal::note(format_args!("error: cannot write the output: {error}"));
            2
        }
        (None, Err(Failure::Error(error))) => {
            terminal::note(hints::explain(&error));
            match error {
                Error::BadInput { .. } | Error::Cache { .. } => 2,
                Error::Start { .. } => 3,
                _ => 1,
            }
        }
    })
}
