//! The simulated ranks of every world, with checks of what they are sent and what they run at once.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;

use super::Seen;
use super::calls::PlannedCall;
use super::cluster::Cluster;
use super::ranks::SimulatedRank;
use crate::driver::roster::Roster;
use crate::task::{Fault, TaskId};
use crate::wire::protocol::{Parcel, Run, ToDriver, ToRank};

/// How far the ranks of one attempt at a call have come.
#[derive(Default)]
struct Attempt {
    members: Vec<u32>,
    begun: usize,
    ended: usize,
    gpus: BTreeSet<String>,
}

pub(super) struct Worlds {
    /// For each of the pool's ranks its world, until that has stopped.
    rosters: Vec<Option<Arc<Roster>>>,
    nodes: &'static [(u32, u32)],
    tasks_per_gpu: usize,
    /// The ranks. Those that are in no world do nothing.
    ranks: Vec<SimulatedRank>,
    attempts: HashMap<TaskId, Attempt>,
    /// For each rank, the calls that the reactor has sent it and has not heard the end of.
    held: Vec<Vec<TaskId>>,
    /// Which ranks have refused which calls, since the pool's nodes last changed.
    pub(super) refusals: BTreeSet<(u32, TaskId)>,
    /// True while no accident can have made the pool smaller than it was planned.
    pub(super) is_whole: bool,
}

impl Worlds {
    pub(super) fn new(cluster: &Cluster) -> Self {
        let size = cluster.size() as usize;
        Self {
            rosters: vec![None; size],
            nodes: cluster.nodes,
            tasks_per_gpu: cluster.config.tasks_per_gpu as usize,
            ranks: (0..size).map(|_| SimulatedRank::new(false)).collect(),
            attempts: HashMap::new(),
            held: vec![Vec::new(); size],
            refusals: BTreeSet::new(),
            is_whole: true,
        }
    }

    /// Adds a world, in which the ranks on one host may refuse every call.
    pub(super) fn add(&mut self, roster: &Arc<Roster>, unfit_host: Option<&str>) {
        for rank in roster.ranks() {
            let before = self.rosters[rank as usize].replace(roster.clone());
            assert!(before.is_none(), "a rank is in two worlds");
            self.ranks[rank as usize] = SimulatedRank::new(Some(roster.host(rank)) == unfit_host);
            self.ranks[rank as usize].state.outbox.is_secluded = rank % 5 == 2;
        }
    }

    /// Removes a world whose ranks have stopped.
    pub(super) fn remove(&mut self, roster: &Roster) {
        for rank in roster.ranks().map(|rank| rank as usize) {
            self.rosters[rank] = None;
            self.ranks[rank] = SimulatedRank::new(false);
            // The reactor takes in a team's refusals only when all of its ranks have finished.
            let interrupted = std::mem::take(&mut self.held[rank]);
            self.refusals.retain(|(_, id)| !interrupted.contains(id));
        }
    }

    pub(super) fn roster(&self, rank: u32) -> Option<&Arc<Roster>> {
        self.rosters[rank as usize].as_ref()
    }

    /// The calls that a rank has a part in, and that have not ended on all their ranks.
    pub(super) fn calls_on(&self, rank: u32) -> impl Iterator<Item = &TaskId> {
        self.held.iter().flatten().filter(move |id| self.attempts[id].members.contains(&rank))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.ranks.iter().all(|rank| {
            rank.guest.is_none() && rank.state.queued() == 0 && !rank.state.is_lingering()
        })
    }

    pub(super) fn hold_no_values(&self) -> bool {
        self.ranks.iter().map(|rank| &rank.state).all(|state| {
            let keeps_one = state.outbox.kept.iter().any(|kept| matches!(kept, Parcel::Value(_)));
            state.count_values() == 0 && !keeps_one
        })
    }

    /// Puts a message from the reactor on its way.
    pub(super) fn post(
        &mut self,
        rank: u32,
        message: ToRank,
        payload: Bytes,
        calls: &[PlannedCall],
        seen: &mut Seen,
    ) {
        if let ToRank::Drop(Parcel::Value(_)) = message {
            seen.insert("a shared value dropped");
        }
        if let ToRank::Run(run) = &message {
            self.check_seat(rank, run, &calls[run.id as usize]);
            self.check_queue(rank, run, calls, seen);
        }
        self.ranks[rank as usize].downlink.push_back((message, payload));
    }

    fn check_seat(&mut self, rank: u32, run: &Run, call: &PlannedCall) {
        let options = &call.options;
        let roster = self.rosters[rank as usize].as_ref().expect("it is sent to a world");
        let in_pool = |member: &u32| roster.members[*member as usize].info.rank;
        let members =
            run.team.as_ref().map_or(vec![rank], |team| team.members.iter().map(in_pool).collect());
        assert!(members.contains(&rank) && run.pool_rank == rank);
        assert!(members.len() == options.ranks() as usize && members.is_sorted_by(|a, b| a < b));
        assert!(call.handle.result().is_none() && !self.refusals.contains(&(rank, run.id)));
        assert!(call.inputs.iter().all(|input| matches!(input.result(), Some(Ok(_)))));
        if rank == members[0] {
            assert!(self.held.iter().all(|held| !held.contains(&run.id)), "it is out twice");
            self.attempts
                .insert(run.id, Attempt { members: members.clone(), ..Attempt::default() });
        }
        let gpus = &mut self.attempts.get_mut(&run.id).unwrap().gpus;
        gpus.extend(run.devices.iter().map(|device| device.id.clone()));
        assert!(Some(&rank) != members.last() || gpus.len() == options.gpus as usize);

        let fits = |(ranks, gpus): &(u32, u32)| *ranks >= options.ranks() && *gpus >= options.gpus;
        if self.nodes.iter().any(fits) && self.is_whole {
            assert_eq!(roster.host(rank), roster.host(members[0]), "it fits on one node");
        }
    }

    /// A rank may hold several calls only if all are plain ones, or all take most of the pool.
    fn check_queue(&mut self, rank: u32, run: &Run, calls: &[PlannedCall], seen: &mut Seen) {
        let held = &mut self.held[rank as usize];
        held.push(run.id);
        let options = || held.iter().map(|id| &calls[*id as usize].options);
        let are_plain = options().all(|options| options.ranks() == 1 && options.gpus == 0);
        let are_wide = options().all(|options| {
            (2 * options.ranks() as usize > self.ranks.len() || !self.is_whole) && options.gpus == 0
        });
        assert!(held.len() == 1 || are_plain || are_wide, "a rank is booked twice");
        if held.len() > 1 && run.team.is_some() {
            seen.insert("a team sent ahead");
        }
    }

    pub(super) fn deliver_to_rank(&mut self, rank: u32, now: Instant) {
        let rank = &mut self.ranks[rank as usize];
        if let Some((message, payload)) = rank.downlink.pop_front() {
            rank.state.accept(message, payload, now);
        }
    }

    /// Takes the messages that a rank has sent.
    pub(super) fn take_from_rank(&mut self, rank: u32, seen: &mut Seen) -> Vec<(ToDriver, Bytes)> {
        let messages: Vec<_> = self.ranks[rank as usize].state.outbox.messages.drain(..).collect();
        let held = &mut self.held[rank as usize];
        for (message, _) in &messages {
            match message {
                ToDriver::Finished(finished) => {
                    held.retain(|id| *id != finished.id);
                    if let Some(Fault::Unfit(..)) = finished.fault.as_deref() {
                        self.refusals.insert((rank, finished.id));
                    }
                }
                ToDriver::Unstarted(ids) => {
                    held.retain(|id| !ids.contains(id));
                    seen.insert("a call given back");
                }
                ToDriver::CancelledBeforeStart(_) => {
                    seen.insert("a team cancelled before its start");
                }
                ToDriver::Kept(Parcel::Data(_), _) => _ = seen.insert("data unpacked"),
                ToDriver::Lacks(_) => _ = seen.insert("a parcel out of reach"),
                _ => {}
            }
        }
        messages
    }

    /// Does what a rank's monitor does when it wakes.
    pub(super) fn inspect(&mut self, rank: u32, now: Instant) {
        let SimulatedRank { state, stop, .. } = &mut self.ranks[rank as usize];
        state.inspect(now, stop);
    }

    /// Lets a rank's own thread take one step. It gives the call that kills the rank, if one does.
    pub(super) fn advance(
        &mut self,
        rank: u32,
        now: Instant,
        calls: &[PlannedCall],
        random: &mut Rng,
        seen: &mut Seen,
    ) -> Option<TaskId> {
        let rank = &mut self.ranks[rank as usize];
        let Some(guest) = &rank.guest else {
            let id = rank.begin(now)?.run.id;
            self.attempts.get_mut(&id).unwrap().begun += 1;
            self.check_gpus(seen);
            return None;
        };
        let id = guest.run.id;
        let call = &calls[id as usize];
        let size = call.options.ranks() as usize;
        let attempt = self.attempts.get_mut(&id).unwrap();
        if guest.result.is_none() {
            if rank.compute(call.behaviour, attempt.begun == size) {
                return Some(id);
            }
            attempt.ended += usize::from(rank.guest.as_ref()?.result.is_some());
        } else if attempt.ended == size {
            // Short runs make the reactor send calls ahead.
            let micros = if random.u32(..20) == 0 { 50_000 } else { 10 };
            rank.finish(Duration::from_micros(micros), random.bool());
        }
        None
    }

    fn check_gpus(&self, seen: &mut Seen) {
        let mut users: HashMap<&str, BTreeSet<TaskId>> = HashMap::new();
        for guest in self.ranks.iter().flat_map(|rank| &rank.guest) {
            for device in &guest.run.devices {
                users.entry(&device.id).or_default().insert(guest.run.id);
            }
        }
        let most = users.values().map(BTreeSet::len).max().unwrap_or(0);
        assert!(most <= self.tasks_per_gpu, "a GPU is booked too often");
        if most > 1 {
            seen.insert("a shared GPU");
        }
    }
}
