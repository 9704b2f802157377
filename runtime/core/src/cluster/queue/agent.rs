//! What a pool's job runs: it launches the job's ranks for a driver elsewhere, and keeps the job's clock.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::JobClock;
use super::protocol::{AGENT_MODE, FromAgent, Greeting, LaunchState, Ticket, ToAgent, send};
use crate::cluster::switchboard::Pass;
use crate::cluster::{LaunchPlan, Process, Way};
use crate::error::{Result, cannot_start, describe};
use crate::os::ending_signals::{ENDING_SIGNALS, WARNING_GRACE, WARNINGS};
use crate::task::{Digest, WorldId};
use crate::wire::frame::FrameReader;
use crate::wire::protocol::{HEARTBEAT, UNREACHABLE, VERSION};
use crate::wire::{subprocess, tls};

/// Works as an agent if this process was started for that, and gives the status to exit with.
pub fn run_if_asked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|mode| mode == AGENT_MODE)?;
    let ended = match arguments.next().zip(arguments.next()) {
        Some((ticket, digest)) => run(ticket.as_ref(), &digest),
        None => writeln!(io::stdout(), "{VERSION}"),
    };
    let complain = |error| _ = writeln!(io::stderr(), "wasmpi: {error}");
    Some(ended.map_err(complain).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn run(ticket: &Path, digest: &OsStr) -> io::Result<()> {
    let bytes = std::fs::read(ticket).map_err(|error| {
        io::Error::other(format!(
            "cannot read {}: {error}. The driver may have ended",
            ticket.display()
        ))
    })?;
    if digest != Digest::of(&[&bytes]).to_string().as_str() {
        let why = format!("{} has been changed since the job was queued", ticket.display());
        return Err(io::Error::other(why));
    }
    let Ticket { pass, config, length } = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
    let clock = JobClock::of_new_job(length);
    let patience = config.heartbeat_timeout;
    // Under `embedded` too, the ranks are then another process, and this one outlives their loss.
    subprocess::delegate_to(std::env::current_exe()?);
    let plan = config.resolve();
    let stream = tls::dial(&pass.addresses, &pass.keys, patience).map_err(|error| {
        io::Error::other(format!("{UNREACHABLE} at {}: {error}", pass.addresses))
    })?;
    stream.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let mut stream = UnixStream::from_std(stream)?;
        let signals = listen_for_signals()?;
        let greeting: Greeting = plan.as_ref().map(LaunchPlan::ranks).map_err(describe);
        send(&mut stream, &greeting).await?;
        let Ok(plan) = plan else {
            // Leaving now could lose the greeting.
            return FrameReader::default().read_async::<ToAgent>(&mut stream).await.map(drop);
        };
        let mut agent = Agent { plan: plan.into(), clock, stream, launch: None };
        agent.serve(signals).await;
        agent.end_launch(true).await;
        Ok(())
    });
    runtime.shutdown_background();
    served
}

fn listen_for_signals() -> io::Result<mpsc::UnboundedReceiver<i32>> {
    let (received, signals) = mpsc::unbounded_channel();
    for (number, _) in ENDING_SIGNALS {
        let mut stream = signal(SignalKind::from_raw(number))?;
        let received = received.clone();
        tokio::spawn(async move {
            while stream.recv().await.is_some() && received.send(number).is_ok() {}
        });
    }
    Ok(signals)
}

struct Agent {
    plan: Arc<LaunchPlan>,
    clock: JobClock,
    stream: UnixStream,
    /// The launcher, and what the driver has been told of it.
    launch: Option<(Process, LaunchState)>,
}

impl Agent {
    /// Follows the driver's orders until it hangs up.
    async fn serve(&mut self, mut signals: mpsc::UnboundedReceiver<i32>) {
        let mut incoming = FrameReader::default();
        let mut starting = JoinSet::new();
        let mut beats = tokio::time::interval(HEARTBEAT);
        beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                Some(signal) = signals.recv() => self.take_signal(signal).await,
                order = incoming.read_async(&mut self.stream) => match order {
                    Ok((ToAgent::Launch { world, pass, is_relaunch }, _)) => {
                        self.end_launch(false).await;
                        starting.shutdown().await;
                        let started = start(self.plan.clone(), world, pass, is_relaunch);
                        starting.spawn(async move { (world, started.await) });
                    }
                    Ok((ToAgent::EndWorld { world, dismissed }, _)) => {
                        if self.launch.as_ref().is_some_and(|(_, state)| state.world == world) {
                            self.end_launch(dismissed).await;
                        }
                    }
                    Err(_) => return,
                },
                Some(Ok((world, started))) = starting.join_next() => {
                    let state = match started {
                        Ok(launch) => self.launch.insert(launch).1.clone(),
                        Err(error) => LaunchState { world, exit: Some(error.to_string()), ..LaunchState::default() },
                    };
                    self.tell(FromAgent::Launch(state)).await;
                }
                _ = beats.tick() => self.report().await,
            }
        }
    }

    /// Sends a message. A driver that has gone is found by reading.
    async fn tell(&mut self, news: FromAgent) {
        let _ = send(&mut self.stream, &news).await;
    }

    async fn take_signal(&mut self, signal: i32) {
        if !WARNINGS.contains(&signal) {
            return self.tell(FromAgent::Signalled).await;
        }
        let now = Instant::now();
        self.clock = JobClock { near_end: now, end: self.clock.end.min(now + WARNING_GRACE) };
        self.tell(FromAgent::Warned).await;
    }

    async fn report(&mut self) {
        let now = Instant::now();
        let left = self.clock.end.saturating_duration_since(now);
        self.tell(FromAgent::Clock { left, is_near_end: now >= self.clock.near_end }).await;
        let Some((process, told)) = &mut self.launch else { return };
        let (exit, printed) = (process.exit(), process.printed());
        if (&exit, &printed) != (&told.exit, &told.printed) {
            (told.exit, told.printed) = (exit, printed);
            let news = FromAgent::Launch(told.clone());
            self.tell(news).await;
        }
    }

    /// Waits until the launcher has gone, with heartbeats meanwhile.
    async fn end_launch(&mut self, dismissed: bool) {
        let Some((process, _)) = self.launch.take() else { return };
        let mut ending = std::pin::pin!(process.end(dismissed));
        while tokio::time::timeout(HEARTBEAT, &mut ending).await.is_err() {
            self.report().await;
        }
    }
}

async fn start(
    pool: Arc<LaunchPlan>,
    world: WorldId,
    pass: Pass,
    is_relaunch: bool,
) -> Result<(Process, LaunchState)> {
    let nodes: Vec<_> = (0..pool.nodes.len()).collect();
    let answering =
        move || pool.for_world(&nodes, if is_relaunch { &nodes } else { &[] }, is_relaunch);
    let plan = tokio::task::spawn_blocking(answering).await.map_err(cannot_start)??;
    let lacks_mpi = plan.lacks_mpi();
    let (process, ranks) = Process::start(plan, Way::Elsewhere(pass)).await?;
    Ok((process, LaunchState { world, ranks, lacks_mpi, ..LaunchState::default() }))
}
