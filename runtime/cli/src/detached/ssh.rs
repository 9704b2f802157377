//! A request over the user's own `ssh`, and its far side.
//!
//! The remote shell is given only the path of `wasmpi` and a fixed flag. The request is a line of
//! JSON on its standard input, and the answer is its output and its exit status.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::process::{ChildStderr, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use wasmpi_core::error::{Result, bad_input, cannot_start};
use wasmpi_core::os::process;
use wasmpi_core::text::units::MIB;

use super::answer::{self, PROTOCOL};
use super::serve::{Action, Request};
use super::upload::Uploads;
use crate::terminal::note;
use crate::{Failure, files};

/// The only argument of a `wasmpi` that is to answer a request.
pub(super) const MODE: &str = "--remote";
const LONGEST_REQUEST: u64 = 64 * MIB as u64;
/// How long to wait for the last of ssh's stderr, which a shared connection can hold open.
const LAST_REMARKS_LIMIT: Duration = Duration::from_secs(1);
/// The status with which ssh reports its own failures.
const SSH_FAILED: i32 = 255;
/// The statuses of a shell that cannot run a command.
const NOT_RUN: [i32; 2] = [126, 127];

pub(super) fn call(
    host: &str,
    program: &str,
    request: &Request,
    uploads: Uploads,
    out: File,
) -> Result<(), Failure> {
    let mut ssh = Command::new("ssh")
        .args(["-T", "--", host, &format!("{} {MODE}", quoted(program)?)])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        // ssh makes its streams non-blocking, and after `2>&1` our own stdout would be one of them.
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| cannot_start(format_args!("cannot run ssh: {error}")))?;
    let (Some(mut to_host), Some(from_host), Some(remarks)) =
        (ssh.stdin.take(), ssh.stdout.take(), ssh.stderr.take())
    else {
        unreachable!("all are piped");
    };
    let remarks_ended = pass_on(remarks)?;
    let line = [serde_json::to_vec(request).map_err(io::Error::from)?, b"\n".into()].concat();
    // The stream then closes, so that a start-up file which reads it cannot wait for ever.
    let send = move || io::copy(&mut line.chain(uploads.into_reader()), &mut to_host);
    std::thread::Builder::new().spawn(send)?;
    let mut from_host = BufReader::new(from_host);
    let protocol = answer::find_start(&mut from_host);
    let is_whole = match protocol {
        Some(PROTOCOL) => answer::receive(&mut from_host, out),
        _ => Ok(false),
    };
    if matches!(is_whole, Ok(true)) {
        // The shell may have more to say, and ssh would fail if that were not read.
        let _ = io::copy(&mut from_host, &mut io::sink());
    } else if protocol.is_some() {
        let _ = ssh.kill();
    }
    drop(from_host);
    let status = ssh.wait()?.code().unwrap_or(SSH_FAILED);
    let _ = remarks_ended.recv_timeout(LAST_REMARKS_LIMIT);
    let is_whole = is_whole?;
    let why = match (protocol, status) {
        (Some(PROTOCOL), status) if is_whole && status != SSH_FAILED => {
            return Failure::unless_zero(status as u8);
        }
        (Some(PROTOCOL), _) => {
            format!("the connection to {host} was lost, or wasmpi was killed there. Run this again")
        }
        (Some(theirs), _) => format!(
            "`{program}` on {host} speaks protocol {theirs}, and this wasmpi {PROTOCOL}: install the same version on both"
        ),
        (None, SSH_FAILED) => format!("ssh could not reach {host}"),
        (None, status) if NOT_RUN.contains(&status) => format!(
            "{host} has no `{program}` that a command over ssh finds: install wasmpi there, and give its path with --remote-command"
        ),
        (None, _) => format!(
            "`{program}` on {host} did not answer. It may be an older wasmpi, or not run there: install this version, and give its path with --remote-command"
        ),
    };
    Err(cannot_start(why).into())
}

/// Shows what ssh and the far side say. The channel closes when they have said all.
fn pass_on(remarks: ChildStderr) -> io::Result<mpsc::Receiver<()>> {
    let (alive, ended) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        for line in BufReader::new(remarks).split(b'\n').map_while(Result::ok) {
            note(String::from_utf8_lossy(line.trim_ascii_end()));
        }
        drop(alive);
    })?;
    Ok(ended)
}

/// A path as every shell reads it, csh and fish too.
fn quoted(program: &str) -> Result<String> {
    match program.contains(|c: char| c.is_control() || "'\\!".contains(c)) || program.is_empty() {
        true => Err(bad_input("--remote-command is the path of a program, without ', \\ or !")),
        false => Ok(format!("'{program}'")),
    }
}

/// Answers the request on this process's standard input.
pub(super) fn answer() -> Result<(), Failure> {
    let (output, out) = io::pipe()?;
    let to_user = files::stdout()?;
    let sender = std::thread::Builder::new().spawn(|| answer::send(output, to_user))?;
    let served = serve(OwnedFd::from(out).into());
    let _ = sender.join();
    served
}

fn serve(out: File) -> Result<(), Failure> {
    let mut line = Vec::new();
    io::stdin().lock().take(LONGEST_REQUEST).read_until(b'\n', &mut line)?;
    let request: Request = serde_json::from_slice(&line).map_err(|error| {
        bad_input(format_args!(
            "the request cannot be read ({error}): install the same wasmpi on both machines, and see \
             that the shell's start-up files there do not read stdin"
        ))
    })?;
    if let Action::Results { .. } = request.action {
        // Nothing may be left waiting on a login node once the user has gone.
        std::thread::Builder::new().spawn(|| {
            process::wait_for_hangup(io::stdout());
            std::process::exit(SSH_FAILED)
        })?;
    }
    request.serve(&mut io::stdin(), out)
}
