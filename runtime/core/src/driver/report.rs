//! What a finished task says about itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::RankInfo;
use super::roster::Roster;
use crate::scheduler::Booking;
use crate::task::{Output, Profile, TaskId};

/// Where and how a task ran. Its times are serialised as seconds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The node of its rank 0. Empty if it never reached one.
    pub host: String,
    /// The pool's ranks that it had.
    pub ranks: Vec<u32>,
    /// The GPUs that were reserved for it.
    pub gpu_ids: Vec<String>,
    /// The time from `submit` to the result, less `run_time`.
    #[serde(with = "seconds")]
    pub queue_time: Duration,
    /// The time from the guest's start to its end.
    #[serde(with = "seconds")]
    pub run_time: Duration,
    /// The size in bytes that the guest's memory reached, on the rank where it was largest.
    pub peak_memory: u64,
    /// How many times it was sent to run. More than one means that a worker was lost meanwhile, or
    /// that a node could not run it.
    pub attempts: u32,
    /// True if its result came from the cache, so that it did not run and printed nothing.
    pub cache_hit: bool,
    /// True if that result is an earlier module's, which the task was told to reuse.
    #[serde(default)]
    pub reused: bool,
    /// What it printed, rank by rank. Past 64 KiB from a rank the middle is left out.
    pub stdout: String,
    /// What it printed to standard error, kept in the same way.
    pub stderr: String,
}

mod seconds {
    use std::time::Duration;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_f64(time.as_nanos() as f64 / 1e9)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(from)?).map_err(D::Error::custom)
    }
}

/// Where an outcome came from.
pub(super) enum Origin {
    Nowhere,
    Cache { is_reused: bool },
    Ran(Ran),
}

/// The record of a call that has run. A [`Report`] is made from it only if someone asks.
pub struct Ran {
    pub(super) roster: Arc<Roster>,
    pub(super) booking: Booking,
    /// For each seat, when its guest started and for how long it ran.
    pub(super) spans: SmallVec<[(Instant, Duration); 1]>,
    pub(super) peak_memory: u64,
    pub(super) output: Output,
    pub(super) profiles: Box<[Profile]>,
}

/// What a pool's ranks are doing.
#[derive(Default)]
pub struct Survey {
    /// The few calls that have run longest, in that order.
    pub longest_running: Vec<Running>,
    /// True if a running call has been asked for a checkpoint, and has not saved one since.
    pub awaits_checkpoints: bool,
}

/// A call that ranks are working on.
pub struct Running {
    /// Its number in its pool.
    pub id: TaskId,
    /// The node of its rank 0.
    pub host: String,
    /// The time since it was sent there.
    pub time: Duration,
}

/// The time that one rank spent on a call.
pub struct RankSpan<'a> {
    /// The pool's rank.
    pub rank: &'a RankInfo,
    /// When its guest started, by the driver's clock.
    pub started: Instant,
    /// For how long its guest ran.
    pub run_time: Duration,
}

impl Ran {
    /// The time that each of the call's ranks spent on it.
    pub fn spans(&self) -> impl Iterator<Item = RankSpan<'_>> {
        self.booking.iter().zip(&self.spans).map(|(seat, &(started, run_time))| RankSpan {
            rank: &self.roster.member(seat.rank).info,
            started,
            run_time,
        })
    }

    /// The profile of each of its guests that has run, if those were asked for.
    pub fn profiles(&self) -> &[Profile] {
        &self.profiles
    }

    /// The longest time that one of its guests ran for.
    pub fn run_time(&self) -> Duration {
        self.spans.iter().map(|(_, run_time)| *run_time).max().unwrap_or_default()
    }
}

impl Report {
    pub(super) fn new(origin: &Origin, elapsed: Duration, attempts: u32) -> Self {
        let Origin::Ran(ran @ Ran { roster, booking, output, .. }) = origin else {
            let cache_hit = matches!(origin, Origin::Cache { .. });
            let reused = matches!(origin, Origin::Cache { is_reused: true });
            return Self { queue_time: elapsed, attempts, cache_hit, reused, ..Self::default() };
        };
        let gpus = booking.iter().flat_map(|seat| {
            let rank = &roster.member(seat.rank).info;
            seat.gpus.iter().map(|gpu| (seat.node, &rank.gpu_ids[*gpu as usize]))
        });
        let mut gpus: Vec<_> = gpus.collect();
        gpus.dedup();
        Self {
            host: roster.host(booking[0].rank).to_owned(),
            ranks: booking.iter().map(|seat| seat.rank).collect(),
            gpu_ids: gpus.into_iter().map(|(_, id)| id.clone()).collect(),
            queue_time: elapsed.saturating_sub(ran.run_time()),
            run_time: ran.run_time(),
            peak_memory: ran.peak_memory,
            attempts,
            cache_hit: false,
            reused: false,
            stdout: output.stdout.clone(),
            stderr: output.stderr.clone(),
        }
    }
}
