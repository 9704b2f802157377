//! A rank's decisions, without I/O or a clock: its parcels, its queue and the task that it runs.
//!
//! Both of the rank's threads feed it the driver's messages through [`RankState::accept`]. The
//! rank's own thread takes each task through `begin`, `start_clock`, `settle`, `linger` and `end`.
//! The monitor calls `inspect` and `show` meanwhile.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::command::Answers;
use super::parcels::{Contents, Parcels};
use super::requisites::{HeldModule, Requisites};
use crate::os::countdown::{Countdown, LOOK_EVERY};
use crate::sandbox::LiveOutput;
use crate::task::{Digest, Fault, PulseReading, Stop, TaskId, checkpoint};
use crate::wire::protocol::{Finished, Parcel, Run, Stall, ToDriver, ToRank, Whereabouts};

/// How long a task waits behind others before it goes back to the driver, for any idle rank.
const RETURN_QUEUED_AFTER: Duration = Duration::from_millis(20);
/// How often the lines of a task that streams its output are sent. Those of a shorter task come
/// with its result.
const SHOW_EVERY: Duration = Duration::from_secs(1);

/// The side effects of a rank's state, besides stopping its guest.
pub(crate) trait RankOutbox {
    /// Queues a message for the driver.
    fn send(&mut self, message: ToDriver);
    /// Whether every message so far has left.
    fn has_sent_all(&self) -> bool;
    /// Begins to store a parcel for the node, and tells the driver when that is done.
    fn keep(&mut self, parcel: Parcel, bytes: Bytes);
    /// Takes a parcel from where the node has it, if this rank can.
    fn open(&mut self, parcel: Parcel, whereabouts: Whereabouts) -> Option<Contents>;
    /// Hands the running guest what the driver says of its checkpoint.
    fn pass_to_guest(&mut self, id: TaskId, reply: checkpoint::Reply, state: Bytes);
    /// Removes a parcel from the node, if this rank keeps it.
    fn discard(&mut self, parcel: Parcel);
}

/// A task that a rank has been sent.
pub(crate) struct Assignment {
    pub(crate) run: Run,
    /// Its arguments, apart from shared values.
    pub(crate) own_bytes: Bytes,
    pub(crate) requisites: Requisites,
    arrived: Instant,
    cancelled: bool,
}

impl Assignment {
    fn can_begin(&self) -> bool {
        self.cancelled || self.requisites.have_come()
    }
}

struct Running {
    id: TaskId,
    /// The time that it has left, and its whole time limit.
    countdown: Option<(Countdown, Duration)>,
    /// Why it is being stopped.
    verdict: Option<Fault>,
    /// True once its guest has ended, and it only waits for its other ranks to.
    settled: bool,
    /// When its lines were last sent, or else when the monitor first saw it.
    shown: Option<Instant>,
    /// Where answers go, if it is a command that has a console.
    answers: Option<Answers>,
}

/// A task that has ended here, but perhaps not on its other ranks.
struct Lingering {
    id: TaskId,
    /// True if the next task has to wait too, since it might not call MPI for hours.
    holds_queue: bool,
}

/// What the monitor finds when it looks.
pub(crate) enum Status {
    Idle,
    Running { look_again_in: Duration },
    Stopping,
    Over,
}

pub(crate) struct RankState<O> {
    pub(crate) outbox: O,
    modules: FxHashMap<Digest, Arc<HeldModule>>,
    parcels: Parcels,
    queue: VecDeque<Assignment>,
    running: Option<Running>,
    lingering: Option<Lingering>,
    closed: bool,
    /// How many tasks have been begun.
    pub(crate) begun: u64,
    /// True if the monitor has found nothing to watch, and has to be woken for the next task.
    pub(crate) monitor_asleep: bool,
}

impl<O: RankOutbox> RankState<O> {
    pub(crate) fn new(outbox: O) -> Self {
        Self {
            outbox,
            modules: FxHashMap::default(),
            parcels: Parcels::default(),
            queue: VecDeque::new(),
            running: None,
            lingering: None,
            closed: false,
            begun: 0,
            monitor_asleep: false,
        }
    }

    pub(crate) fn accept(&mut self, message: ToRank, payload: Bytes, now: Instant) {
        match message {
            ToRank::Load(load) => {
                _ = self.modules.insert(load.module, HeldModule::new(load, &mut self.parcels))
            }
            ToRank::Keep(parcel) => self.outbox.keep(parcel, payload),
            ToRank::Use(parcel, _) if !self.parcels.awaits(parcel) => {}
            ToRank::Use(parcel, whereabouts) => match self.outbox.open(parcel, whereabouts) {
                Some(contents) => self.parcels.fill(parcel, contents),
                None => self.outbox.send(ToDriver::Lacks(parcel)),
            },
            ToRank::Copy(parcel) => self.parcels.fill(parcel, Contents::of_bytes(parcel, payload)),
            ToRank::Drop(parcel) => {
                if let Parcel::Code(module) = parcel {
                    self.modules.remove(&module);
                }
                self.parcels.remove(parcel);
                self.outbox.discard(parcel);
            }
            ToRank::Run(run) => {
                let module = self.modules[&run.module].clone();
                self.queue.push_back(Assignment {
                    requisites: Requisites::of(&run, module, &mut self.parcels),
                    run,
                    own_bytes: payload,
                    arrived: now,
                    cancelled: false,
                });
            }
            ToRank::Cancel(id) => self.cancel(id),
            ToRank::Disband(id) => _ = self.lingering.take_if(|task| task.id == id),
            ToRank::Checkpoint(id, reply) => {
                if self.running.as_ref().is_some_and(|running| running.id == id) {
                    self.outbox.pass_to_guest(id, reply, payload);
                }
            }
            ToRank::Console(id, answer) => {
                let running = self.running.as_ref().filter(|running| running.id == id);
                if let Some(Running { answers: Some(answers), .. }) = running {
                    answers.pass(answer, payload);
                }
            }
        }
    }

    fn cancel(&mut self, id: TaskId) {
        if let Some(running) = self.running.as_mut().filter(|running| running.id == id) {
            running.verdict.get_or_insert(Fault::Cancelled);
        }
        let Some(position) = self.queue.iter().position(|queued| queued.run.id == id) else {
            return;
        };
        // A member of a team still has to join it, or the others would wait for its end.
        let was_cancelled = std::mem::replace(&mut self.queue[position].cancelled, true);
        if self.queue[position].run.team.is_none() {
            self.queue.remove(position);
            let finished =
                Finished { id, fault: Some(Box::new(Fault::Cancelled)), ..Finished::default() };
            self.outbox.send(ToDriver::Finished(finished));
        } else if !was_cancelled {
            self.outbox.send(ToDriver::CancelledBeforeStart(id));
        }
    }

    /// Drops the queue and cancels the running task, since the driver has hung up.
    pub(crate) fn close(&mut self) {
        self.closed = true;
        self.queue.clear();
        if let Some(running) = &mut self.running {
            running.verdict = Some(Fault::Cancelled);
        }
    }

    /// Closes the rank without waiting for its task, since its own thread is leaving.
    pub(crate) fn abandon(&mut self) {
        self.running = None;
        self.close();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(crate) fn is_waiting(&self) -> bool {
        !self.queue.front().is_some_and(Assignment::can_begin) && !self.closed
    }

    pub(crate) fn queued(&self) -> usize {
        self.queue.len()
    }

    #[cfg(test)]
    pub(crate) fn count_values(&self) -> usize {
        self.parcels.count_values()
    }

    /// Takes the next task, if it can start now.
    pub(crate) fn begin(&mut self, stop: &Stop) -> Option<Assignment> {
        if self.lingering.as_ref().is_some_and(|task| task.holds_queue) {
            return None;
        }
        let next = self.queue.pop_front_if(|next| next.can_begin())?;
        // A stop is requested only under this state's lock, so none can reach this task by mistake.
        stop.reset(next.cancelled);
        self.running = Some(Running {
            id: next.run.id,
            countdown: None,
            verdict: next.cancelled.then_some(Fault::Cancelled),
            settled: false,
            shown: None,
            answers: None,
        });
        self.begun += 1;
        Some(next)
    }

    pub(crate) fn expect_answers(&mut self, answers: Answers) {
        if let Some(running) = &mut self.running {
            running.answers = Some(answers);
        }
    }

    pub(crate) fn start_clock(&mut self, now: Instant, limit: Duration) {
        if let Some(running) = &mut self.running {
            running.countdown = Some((Countdown::start(limit, now), limit));
        }
    }

    /// Notes that the guest has ended. A `Cancelled` fault is replaced by the reason for the stop,
    /// such as `Timeout`.
    pub(crate) fn settle(&mut self, fault: Option<&mut Fault>) {
        let Some(running) = &mut self.running else { return };
        running.settled = true;
        if let (Some(fault @ Fault::Cancelled), Some(verdict)) = (fault, &running.verdict) {
            *fault = verdict.clone();
        }
    }

    /// Notes that the task's other ranks may need this one to call MPI until the driver disbands them.
    pub(crate) fn linger(&mut self, id: TaskId, holds_queue: bool) {
        self.lingering = Some(Lingering { id, holds_queue });
    }

    pub(crate) fn is_lingering(&self) -> bool {
        self.lingering.is_some()
    }

    /// What a heartbeat says of the running task, given the state of its communication.
    pub(crate) fn stall(&self, reading: PulseReading) -> Option<Stall> {
        let Running { id, verdict, .. } = self.running.as_ref()?;
        let is_told_to_stop = verdict.is_some();
        (is_told_to_stop || reading.is_waiting).then_some(Stall {
            id: *id,
            is_told_to_stop,
            reading,
        })
    }

    pub(crate) fn end(&mut self) {
        self.running = None;
    }

    /// Sends the running task's new lines, if it is time. They must not pile up behind a stalled driver.
    pub(crate) fn show(&mut self, now: Instant, live_output: &LiveOutput) {
        let Some(Running { id, shown, .. }) = &mut self.running else { return };
        if now >= *shown.get_or_insert(now) + SHOW_EVERY && self.outbox.has_sent_all() {
            *shown = Some(now);
            if let Some(lines) = live_output.take_lines() {
                self.outbox.send(ToDriver::Printed(*id, lines));
            }
        }
    }

    /// Enforces the time limit and a cancellation, and gives back tasks that have waited.
    pub(crate) fn inspect(&mut self, now: Instant, stop: &Stop) -> Status {
        let Some(running) = &mut self.running else {
            return if self.closed { Status::Over } else { Status::Idle };
        };
        let can_go_back = |oldest: &Assignment| {
            oldest.run.team.is_none() && now > oldest.arrived + RETURN_QUEUED_AFTER
        };
        if self.queue.front().is_some_and(can_go_back) {
            let ids = self.queue.drain(..).map(|queued| queued.run.id).collect();
            self.outbox.send(ToDriver::Unstarted(ids));
        }
        let mut look_again_in = LOOK_EVERY;
        if let Some((countdown, limit)) = &mut running.countdown {
            match countdown.look(now) {
                Some(nap) => look_again_in = nap,
                None => {
                    _ = running
                        .verdict
                        .get_or_insert(Fault::Timeout { limit: *limit, backtrace: Vec::new() })
                }
            }
        }
        if running.verdict.is_none() || (running.settled && !self.closed) {
            return Status::Running { look_again_in };
        }
        stop.request();
        Status::Stopping
    }
}
