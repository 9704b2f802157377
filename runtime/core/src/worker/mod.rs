//! One rank: the same loop under every launcher.
//!
//! The rank's own thread reads the connection, runs guests and writes results, so a short task
//! costs no hand-over between threads. A `monitor` thread takes over the connection while a
//! guest runs for longer, and stops the guest when it must.

mod checkpoint_line;
pub mod child_modes;
mod command;
mod link;
mod modules;
mod monitor;
mod outbox;
pub(crate) mod parcels;
mod requisites;
mod runner;
pub(crate) mod state;
pub(crate) mod threads;

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle, Thread};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::comm::{Pulse, Transport};
use crate::gpu;
use crate::os::machine;
use crate::sandbox::{self, LiveOutput, NodeShare, Sandbox};
use crate::task::Stop;
use crate::text::units;
use crate::wire::protocol::{
    ADDRESS_VARIABLE, Greeting, Hello, PATIENCE_VARIABLE, RANK_EXIT_LIMIT, RankShare,
    SHARE_VARIABLE, UNREACHABLE, VERSION,
};
use crate::wire::tls::KEYS_VARIABLE;
use checkpoint_line::CheckpointLine;
use link::{Link, Wait};
use outbox::RankIo;
use runner::Runner;
use state::RankState;

/// Who a rank is in its world.
pub struct RankIdentity {
    /// Its number.
    pub rank: u32,
    /// How many ranks there are.
    pub size: u32,
    /// How many of them share this node.
    pub ranks_on_node: u32,
    /// The node's name.
    pub host: String,
    /// How it reaches the others.
    pub transport: Box<dyn Transport>,
}

/// Starts a thread that can run guests.
pub fn spawn_rank<T: Send + 'static>(
    body: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<JoinHandle<T>> {
    thread::Builder::new()
        .name("wasmpi-rank".into())
        .stack_size(sandbox::THREAD_STACK_BYTES)
        .spawn(body)
}

/// Works for the driver that launched this process until it hangs up. The process then ends soon,
/// even if this thread is stuck.
pub fn serve_driver(identity: RankIdentity) -> Result<(), String> {
    serve(dial_driver()?, identity, machine::free_address_space(), launchers_share(), exit_soon);
    HAS_SERVED.store(true, Ordering::SeqCst);
    Ok(())
}

fn dial_driver() -> Result<UnixStream, String> {
    let address = std::env::var_os(ADDRESS_VARIABLE).ok_or_else(|| {
        format!("{ADDRESS_VARIABLE} is not set: this program is started by wasmpi, not by hand")
    })?;
    let stream = match std::env::var(KEYS_VARIABLE) {
        Ok(keys) => {
            let patience = units::from_env(PATIENCE_VARIABLE, units::parse_duration)?;
            let patience = patience.ok_or_else(|| format!("{PATIENCE_VARIABLE} is not set"))?;
            crate::wire::tls::dial(&address.to_string_lossy(), &keys, patience)
        }
        Err(_) => UnixStream::connect(&address).map_err(Into::into),
    };
    stream.map_err(|error| format!("{UNREACHABLE} at {}: {error}", address.display()))
}

/// What the driver says of this rank's share. Without that the rank still connects, since a driver of
/// another version then says what is wrong.
fn launchers_share() -> RankShare {
    let share = std::env::var(SHARE_VARIABLE).unwrap_or_default();
    serde_json::from_str(&share).unwrap_or(RankShare { cpus: 1, is_crowded: false, memory: None })
}

/// True once this process's rank has ended in order. It is then no failure if MPI is slow to end.
static HAS_SERVED: AtomicBool = AtomicBool::new(false);

fn exit_soon() {
    let _ = thread::Builder::new().spawn(|| {
        thread::sleep(RANK_EXIT_LIMIT);
        std::process::exit(if HAS_SERVED.load(Ordering::SeqCst) { 0 } else { 1 });
    });
}

/// What the rank's two threads share.
struct SharedRank {
    link: Arc<Link>,
    state: Mutex<RankState<RankIo>>,
    stop: Arc<Stop>,
    live_output: Arc<LiveOutput>,
    checkpoint_line: Arc<CheckpointLine>,
    pulse: Arc<Pulse>,
}

pub(crate) fn serve(
    stream: UnixStream,
    identity: RankIdentity,
    address_space: Option<usize>,
    share: RankShare,
    on_hangup: fn(),
) {
    // Before the sandbox: a GPU library may install signal handlers, and wasmtime's must be last.
    let devices = gpu::devices().to_vec();
    let ranks_on_node = identity.ranks_on_node;
    let sandbox = Sandbox::new(NodeShare { ranks_on_node, address_space, memory: share.memory });
    let RankIdentity { rank, size, host, transport, .. } = identity;
    let link = Arc::new(Link::new(stream));
    let greet = |link: &Link, greeting: Greeting| {
        link.send(&VERSION, &Bytes::new());
        link.send(&greeting, &Bytes::new());
        link.flush(Wait::Yes);
    };
    let sandbox = match sandbox {
        Ok(sandbox) => sandbox,
        Err(why) => return greet(&link, Err(why)),
    };
    let checkpoint_line = Arc::new(CheckpointLine::new(link.clone(), sandbox.stop().clone()));
    let outbox = RankIo::new(link.clone(), checkpoint_line.clone(), sandbox.code_kind());
    let shared = SharedRank {
        state: Mutex::new(RankState::new(outbox)),
        checkpoint_line,
        link,
        stop: sandbox.stop().clone(),
        live_output: Arc::default(),
        pulse: Arc::default(),
    };
    thread::scope(|scope| {
        let monitor = thread::Builder::new().name("wasmpi-monitor".into());
        let monitor = match monitor.spawn_scoped(scope, || monitor::watch(&shared, on_hangup)) {
            Ok(monitor) => monitor,
            Err(error) => {
                return greet(&shared.link, Err(format!("cannot start a thread: {error}")));
            }
        };
        let _dismiss = Dismiss(&shared, monitor.thread());
        let mut runner = Runner {
            sandbox,
            transport: Some(transport),
            helper: None,
            share,
            host: host.as_str().into(),
            shared: &shared,
            greeted: Instant::now(),
        };
        greet(&shared.link, Ok(Hello { rank, size, host, pid: std::process::id(), devices }));
        runner.work(monitor.thread());
    });
}

/// A guard that ends the monitor however the loop ends, so that a panic is a lost rank and not a
/// hung one.
struct Dismiss<'a>(&'a SharedRank, &'a Thread);

impl Drop for Dismiss<'_> {
    fn drop(&mut self) {
        self.0.state.lock().abandon();
        self.1.unpark();
    }
}

impl SharedRank {
    /// Takes in what the driver has sent. Waits only if there is nothing to run.
    fn receive(&self, wait: Wait) {
        let Some(mut reader) = self.link.reader(wait) else { return };
        if wait == Wait::Yes && !self.state.lock().is_waiting() {
            return;
        }
        let read = reader.read(wait, |message, payload| {
            self.state.lock().accept(message, payload, Instant::now());
        });
        if read.is_err() {
            self.state.lock().close();
        }
    }
}
