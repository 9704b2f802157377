//! A seeded simulation of a pool: the real [`Reactor`] and real rank states, with no I/O between.
//!
//! Each step does one thing, chosen at random: a call is submitted or cancelled, a message arrives,
//! a guest gets on, a module loads, a sweep's result is read, time passes, a world starts or is
//! lost, a node goes down or comes back. Only the guests, the links, the launches and the cache's disk are imitated. A failure names its seed.

mod calls;
mod cluster;
mod launches;
mod outboxes;
mod ranks;
mod scripted;
mod scripted_jobs;
mod worlds;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;

use super::events::Inbox;
use super::reactor::{CacheAnswer, Job, PendingEncoding, Reactor, ReactorEvent};
use super::roster::Roster;
use super::{Backlog, Event, Events, Promise};
use crate::error::Result;
use crate::module::{LoadedModule, Loading};
use crate::task::{Digest, TaskId};
use crate::value::Shared;
use calls::{Behaviour, Excuses, MODULES, PlannedCall};
use cluster::Cluster;
use outboxes::ReactorOutbox;
use worlds::Worlds;

/// The steps in which calls are submitted and cancelled. After that they only have to end.
const BUSY_STEPS: u32 = 5000;
const MAX_STEPS: u32 = 400_000;
/// The sweep's room for unread results, which a few of them fill.
const BACKLOG_BYTES: usize = 4;

/// The rarer things that have happened, by name.
type Seen = BTreeSet<&'static str>;

struct Simulation {
    random: Rng,
    now: Instant,
    cluster: Cluster,
    /// Whether worlds are lost, and nodes refuse calls, for no call's fault.
    has_accidents: bool,
    reactor: Reactor<ReactorOutbox>,
    events: Events,
    inbox: Inbox,
    worlds: Worlds,
    /// The lost worlds whose ranks have not stopped yet.
    stopping: Vec<Arc<Roster>>,
    excuses: Excuses,
    cache: HashMap<Digest, Bytes>,
    /// Every call so far, at the position of its id.
    calls: Vec<PlannedCall>,
    /// The shared values that the caller still has, by their sums.
    shared: HashMap<u64, Shared>,
    /// The modules that are loading in the background.
    loading: Vec<Arc<OnceLock<Result<LoadedModule>>>>,
    /// The backlog of the one sweep, to which some of the calls belong.
    backlog: Arc<Backlog>,
    /// The positions of the sweep's calls whose results have not been read.
    unread: VecDeque<usize>,
    seen: Seen,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (events, inbox) = Events::queue();
        let cluster = Cluster::draw(&mut random);
        let outbox = ReactorOutbox::default();
        Self {
            now: Instant::now(),
            has_accidents: random.bool(),
            reactor: Reactor::new(
                outbox,
                cluster.grouping.clone(),
                cluster::settings(),
                cluster.config.clone(),
            ),
            events,
            inbox,
            worlds: Worlds::new(&cluster),
            stopping: Vec::new(),
            excuses: Excuses { merges_lose_gpus: cluster.merges_lose_gpus, ..Excuses::default() },
            cluster,
            cache: HashMap::new(),
            calls: Vec::new(),
            shared: HashMap::new(),
            loading: Vec::new(),
            backlog: Arc::new(Backlog::new(1, BACKLOG_BYTES)),
            unread: VecDeque::new(),
            seen: Seen::new(),
            random,
        }
    }

    fn run(mut self) -> Seen {
        while self.reactor.outbox.status.is_none() {
            self.finish_launch();
        }
        (0..BUSY_STEPS).for_each(|_| self.step(true));
        // A drain lets every call pass, which would hide one that the backlog has forgotten.
        if self.random.bool() {
            let is_read = |_| {
                self.step(false);
                self.unread.is_empty()
            };
            assert!((0..MAX_STEPS).any(is_read), "the sweep never ends");
        }
        self.events.tell_reactor(ReactorEvent::Drain);
        let is_over = |_| {
            self.step(false);
            self.reactor.is_done() && self.worlds.is_idle() && self.worlds.hold_no_values()
        };
        assert!((0..MAX_STEPS).any(is_over), "a call, a guest or a shared value never ends");
        assert!(self.reactor.holds_nothing());
        while !self.unread.is_empty() {
            self.read_sweep();
        }
        for call in self.calls.iter().filter(|call| !call.is_in_sweep) {
            self.seen.insert(call.check_result(self.excuses));
        }
        self.seen
    }

    fn step(&mut self, is_busy: bool) {
        match self.random.u32(..1000) {
            0..25 if is_busy => self.submit(),
            25..30 if is_busy && !self.calls.is_empty() => {
                let recent = self.calls.len().saturating_sub(20)..self.calls.len();
                self.calls[self.random.usize(recent)].cancel();
            }
            30 if self.has_accidents && is_busy => self.have_accident(),
            31..40 => self.tick(),
            40..80 => self.answer_for_the_cache(),
            80..120 => self.handle_next_event(),
            120..220 => self.reactor.dispatch(),
            220..226 => self.read_sweep(),
            226..230 => self.finish_loading(),
            230..260 => self.finish_launch(),
            260..280 => self.finish_stopping(),
            280..290 => self.finish_encoding(),
            290 => self.shared.clear(),
            _ => self.step_rank(),
        }
        for (rank, message, payload) in self.reactor.outbox.sent.drain(..) {
            self.worlds.post(rank, message, payload, &self.calls, &mut self.seen);
        }
        self.end_dismissed_worlds();
    }

    /// Lets a tick pass, or now and then a minute.
    fn tick(&mut self) {
        for _ in 0..if self.random.u32(..100) == 0 { 600 } else { 1 } {
            assert!(self.reactor.tick().is_none());
        }
        self.reactor.dispatch();
    }

    fn submit(&mut self) {
        let backlog = (self.random.u32(..3) == 0).then(|| self.backlog.clone());
        let is_in_sweep = backlog.is_some();
        let promise = Promise::new(self.calls.len() as TaskId, self.events.clone(), backlog);
        let handle = promise.handle().clone();
        let module = self.draw_module();
        let (mut planned, call) = PlannedCall::draw(
            handle,
            module,
            &self.calls,
            &mut self.shared,
            &self.cluster,
            &mut self.random,
        );
        if is_in_sweep {
            planned.is_in_sweep = true;
            self.unread.push_back(self.calls.len());
        }
        if let Some(task) = call.task() {
            planned.handle.set_schema(task.schema());
        }
        self.calls.push(planned);
        self.events.tell_reactor(ReactorEvent::Submit(Job::new(promise, call)));
    }

    fn draw_module(&mut self) -> Loading {
        match self.random.u32(..10) {
            0 => Loading::InBackground(self.loading.push_mut(Arc::default()).clone()),
            1 | 2 => Loading::Done(MODULES[1].clone()),
            _ => Loading::Done(MODULES[0].clone()),
        }
    }

    fn finish_loading(&mut self) {
        if let Some(slot) = self.loading.pop() {
            slot.get_or_init(|| Ok(MODULES[0].clone()));
            self.events.tell_reactor(ReactorEvent::ModuleLoaded);
        }
    }

    fn finish_encoding(&mut self) {
        for encoded in self.reactor.outbox.encodings.drain(..).filter_map(PendingEncoding::run) {
            self.seen.insert("a call encoded aside");
            self.events.tell_reactor(ReactorEvent::Encoded(Box::new(encoded)));
        }
    }

    /// Does what the reader of an ordered sweep does: takes the next result, or asks for it.
    fn read_sweep(&mut self) {
        let Some(&position) = self.unread.front() else { return };
        let call = &mut self.calls[position];
        if call.handle.result().is_none() {
            return call.handle.let_pass();
        }
        self.seen.insert(call.check_result(self.excuses));
        self.unread.pop_front();
        // A result leaves the backlog with its last handle, so an ended one takes this one's place.
        call.handle = Promise::new(call.handle.id(), self.events.clone(), None).handle().clone();
    }

    fn handle_next_event(&mut self) {
        if let Ok(Event::Reactor(event)) = self.inbox.try_recv() {
            if matches!(event, ReactorEvent::Resume) {
                self.seen.insert("a sweep resumed");
            }
            self.reactor.handle(event);
        }
    }

    fn answer_for_the_cache(&mut self) {
        let ReactorOutbox { lookups, stores, .. } = &mut self.reactor.outbox;
        let mut answers = Vec::new();
        for result in stores.drain(..) {
            let stored = self.cache.entry(result.key).or_insert_with(|| result.value.bytes.clone());
            answers.push(result.conclude(Ok(stored.clone())));
        }
        for lookup in lookups.drain(..) {
            answers.push(lookup.answer(|_, key| Ok(self.cache.get(key).cloned())));
        }
        if answers.iter().any(|answer| matches!(answer, CacheAnswer::PutOff(_))) {
            self.seen.insert("a lookup put off");
        }
        if !answers.is_empty() {
            self.events.tell_reactor(ReactorEvent::Cache(answers));
        }
    }

    /// Lets one rank, or its link, do one thing.
    fn step_rank(&mut self) {
        let rank = self.random.u32(..self.cluster.size());
        if self.world_that_is_up(rank).is_none() {
            return;
        }
        match self.random.u32(..10) {
            0..3 => self.worlds.deliver_to_rank(rank, self.now),
            3..5 => {
                let messages = self.worlds.take_from_rank(rank, &mut self.seen);
                self.reactor.handle(ReactorEvent::Received(rank, messages));
            }
            5 => {
                self.now += Duration::from_millis(self.random.u64(..4));
                self.worlds.inspect(rank, self.now);
            }
            _ => {
                let Self { worlds, now, calls, random, seen, .. } = self;
                if let Some(id) = worlds.advance(rank, *now, calls, random, seen) {
                    let call = &mut self.calls[id as usize];
                    assert_eq!(call.behaviour, Behaviour::KillsItsRank);
                    call.kills += 1;
                    self.lose_world_of(rank, vec![rank]);
                }
            }
        }
    }
}

#[test]
fn every_call_ends_as_it_should_and_nothing_is_booked_twice() {
    let mut seen = Seen::new();
    for seed in 0..300 {
        let outcome = std::panic::catch_unwind(|| Simulation::new(seed).run());
        seen.extend(outcome.unwrap_or_else(|_| panic!("it fails for the seed {seed}")));
    }
    let hoped_for = Seen::from([
        "a cache hit",
        "a call encoded aside",
        "a call given back",
        "a merged world",
        "a merged world short of GPUs",
        "a node back",
        "a parcel out of reach",
        "a pool too small",
        "a shared value dropped",
        "a split",
        "a world without a doubtful node",
        "an idle rank lost",
        "a lookup put off",
        "a refusal",
        "a shared GPU",
        "a sweep resumed",
        "a team cancelled before its start",
        "a team sent ahead",
        "a value",
        "a value after a retry",
        "cancelled",
        "comm",
        "data unpacked",
        "dependency",
        "task",
        "timeout",
        "worker_lost",
    ]);
    assert_eq!(seen, hoped_for);
}
