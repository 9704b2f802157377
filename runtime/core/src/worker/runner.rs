//! The loop of a rank's own thread: take a task, run it, report.

use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::SharedRank;
use super::command::{CommandOrder, RunningCommand};
use super::link::Wait;
use super::state::Assignment;
use crate::comm::{News, Session, TeamLink, Transport};
use crate::gpu::Helper;
use crate::sandbox::{GuestCall, GuestOutcome, Placement, Sandbox};
use crate::task::options::SandboxOptions;
use crate::task::{Fault, TaskId, checkpoint};
use crate::value::{find_nan, seed};
use crate::wire::protocol::{Findings, Finished, RankShare, Team, ToDriver};

/// The time between calls of MPI by a rank whose team has not all finished. A message wakes it
/// sooner.
const LINGERING_NAP: Duration = Duration::from_micros(200);

pub(super) struct Runner<'a> {
    pub(super) sandbox: Sandbox,
    /// The way to the other ranks, which is lent to each task that has several.
    pub(super) transport: Option<Box<dyn Transport>>,
    pub(super) helper: Option<Box<Helper>>,
    pub(super) share: RankShare,
    pub(super) host: Arc<str>,
    pub(super) shared: &'a SharedRank,
    pub(super) greeted: Instant,
}

impl Runner<'_> {
    pub(super) fn work(&mut self, monitor: &Thread) {
        let SharedRank { link, state, stop, live_output, .. } = self.shared;
        let mut unsent = 0;
        loop {
            let mut locked = state.lock();
            if locked.is_closed() {
                return;
            }
            let next = locked.begin(stop);
            if next.is_some() && std::mem::take(&mut locked.monitor_asleep) {
                monitor.unpark();
            }
            let queued = locked.queued();
            let is_lingering = locked.is_lingering();
            drop(locked);
            // Results go out at half-way, so that more work arrives before the queue is empty.
            if unsent > queued || next.is_none() {
                link.flush(Wait::Yes);
                unsent = 0;
            }
            match next {
                Some(assignment) => {
                    let (mut finished, value) = self.run(assignment);
                    state.lock().end();
                    finished.live_output = live_output.finish().map(Box::new);
                    link.send(&ToDriver::Finished(finished), &value);
                    unsent += 1;
                }
                None if is_lingering => self.linger(),
                None => self.shared.receive(Wait::Yes),
            }
        }
    }

    /// Keeps calling MPI until the driver disbands the team. Open MPI calls a small send complete
    /// while it still queues it, and then moves it only when it is called. So only the driver can
    /// tell a rank that the others need nothing more.
    fn linger(&mut self) {
        if let Some(transport) = &mut self.transport {
            transport.keep_moving();
        }
        self.shared.link.wait_readable(LINGERING_NAP);
        self.shared.receive(Wait::No);
    }

    /// Waits until every rank of the team could start its guest, so that a rank that still
    /// compiles does not use up the time of the others.
    fn await_team(&self, call: &mut GuestCall) -> Result<(), Fault> {
        let cap = self.sandbox.memory_cap(call);
        let Some(session) = &mut call.session else { return Ok(()) };
        // A quicker rank's first messages may arrive meanwhile.
        session.set_budget(cap, 0);
        session.barrier().and_then(|()| session.check_room())
    }

    fn run(&mut self, assignment: Assignment) -> (Finished, Bytes) {
        let Assignment { run, own_bytes, requisites, .. } = assignment;
        // Every field is named, so that a new option does not compile until it is enforced.
        let SandboxOptions {
            timeout,
            memory,
            seed,
            checkpoint_every,
            fails_on_nan,
            is_profiled,
            grants,
            streams_output,
            streams,
        } = Arc::unwrap_or_clone(run.sandbox);
        let team = run.team.as_deref();
        let place = Placement {
            rank: team.map_or(0, |team| team.rank),
            size: team.map_or(1, |team| team.members.len() as u32),
            local_rank: team.map_or(0, |team| team.local_rank),
            pool_rank: run.pool_rank,
            processor_name: self.host.clone(),
            devices: run.devices,
            cpus: self.share.cpus,
        };
        let rank = place.rank;
        let session = team.map(|team| self.join(run.id, team));
        // Drop a GPU helper that was started for other GPUs, to free their memory.
        let helper = self.helper.take().filter(|helper| helper.sees(&place.devices));
        let mut call = GuestCall {
            memory,
            grants,
            is_profiled,
            live_output: streams_output.then(|| self.shared.live_output.clone()),
            checkpoints: Some(checkpoint::Access {
                line: self.shared.checkpoint_line.clone(),
                id: run.id,
                interval: checkpoint_every.unwrap_or(checkpoint::USUAL_INTERVAL),
            }),
            place,
            session,
            helper,
            ..GuestCall::default()
        };
        let sends_result = team.is_none_or(|team| team.sends_result);
        let mut command = None;
        let ready = requisites.arguments(own_bytes).and_then(|arguments| {
            call.arguments = arguments;
            let data = requisites.data()?;
            let compiled = requisites.compiled(&self.sandbox)?;
            if compiled.command == Some(run.task) {
                let order =
                    CommandOrder { id: run.id, streams: streams.as_deref(), seed, sends_result };
                command = Some(RunningCommand::start(order, &mut call, self.shared)?);
            } else {
                let task = &compiled.tasks[run.task as usize];
                call.seed = seed.map(|seed| seed::of_call(seed, task, &call.arguments));
            }
            if timeout.is_some() {
                self.await_team(&mut call)?;
            }
            Ok((data, compiled))
        });
        let started = Instant::now();
        let mut stopped_in = Vec::new();
        let mut outcome = match ready {
            Ok((data, compiled)) => {
                call.grants.add_data(data);
                if let Some(limit) = timeout {
                    self.shared.state.lock().start_clock(started, limit);
                }
                let task = &compiled.tasks[run.task as usize];
                let mut outcome = self.sandbox.run(&compiled.program, run.task as usize, call);
                if let Some(stopped) = outcome.stopped.take().filter(|_| timeout.is_some()) {
                    stopped_in = compiled.program.backtrace(&stopped, task.name());
                }
                if fails_on_nan && sends_result {
                    outcome.result = outcome.result.and_then(|value| {
                        let nan = find_nan(task, &value);
                        nan.map_or(Ok(value), |path| {
                            Err(Fault::Task(format!("`result{path}` is NaN")))
                        })
                    });
                }
                outcome
            }
            Err(fault) => GuestOutcome::refused(call, fault),
        };
        let grace = command.as_ref().map_or(Duration::ZERO, |command| command.judge(&mut outcome));
        let run_time = started.elapsed();
        self.helper = outcome.helper;
        let was_waiting = outcome.session.as_ref().is_some_and(|session| session.was_interrupted());
        if let Some(session) = &outcome.session {
            outcome.result = outcome.result.map_err(|fault| session.cause_of(fault));
        }
        if outcome.result.is_err() || team.is_some() {
            self.shared.state.lock().settle(outcome.result.as_mut().err());
        }
        if let Err(Fault::Timeout { backtrace, .. }) = &mut outcome.result {
            backtrace.clone_from(&stopped_in);
        }
        let mut have_others_succeeded = team.is_none();
        if let Some(session) = outcome.session.filter(|_| team.is_some())
            && let Some(closed) = session.close(outcome.result.is_err(), grace)
        {
            have_others_succeeded = !closed.has_another_failed;
            self.transport = Some(closed.transport);
            self.shared.state.lock().linger(run.id, closed.was_busy);
        }
        if let Some(command) = command.filter(|_| have_others_succeeded && outcome.result.is_ok())
            && let Err(fault) = command.commit()
        {
            self.shared.link.send(&ToDriver::Failing { id: run.id, rank }, &Bytes::new());
            outcome.result = Err(fault);
        }
        let (value, fault) = match outcome.result {
            Ok(value) if sends_result => (value.into(), None),
            result => (Bytes::new(), result.err().map(Box::new)),
        };
        let GuestOutcome { peak_memory, output, profile, .. } = outcome;
        let has_findings = profile.is_some() || !stopped_in.is_empty();
        (
            Finished {
                id: run.id,
                rank,
                fault,
                was_waiting,
                started: started - self.greeted,
                run_time,
                peak_memory,
                output,
                live_output: None,
                findings: has_findings.then(|| Box::new(Findings { stopped_in, profile })),
            },
            value,
        )
    }

    fn join(&mut self, id: TaskId, team: &Team) -> Box<Session> {
        let mut transport = self.transport.take().expect("a rank that lost its transport has left");
        transport.open(id, &team.members);
        let link = self.shared.link.clone();
        let rank = team.rank;
        let report = Box::new(move |news| {
            let message = match news {
                News::Blocked(blocked) => ToDriver::Blocked(id, blocked),
                News::Failing => ToDriver::Failing { id, rank },
            };
            link.send(&message, &Bytes::new());
            link.flush(Wait::No);
        });
        let team_link = TeamLink {
            transport,
            report,
            pulse: self.shared.pulse.clone(),
            crowded: self.share.is_crowded,
        };
        Box::new(Session::new(
            team.rank,
            team.members.len() as u32,
            Some(team_link),
            self.shared.stop.clone(),
        ))
    }
}
