//! A world: one launch of the pool's ranks, with a connection to each. Its launcher's
//! process and its listener come from `cluster`.

mod connection;
mod embedded;
mod launch;
mod supervisor;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::task::JoinSet;

use super::roster::Roster;
use super::topology::Topology;
use super::{Events, Info};
use crate::cluster::LaunchPlan;
use crate::error::{Error, Result, cannot_start};
use crate::os::countdown;
use crate::text::message::{Mention, Message, message};
use crate::wire::protocol::{ToRank, UNREACHABLE};
use connection::{Connection, Greeted};
use launch::Launch;

pub(super) use supervisor::{Supervisor, WorldEvent};

/// The ticks of silence, which are several heartbeats, after which a rank is taken for frozen.
const FROZEN_TICKS: u32 = 15;

/// A rank of one of the pool's launches.
#[derive(Clone, Copy)]
pub(super) struct RankId {
    generation: u32,
    pub(super) rank: u32,
}

pub(super) struct World {
    launch: Launch,
    generation: u32,
    /// The ranks, until [`listening`](Self::listening) makes them connections.
    greeted: Vec<Greeted>,
    connections: Vec<Connection>,
    /// For each rank, the ticks since it was last heard.
    silence: Vec<u32>,
    /// The ranks that have something to be flushed.
    touched: Vec<u32>,
    roster: Arc<Roster>,
}

impl World {
    /// Launches the ranks and waits for their greetings. It leaves nothing behind if it fails or
    /// `aborted` completes.
    async fn start(
        plan: &LaunchPlan,
        generation: u32,
        aborted: impl Future<Output = ()>,
    ) -> Result<Self> {
        let mut launch = Launch::start(plan)?;
        let greeted = tokio::select! {
            greeted = gather(&mut launch, plan) => greeted,
            () = aborted => {
                launch.end(false).await;
                return Err(Error::Cancelled);
            }
        };
        let greeted = match greeted {
            Ok(greeted) => greeted,
            Err(why) => {
                let printed = launch.printed();
                launch.end(false).await;
                // Said here, since a rank cannot know how the front end spells the option.
                return Err(cannot_start(match printed.contains(UNREACHABLE) {
                    true => message![why, printed, "\nSee ", Mention::Listen],
                    false => message![why, printed],
                }));
            }
        };
        let hellos: Vec<_> = greeted.iter().map(|rank| rank.hello.clone()).collect();
        launch.stop_listening();
        let topology = Topology::new(&hellos, &plan.config);
        let roster = Roster {
            info: Arc::new(Info::new(plan, &hellos, &topology)),
            topology,
            greeted: greeted.iter().map(|rank| rank.at).collect(),
        };
        Ok(Self {
            launch,
            generation,
            greeted,
            connections: Vec::new(),
            silence: vec![0; hellos.len()],
            touched: Vec::new(),
            roster: Arc::new(roster),
        })
    }

    /// Starts to pass on what the ranks say, now that there is someone to hear of their deaths.
    fn listening(mut self, events: &Events) -> Self {
        for (rank, greeted) in (0..).zip(self.greeted.drain(..)) {
            let rank_id = RankId { generation: self.generation, rank };
            self.connections.push(Connection::open(greeted, rank_id, events.clone()));
        }
        self
    }

    fn heard(&mut self, rank: u32) {
        self.silence[rank as usize] = 0;
    }

    /// Counts a tick, and gives a rank that has not been heard for more than `ticks`.
    fn silent_for(&mut self, ticks: u32) -> Option<u32> {
        self.silence.iter_mut().for_each(|silence| *silence += 1);
        self.silence.iter().position(|silence| *silence > ticks).map(|rank| rank as u32)
    }

    fn launcher_exit(&mut self) -> Option<String> {
        self.launch.exit()
    }

    fn printed(&self) -> String {
        self.launch.printed()
    }

    /// Queues a message for the next [`flush`](Self::flush).
    fn send(&mut self, rank: u32, message: &ToRank, payload: &Bytes) {
        let connection = &mut self.connections[rank as usize];
        if !connection.has_unsent() {
            self.touched.push(rank);
        }
        connection.send(message, payload);
    }

    fn flush(&mut self) {
        for rank in self.touched.drain(..) {
            self.connections[rank as usize].flush();
        }
    }

    /// Dismisses the ranks. One that is frozen cannot leave, and is killed.
    async fn end(self) {
        let is_silent = |rank: &usize| self.silence[*rank] > FROZEN_TICKS;
        self.kill_ranks((0..self.connections.len()).filter(is_silent));
        drop((self.greeted, self.connections));
        self.launch.end(true).await;
    }

    /// Ends a world that has lost a rank, in which MPI can finish nothing.
    async fn kill(self) {
        self.kill_ranks(0..self.connections.len());
        self.end().await;
    }

    fn kill_ranks(&self, ranks: impl Iterator<Item = usize>) {
        let processes = ranks.filter_map(|rank| self.connections[rank].live_process());
        processes.for_each(|process| self.launch.kill_rank(process));
    }
}

/// Waits until every rank has connected and greeted, and gives them in order.
async fn gather(launch: &mut Launch, plan: &LaunchPlan) -> Result<Vec<Greeted>, Message> {
    let size = plan.ranks();
    let limit = plan.config.start_timeout;
    let mut greeting = JoinSet::new();
    let mut ranks = BTreeMap::new();
    let mut deadline = std::pin::pin!(countdown::run_out(limit));
    while ranks.len() < size as usize {
        let greeted = tokio::select! {
            biased;
            Some(greeted) = greeting.join_next() => match greeted {
                Ok(Some(greeted)) => greeted?,
                _ => continue,
            },
            stream = launch.accept() => {
                greeting.spawn(Greeted::listen(stream?));
                continue;
            }
            () = &mut deadline => return Err(too_few_ranks(ranks.len(), size, limit)),
        };
        let rank = greeted.hello.rank;
        let found = greeted.hello.size;
        if found != size || rank >= size || ranks.insert(rank, greeted).is_some() {
            return Err(message![
                format_args!(
                    "asked for one MPI world of {size} ranks, but got a world of {found}: the \
                     launcher must suit the MPI that wasmpi-worker was built with. Under srun, try \
                     another "
                ),
                Mention::LauncherArg("--mpi=TYPE".into()),
                ", and for Intel MPI set I_MPI_PMI_LIBRARY"
            ]);
        }
    }
    Ok(ranks.into_values().collect())
}

fn too_few_ranks(connected: usize, size: u32, limit: Duration) -> Message {
    let limit = humantime::format_duration(limit);
    message![
        format_args!("{connected} of {size} ranks connected within {limit}: "),
        "see that the launcher can run wasmpi-worker, or raise ",
        Mention::StartTimeout
    ]
}
