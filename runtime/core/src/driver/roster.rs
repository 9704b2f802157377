//! Who the ranks of one world are.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::info::local_ranks;
use super::topology::Topology;
use super::{Info, Ran};
use crate::scheduler::{Booking, Seat};
use crate::task::options::GpuAffinity;
use crate::task::{GpuDevice, Output};
use crate::wire::protocol::Finished;

/// What the ranks of a world said of themselves when they connected. It never changes.
pub(super) struct Roster {
    pub(super) info: Arc<Info>,
    pub(super) topology: Topology,
    /// When each rank connected, which is what it counts its times from.
    pub(super) greeted: Vec<Instant>,
}

impl Roster {
    pub(super) fn host(&self, rank: u32) -> &str {
        &self.info.ranks[rank as usize].host
    }

    /// Names a rank for a message.
    pub(super) fn describe(&self, rank: u32) -> String {
        let info = &self.info.ranks[rank as usize];
        format!("the pool's rank {rank} (process {} on {})", info.pid, info.host)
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
        let devices = (0..).zip(&self.topology.devices[seat.rank as usize]);
        let visible = devices.filter(|(position, _)| is_visible(position));
        visible.map(|(_, device)| device.clone()).collect()
    }

    /// Makes one record of what each seat of a call has reported.
    pub(super) fn record(&self, booking: Booking, parts: &[Finished]) -> Ran {
        let mut spans = SmallVec::new();
        let mut output = Output::default();
        for (seat, part) in booking.iter().zip(parts) {
            spans.push((self.greeted[seat.rank as usize] + part.started, part.run_time));
            output.append(&part.output);
        }
        let peak_memory = parts.iter().map(|part| part.peak_memory).max().unwrap_or(0);
        Ran { info: self.info.clone(), booking, spans, peak_memory, output }
    }
}
