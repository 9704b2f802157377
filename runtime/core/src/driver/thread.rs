//! The driver's thread: a short loop between the queue of events, the reactor and the I/O.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::watch;

use super::cache_thread::CacheThread;
use super::events::Inbox;
use super::reactor::{Lookup, Outbox, PendingStore, Reactor, ReactorEvent};
use super::roster::Roster;
use super::world::Supervisor;
use super::{Event, Events, Info, TICK};
use crate::cluster::{LaunchPlan, PoolConfig};
use crate::error::{Error, Result, cannot_start, no_thread, worker_lost};
use crate::os::spin;
use crate::scheduler::WorldLayout;
use crate::text::message::Message;
use crate::text::notice;
use crate::wire::protocol::ToRank;

/// The most events that are handled before what they led to is sent.
const MAX_BATCH: usize = 1024;

/// How far a driver has come.
#[derive(Clone, Default)]
pub(super) struct Progress {
    /// The ranks of its latest world, or why it never had one.
    pub(super) started: Option<Result<Arc<Roster>>>,
    ended: Option<Result<()>>,
}

/// A way to end a pool from any thread.
#[derive(Clone)]
pub struct Abort(watch::Sender<bool>);

impl Abort {
    /// Stops the ranks, and resolves what is pending as cancelled.
    pub fn now(&self) {
        self.0.send_replace(true);
    }
}

/// The handle on a driver's thread. Dropping it aborts the driver and waits until its ranks are gone.
pub(super) struct DriverThread {
    pub(super) events: Events,
    pub(super) abort: Abort,
    progress: watch::Receiver<Progress>,
    thread: Option<JoinHandle<()>>,
}

impl DriverThread {
    pub(super) fn spawn(config: PoolConfig) -> Result<Self> {
        let (events, inbox) = Events::queue();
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

    /// Waits for the first world, and describes it.
    pub(super) async fn started(&self) -> Result<(Arc<Info>, WorldLayout)> {
        let _ = self.progress.clone().wait_for(|progress| progress.started.is_some()).await;
        let roster = self.progress.borrow().started.clone().unwrap_or(Err(Error::Cancelled))?;
        Ok((roster.info.clone(), roster.topology.layout.clone()))
    }

    /// Describes the latest world, if there has been one.
    pub(super) fn info(&self) -> Option<Arc<Info>> {
        Some(self.progress.borrow().started.as_ref()?.as_ref().ok()?.info.clone())
    }

    /// Lets the driver finish what has been submitted, and waits for its end.
    pub(super) async fn drain(&self) -> Result<()> {
        self.events.tell_reactor(ReactorEvent::Drain);
        match self.progress.clone().wait_for(|progress| progress.ended.is_some()).await {
            Ok(progress) => progress.ended.clone().unwrap_or(Ok(())),
            Err(_) => Err(worker_lost("the pool's driver panicked")),
        }
    }
}

impl Drop for DriverThread {
    fn drop(&mut self) {
        self.abort.now();
        // A waker that owns the pool can drop it on the driver's own thread.
        if let Some(driver) = self.thread.take()
            && driver.thread().id() != thread::current().id()
        {
            let _ = driver.join();
        }
    }
}

/// The reactor's real outbox. What is put in goes out at the next [`flush`](Self::flush).
struct Io {
    supervisor: Supervisor,
    cache: CacheThread,
}

impl Io {
    fn flush(&mut self) {
        self.supervisor.flush();
        self.cache.flush();
    }
}

impl Outbox for Io {
    fn send(&mut self, rank: u32, message: ToRank, payload: &Bytes) {
        self.supervisor.send(rank, &message, payload);
    }

    fn look_up(&mut self, lookup: Lookup) -> io::Result<()> {
        self.cache.look_up(lookup)
    }

    fn store(&mut self, result: PendingStore) {
        self.cache.store(result);
    }

    fn notify(&mut self, notice: Message) {
        notice::give(notice);
    }
}

async fn drive(
    plan: LaunchPlan,
    events: Events,
    mut inbox: Inbox,
    mut aborted: watch::Receiver<bool>,
    report: watch::Sender<Progress>,
) {
    let mut aborted = std::pin::pin!(aborted.wait_for(|aborted| *aborted));
    let heartbeat_timeout = plan.config.heartbeat_timeout;
    let io = Io {
        supervisor: Supervisor::start(plan, events.clone(), report.clone()),
        cache: CacheThread::new(events.clone()),
    };
    let mut reactor = Reactor::new(io, heartbeat_timeout);
    // Through the queue, so that a tick never overtakes the heartbeats that came before it.
    tokio::spawn(async move {
        loop {
            events.send(Event::Tick);
            tokio::time::sleep(TICK).await;
        }
    });
    let mut batch = Vec::new();
    while !reactor.is_done() {
        if reactor.should_spin() {
            spin_until_event(&inbox).await;
        }
        tokio::select! {
            biased;
            _ = &mut aborted => break,
            _ = inbox.recv_many(&mut batch, MAX_BATCH) => {}
        }
        for event in batch.drain(..) {
            if let Some(event) = route(event, &mut reactor) {
                reactor.handle(event);
            }
        }
        reactor.dispatch();
        reactor.outbox.flush();
    }
    let (Io { supervisor, cache }, ended) = reactor.end();
    tokio::join!(supervisor.end(std::iter::from_fn(|| inbox.try_recv().ok())), cache.end());
    drop(inbox);
    report.send_modify(|progress| progress.ended = Some(ended));
}

/// Shows the supervisor an event that concerns it, and gives what the reactor is to hear of it.
fn route(event: Event, reactor: &mut Reactor<Io>) -> Option<ReactorEvent> {
    match event {
        Event::Reactor(event) => Some(event),
        Event::Received(from, messages) => {
            let is_current = reactor.outbox.supervisor.heard(from);
            is_current.then_some(ReactorEvent::Received(from.rank, messages))
        }
        Event::World(event) => reactor.outbox.supervisor.handle(event).map(ReactorEvent::World),
        Event::Tick => match reactor.tick() {
            Some((rank, complaint)) => reactor.outbox.supervisor.lose_rank(rank, complaint),
            None => reactor.outbox.supervisor.tick(),
        }
        .map(ReactorEvent::World),
    }
}

/// Stays awake for a moment, since waking from sleep would take longer than a short task.
async fn spin_until_event(inbox: &Inbox) {
    let since = Instant::now();
    while inbox.is_empty() && since.elapsed() < spin::LIMIT {
        // This lets the connections be read and written.
        tokio::task::yield_now().await;
        if inbox.is_empty() {
            thread::yield_now();
        }
    }
}
