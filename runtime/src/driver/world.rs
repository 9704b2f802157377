//! One launch of the pool, with a connection to each of its ranks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;
use tokio::task::JoinSet;

use super::bundles_by_node::{BundlesByNode, Step};
use super::connection::{Connection, Greeted};
use super::launch::Launch;
use super::topology::Topology;
use super::{Events, Info, Ran, RankId};
use crate::cluster::LaunchPlan;
use crate::error::{Error, Result, cannot_start};
use crate::module::Module;
use crate::os::countdown;
use crate::scheduler::Booking;
use crate::task::options::GpuAffinity;
use crate::task::{Digest, GpuDevice, Output};
use crate::text::message::{Mention, Message, message};
use crate::wire::protocol::{DataFolder, Finished, ToRank};

/// Several heartbeats.
const FROZEN_TICKS: u32 = 15;

pub(crate) struct World {
    launch: Launch,
    generation: u32,
    /// Until [`listening`](Self::listening) makes them connections.
    greeted: Vec<Greeted>,
    connections: Vec<Connection>,
    /// For each rank, the ticks since it was last heard.
    silence: Vec<u32>,
    /// The ranks that have something to be flushed.
    touched: Vec<u32>,
    bundles_by_node: BundlesByNode,
    info: Arc<Info>,
    pub(super) topology: Arc<Topology>,
}

impl World {
    /// Leaves nothing behind if it fails or `aborted` completes.
    pub(super) async fn start(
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
                let error = cannot_start(why.and(launch.printed()));
                launch.end(false).await;
                return Err(error);
            }
        };
        let hellos: Vec<_> = greeted.iter().map(|rank| rank.hello.clone()).collect();
        launch.stop_listening();
        let topology = Arc::new(Topology::new(&hellos, &plan.config));
        let (info, silence) =
            (Arc::new(Info::new(plan, &hellos, &topology)), vec![0; hellos.len()]);
        Ok(Self {
            launch,
            generation,
            greeted,
            connections: Vec::new(),
            silence,
            touched: Vec::new(),
            bundles_by_node: BundlesByNode::default(),
            info,
            topology,
        })
    }

    /// Starts to pass on what the ranks say, now that there is someone to hear of their deaths.
    pub(super) fn listening(mut self, events: &Events) -> Self {
        for (rank, greeted) in (0..).zip(self.greeted.drain(..)) {
            let rank_id = RankId { generation: self.generation, rank };
            self.connections.push(Connection::open(greeted, rank_id, events.clone()));
        }
        self
    }

    pub(super) fn info(&self) -> Arc<Info> {
        self.info.clone()
    }

    pub(super) fn name(&self, rank: u32) -> String {
        let info = &self.info.ranks[rank as usize];
        format!("the pool's rank {rank} (process {} on {})", info.pid, info.host)
    }

    /// For each seat of a task, its number among those on its host, and the cards that it sees.
    pub(super) fn seat(
        &self,
        booking: &Booking,
        affinity: GpuAffinity,
    ) -> SmallVec<[(u32, Vec<GpuDevice>); 1]> {
        let host = |rank: u32| &self.info.ranks[rank as usize].host;
        let mut seen = SmallVec::<[(&String, u32); 1]>::new();
        let seats = booking.iter().map(|seat| {
            let local_rank = match seen.iter_mut().rfind(|(other, _)| *other == host(seat.rank)) {
                Some((_, earlier)) => std::mem::replace(earlier, *earlier + 1),
                None => {
                    seen.push((host(seat.rank), 1));
                    0
                }
            };
            let devices = &self.topology.devices[seat.rank as usize];
            let is_held = |position: u32| match affinity {
                GpuAffinity::PerTask => seat.gpus.contains(&position),
                GpuAffinity::On => booking
                    .iter()
                    .any(|other| other.node == seat.node && other.gpus.contains(&position)),
                GpuAffinity::Off => true,
            };
            (
                local_rank,
                (0..)
                    .zip(devices)
                    .filter(|(position, _)| is_held(*position))
                    .map(|(_, device)| device.clone())
                    .collect(),
            )
        });
        seats.collect()
    }

    /// Sends a rank what it lacks of a module.
    pub(super) fn provide(&mut self, rank: u32, module: &Module) {
        let (is_new, package) = (self.connection(rank).provide(module), module.package());
        if is_new && !package.data.is_empty() {
            let (host, bundle) = (&self.info.ranks[rank as usize].host, package.digest);
            match self.bundles_by_node.need(bundle, host, rank) {
                Step::Send => {
                    log::debug!("sending the data of {bundle} to {host}");
                    self.connection(rank).send(&ToRank::Unpack(bundle), &package.file);
                }
                Step::Tell(folder) => {
                    self.connection(rank).send(&ToRank::Data(bundle, folder), &Bytes::new())
                }
                Step::Wait => {}
            }
        }
    }

    pub(super) fn unpacked(&mut self, rank: u32, bundle: Digest, folder: DataFolder) {
        let waiting =
            self.bundles_by_node.arrived(bundle, &self.info.ranks[rank as usize].host, &folder);
        let (has_failed, message) = (folder.is_err(), ToRank::Data(bundle, folder));
        for rank in waiting {
            self.connection(rank).send(&message, &Bytes::new());
            if has_failed {
                self.connection(rank).discard(bundle);
            }
        }
    }

    pub(super) fn discard_spare_data(&mut self, mut is_needed: impl FnMut(Digest) -> bool) {
        while let Some(bundle) = self.bundles_by_node.evict(&mut is_needed) {
            (0..self.connections.len() as u32)
                .for_each(|rank| self.connection(rank).discard(bundle));
        }
    }

    /// One record of what each seat of a task has said.
    pub(super) fn record(&self, booking: Booking, parts: &[Finished]) -> Ran {
        let spans = booking.iter().zip(parts).map(|(seat, part)| {
            (self.connections[seat.rank as usize].greeted + part.started, part.run_time)
        });
        let (spans, mut output) = (spans.collect(), Output::default());
        parts.iter().for_each(|part| output.append(&part.output));
        let peak_memory = parts.iter().map(|part| part.peak_memory).max().unwrap_or(0);
        Ran { pool: self.info(), booking, spans, peak_memory, output }
    }

    pub(super) fn heard(&mut self, rank: u32) {
        self.silence[rank as usize] = 0;
    }

    /// Counts a tick, and gives a rank that has not been heard for more than `ticks`.
    pub(super) fn silent_for(&mut self, ticks: u32) -> Option<u32> {
        self.silence.iter_mut().for_each(|silence| *silence += 1);
        self.silence.iter().position(|silence| *silence > ticks).map(|rank| rank as u32)
    }

    pub(super) fn launcher_exit(&mut self) -> Option<String> {
        self.launch.exit()
    }

    pub(super) fn printed(&self) -> String {
        self.launch.printed()
    }

    /// What is sent through it goes out at the next [`flush`](Self::flush).
    pub(super) fn connection(&mut self, rank: u32) -> &mut Connection {
        let connection = &mut self.connections[rank as usize];
        if !connection.has_unsent() {
            self.touched.push(rank);
        }
        connection
    }

    pub(super) fn flush(&mut self) {
        for rank in self.touched.drain(..) {
            self.connections[rank as usize].flush();
        }
    }

    /// Dismisses the ranks. One that is frozen cannot leave, and is killed.
    pub(super) async fn end(self) {
        let is_silent = |rank: &usize| self.silence[*rank] > FROZEN_TICKS;
        self.kill_ranks((0..self.connections.len()).filter(is_silent));
        drop((self.greeted, self.connections));
        self.launch.end(true).await;
    }

    /// Ends a world that has lost a rank, in which MPI can finish nothing.
    pub(super) async fn kill(self) {
        self.kill_ranks(0..self.connections.len());
        self.end().await;
    }

    fn kill_ranks(&self, ranks: impl Iterator<Item = usize>) {
        let processes = ranks.filter_map(|rank| self.connections[rank].live_process());
        processes.for_each(|process| self.launch.kill_rank(process));
    }
}

/// Every rank, in order.
async fn gather(launch: &mut Launch, plan: &LaunchPlan) -> Result<Vec<Greeted>, Message> {
    let (size, limit) = (plan.ranks(), plan.config.start_timeout);
    let (mut greeting, mut ranks) = (JoinSet::new(), BTreeMap::new());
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
        let (rank, found) = (greeted.hello.rank, greeted.hello.size);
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
