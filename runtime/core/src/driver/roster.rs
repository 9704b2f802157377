//! Who the ranks of one world are.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::info::local_ranks;
use super::topology::Topology;
use super::{Ran, RankInfo};
use crate::cluster::PoolConfig;
use crate::scheduler::{Booking, Layout, Seat};
use crate::task::options::GpuAffinity;
use crate::task::{GpuDevice, Output, WorldId};
use crate::wire::protocol::{Finished, Hello};

/// A rank that has connected and been given its number in the pool.
pub(super) struct Arrival {
    pub(super) rank: u32,
    pub(super) hello: Hello,
    pub(super) at: Instant,
}

pub(super) struct Member {
    pub(super) info: RankInfo,
    /// Its number in its world.
    pub(super) world_rank: u32,
    /// The GPUs that the scheduler's positions refer to.
    devices: Vec<GpuDevice>,
    /// When it connected, which is what it counts its times from.
    greeted: Instant,
}

/// What the ranks of a world said of themselves when they connected. It never changes.
pub(super) struct Roster {
    pub(super) world: WorldId,
    /// Its ranks, in ascending order.
    pub(super) members: Vec<Member>,
    pub(super) layout: Layout,
}

impl Roster {
    pub(super) fn new(
        world: WorldId,
        arrivals: Vec<Arrival>,
        config: &PoolConfig,
        lacks_mpi: bool,
    ) -> Self {
        let ranks = arrivals.iter().map(|arrival| (arrival.rank, &arrival.hello));
        let Topology { nodes, devices } = Topology::new(ranks, config);
        let places: Vec<_> = local_ranks(arrivals.iter().map(|one| &*one.hello.host)).collect();
        let member = |((Arrival { rank, hello, at }, local_rank), devices): (_, Vec<GpuDevice>)| {
            let gpu_ids = devices.iter().map(|device| device.id.clone()).collect();
            let info = RankInfo { rank, local_rank, host: hello.host, pid: hello.pid, gpu_ids };
            Member { info, world_rank: hello.rank, devices, greeted: at }
        };
        let members = arrivals.into_iter().zip(places).zip(devices).map(member).collect();
        Self { world, members, layout: Layout { nodes, lacks_mpi } }
    }

    /// The numbers in the pool of its ranks.
    pub(super) fn ranks(&self) -> impl Iterator<Item = u32> {
        self.members.iter().map(|member| member.info.rank)
    }

    /// Those of its ranks whose numbers are in a range.
    pub(super) fn among(&self, ranks: &Range<u32>) -> impl Iterator<Item = &RankInfo> {
        let [start, end] = [ranks.start, ranks.end].map(|rank| self.position(rank));
        self.members[start..end].iter().map(|member| &member.info)
    }

    fn position(&self, rank: u32) -> usize {
        self.members.partition_point(|member| member.info.rank < rank)
    }

    pub(super) fn member(&self, rank: u32) -> &Member {
        // The numbers have no gaps unless the world was merged or has lost a node.
        let usual = self.members.get((rank - self.members[0].info.rank) as usize);
        usual
            .filter(|member| member.info.rank == rank)
            .unwrap_or_else(|| &self.members[self.position(rank)])
    }

    pub(super) fn host(&self, rank: u32) -> &str {
        &self.member(rank).info.host
    }

    /// Names a rank for a message.
    pub(super) fn describe(&self, rank: u32) -> String {
        let RankInfo { pid, host, .. } = &self.member(rank).info;
        format!("the pool's rank {rank} (process {pid} on {host})")
    }

    /// For each seat of a team, its number among the team's seats on its host.
    pub(super) fn local_ranks(&self, booking: &Booking) -> Vec<u32> {
        local_ranks(booking.iter().map(|seat| self.host(seat.rank))).collect()
    }

    /// The GPUs that the guest in one seat of a booking sees.
    pub(super) fn visible_gpus(
        &self,
        booking: &Booking,
        seat: &Seat,
        affinity: GpuAffinity,
    ) -> Vec<GpuDevice> {
        let is_visible = |position: &u32| match affinity {
            GpuAffinity::PerTask => seat.gpus.contains(position),
            GpuAffinity::On => {
                booking.iter().any(|other| other.node == seat.node && other.gpus.contains(position))
            }
            GpuAffinity::Off => true,
        };
        let devices = (0..).zip(&self.member(seat.rank).devices);
        let visible = devices.filter(|(position, _)| is_visible(position));
        visible.map(|(_, device)| device.clone()).collect()
    }

    /// Makes one record of what each seat of a call has reported.
    pub(super) fn record(self: Arc<Self>, booking: Booking, parts: &[Finished]) -> Ran {
        let mut spans = SmallVec::new();
        let mut output = Output::default();
        for (seat, part) in booking.iter().zip(parts) {
            spans.push((self.member(seat.rank).greeted + part.started, part.run_time));
            output.append(&part.output);
        }
        let peak_memory = parts.iter().map(|part| part.peak_memory).max().unwrap_or(0);
        let profiles =
            parts.iter().filter_map(|part| part.findings.as_ref()?.profile.as_deref().cloned());
        Ran { roster: self, booking, spans, peak_memory, output, profiles: profiles.collect() }
    }
}
