//! One rank: the same loop under every launcher.
//!
//! The rank's own thread reads the connection, runs guests and writes results, so a short task
//! costs no hand-over between threads. A [`monitor`] thread takes over the connection while a
//! guest runs for longer, and stops the guest when it must.

mod desk;
mod link;
mod monitor;

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::fault::Fault;
use crate::gpu;
use crate::machine;
use crate::protocol::{ADDRESS_VARIABLE, Greeting, Hello, VERSION};
use crate::sandbox::{self, Call, Outcome, Place, Sandbox, Share, Stop};
use desk::{Assignment, Desk};
use link::{Link, Wait};

/// Who a rank is in its world.
pub struct Identity {
    /// Its number.
    pub rank: u32,
    /// How many ranks there are.
    pub size: u32,
    /// How many of them share this node.
    pub ranks_on_node: u32,
    /// The node's name.
    pub host: String,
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

/// Works for the driver that launched this process until it hangs up. `on_hangup` is called
/// then, even if this thread is stuck.
pub fn serve_driver(identity: Identity, on_hangup: fn()) -> Result<(), String> {
    let address = std::env::var_os(ADDRESS_VARIABLE).ok_or_else(|| {
        format!("{ADDRESS_VARIABLE} is not set: this program is started by wasmpi, not by hand")
    })?;
    let stream = UnixStream::connect(&address)
        .map_err(|error| format!("cannot reach the driver at {}: {error}", address.display()))?;
    serve(stream, identity, machine::free_address_space(), on_hangup);
    Ok(())
}

/// What the rank's two threads share.
struct Rank {
    link: Link,
    desk: Mutex<Desk>,
    stop: Arc<Stop>,
}

pub(crate) fn serve(
    stream: UnixStream,
    identity: Identity,
    address_space: Option<usize>,
    on_hangup: fn(),
) {
    // Before the sandbox: a GPU library may install signal handlers, and wasmtime's must be last.
    let cards = gpu::cards().to_vec();
    let sandbox = Sandbox::new(Share { ranks_on_node: identity.ranks_on_node, address_space });
    let Identity { rank, size, host, .. } = identity;
    let link = Link::new(stream);
    let greet = |link: &Link, greeting: Greeting| {
        link.send(&VERSION, &Bytes::new());
        link.send(&greeting, &Bytes::new());
        link.flush(Wait::Yes);
    };
    let sandbox = match sandbox {
        Ok(sandbox) => sandbox,
        Err(why) => return greet(&link, Err(why)),
    };
    let shared = Rank { link, desk: Mutex::default(), stop: sandbox.stop().clone() };
    thread::scope(|scope| {
        let monitor = thread::Builder::new().name("wasmpi-monitor".into());
        let monitor = match monitor.spawn_scoped(scope, || monitor::watch(&shared, on_hangup)) {
            Ok(monitor) => monitor,
            Err(error) => {
                return greet(&shared.link, Err(format!("cannot start a thread: {error}")));
            }
        };
        let _dismiss = Dismiss(&shared, monitor.thread());
        let runner =
            Runner { sandbox, pool_rank: rank, host: host.as_str().into(), shared: &shared };
        greet(&shared.link, Ok(Hello { rank, size, host, pid: std::process::id(), cards }));
        runner.work(monitor.thread());
    });
}

/// Ends the monitor however the loop ends, so that a panic is a lost rank and not a hung one.
struct Dismiss<'a>(&'a Rank, &'a Thread);

impl Drop for Dismiss<'_> {
    fn drop(&mut self) {
        self.0.desk.lock().abandon();
        self.1.unpark();
    }
}

impl Rank {
    /// Takes in what the driver has sent. Waits only if there is nothing to run.
    fn receive(&self, wait: Wait) {
        let Some(mut reader) = self.link.reader(wait) else { return };
        if wait == Wait::Yes && !self.desk.lock().is_waiting() {
            return;
        }
        let read = reader.read(wait, |message, payload| {
            self.desk.lock().accept(message, payload, &self.link);
        });
        if read.is_err() {
            self.desk.lock().close();
        }
    }
}

struct Runner<'a> {
    sandbox: Sandbox,
    pool_rank: u32,
    host: Arc<str>,
    shared: &'a Rank,
}

impl Runner<'_> {
    fn work(&self, monitor: &Thread) {
        let Rank { link, desk, stop } = self.shared;
        let mut unsent = 0;
        loop {
            let mut locked = desk.lock();
            if locked.is_closed() {
                return;
            }
            let next = locked.begin(stop, monitor);
            let queued = locked.queued();
            drop(locked);
            // Results go out at half-way, so that more work arrives before the queue is empty.
            if unsent > queued || next.is_none() {
                link.flush(Wait::Yes);
                unsent = 0;
            }
            match next {
                Some(assignment) => {
                    let (outcome, run_time) = self.run(assignment);
                    desk.lock().end(outcome, run_time, link);
                    unsent += 1;
                }
                None => self.shared.receive(Wait::Yes),
            }
        }
    }

    fn run(&self, Assignment { run, arguments, module, .. }: Assignment) -> (Outcome, Duration) {
        let program = match module.program(&self.sandbox) {
            Ok(program) => program,
            Err(why) => return (Outcome::refused(Fault::BadInput(why.clone())), Duration::ZERO),
        };
        let terms = Arc::unwrap_or_clone(run.terms);
        let place = Place {
            rank: 0,
            size: 1,
            local_rank: 0,
            pool_rank: self.pool_rank,
            processor_name: self.host.clone(),
            cards: run.cards.iter().map(|card| gpu::cards()[*card as usize].clone()).collect(),
        };
        let started = Instant::now();
        if let Some(limit) = terms.timeout {
            self.shared.desk.lock().start_clock(started, limit);
        }
        let call = Call { arguments, memory: terms.memory, grants: terms.grants, place };
        (self.sandbox.run(program, run.task as usize, call), started.elapsed())
    }
}
