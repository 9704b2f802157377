//! A simulated world, which checks whatever its ranks are sent and whatever they run at once.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;

use super::Seen;
use super::calls::PlannedCall;
use super::ranks::SimulatedRank;
use crate::cluster::{Launcher, PoolConfig};
use crate::driver::Info;
use crate::driver::info::describe_ranks;
use crate::driver::roster::Roster;
use crate::driver::topology::Topology;
use crate::scheduler::WorldLayout;
use crate::task::{Fault, GpuDevice, TaskId};
use crate::wire::protocol::{Hello, Run, ToDriver, ToRank};

/// The machines that every world of one simulation runs on.
pub(super) struct Cluster {
    /// Each node's ranks and GPUs.
    pub(super) nodes: &'static [(u32, u32)],
    config: PoolConfig,
    hellos: Vec<Hello>,
    pub(super) layout: WorldLayout,
}

impl Cluster {
    pub(super) fn draw(random: &mut Rng) -> Self {
        let shapes: [&[_]; 4] = [&[(1, 0)], &[(4, 2)], &[(2, 1), (3, 0), (2, 4)], &[(2, 2); 4]];
        let nodes = random.choice(shapes).unwrap();
        let size = nodes.iter().map(|(ranks, _)| ranks).sum();
        let mut hellos = Vec::new();
        for (node, (ranks, gpus)) in nodes.iter().enumerate() {
            let gpu = |gpu| GpuDevice { id: format!("{node}.{gpu}"), ..GpuDevice::default() };
            for _ in 0..*ranks {
                let rank = hellos.len() as u32;
                let devices = (0..*gpus).map(gpu).collect();
                hellos.push(Hello { rank, size, host: node.to_string(), pid: 0, devices });
            }
        }
        let config = PoolConfig { tasks_per_gpu: random.u32(1..=2), ..PoolConfig::default() };
        Self { nodes, layout: Topology::new(&hellos, &config).layout, config, hellos }
    }

    pub(super) fn size(&self) -> u32 {
        self.hellos.len() as u32
    }

    fn roster(&self, now: Instant) -> Roster {
        let topology = Topology::new(&self.hellos, &self.config);
        let info = Info {
            launcher: Launcher::Embedded,
            workers: self.size(),
            cores_per_worker: 1,
            threads_per_core: 1,
            gpus_per_worker: 0,
            cwd: "/".into(),
            oversubscribe: false,
            ranks: describe_ranks(&self.hellos, &topology),
        };
        Roster { info: Arc::new(info), topology, greeted: vec![now; self.hellos.len()] }
    }
}

/// How far the ranks of one attempt at a call have come.
#[derive(Default)]
struct Attempt {
    begun: usize,
    ended: usize,
    gpus: BTreeSet<String>,
}

pub(super) struct World {
    pub(super) roster: Arc<Roster>,
    nodes: &'static [(u32, u32)],
    tasks_per_gpu: usize,
    has_unfit_node: bool,
    ranks: Vec<SimulatedRank>,
    attempts: HashMap<TaskId, Attempt>,
    /// For each rank, the calls that the reactor has sent it and has not heard the end of.
    held: Vec<Vec<TaskId>>,
    /// Which ranks have refused which calls.
    refusals: BTreeSet<(u32, TaskId)>,
}

impl World {
    /// Starts a world, in which the node with this number, if there is one, refuses every call.
    pub(super) fn new(cluster: &Cluster, unfit_node: Option<usize>, now: Instant) -> Self {
        let unfit_host = unfit_node.map(|node| node.to_string());
        let is_unfit = |hello: &Hello| Some(&hello.host) == unfit_host.as_ref();
        Self {
            roster: Arc::new(cluster.roster(now)),
            nodes: cluster.nodes,
            tasks_per_gpu: cluster.config.tasks_per_gpu as usize,
            has_unfit_node: cluster.hellos.iter().any(is_unfit),
            ranks: cluster.hellos.iter().map(is_unfit).map(SimulatedRank::new).collect(),
            attempts: HashMap::new(),
            held: vec![Vec::new(); cluster.hellos.len()],
            refusals: BTreeSet::new(),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.ranks.iter().all(|rank| {
            rank.guest.is_none() && rank.state.queued() == 0 && !rank.state.is_lingering()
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
        if let ToRank::Run(run) = &message {
            self.check_seat(rank, run, &calls[run.id as usize]);
            self.check_queue(rank, run, calls, seen);
        }
        self.ranks[rank as usize].downlink.push_back((message, payload));
    }

    fn check_seat(&mut self, rank: u32, run: &Run, call: &PlannedCall) {
        let options = &call.options;
        let members = run.team.as_ref().map_or(vec![rank], |team| team.members.clone());
        assert!(members.len() == options.ranks() as usize && members.is_sorted_by(|a, b| a < b));
        assert!(call.handle.result().is_none() && !self.refusals.contains(&(rank, run.id)));
        assert!(call.inputs.iter().all(|input| matches!(input.result(), Some(Ok(_)))));
        if rank == members[0] {
            assert!(self.held.iter().all(|held| !held.contains(&run.id)), "it is out twice");
            self.attempts.insert(run.id, Attempt::default());
        }
        let gpus = &mut self.attempts.get_mut(&run.id).unwrap().gpus;
        gpus.extend(run.devices.iter().map(|device| device.id.clone()));
        assert!(Some(&rank) != members.last() || gpus.len() == options.gpus as usize);

        let fits = |(ranks, gpus): &(u32, u32)| *ranks >= options.ranks() && *gpus >= options.gpus;
        if self.nodes.iter().any(fits) && !self.has_unfit_node {
            assert_eq!(self.roster.host(rank), self.roster.host(members[0]), "it fits on one node");
        }
    }

    /// A rank may hold several calls only if all are plain ones, or all take most of the pool.
    fn check_queue(&mut self, rank: u32, run: &Run, calls: &[PlannedCall], seen: &mut Seen) {
        let held = &mut self.held[rank as usize];
        held.push(run.id);
        let options = || held.iter().map(|id| &calls[*id as usize].options);
        let are_plain = options().all(|options| options.ranks() == 1 && options.gpus == 0);
        let are_wide = options()
            .all(|options| 2 * options.ranks() as usize > self.ranks.len() && options.gpus == 0);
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
        let messages: Vec<_> = self.ranks[rank as usize].state.outbox.0.drain(..).collect();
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
                ToDriver::Unpacked(..) => _ = seen.insert("data unpacked"),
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
