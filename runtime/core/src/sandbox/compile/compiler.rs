//! Compiles a module in a child process.
//!
//! Cranelift cannot be interrupted, and 100 kB of the wrong code can take it gigabytes. A child can
//! be killed, and leaves no memory behind in the rank.

#![expect(unsafe_code, reason = "the child ignores signals")]

use std::io;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bytes::Bytes;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use wasmtime::Engine;

use super::engine::{self, Target};
use crate::os::ending_signals::ENDING_SIGNALS;
use crate::os::machine;
use crate::task::{Stop, limits};
use crate::text::units::{self, GIB, KIB, MIB};
use crate::wire::subprocess::{self, Child, Parent};

/// The first argument of a program that is to be the compiler.
pub(crate) const MODE: &str = "--compiler";
const MEMORY_VARIABLE: &str = "WASMPI_COMPILE_MEMORY";
const TIME_VARIABLE: &str = "WASMPI_COMPILE_TIMEOUT";
/// How often a compiler is started for one module. The system may kill one for a shortage that is
/// another process's doing.
const ATTEMPTS: u32 = 2;
/// The time between looks at what the compiler has used.
const USAGE_POLL: Duration = Duration::from_millis(5);

/// Why a module could not be made ready to run.
#[derive(Debug)]
pub(crate) enum LoadError {
    /// The module is at fault, so another attempt would end the same way.
    Refused(String),
    /// The compiler's process died, and this says how.
    CompilerDied(String),
    /// The system has refused this process something, such as a thread or a descriptor.
    System(io::Error),
}

impl From<io::Error> for LoadError {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

impl From<String> for LoadError {
    fn from(why: String) -> Self {
        Self::Refused(why)
    }
}

impl std::fmt::Display for LoadError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Refused(why) => f.write_str(why),
            Self::CompilerDied(how) => write!(
                f,
                "cannot compile the module: the compiler died, perhaps for want of memory or processes ({how})"
            ),
            Self::System(error) => write!(f, "cannot load the module: {error}"),
        }
    }
}

/// The request to a compiler, which says what it may use. Its payload is the WebAssembly, and that
/// of a good reply is the compiled module.
#[derive(Serialize, Deserialize)]
struct Allowance {
    memory: usize,
    cpu_time: Duration,
}

impl Allowance {
    fn for_module(bytes: usize) -> Result<Self, String> {
        let memory =
            units::from_env(MEMORY_VARIABLE, units::parse_size)?.map(|bytes| bytes as usize);
        let usual = limits::COMPILE_BYTES + limits::COMPILE_BYTES_PER_BYTE * bytes;
        Ok(Self {
            memory: memory.unwrap_or_else(|| usual.min(machine::memory() / 4 * 3)),
            cpu_time: units::from_env(TIME_VARIABLE, units::parse_duration)?
                .unwrap_or(limits::COMPILE_TIME * (1 + bytes / MIB) as u32),
        })
    }

    fn check(&self) -> Result<(), String> {
        let cpu_time =
            Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        let (limit, variable) = if machine::resident_memory() > self.memory {
            (format!("{} of memory", units::size(self.memory)), MEMORY_VARIABLE)
        } else if cpu_time > self.cpu_time {
            (format!("{} of CPU time", humantime::format_duration(self.cpu_time)), TIME_VARIABLE)
        } else {
            return Ok(());
        };
        Err(format!("it takes more than {limit}: split its largest functions, or set {variable}"))
    }
}

/// Compiles a module to what [`wasmtime::Module::deserialize`] takes. A stop makes it fail.
pub(in crate::sandbox) fn compile(
    engine: &Engine,
    target: Target,
    wasm: Bytes,
    stop: &Stop,
) -> Result<Bytes, LoadError> {
    let allowance = Allowance::for_module(wasm.len())?;
    let mut how_it_ended = String::new();
    for _ in 0..ATTEMPTS {
        let started = start(engine, target, stop);
        stop.check().map_err(|_| "it was stopped".to_owned())?;
        let mut child = match started {
            Ok(child) => child,
            Err(error) if subprocess::is_this_program() => {
                how_it_ended = error.to_string();
                continue;
            }
            Err(error) => {
                log::warn!("compiling in this process, without limits: {error}");
                return Ok(precompile(engine, &wasm)?.into());
            }
        };
        match child.ask::<Result<(), String>>(&allowance, &wasm, stop) {
            Ok((compiled, code)) => return Ok(compiled.map(|()| code)?),
            Err(error) => {
                how_it_ended =
                    child.kill().map_or_else(|| error.to_string(), |status| status.to_string())
            }
        }
    }
    Err(LoadError::CompilerDied(how_it_ended))
}

fn start(engine: &Engine, target: Target, stop: &Stop) -> io::Result<Child> {
    // In a group of its own, so that Ctrl-C is not taken for a module that cannot be compiled.
    let mut child =
        Child::start(MODE, |command| _ = command.process_group(0).stderr(Stdio::null()))?;
    let (theirs, _): (Vec<u8>, _) = child.ask(&target, &Bytes::new(), stop)?;
    match theirs == engine::fingerprint(engine) {
        true => Ok(child),
        false => Err(io::Error::other("the `wasmpi` command is of another version")),
    }
}

pub(crate) fn serve(mut parent: Parent) -> io::Result<()> {
    // A scheduler signals every process of a job, and the parent is to learn of that from its own
    // signal.
    for (signal, _) in ENDING_SIGNALS {
        // SAFETY: it installs no handler.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    let Some((target, _)) = parent.request()? else { return Ok(()) };
    let engine = Engine::new(&engine::config(target)).map_err(io::Error::other)?;
    parent.reply(&engine::fingerprint(&engine), &Bytes::new())?;

    let Some((allowance, wasm)) = parent.request::<Allowance>()? else { return Ok(()) };
    let (done, outcome) = mpsc::channel();
    std::thread::Builder::new().spawn(move || done.send(precompile(&engine, &wasm)))?;
    let compiled = loop {
        match (outcome.recv_timeout(USAGE_POLL), allowance.check()) {
            (_, Err(why)) => break Err(why),
            (Err(RecvTimeoutError::Timeout), _) => {}
            (compiled, _) => break compiled.map_err(io::Error::other)?,
        }
    };
    match compiled {
        Ok(code) => parent.reply(&Ok::<_, ()>(()), &code.into()),
        Err(why) => parent.reply(&Err::<(), _>(why), &Bytes::new()),
    }
}

/// Compiles in this process, on threads that end afterwards, as every rank of a node could
/// otherwise keep one for each core.
fn precompile(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>, String> {
    let threads = match machine::free_address_space() {
        // Each thread's allocator reserves address space.
        Some(bytes) if bytes < 8 * GIB => 1,
        _ => (1 + wasm.len() / (32 * KIB)).min(machine::cpus() as usize),
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .map_err(|error| error.to_string())?;
    let compiled =
        catch_unwind(AssertUnwindSafe(|| pool.install(|| engine.precompile_module(wasm))));
    compiled.map_err(|_| "the compiler panicked")?.map_err(|error| format!("{error:#}"))
}
