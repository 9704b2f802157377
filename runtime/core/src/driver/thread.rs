//! The driver's thread: a short loop between the queue of events, the reactor and the I/O.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::watch;

use super::cache_thread::CacheThread;
use super::checkpoint_thread::CheckpointThread;
use super::encoder_thread::EncoderThread;
use super::events::Inbox;
use super::gauges::Gauges;
use super::reactor::{
    CheckpointRequest, JobNumber, JobOrder, LaunchOrder, Lookup, Outbox, PendingEncoding,
    PendingStore, PoolStatus, Reactor, ReactorEvent,
};
use super::world::Supervisor;
use super::{Event, Events, Info, Survey, TICK};
use crate::cluster::queue::JobClock;
use crate::cluster::{LaunchPlan, PoolConfig};
use crate::error::{Error, Result, cannot_start, no_thread, worker_lost};
use crate::os::spin;
use crate::task::WorldId;
use crate::text::message::Message;
use crate::text::notice;
use crate::wire::protocol::ToRank;

/// The most events that are handled before what they led to is sent.
const MAX_BATCH: usize = 1024;

/// How far a driver has come.
#[derive(Clone, Default)]
struct Progress {
    /// What its pool is now, or why that never started.
    started: Option<Result<PoolStatus>>,
    ended: Option<Result<()>>,
}

/// A way to end a pool from any thread, and to prepare for that.
#[derive(Clone)]
pub struct Control {
    is_aborted: watch::Sender<bool>,
    events: Events,
}

impl Control {
    /// Stops the ranks, and resolves what is pending as cancelled.
    pub fn abort(&self) {
        self.is_aborted.send_replace(true);
    }

    /// Makes a checkpoint due for every running call that uses them.
    pub fn ask_for_checkpoints(&self) {
        self.events.tell_reactor(ReactorEvent::AskForCheckpoints);
    }

    /// What the ranks are doing, which is nothing once the pool has ended.
    pub async fn survey(&self) -> Survey {
        let (sender, answer) = futures::channel::oneshot::channel();
        self.events.tell_reactor(ReactorEvent::Survey(sender));
        answer.await.unwrap_or_default()
    }
}

/// The handle on a driver's thread. Dropping it aborts the driver and waits until its ranks are gone.
pub(super) struct DriverThread {
    pub(super) events: Events,
    pub(super) control: Control,
    pub(super) gauges: Arc<Gauges>,
    progress: watch::Receiver<Progress>,
    thread: Option<JoinHandle<()>>,
}

impl DriverThread {
    pub(super) fn spawn(config: PoolConfig) -> Result<Self> {
        let (events, inbox) = Events::queue();
        let (abort, aborted) = watch::channel(false);
        let (report, progress) = watch::channel(Progress::default());
        let own_events = events.clone();
        let gauges = Arc::<Gauges>::default();
        let own_gauges = gauges.clone();
        // A runtime of its own, so that callers need none and a busy one delays no task.
        let run = move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map_err(cannot_start);
            match runtime.and_then(|runtime| Ok((runtime, config.resolve()?))) {
                Ok((runtime, plan)) => {
                    runtime.block_on(drive(plan, own_events, inbox, aborted, own_gauges, report));
                    runtime.shutdown_background();
                }
                Err(error) => report.send_modify(|progress| progress.started = Some(Err(error))),
            }
        };
        let thread = thread::Builder::new().name("wasmpi-driver".into()).spawn(run);
        let thread = thread.map_err(|error| no_thread(&error))?;
        let control = Control { is_aborted: abort, events: events.clone() };
        Ok(Self { events, control, gauges, progress, thread: Some(thread) })
    }

    /// Waits for the pool's first worlds, and describes it.
    pub(super) async fn started(&self) -> Result<PoolStatus> {
        let _ = self.progress.clone().wait_for(|progress| progress.started.is_some()).await;
        self.progress.borrow().started.clone().unwrap_or(Err(Error::Cancelled))
    }

    /// Describes the pool as it is now, if it has started.
    pub(super) fn info(&self) -> Option<Arc<Info>> {
        Some(self.progress.borrow().started.as_ref()?.as_ref().ok()?.info.clone())
    }

    /// Waits for the driver's end.
    pub(super) async fn ended(&self) -> Result<()> {
        match self.progress.clone().wait_for(|progress| progress.ended.is_some()).await {
            Ok(progress) => progress.ended.clone().unwrap_or(Ok(())),
            Err(_) => Err(worker_lost("the pool's driver panicked")),
        }
    }
}

impl Drop for DriverThread {
    fn drop(&mut self) {
        self.control.abort();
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
    encoder: EncoderThread,
    /// It starts when a guest first uses checkpoints.
    checkpoints: Option<CheckpointThread>,
    events: Events,
    queues_jobs: bool,
    gauges: Arc<Gauges>,
    report: watch::Sender<Progress>,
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

    fn launch(&mut self, order: LaunchOrder) {
        self.supervisor.launch(order);
    }

    fn dismiss(&mut self, world: WorldId) {
        self.supervisor.dismiss(world);
    }

    fn order_job(&mut self, number: JobNumber, order: JobOrder) {
        self.supervisor.order_job(number, order);
    }

    fn announce(&mut self, status: Result<PoolStatus>) {
        self.gauges.note_ranks(status.as_ref().map_or(0, |status| status.info.ranks.len()));
        self.report.send_modify(|progress| progress.started = Some(status));
    }

    fn encode(&mut self, call: PendingEncoding) -> io::Result<()> {
        self.encoder.encode(call)
    }

    fn look_up(&mut self, lookup: Lookup) -> io::Result<()> {
        self.cache.look_up(lookup)
    }

    fn store(&mut self, result: PendingStore) {
        self.cache.store(result);
    }

    fn keep_checkpoint(&mut self, request: CheckpointRequest) -> io::Result<()> {
        let thread = match &mut self.checkpoints {
            Some(thread) => thread,
            unstarted => {
                if !self.queues_jobs {
                    tokio::spawn(ask_for_checkpoints_near_the_end(self.events.clone()));
                }
                unstarted.insert(CheckpointThread::start(self.events.clone(), self.gauges.clone())?)
            }
        };
        thread.ask(request);
        Ok(())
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
    gauges: Arc<Gauges>,
    report: watch::Sender<Progress>,
) {
    let mut aborted = std::pin::pin!(aborted.wait_for(|aborted| *aborted));
    let plan = Arc::new(plan);
    let io = Io {
        supervisor: Supervisor::new(plan.clone(), events.clone()),
        cache: CacheThread::new(events.clone(), plan.config.is_for_cache_alone),
        encoder: EncoderThread::new(events.clone()),
        checkpoints: None,
        events: events.clone(),
        queues_jobs: plan.site.is_some(),
        gauges,
        report,
    };
    let mut reactor = Reactor::new(io, plan.grouping(), Info::of_plan(&plan), plan.config.clone());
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
            route(event, &mut reactor);
        }
        reactor.dispatch();
        reactor.outbox.flush();
    }
    let (Io { supervisor, cache, checkpoints, report, .. }, ended) = reactor.end();
    let stored = async {
        // In this order, since a checkpoint goes once its call's result is in the cache.
        cache.end().await;
        if let Some(checkpoints) = checkpoints {
            checkpoints.end().await;
        }
    };
    tokio::join!(supervisor.end(std::iter::from_fn(|| inbox.try_recv().ok())), stored);
    drop(inbox);
    report.send_modify(|progress| progress.ended = Some(ended));
}

/// Waits until the job that this process is in is about to end, if it is in one.
async fn ask_for_checkpoints_near_the_end(events: Events) {
    if let Ok(Some(clock)) = tokio::task::spawn_blocking(JobClock::of_this_job).await {
        tokio::time::sleep_until(clock.near_end.into()).await;
        events.tell_reactor(ReactorEvent::AskForCheckpoints);
    }
}

/// Shows the supervisor an event that concerns it, and the reactor what that is to hear of it.
fn route(event: Event, reactor: &mut Reactor<Io>) {
    let changes = match event {
        Event::Reactor(event) => return reactor.handle(event),
        Event::Received(from, messages) => {
            if reactor.outbox.supervisor.heard(from) {
                reactor.handle(ReactorEvent::Received(from.rank, messages));
            }
            return;
        }
        Event::World(event) => Vec::from_iter(reactor.outbox.supervisor.handle(event)),
        Event::Tick => {
            let stalled = reactor.tick();
            reactor.outbox.supervisor.tick(stalled)
        }
    };
    for change in changes {
        reactor.handle(ReactorEvent::World(change));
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
