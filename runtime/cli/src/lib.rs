//! The `wasmpi` command. Its stdout carries results alone.
//!
//! This crate is internal to wasmpi, and changes without notice.

// Each module that needs it says so.
#![deny(unsafe_code)]

mod argument;
mod c;
mod columnar;
mod columns;
mod commands;
mod console;
mod detached;
mod fast_numerics;
mod files;
mod flags;
mod hints;
mod logging;
mod normalize;
mod npy;
mod profile;
mod records;
mod result_file;
mod row_file;
mod signals;
mod spelling;
mod sweep;
mod terminal;
#[cfg(any(test, fuzzing))]
#[path = "../../core/src/testing.rs"]
mod testing;
mod unseen_files;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use wasmpi_core::error::Error;

use commands::{
    build, bundle, cache, cc, cluster, completions, doctor, exec, info, inspect, map, new, run,
    toolchain,
};

/// This crate's properties by name, for `scripts/fuzz`.
#[cfg(fuzzing)]
pub const PROPERTIES: &[(&str, wasmpi_core::fuzz::Property)] = &[
    ("arrays", npy::fuzz::arrays),
    ("detached", detached::fuzz::detached),
    ("lines", sweep::read::fuzz::lines),
    ("rows", sweep::read::fuzz::rows),
    ("words", sweep::read::fuzz::words),
];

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
    /// Compiles C as mpicc does, to a module. A program with a `main` is a plain command
    #[command(after_help = "Example:\n  wasmpi cc -O2 ring.c -o ring.wasm")]
    Cc(cc::Cc),
    /// Compiles C++ as mpicxx does, to a module
    #[command(name = "c++", after_help = "Example:\n  wasmpi c++ -O2 *.cpp -o solver.wasm")]
    Cxx(cc::Cc),
    Toolchain(toolchain::Toolchain),
    Inspect(inspect::Inspect),
    Run(Box<run::Run>),
    Map(Box<map::Map>),
    Status(commands::detached::Status),
    Results(commands::detached::Results),
    Cancel(commands::detached::Cancel),
    Exec(Box<exec::Exec>),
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
    /// An exit status, with nothing more to say.
    Status(u8),
    Output(io::Error),
}

impl Failure {
    /// How the command ends if it passes on another program's status.
    fn unless_zero(status: u8) -> Result<(), Self> {
        if status == 0 { Ok(()) } else { Err(Self::Status(status)) }
    }

    /// What the user is told of it.
    fn text(&self) -> String {
        match self {
            Self::Error(error) => hints::explain(error),
            Self::Status(status) => format!("it has ended with status {status}"),
            Self::Output(error) => format!("error: cannot write the output: {error}"),
        }
    }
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
    let as_child = wasmpi_core::worker::child_modes::run_child_mode();
    let as_child = as_child.or_else(wasmpi_core::cluster::queue::agent::run_if_asked);
    if let Some(status) = as_child.or_else(columnar::decoder::run_if_asked) {
        return status;
    }
    logging::start();
    let words = std::env::args_os().collect::<Vec<_>>();
    let as_helper = detached::run_if_asked(&words).or_else(|| fast_numerics::run_if_asked(&words));
    exit_code(as_helper.unwrap_or_else(|| execute(words)))
}

fn execute(mut words: Vec<OsString>) -> Result<(), Failure> {
    let mut whole = Cli::command();
    run::mark_negative_numbers(&mut words, &whole);
    let command_line = map::CommandLine::take(&mut words, &whole);
    let matches = whole.try_get_matches_from_mut(&words);
    let cli = matches.and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches));
    match cli.unwrap_or_else(|error| hints::on_unknown_flag(error, &words).exit()).command {
        Command::New(command) => command.execute(),
        Command::Build(command) => command.execute(),
        Command::Cc(command) => command.execute(c::Language::C),
        Command::Cxx(command) => command.execute(c::Language::Cxx),
        Command::Toolchain(command) => command.execute(),
        Command::Inspect(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Map(command) => command.execute(command_line, &words),
        Command::Status(command) => command.execute(),
        Command::Results(command) => command.execute(),
        Command::Cancel(command) => command.execute(),
        Command::Exec(command) => command.execute(),
        Command::Bundle(command) => command.execute(),
        Command::Cache(command) => command.execute(),
        Command::Info(command) => command.execute(),
        Command::Allocation(command) => command.execute(),
        Command::ClusterSpec(command) => command.execute(),
        Command::Doctor(command) => command.execute(),
        Command::Completions(command) => command.execute(Cli::command()),
    }
}

/// Says why the command has failed, if it has, and gives its exit status.
fn exit_code(ended: Result<(), Failure>) -> ExitCode {
    ExitCode::from(match (signals::received(), ended) {
        (Some(signal), Err(Failure::Status(_))) => signals::exit_status(signal),
        (Some(signal), _) => {
            if let Some(cause) = signals::stopped_by() {
                terminal::note(cause);
            }
            signals::exit_status(signal)
        }
        (None, Ok(())) => 0,
        (None, Err(Failure::Status(status))) => status,
        (None, Err(Failure::Output(error))) if error.kind() == io::ErrorKind::BrokenPipe => {
            signals::exit_status(libc::SIGPIPE)
        }
        (None, Err(failure)) => {
            terminal::note(failure.text());
            match failure {
                Failure::Output(_)
                | Failure::Error(Error::BadInput { .. } | Error::Cache { .. }) => 2,
                Failure::Error(Error::Start { .. }) => 3,
                _ => 1,
            }
        }
    })
}
