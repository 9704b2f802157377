//! Turns events into calls on the scheduler, and its actions into messages and results.

use std::collections::BTreeMap;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::promise::Ran;
use super::world::World;
use super::{Bound, Event, Job, Options, Promise, Value, Work};
use crate::error::Error;
use crate::limits::KIB;
use crate::protocol::{Finished, Run, TaskId, ToDriver, ToRank};
use crate::scheduler::{Action, Needs, Scheduler};

const BULKY_BYTES: usize = 64 * KIB;

struct Scheduled {
    promise: Promise,
    options: Options,
    call: Bound,
}

pub(super) struct Reactor {
    world: World,
    scheduler: Scheduler,
    scheduled: FxHashMap<TaskId, Scheduled>,
    /// Waiting for their modules.
    unbound: BTreeMap<TaskId, Job>,
    draining: bool,
    broken: Option<Error>,
}

impl Reactor {
    pub(super) fn new(world: World) -> Self {
        let (scheduler, scheduled, unbound) =
            (Scheduler::new(&world.layout()), Default::default(), BTreeMap::new());
        Self { world, scheduler, scheduled, unbound, draining: false, broken: None }
    }

    pub(super) fn is_done(&self) -> bool {
        self.draining && self.scheduled.is_empty() && self.unbound.is_empty()
    }

    /// What is pending resolves as cancelled.
    pub(super) fn into_world(self) -> World {
        self.world
    }

    pub(super) fn handle(&mut self, events: impl Iterator<Item = Event>) {
        for event in events {
            match event {
                Event::Submit(job) => self.submit(job),
                Event::Cancel(id) => {
                    self.unbound.remove(&id);
                    self.scheduler.cancel(id);
                }
                Event::ModuleLoaded => {
                    std::mem::take(&mut self.unbound)
                        .into_values()
                        .for_each(|job| self.submit(job));
                }
                Event::Drain => self.draining = true,
                Event::Received(messages) => {
                    messages
                        .into_iter()
                        .for_each(|(message, payload)| self.receive(message, payload));
                }
                Event::Lost { rank } => self.lose(rank),
            }
        }
        self.scheduler.plan();
        while let Some(action) = self.scheduler.next_action() {
            self.act(action);
        }
        self.world.flush();
    }

    fn submit(&mut self, job: Job) {
        let id = job.promise.slot().id();
        let call = match job.work {
            Work::Bound(call) => Ok(call),
            Work::Unbound(ref unbound) => match unbound.bind() {
                Some(bound) => bound,
                None => return drop(self.unbound.insert(id, job)),
            },
        };
        match self.broken.clone().map_or(call, Err) {
            Ok(call) => {
                let bulky = call.arguments.len() > BULKY_BYTES;
                self.scheduler.submit(id, Needs { gpus: job.options.gpus, bulky });
                self.scheduled
                    .insert(id, Scheduled { promise: job.promise, options: job.options, call });
            }
            Err(error) => job.promise.fail(error),
        }
    }

    fn receive(&mut self, message: ToDriver, payload: Bytes) {
        match message {
            ToDriver::Finished(finished) => self.finish(finished, payload),
            ToDriver::Returned(ids) => ids.into_iter().for_each(|id| self.scheduler.returned(id)),
        }
    }

    fn finish(&mut self, mut finished: Finished, bytes: Bytes) {
        let Some(seat) = self.scheduler.finished(finished.id, finished.run_time) else { return };
        let Some(task) = self.scheduled.remove(&finished.id) else { return };
        let result = match finished.fault.take() {
            Some(fault) => Err(Error::from_fault(*fault)),
            None => Ok(Value { schema: task.call.schema().clone(), bytes }),
        };
        task.promise.resolve(result, Some(Ran { pool: self.world.info(), seat, finished }));
    }

    fn lose(&mut self, rank: u32) {
        let lost = &self.world.info().ranks[rank as usize];
        let message = format!("rank {rank} (process {} on {}) died", lost.pid, lost.host);
        let error = self.broken.get_or_insert(Error::WorkerLost { message });
        self.scheduled.drain().for_each(|(_, task)| task.promise.fail(error.clone()));
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Run(id, seat) => {
                let Some(Scheduled { options, call, .. }) = self.scheduled.get(&id) else { return };
                let (module, task, terms) =
                    (call.module.digest(), call.task, options.terms.clone());
                let connection = self.world.connection(seat.rank);
                connection.provide(&call.module);
                connection.send(
                    &ToRank::Run(Run { id, module, task, terms, cards: seat.gpus }),
                    &call.arguments,
                );
            }
            Action::Stop(id, rank) => {
                self.world.connection(rank).send(&ToRank::Cancel(id), &Bytes::new())
            }
            Action::Drop(id) => _ = self.scheduled.remove(&id),
        }
    }
}
