//! Turns events into calls on the scheduler, and its actions into messages and results.

use std::collections::BTreeSet;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::attempt::Attempt;
use super::promise::Ran;
use super::supervisor::{Change, Supervisor};
use super::{Event, Job, Value, Work};
use crate::error::{Error, Result};
use crate::protocol::{Finished, Run, TaskId, Team, ToDriver, ToRank};
use crate::scheduler::{Action, Booking, Layout, Needs, Scheduler};

pub(super) struct Reactor {
    pub(super) supervisor: Supervisor,
    scheduler: Scheduler,
    /// Of the latest world.
    layout: Layout,
    jobs: FxHashMap<TaskId, Job>,
    /// Those to look at again when a module has loaded.
    loading: BTreeSet<TaskId>,
    attempts: FxHashMap<TaskId, Attempt>,
    /// What happened to the last world that was lost.
    last_loss: String,
    /// Why there will be no other world.
    pub(super) broken: Option<Error>,
    draining: bool,
}

impl Reactor {
    pub(super) fn new(supervisor: Supervisor) -> Self {
        let (scheduler, jobs, loading, attempts, last_loss) = Default::default();
        Self {
            supervisor,
            scheduler,
            layout: Layout::default(),
            jobs,
            loading,
            attempts,
            last_loss,
            broken: None,
            draining: false,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.draining && self.jobs.is_empty()
    }

    /// Resolves what is pending as cancelled.
    pub(super) fn abandon(self) -> Supervisor {
        self.supervisor
    }

    pub(super) fn handle(&mut self, events: impl Iterator<Item = Event>) {
        for event in events {
            match event {
                Event::Submit(job) => self.submit(job),
                Event::Cancel(id) => self.scheduler.cancel(id),
                Event::ModuleLoaded => {
                    std::mem::take(&mut self.loading).into_iter().for_each(|id| self.prepare(id))
                }
                Event::Drain => self.draining = true,
                Event::Received(from, messages) if self.supervisor.heard(from) => {
                    messages
                        .into_iter()
                        .for_each(|(message, payload)| self.receive(message, payload));
                }
                Event::Received(..) => {}
                Event::Tick => self.tick(),
                Event::World(event) => {
                    let change = self.supervisor.handle(event);
                    self.follow(change);
                }
            }
            // Before the next event, which may be a task that asks whether this one has failed.
            while let Some(action) = self.scheduler.next_consequence() {
                self.act(action);
            }
        }
        while let Some(action) = self.scheduler.next_action() {
            self.act(action);
        }
        self.supervisor.flush();
    }

    fn submit(&mut self, job: Job) {
        if let Some(error) = &self.broken {
            return job.promise.fail(error.clone());
        }
        let (id, retries) = (job.promise.slot().id(), job.options.retries);
        let needs =
            Needs { ranks: job.options.ranks, gpus: job.options.reserved_gpus(), alone: false };
        if let Err(why) = self.layout.admit(needs.ranks, needs.gpus) {
            return job.promise.fail(Self::shrunk(&why));
        }
        match &job.work {
            Work::Bound(call) => {
                self.scheduler.submit(id, Needs { alone: call.is_bulky(), ..needs }, retries)
            }
            Work::Unbound(call) => {
                if call.inputs.iter().any(|input| input.schema().is_none())
                    || call.module.get().is_none()
                {
                    self.loading.insert(id);
                }
                // A finished one may be another executor's, whose ids mean nothing here.
                let awaited = call
                    .inputs
                    .iter()
                    .filter(|input| input.result().is_none())
                    .map(|input| input.id());
                let awaited: Vec<_> =
                    if call.failed_input().is_some() { Vec::new() } else { awaited.collect() };
                self.scheduler.submit_after(id, needs, retries, &awaited);
            }
        }
        self.jobs.insert(id, job);
    }

    fn prepare(&mut self, id: TaskId) {
        let Some(Job { work: Work::Unbound(call), .. }) = self.jobs.get(&id) else { return };
        match call.bind() {
            None => _ = self.loading.insert(id),
            // Its inputs are still to come, but its types have been checked.
            Some(Ok(call)) if self.scheduler.is_blocked(id) => {
                self.jobs[&id].promise.slot().set_schema(call.schema())
            }
            Some(Ok(call)) => {
                self.loading.remove(&id);
                self.scheduler.ready(id, call.is_bulky());
                self.jobs.entry(id).and_modify(|job| {
                    job.promise.slot().set_schema(call.schema());
                    job.work = Work::Bound(call);
                });
            }
            Some(Err(error)) => {
                self.fail(id, error);
                self.scheduler.reject(id);
            }
        }
    }

    /// The executor admits what fitted the pool as it started.
    fn shrunk(why: &str) -> Error {
        Error::WorkerLost { message: format!("the pool has lost a node, and {why}") }
    }

    fn restart(&mut self, layout: Layout) {
        self.scheduler.world_started(&layout);
        let refused = |(id, job): (&TaskId, &Job)| {
            Some((*id, layout.admit(job.options.ranks, job.options.reserved_gpus()).err()?))
        };
        for (id, why) in self.jobs.iter().filter_map(refused).collect::<Vec<_>>() {
            self.fail(id, Self::shrunk(&why));
            self.scheduler.reject(id);
        }
        self.layout = layout;
    }

    fn fail(&mut self, id: TaskId, error: Error) {
        if let Some(job) = self.jobs.remove(&id) {
            job.promise.fail(error);
        }
    }

    fn receive(&mut self, message: ToDriver, payload: Bytes) {
        match message {
            ToDriver::Heartbeat => {}
            ToDriver::Returned(ids) => ids.into_iter().for_each(|id| self.scheduler.returned(id)),
            ToDriver::Blocked(id, report) => {
                _ = self.attempts.entry(id).and_modify(|a| a.note_blocked(report))
            }
            ToDriver::Failing { id, rank } => {
                if self.attempts.get_mut(&id).is_some_and(|attempt| attempt.note_failed(rank)) {
                    self.scheduler.cancel_attempt(id);
                }
            }
            ToDriver::Finished(mut finished) => {
                let id = finished.id;
                let Some(attempt) = self.attempts.get_mut(&id) else {
                    let fault = finished.fault.take().map(|fault| Error::from_fault(*fault, None));
                    return self.finish(fault.map_or(Ok(&[payload]), Err), finished);
                };
                if Some(attempt.note_finished(finished, payload))
                    == self.scheduler.booking(id).map(Booking::len)
                    && let Some((values, finished)) =
                        self.attempts.remove(&id).and_then(Attempt::conclude)
                {
                    self.finish(values.as_deref().map_err(Error::clone), finished);
                }
            }
        }
    }

    fn finish(&mut self, values: Result<&[Bytes]>, finished: Finished) {
        let ended = self.scheduler.finished(finished.id, values.is_ok(), finished.run_time);
        let (Some((booking, attempts)), Some(world)) = (ended, self.supervisor.world()) else {
            return;
        };
        let Some(Job { promise, work: Work::Bound(call), .. }) = self.jobs.remove(&finished.id)
        else {
            return;
        };
        let result = values.map(|values| Value::of_ranks(call.schema(), values, call.gather));
        promise.resolve(result, attempts, Some(Ran { pool: world.info(), booking, finished }));
    }

    fn tick(&mut self) {
        for (id, attempt) in &mut self.attempts {
            if attempt.look_for_deadlock() {
                self.scheduler.cancel_attempt(*id);
            }
        }
        let change = self.supervisor.tick();
        self.follow(change);
    }

    fn follow(&mut self, change: Option<Change>) {
        match change {
            None => {}
            Some(Change::Started(layout)) => self.restart(layout),
            Some(Change::Lost { culprit, why }) => {
                self.last_loss = why;
                self.attempts.clear();
                self.scheduler.world_lost(culprit);
            }
            Some(Change::Broken(why)) => {
                let message =
                    format!("{}, and the pool could not be started again: {why}", self.last_loss);
                let error = self.broken.insert(Error::WorkerLost { message });
                self.jobs.drain().for_each(|(_, job)| job.promise.fail(error.clone()));
                self.scheduler = Scheduler::default();
            }
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Prepare(id) => self.prepare(id),
            Action::Run(id, booking) => self.run(id, &booking),
            Action::Stop(id, booking) => {
                let Some(world) = self.supervisor.world() else { return };
                booking.iter().for_each(|seat| {
                    world.connection(seat.rank).send(&ToRank::Cancel(id), &Bytes::new())
                });
            }
            Action::Drop(id) => self.fail(id, Error::Cancelled),
            Action::GiveUp(id, attempts) => {
                let message = format!(
                    "{} (attempt {attempts} of this task; --retries allows no more)",
                    self.last_loss
                );
                if let Some(job) = self.jobs.remove(&id) {
                    job.promise.resolve(Err(Error::WorkerLost { message }), attempts, None);
                }
            }
        }
    }

    fn run(&mut self, id: TaskId, booking: &Booking) {
        let (Some(job), Some(world)) = (self.jobs.get(&id), self.supervisor.world()) else {
            return;
        };
        let Work::Bound(call) = &job.work else { return };
        if booking.len() > 1 {
            self.attempts.insert(id, Attempt::default());
        }
        let seats = world.seat(booking, job.options.affinity);
        for ((rank, seat), (local_rank, cards)) in (0..).zip(booking).zip(seats) {
            let team = (booking.len() > 1).then(|| {
                let members = booking.iter().map(|seat| seat.rank).collect();
                Box::new(Team { members, rank, local_rank, sends_result: rank == 0 || call.gather })
            });
            let (module, terms) = (call.module.digest(), job.options.terms.clone());
            let connection = world.connection(seat.rank);
            connection.provide(&call.module);
            connection.send(
                &ToRank::Run(Run { id, module, task: call.task, terms, cards, team }),
                &call.arguments,
            );
        }
    }
}
