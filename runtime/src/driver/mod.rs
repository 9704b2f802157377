//! The thread that owns a pool: it moves messages between callers, the scheduler and the ranks,
//! and decides little itself.

mod backlog;
mod bundles_by_node;
mod cache_thread;
mod connection;
mod embedded;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod info;
mod job;
mod launch;
mod promise;
mod reactor;
mod report;
mod stalls;
mod supervisor;
mod team_run;
mod topology;
mod window;
mod world;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::{mpsc, watch};

use crate::cluster::PoolConfig;
use crate::error::worker_lost;
use crate::error::{Error, Result, cannot_start, no_thread};
use crate::os::spin;
use crate::scheduler::WorldLayout;
use crate::task::TaskId;
use crate::wire::protocol::ToDriver;
use reactor::Reactor;
use supervisor::{Supervisor, WorldEvent};

pub use info::{Info, RankInfo};

pub(crate) use backlog::{BACKLOG_BYTES, Backlog};
pub(crate) use job::{DeferredCall, EncodedCall, Expected, Job, Work};
pub(crate) use promise::{Promise, Slot, Value};
pub use report::Report;
pub(crate) use report::{Origin, Ran};
pub(crate) use window::Window;

pub(crate) enum Event {
    Submit(Job),
    Cancel(TaskId),
    ModuleLoaded,
    /// A sweep's [`Backlog`] lets tasks start that it has held back.
    Resume,
    Cache(Vec<cache_thread::Answer>),
    /// Finish what has been submitted, then end.
    Drain,
    /// Part of a frame gives no messages, but is a sign of life.
    Received(RankId, Vec<(ToDriver, Bytes)>),
    World(WorldEvent),
    Tick,
}

/// A rank of one of the pool's launches.
#[derive(Clone, Copy)]
pub(crate) struct RankId {
    generation: u32,
    rank: u32,
}

pub(crate) type Events = mpsc::UnboundedSender<Event>;

/// How far a driver has come.
#[derive(Clone, Default)]
struct Progress {
    started: Option<Result<Arc<Info>>>,
    layout: WorldLayout,
    ended: Option<Result<()>>,
}

/// Ends a driver at once, from any thread. What is pending resolves as cancelled.
#[derive(Clone)]
pub(crate) struct Abort(watch::Sender<bool>);

impl Abort {
    pub(crate) fn now(&self) {
        self.0.send_replace(true);
    }
}

/// Dropping it aborts the driver and waits until the pool is gone.
pub(crate) struct Driver {
    pub(crate) events: Events,
    pub(crate) abort: Abort,
    progress: watch::Receiver<Progress>,
    thread: Option<JoinHandle<()>>,
}

impl Driver {
    pub(crate) fn spawn(config: PoolConfig) -> Result<Self> {
        let (events, inbox) = mpsc::unbounded_channel();
        let (abort, aborted) = watch::channel(false);
        let (report, progress) = watch::channel(Progress::default());
        let own_events = events.clone();
        // A runtime of its own, so that callers need none and a busy one delays no task.
        let run = move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map_err(cannot_start);
            match runtime.and_then(|runtime| Ok((runtime, config.resolve()?))) {
                Ok((runtime, plan)) => {
                    runtime.block_on(drive(plan, own_events, inbox, aborted, report));
                    runtime.shutdown_background();
                }
                Err(error) => report.send_modify(|progress| progress.started = Some(Err(error))),
            }
        };
        let thread = thread::Builder::new().name("wasmpi-driver".into()).spawn(run);
        let thread = thread.map_err(|error| no_thread(&error))?;
        Ok(Self { events, abort: Abort(abort), progress, thread: Some(thread) })
    }

    pub(crate) async fn started(&self) -> Result<()> {
        let _ = self.progress.clone().wait_for(|progress| progress.started.is_some()).await;
        self.info().map(drop)
    }

    pub(crate) fn info(&self) -> Result<Arc<Info>> {
        self.progress.borrow().started.clone().unwrap_or(Err(Error::Cancelled))
    }

    pub(crate) fn layout(&self) -> WorldLayout {
        self.progress.borrow().layout.clone()
    }

    pub(crate) async fn drain(&self) -> Result<()> {
        let _ = self.events.send(Event::Drain);
        match self.progress.clone().wait_for(|progress| progress.ended.is_some()).await {
            Ok(progress) => progress.ended.clone().unwrap_or(Ok(())),
            Err(_) => Err(worker_lost("the pool's driver panicked")),
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.abort.now();
        // A waker that owns the executor can drop it on the driver's own thread.
        if let Some(thread) =
            self.thread.take().filter(|t| t.thread().id() != thread::current().id())
        {
            let _ = thread.join();
        }
    }
}

async fn drive(
    plan: crate::cluster::LaunchPlan,
    events: Events,
    mut inbox: mpsc::UnboundedReceiver<Event>,
    mut aborted: watch::Receiver<bool>,
    report: watch::Sender<Progress>,
) {
    let mut aborted = std::pin::pin!(aborted.wait_for(|aborted| *aborted));
    let mut reactor =
        Reactor::new(Supervisor::start(plan, events.clone(), report.clone()), events.clone());
    // Through the queue, so that a tick never overtakes the heartbeats that came before it.
    tokio::spawn(async move {
        while events.send(Event::Tick).is_ok() {
            tokio::time::sleep(supervisor::TICK).await;
        }
    });
    let mut batch = Vec::new();
    while !reactor.is_done() {
        let since = Instant::now();
        while reactor.is_in_lockstep() && inbox.is_empty() && since.elapsed() < spin::LIMIT {
            // The first lets the connections be read and written.
            tokio::task::yield_now().await;
            if inbox.is_empty() {
                thread::yield_now();
            }
        }
        tokio::select! {
            biased;
            _ = &mut aborted => break,
            _ = inbox.recv_many(&mut batch, 1024) => reactor.handle(batch.drain(..)),
        }
    }
    let ended = reactor.broken.take().map_or(Ok(()), Err);
    reactor.abandon(std::iter::from_fn(|| inbox.try_recv().ok())).await;
    drop(inbox);
    report.send_modify(|progress| progress.ended = Some(ended));
}
