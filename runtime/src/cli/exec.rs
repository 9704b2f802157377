//! `wasmpi exec`: a plain WASI command, in this process.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};

use super::flags::SandboxFlags;
use super::{Failure, build, terminal};
use crate::error::{self, Error, bad_input};
use crate::module::bundle::Unpacked;
use crate::os::machine;
use crate::sandbox::{self, COMMAND_EXPORT, GuestCall, Placement, PlainCommand, Sink};
use crate::task::options::{Options, SandboxOptions};
use crate::task::{Fault, Stop};
use crate::value::seed;

/// A pipe that says it has room takes this much without blocking.
const PIECE: usize = libc::PIPE_BUF;
const LOOK_FOR_STOP: Duration = Duration::from_millis(10);

/// Runs a plain WASI command here, with this stdin, stdout and stderr, and exits with its status
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  wasmpi exec grep.wasm --timeout 5s --dir logs::/logs -- ERROR /logs/today"
)]
pub(super) struct Exec {
    /// A .wasm file, a bundle, or the folder of a crate with a `main`
    module: PathBuf,
    /// The command's own arguments. Put -- before them if one starts with a dash
    #[arg(value_name = "ARG")]
    arguments: Vec<String>,
    #[command(flatten)]
    flags: SandboxFlags,
}

impl Exec {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let package = build::package(&self.module, build::Kind::Command)?;
        if !package.is_command || package.has_init {
            let why = "this is not a plain WASI command: call its tasks with `wasmpi run`";
            return Err(bad_input(format_args!("{}: {why}", self.module.display())).into());
        }
        let mut options = Options::default();
        self.flags.apply(&mut options, Path::new(""));
        options.check().map_err(bad_input)?;
        let options = package.complete(&Arc::new(options))?;
        if options.ranks() != 1 {
            let why = "the bundle is for several ranks, and a plain command has one";
            return Err(bad_input(why).into());
        }
        let SandboxOptions { timeout, memory, seed, mut grants, .. } =
            SandboxOptions::clone(&options.sandbox);
        let data = package.unpack().map_err(bad_input)?;
        grants.add_data(data.as_ref().map(Unpacked::path));

        let broken = Arc::new(OnceLock::new());
        let name = self.module.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let seed = seed.map(|seed| seed::of_command(seed, &self.arguments));
        let command = Some(Box::new(PlainCommand {
            arguments: [name].into_iter().chain(self.arguments).collect(),
            stdout: sink(io::stdout().as_fd(), &broken)?,
            stderr: sink(io::stderr().as_fd(), &broken)?,
        }));
        let place = Placement {
            size: 1,
            processor_name: machine::host_name().into(),
            ..Placement::default()
        };
        let call = GuestCall { memory, seed, grants, command, place, ..GuestCall::default() };
        let (result, exit_status) = sandbox::run_in_process(timeout, |sandbox, start_clock| {
            let program = sandbox
                .load(&package.code.wasm, package.code.digest, [COMMAND_EXPORT.into()])
                .map_err(|error| error.to_string())?;
            start_clock();
            let outcome = sandbox.run(&program, 0, call);
            Ok((outcome.result, outcome.exit_status))
        })
        .map_err(bad_input)?;
        match (broken.get(), exit_status, result) {
            (Some(errno), ..) => Err(io::Error::from_raw_os_error(*errno).into()),
            (_, Some(status), _) => Err(Failure::Status(status as u8)),
            (_, _, Ok(_)) => Ok(()),
            (_, _, Err(Fault::Cancelled)) => {
                Err(Error::Timeout { limit: timeout.unwrap_or_default(), rank: None }.into())
            }
            (_, _, Err(fault)) => Err(error::from_fault(fault, None).into()),
        }
    }
}

/// A terminal gets harmless text, and anything else the exact bytes. The first write that fails
/// ends the guest, as SIGPIPE would, and leaves its number in `broken`.
fn sink(descriptor: BorrowedFd, broken: &Arc<OnceLock<i32>>) -> io::Result<Sink> {
    let (file, broken) = (File::from(descriptor.try_clone_to_owned()?), broken.clone());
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
