//! `wasmpi exec`: a plain WASI command, in this process.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use wasmpi_core::error::bad_input;
use wasmpi_core::sandbox::{PlainCommand, Sink};
use wasmpi_core::task::options::Options;
use wasmpi_core::task::{Fault, Stop};

use super::build;
use crate::flags::SandboxFlags;
use crate::{Failure, terminal};

/// The most that is written at once. A pipe that says it has room takes this much without blocking.
const PIECE: usize = libc::PIPE_BUF;
const LOOK_FOR_STOP: Duration = Duration::from_millis(10);

/// Runs a plain WASI command here, with this stdin, stdout and stderr, and exits with its status
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  wasmpi exec grep.wasm --timeout 5s --dir logs::/logs -- ERROR /logs/today"
)]
pub(crate) struct Exec {
    /// A .wasm file, a bundle, or the folder of a crate with a `main`
    module: PathBuf,
    /// The command's own arguments. Put -- before them if one starts with a dash
    #[arg(value_name = "ARG")]
    arguments: Vec<String>,
    #[command(flatten)]
    flags: SandboxFlags,
}

impl Exec {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let package = build::package(&self.module, build::Kind::Command)?;
        if !package.is_command || package.has_init {
            let why = "this is not a plain WASI command: call its tasks with `wasmpi run`";
            return Err(bad_input(format_args!("{}: {why}", self.module.display())).into());
        }
        let mut options = Options::default();
        self.flags.apply(&mut options, Path::new(""));
        let broken = Arc::new(OnceLock::new());
        let name = self.module.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let command = PlainCommand {
            arguments: [name].into_iter().chain(self.arguments).collect(),
            stdout: sink(io::stdout().as_fd(), &broken)?,
            stderr: sink(io::stderr().as_fd(), &broken)?,
        };
        let status = package.run_command(command, options);
        if let Some(errno) = broken.get() {
            return Err(io::Error::from_raw_os_error(*errno).into());
        }
        match status? {
            0 => Ok(()),
            status => Err(Failure::Status(status)),
        }
    }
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
