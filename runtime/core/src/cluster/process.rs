//! A launcher as a child process: started so that it dies with us, watched, and ended.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::UnixListener;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::scratch::Scratch;
use super::switchboard::{Invitation, Pass};
use super::{LaunchPlan, PoolRanks, RankSocket, launchers};
use crate::error::{Result, cannot_start, no_thread};
use crate::text::excerpt::Excerpt;
use crate::text::message::Message;
use crate::text::notice;
use crate::text::units::KIB;
use crate::wire::protocol::{ADDRESS_VARIABLE, PATIENCE_VARIABLE};
use crate::wire::tls::KEYS_VARIABLE;

/// How long a launcher has for each way of asking it to end, before the next and firmer one.
const END_STEP_LIMIT: Duration = Duration::from_secs(3);
/// How long to wait for the last of a launcher's output, which a process that it left behind can
/// hold open.
const FINAL_OUTPUT_LIMIT: Duration = Duration::from_millis(200);

/// How a launch's ranks reach the driver.
pub(crate) enum Way {
    /// By a socket on this node.
    Local,
    /// By this process's port.
    Port(Invitation),
    /// By the port of a driver elsewhere, for which this process is the agent.
    Elsewhere(Pass),
}

enum Listener {
    Local(UnixListener),
    Remote(Invitation),
    Closed,
}

impl Listener {
    /// Starts to listen for workers, and puts the address in their `command`'s environment.
    fn open(plan: &LaunchPlan, way: Way, scratch: &Scratch, command: &mut Command) -> Result<Self> {
        let (pass, listener) = match way {
            Way::Local => {
                let address = scratch.path().join("socket");
                command.env(ADDRESS_VARIABLE, &address).env_remove(KEYS_VARIABLE);
                return UnixListener::bind(address).map(Self::Local).map_err(cannot_start);
            }
            Way::Port(invitation) => (invitation.pass.clone(), Self::Remote(invitation)),
            Way::Elsewhere(pass) => (pass, Self::Closed),
        };
        command
            .env(ADDRESS_VARIABLE, pass.addresses)
            .env(KEYS_VARIABLE, pass.keys)
            .env(PATIENCE_VARIABLE, format!("{}ms", plan.config.heartbeat_timeout.as_millis()));
        Ok(listener)
    }

    async fn accept(&mut self) -> io::Result<RankSocket> {
        match self {
            Self::Local(listener) => Ok(listener.accept().await?.0.into()),
            Self::Remote(invitation) => invitation.accept().await,
            Self::Closed => std::future::pending().await,
        }
    }
}

/// The tie to the thread that has started a launcher. The launcher is signalled when that thread
/// ends, which it does when this is dropped.
struct ParentThread {
    release: std::sync::mpsc::Sender<()>,
    /// A channel that closes when the thread has removed the launch's folders.
    ended: oneshot::Receiver<()>,
}

pub(crate) struct Process {
    name: String,
    child: Child,
    listener: Listener,
    pending_mark: PathBuf,
    /// What the user is told if the launcher ends before its ranks have connected.
    advice: Option<Message>,
    printed: Arc<Mutex<Excerpt>>,
    reader: Option<JoinHandle<()>>,
    parent: ParentThread,
}

impl Process {
    /// Starts the launcher of a world. That happens on a thread of its own, since it touches the
    /// disk and may ask the scheduler.
    pub(crate) async fn start(plan: LaunchPlan, way: Way) -> Result<(Self, PoolRanks)> {
        let runtime = tokio::runtime::Handle::current();
        let (reply, started) = oneshot::channel();
        let be_parent = move || {
            let _entered = runtime.enter();
            let (release, released) = std::sync::mpsc::channel();
            let (_alive, ended) = oneshot::channel();
            let scratch = Scratch::create().map_err(|error| {
                cannot_start(format_args!("cannot make a temporary folder: {error}"))
            });
            let parent = ParentThread { release, ended };
            let spawn = |scratch| Self::spawn(&plan, way, scratch, parent);
            drop(reply.send(scratch.as_ref().map_err(Clone::clone).and_then(spawn)));
            let _ = released.recv();
        };
        let thread = std::thread::Builder::new().name("wasmpi-launch".into());
        thread.spawn(be_parent).map_err(|error| no_thread(&error))?;
        started.await.map_err(cannot_start)?
    }

    fn spawn(
        plan: &LaunchPlan,
        way: Way,
        scratch: &Scratch,
        parent: ParentThread,
    ) -> Result<(Self, PoolRanks)> {
        let (command, pool_ranks) = launchers::command(plan, scratch)?;
        let mut command = command.into();
        let listener = Listener::open(plan, way, scratch, &mut command)?;
        let name = plan.launcher.to_string();
        let (child, output) = run(command)
            .map_err(|error| cannot_start(format_args!("cannot run {name}: {error}")))?;
        let printed = Arc::new(Mutex::new(Excerpt::new(8 * KIB)));
        let reader = Some(tokio::spawn(keep(output, printed.clone())));
        let pending_mark = scratch.pending_mark();
        let advice = launchers::srun::advice_on_failure(plan);
        Ok((
            Self { name, child, listener, pending_mark, advice, printed, reader, parent },
            pool_ranks,
        ))
    }

    /// Whether its job still waits in the scheduler's queue.
    pub(crate) fn is_pending(&self) -> bool {
        self.pending_mark.exists()
    }

    pub(crate) fn stop_listening(&mut self) {
        self.listener = Listener::Closed;
    }

    pub(crate) async fn accept(&mut self) -> Result<RankSocket, String> {
        let status = tokio::select! {
            biased;
            accepted = self.listener.accept() => {
                return accepted.map_err(|error| {
                    format!("cannot accept a worker: {error}. Each takes a descriptor; see `ulimit -n`")
                });
            }
            status = self.child.wait() => status,
        };
        if let Some(reader) = self.reader.take() {
            let _ = timeout(FINAL_OUTPUT_LIMIT, reader).await;
        }
        let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        self.advice.take().into_iter().for_each(notice::give);
        Err(format!("{} ended ({status}) before every rank had connected", self.name))
    }

    pub(crate) fn exit(&mut self) -> Option<String> {
        self.child.try_wait().ok()?.map(|status| format!("{} ended ({status})", self.name))
    }

    pub(crate) fn printed(&self) -> String {
        match self.printed.lock().text().trim() {
            "" => String::new(),
            text => format!(". {} printed:\n{text}", self.name),
        }
    }

    pub(crate) async fn end(mut self, dismissed: bool) {
        drop(self.listener);
        let steps = [None, Some(Signal::TERM), Some(Signal::KILL)];
        for signal in steps.into_iter().skip(usize::from(!dismissed)) {
            // There is an id only until the child is reaped, so it cannot be another process's.
            let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) else {
                break;
            };
            if let Some(signal) = signal {
                let _ = kill_process_group(group, signal);
            }
            let _ = timeout(END_STEP_LIMIT, self.child.wait()).await;
        }
        drop(self.parent.release);
        let _ = timeout(END_STEP_LIMIT, self.parent.ended).await;
    }
}

/// Starts a launcher, and gives the pipe that it prints to.
fn run(mut command: Command) -> io::Result<(Child, pipe::Receiver)> {
    let (output, writer) = io::pipe()?;
    command
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        // A terminal's Ctrl-C then reaches only the driver, which ends things in order.
        .process_group(0);
    crate::os::process::end_with_this_thread(command.as_std_mut());
    let shown = command.as_std();
    log::debug!("running {:?} {:?}", shown.get_program(), shown.get_args().collect::<Vec<_>>());
    Ok((command.spawn()?, pipe::Receiver::from_owned_fd(output.into())?))
}

async fn keep(mut output: pipe::Receiver, printed: Arc<Mutex<Excerpt>>) {
    let mut buffer = vec![0; 4 * KIB];
    while let Ok(read @ 1..) = output.read(&mut buffer).await {
        printed.lock().push(&buffer[..read]);
    }
}
