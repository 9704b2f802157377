//! A launcher as a child process: started so that it dies with us, watched, and ended.

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::UnixListener;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::scratch::Scratch;
use super::{LaunchPlan, RankSocket, launchers};
use crate::error::{Result, cannot_start};
use crate::text::excerpt::Excerpt;
use crate::text::message::{Mention, message};
use crate::text::units::KIB;
use crate::wire::protocol::ADDRESS_VARIABLE;
use crate::wire::tls::{self, KEYS_VARIABLE};

/// How long a launcher has for each way of asking it to end, before the next and firmer one.
const END_STEP_LIMIT: Duration = Duration::from_secs(3);
/// How long to wait for the last of a launcher's output, which a process that it left behind can
/// hold open.
const FINAL_OUTPUT_LIMIT: Duration = Duration::from_millis(200);

enum Listener {
    Local(UnixListener),
    Remote(Box<tls::TlsListener>),
    Closed,
}

impl Listener {
    /// Starts to listen for workers, and puts the address in their `command`'s environment.
    fn open(plan: &LaunchPlan, scratch: &Scratch, command: &mut Command) -> Result<Self> {
        let asked = plan.config.listen.as_deref();
        if plan.is_local && asked.is_none() {
            let address = scratch.path().join("socket");
            command.env(ADDRESS_VARIABLE, &address).env_remove(KEYS_VARIABLE);
            return UnixListener::bind(address).map(Self::Local).map_err(cannot_start);
        }
        let listener = tls::TlsListener::bind(asked, plan.ranks()).map_err(|error| {
            let address = asked.unwrap_or("any address");
            cannot_start(message![
                format_args!("cannot listen on {address}: {error}. See "),
                Mention::Listen
            ])
        })?;
        command
            .env(ADDRESS_VARIABLE, &listener.addresses)
            .env(KEYS_VARIABLE, &listener.worker_keys);
        Ok(Self::Remote(Box::new(listener)))
    }

    async fn accept(&mut self) -> io::Result<RankSocket> {
        match self {
            Self::Local(listener) => Ok(listener.accept().await?.0.into()),
            Self::Remote(listener) => {
                let (reader, writer) = tokio::io::split(listener.accept().await?);
                Ok(RankSocket { reader: Box::new(reader), writer: Box::new(writer), process: None })
            }
            Self::Closed => std::future::pending().await,
        }
    }
}

pub(crate) struct Process {
    name: String,
    child: Child,
    listener: Listener,
    scratch: Scratch,
    printed: Arc<Mutex<Excerpt>>,
    reader: Option<JoinHandle<()>>,
}

impl Process {
    /// Starts the launcher. Call it on a thread that outlives the launch: the child is signalled
    /// when that thread ends.
    pub(crate) fn spawn(plan: &LaunchPlan) -> Result<Self> {
        let scratch = Scratch::create().map_err(|error| {
            cannot_start(format_args!("cannot make a temporary folder: {error}"))
        })?;
        let mut command = launchers::command(plan, &scratch)?.into();
        let listener = Listener::open(plan, &scratch, &mut command)?;
        let name = plan.launcher.to_string();
        Self::run(name.clone(), command, listener, scratch)
            .map_err(|error| cannot_start(format_args!("cannot run {name}: {error}")))
    }

    fn run(
        name: String,
        mut command: Command,
        listener: Listener,
        scratch: Scratch,
    ) -> io::Result<Self> {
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
        let child = command.spawn()?;
        let printed = Arc::new(Mutex::new(Excerpt::new(8 * KIB)));
        let reader =
            tokio::spawn(keep(pipe::Receiver::from_owned_fd(output.into())?, printed.clone()));

        Ok(Self { name, child, listener, scratch, printed, reader: Some(reader) })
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
        drop(self.scratch);
    }
}

async fn keep(mut output: pipe::Receiver, printed: Arc<Mutex<Excerpt>>) {
    let mut buffer = vec![0; 4 * KIB];
    while let Ok(read @ 1..) = output.read(&mut buffer).await {
        printed.lock().push(&buffer[..read]);
    }
}
