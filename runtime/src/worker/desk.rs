//! A rank's modules, its queue and the task that it is running.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustc_hash::FxHashMap;
use wasmpi_abi::CALL_PREFIX;

use super::link::Link;
use crate::digest::Digest;
use crate::fault::Fault;
use crate::protocol::{Finished, Run, TaskId, ToDriver, ToRank};
use crate::sandbox::{Outcome, Program, Sandbox, Stop};

/// A task that has waited this long behind others goes back to the driver, for any idle rank.
const PATIENCE: Duration = Duration::from_millis(20);

pub(super) struct Received {
    digest: Digest,
    wasm: Bytes,
    tasks: Vec<String>,
    program: OnceLock<Result<Program, String>>,
}

impl Received {
    pub(super) fn program(&self, sandbox: &Sandbox) -> &Result<Program, String> {
        let entries = self.tasks.iter().map(|task| format!("{CALL_PREFIX}{task}"));
        self.program.get_or_init(|| sandbox.load(&self.wasm, self.digest, entries))
    }
}

pub(super) struct Assignment {
    pub(super) run: Run,
    pub(super) arguments: Bytes,
    pub(super) module: Arc<Received>,
    arrived: Instant,
}

struct Running {
    id: TaskId,
    deadline: Option<(Instant, Duration)>,
    /// Why it is being stopped.
    verdict: Option<Fault>,
}

/// What the monitor finds when it looks.
pub(super) enum Status {
    Idle,
    Running { deadline: Option<Instant> },
    Stopping,
    Over,
}

#[derive(Default)]
pub(super) struct Desk {
    modules: FxHashMap<Digest, Arc<Received>>,
    queue: VecDeque<Assignment>,
    running: Option<Running>,
    closed: bool,
    /// How many tasks have been begun.
    pub(super) begun: u64,
    pub(super) monitor_asleep: bool,
}

impl Desk {
    pub(super) fn accept(&mut self, message: ToRank, payload: Bytes, link: &Link) {
        match message {
            ToRank::Load { module: digest, tasks } => {
                let module = Received { digest, wasm: payload, tasks, program: OnceLock::new() };
                self.modules.insert(digest, Arc::new(module));
            }
            ToRank::Forget(module) => _ = self.modules.remove(&module),
            ToRank::Run(run) => {
                let module = self.modules[&run.module].clone();
                self.queue.push_back(Assignment {
                    run,
                    arguments: payload,
                    module,
                    arrived: Instant::now(),
                });
            }
            ToRank::Cancel(id) => {
                if let Some(position) = self.queue.iter().position(|queued| queued.run.id == id) {
                    self.queue.remove(position);
                    report(id, Outcome::refused(Fault::Cancelled), Duration::ZERO, link);
                } else if let Some(running) =
                    self.running.as_mut().filter(|running| running.id == id)
                {
                    running.verdict.get_or_insert(Fault::Cancelled);
                }
            }
        }
    }

    /// The driver has hung up.
    pub(super) fn close(&mut self) {
        self.closed = true;
        self.queue.clear();
        if let Some(running) = &mut self.running {
            running.verdict = Some(Fault::Cancelled);
        }
    }

    /// The rank's thread is leaving.
    pub(super) fn abandon(&mut self) {
        self.running = None;
        self.close();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.queue.is_empty() && !self.closed
    }

    pub(super) fn queued(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn begin(&mut self, stop: &Stop, monitor: &Thread) -> Option<Assignment> {
        let next = self.queue.pop_front()?;
        // A stop is requested only under the desk's lock, so none can reach this task by mistake.
        stop.clear();
        self.running = Some(Running { id: next.run.id, deadline: None, verdict: None });
        self.begun += 1;
        if std::mem::take(&mut self.monitor_asleep) {
            monitor.unpark();
        }
        Some(next)
    }

    pub(super) fn start_clock(&mut self, now: Instant, limit: Duration) {
        if let Some(running) = &mut self.running {
            running.deadline = now.checked_add(limit).map(|deadline| (deadline, limit));
        }
    }

    /// A task that finished before it could be stopped keeps its result.
    pub(super) fn end(&mut self, mut outcome: Outcome, run_time: Duration, link: &Link) {
        let Some(running) = self.running.take() else { return };
        if let (Err(fault), Some(verdict)) = (&mut outcome.result, running.verdict) {
            *fault = verdict;
        }
        report(running.id, outcome, run_time, link);
    }

    /// Enforces the time limit and a cancellation, and gives back tasks that have waited.
    pub(super) fn inspect(&mut self, now: Instant, stop: &Stop, link: &Link) -> Status {
        let Some(running) = &mut self.running else {
            return if self.closed { Status::Over } else { Status::Idle };
        };
        if self.queue.front().is_some_and(|oldest| now > oldest.arrived + PATIENCE) {
            let ids = self.queue.drain(..).map(|queued| queued.run.id).collect();
            link.send(&ToDriver::Returned(ids), &Bytes::new());
        }
        if let Some((_, limit)) = running.deadline.filter(|(deadline, _)| *deadline <= now) {
            running.verdict.get_or_insert(Fault::Timeout(limit));
        }
        if running.verdict.is_none() {
            return Status::Running { deadline: running.deadline.map(|(deadline, _)| deadline) };
        }
        stop.request();
        Status::Stopping
    }
}

fn report(id: TaskId, outcome: Outcome, run_time: Duration, link: &Link) {
    let Outcome { result, peak_memory, output } = outcome;
    let (value, fault) = match result {
        Ok(value) => (value.into(), None),
        Err(fault) => (Bytes::new(), Some(Box::new(fault))),
    };
    link.send(&ToDriver::Finished(Finished { id, fault, run_time, peak_memory, output }), &value);
}
