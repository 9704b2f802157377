//! Runs a short command for its answer.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::tempfile_in;

use crate::os::machine;

const LIMIT: Duration = Duration::from_secs(30);

/// Runs a command for a bounded time, and gives its stdout or why it failed.
pub fn run_for_output(command: &mut Command) -> Result<String, String> {
    run_within(command, LIMIT)
}

/// Runs a command for at most `limit`, and gives its stdout, or an error with its stderr.
pub(super) fn run_within(command: &mut Command, limit: Duration) -> Result<String, String> {
    let name = command.get_program().display().to_string();
    let folder = machine::temporary_folder();
    let mut run = || {
        // Files and not pipes, which something that it leaves behind could hold open.
        let [stdout, stderr] = [tempfile_in(&folder)?, tempfile_in(&folder)?];
        let mut child = command
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()?;
        let wait = |child: &mut std::process::Child, limit| {
            let started = Instant::now();
            while child.try_wait()?.is_none() && started.elapsed() < limit {
                std::thread::sleep(Duration::from_millis(2));
            }
            child.try_wait()
        };
        let status = wait(&mut child, limit)?;
        if status.is_none() {
            // SIGTERM first, so that a launcher withdraws what it has asked for.
            let _ = rustix::process::kill_process(
                rustix::process::Pid::from_child(&child),
                rustix::process::Signal::TERM,
            );
            wait(&mut child, Duration::from_secs(1))
                .and_then(|_| child.kill())
                .and_then(|()| child.wait())?;
        }
        let text = |mut file: std::fs::File| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.take(64 << 20).read_to_end(&mut bytes))?;
            std::io::Result::Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
        };
        std::io::Result::Ok((status, text(stdout)?, text(stderr)?))
    };
    match run() {
        Ok((Some(status), stdout, _)) if status.success() => Ok(stdout),
        Ok((Some(status), _, stderr)) => Err(format!("{name} failed ({status}): {stderr:.2000}")),
        Ok((None, _, stderr)) => {
            Err(format!("{name} gave no answer within {limit:?}. {stderr:.2000}"))
        }
        Err(error) => Err(format!("cannot run {name}: {error}")),
    }
}
