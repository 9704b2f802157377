//! The life of one job that the pool has queued, as the driver sees it: submitted, awaited, followed
//! and cancelled.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::CLUSTER_PATIENCE;
use crate::cluster::queue::protocol::{FromAgent, Greeting, LaunchState, ToAgent, send};
use crate::cluster::queue::{JobName, Listed, Site, end_of_log, log_of};
use crate::cluster::{Invitation, LaunchPlan, RankSocket, Switchboard};
use crate::driver::Events;
use crate::driver::reactor::{JobEnd, JobNews, JobNumber, ReactorEvent};
use crate::error::describe;
use crate::os::cleanup_process::CleanupProcess;
use crate::os::countdown;
use crate::text::message::{Mention, Message, message};
use crate::text::notice;
use crate::wire::frame::FrameReader;
use crate::wire::protocol::UNREACHABLE;

/// The wait before the scheduler is first asked about a job. It doubles each time, and starts again
/// when the job's log changes.
const FIRST_POLL: Duration = Duration::from_secs(1);
const LONGEST_POLL: Duration = Duration::from_secs(60);
/// How long an agent has to end its ranks and leave, before its job is cancelled.
const AGENT_EXIT_LIMIT: Duration = Duration::from_secs(3);

/// The supervisor's end of a job.
#[derive(Clone)]
pub(super) struct JobLine {
    pub(super) orders: mpsc::UnboundedSender<ToAgent>,
    /// How the agent's latest launch is doing. It closes when the agent has gone.
    pub(super) launch: watch::Receiver<LaunchState>,
}

pub(super) struct JobRun {
    pub(super) number: JobNumber,
    pub(super) plan: Arc<LaunchPlan>,
    pub(super) site: Arc<Site>,
    pub(super) switchboard: Switchboard,
    pub(super) events: Events,
}

impl JobRun {
    /// Gives the line to the job, and its whole life. That ends early if `dismissed` completes.
    pub(super) fn begin(
        self,
        dismissed: impl Future<Output = ()>,
    ) -> (JobLine, impl Future<Output = ()>) {
        let (orders, ordered) = mpsc::unbounded_channel();
        let (launched, launch) = watch::channel(LaunchState::default());
        let life = async move {
            let mut name = self.site.queue.new_name();
            // Before the job exists, since this process may be killed at any time.
            let mut janitor = CleanupProcess::insist_on(&name.cancelling());
            let mut agent = None;
            let (end, why) = match self.submit(&mut name).await {
                Err(why) => (JobEnd::Refused, why),
                Ok((id, invitation)) => {
                    janitor = CleanupProcess::insist_on(&name.cancelling());
                    self.tell(JobNews::Accepted(id.clone()));
                    let life = async {
                        match self.await_agent(&id, &name, invitation).await {
                            Ok(socket) => {
                                self.follow(&id, &name, agent.insert(socket), ordered, launched)
                                    .await
                            }
                            Err(ended) => ended,
                        }
                    };
                    tokio::select! {
                        ended = life => ended,
                        () = dismissed => (JobEnd::Dismissed, Message::default()),
                    }
                }
            };
            self.tell(JobNews::Ended(end, why));
            if let Some(RankSocket { mut reader, mut writer, .. }) = agent {
                let leave = async {
                    writer.shutdown().await?;
                    tokio::io::copy(&mut reader, &mut tokio::io::sink()).await
                };
                let _ = timeout(AGENT_EXIT_LIMIT, leave).await;
            }
            let (site, number) = (self.site.clone(), self.number);
            let cancel = move || {
                site.forget(number);
                name.cancel(true)
            };
            if !matches!(spawn_blocking(cancel).await, Ok(Ok(()))) {
                janitor.trigger();
            }
            self.tell(JobNews::Gone);
        };
        (JobLine { orders, launch }, life)
    }

    fn tell(&self, news: JobNews) {
        self.events.tell_reactor(ReactorEvent::Job(self.number, news));
    }

    async fn submit(&self, name: &mut JobName) -> Result<(String, Invitation), Message> {
        let invitation = self.switchboard.invite().await.map_err(|error| describe(&error))?;
        let (site, number, pass) = (self.site.clone(), self.number, invitation.pass.clone());
        let mut named = name.clone();
        let submit = move || site.submit(number, &mut named, pass).map(|id| (id, named));
        let id;
        (id, *name) = spawn_blocking(submit).await??;
        Ok((id, invitation))
    }

    /// Waits until the job's agent connects, or it is clear that it never will.
    async fn await_agent(
        &self,
        id: &str,
        name: &JobName,
        mut invitation: Invitation,
    ) -> Result<RankSocket, (JobEnd, Message)> {
        let why = tokio::select! {
            accepted = invitation.accept() => {
                return accepted.map_err(|error| (JobEnd::Failed, format!("cannot accept job {id}: {error}").into()));
            }
            why = self.watch_queue(id, name) => why?,
        };
        let log = self.end_of_log().await;
        Err(match log.contains(UNREACHABLE) {
            false => (JobEnd::Failed, message![why, log]),
            true => (
                JobEnd::Unreachable,
                message![
                    why,
                    log,
                    "\nThe nodes cannot connect to this machine. Name an address that they reach with ",
                    Mention::Listen,
                    ", or use `wasmpi map --detach`, which needs no connection"
                ],
            ),
        })
    }

    /// Follows the job in the queue. It gives why the job has failed, or an error if it is hopeless.
    async fn watch_queue(&self, id: &str, name: &JobName) -> Result<Message, (JobEnd, Message)> {
        let log = log_of(&self.site.stem(self.number));
        let mut log_size = None;
        let mut wait = FIRST_POLL;
        let mut started = None;
        let mut unanswered = None;
        loop {
            let poll_at = Instant::now() + wait;
            wait = (2 * wait).min(LONGEST_POLL);
            while Instant::now() < poll_at {
                sleep(FIRST_POLL).await;
                let log = log.clone();
                let size =
                    spawn_blocking(move || Some(log.metadata().ok()?.len())).await.ok().flatten();
                // Only the first two changes, so that a chatty set-up does not flood the scheduler.
                if size != log_size && log_size.is_none_or(|size| size == 0) {
                    (log_size, wait) = (size, FIRST_POLL);
                    break;
                }
            }
            let name = name.clone();
            let listed = spawn_blocking(move || name.list()).await;
            let limit = self.plan.config.start_timeout;
            let jobs = match listed.unwrap_or_else(|error| Err(error.to_string())) {
                Ok(jobs) => jobs,
                Err(why) => {
                    if unanswered.is_none() {
                        notice::give(format_args!(
                            "the scheduler does not say how job {id} is: {why}"
                        ));
                    }
                    // A job that has a log has started.
                    let patience = if log_size.is_some() { limit } else { CLUSTER_PATIENCE };
                    if unanswered.get_or_insert_with(Instant::now).elapsed() >= patience {
                        return Ok(format!("job {id} has not connected, and {why}").into());
                    }
                    continue;
                }
            };
            unanswered = None;
            if let Some(why) = jobs.iter().find_map(Listed::hopeless) {
                return Err((JobEnd::Hopeless, why));
            }
            let job = jobs.into_iter().max_by_key(Listed::is_alive);
            let job = match job {
                Some(job) if job.is_alive() => job,
                Some(job) => return Ok(message![job.fate(), " before it connected"]),
                None => return Ok(format!("job {id} ended before it connected").into()),
            };
            if !job.is_queued() && started.get_or_insert_with(Instant::now).elapsed() >= limit {
                let limit = humantime::format_duration(limit);
                return Ok(message![
                    format_args!("job {id} did not connect within {limit} of its start (see "),
                    Mention::StartTimeout,
                    ")"
                ]);
            }
            self.tell(JobNews::Listed(job.info));
        }
    }

    /// Passes on what the agent and the supervisor say, until the agent has gone.
    async fn follow(
        &self,
        id: &str,
        name: &JobName,
        RankSocket { reader, writer, .. }: &mut RankSocket,
        mut ordered: mpsc::UnboundedReceiver<ToAgent>,
        launched: watch::Sender<LaunchState>,
    ) -> (JobEnd, Message) {
        let patience = self.plan.config.heartbeat_timeout;
        let mut incoming = FrameReader::default();
        let greeting = tokio::select! {
            greeting = incoming.read_async::<Greeting>(reader) => greeting.ok(),
            () = countdown::run_out(patience) => None,
        };
        match greeting {
            Some((Ok(ranks), _)) => self.tell(JobNews::Joined { ranks }),
            Some((Err(why), _)) => {
                let why = message![
                    format_args!("job {id} cannot hold the pool (its size is set by "),
                    Mention::JobArg,
                    "): ",
                    why
                ];
                return (JobEnd::Hopeless, why);
            }
            None => {
                return (
                    JobEnd::Failed,
                    message![format!("job {id} hung up"), self.end_of_log().await],
                );
            }
        }
        let how = loop {
            tokio::select! {
                biased;
                news = incoming.read_async(reader) => match news {
                    Ok((FromAgent::Clock { left, is_near_end }, _)) => self.tell(JobNews::Clock { left, is_near_end }),
                    Ok((FromAgent::Launch(state), _)) => _ = launched.send(state),
                    Ok((FromAgent::Warned, _)) => self.tell(JobNews::Warned),
                    Ok((FromAgent::Signalled, _)) => {
                        return (JobEnd::ByScheduler, format!("job {id} was ended by the scheduler").into());
                    }
                    Err(_) => break "has ended",
                },
                Some(order) = ordered.recv() => drop(send(writer, &order).await),
                () = countdown::run_out(patience) => break "has fallen silent",
            }
        };
        let name = name.clone();
        let jobs = spawn_blocking(move || name.list()).await.into_iter().flatten().flatten();
        match jobs.into_iter().find(Listed::is_preempted) {
            Some(job) => (JobEnd::ByScheduler, format!("job {id} is {}", job.state).into()),
            None => (JobEnd::Failed, message![format!("job {id} {how}"), self.end_of_log().await]),
        }
    }

    async fn end_of_log(&self) -> String {
        let stem = self.site.stem(self.number);
        spawn_blocking(move || end_of_log(&stem)).await.unwrap_or_default()
    }
}
