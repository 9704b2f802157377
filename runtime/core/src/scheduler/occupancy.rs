//! Which ranks and GPUs are free.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use smallvec::{SmallVec, smallvec};

use super::WorldLayout;
use super::placement::{Resources, gpus_of_rank, place};
use super::refusals::Avoided;
use crate::task::{TASK_TAGS, TaskId};

/// How much work to keep queued on a rank, so that it never waits for the driver.
const LOOKAHEAD: Duration = Duration::from_millis(8);
/// The run time beyond which a task gains nothing from having another queued behind it.
const LONG: Duration = Duration::from_millis(10);
const MAX_DEPTH: u32 = 512;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    pub(crate) ranks: u32,
    pub(crate) gpus: u32,
    /// True if the task is never to be queued on a rank, nor anything behind it.
    pub(crate) needs_idle_rank: bool,
}

impl Needs {
    fn is_exclusive(self) -> bool {
        self.needs_idle_rank || self.ranks > 1 || self.gpus > 0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Seat {
    pub(crate) rank: u32,
    pub(crate) node: u32,
    /// The rank's GPUs, as positions among its node's.
    pub(crate) gpus: Box<[u32]>,
}

/// A task's seats, in ascending order of rank.
pub(crate) type Booking = SmallVec<[Seat; 1]>;

#[derive(Default)]
struct RankLoad {
    node: usize,
    assigned: u32,
    prefetch: PrefetchDepth,
    exclusive: bool,
    is_listed_with_room: bool,
}

#[derive(Default)]
struct PrefetchDepth {
    /// How many tasks to hold behind the running one.
    depth: u32,
    typical_run: Duration,
}

impl PrefetchDepth {
    /// Adjusts the depth to a task's run time, which is `None` for a task that was given back.
    fn learn(&mut self, run_time: Option<Duration>) {
        self.depth = match run_time {
            Some(run_time) if run_time < LONG => {
                self.typical_run = (self.typical_run * 7 + run_time) / 8;
                let fit = LOOKAHEAD.as_nanos() as u32 / (self.typical_run.as_nanos() as u32).max(1);
                (self.depth + 1).min(fit.min(MAX_DEPTH) + 1)
            }
            _ => 0,
        };
    }
}

/// Tasks that follow one another on the same ranks. A team's task cannot be taken back, so these
/// are only tasks that take most of the pool, and so could not have run anywhere else meanwhile.
#[derive(Default)]
struct TeamPipeline {
    booking: Booking,
    tasks: VecDeque<TaskId>,
    prefetch: PrefetchDepth,
}

#[derive(Default)]
struct NodeLoad {
    idle: BTreeSet<u32>,
    /// For each GPU, how many more tasks it can take.
    vacancies: Vec<u32>,
}

impl NodeLoad {
    fn free_gpus(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.vacancies).filter(|(_, vacancies)| **vacancies > 0).map(|(gpu, _)| gpu)
    }

    /// Takes the least busy GPUs, and gives them in ascending order.
    fn take_gpus(&mut self, count: u32) -> Vec<u32> {
        let mut gpus: Vec<u32> = self.free_gpus().collect();
        gpus.sort_by_key(|gpu| std::cmp::Reverse(self.vacancies[*gpu as usize]));
        gpus.truncate(count as usize);
        gpus.sort_unstable();
        gpus.iter().for_each(|gpu| self.vacancies[*gpu as usize] -= 1);
        gpus
    }
}

#[derive(Default)]
pub(super) struct Occupancy {
    ranks: Vec<RankLoad>,
    nodes: Vec<NodeLoad>,
    nodes_with_idle: BTreeSet<usize>,
    /// Busy ranks that may have room, to be served in turn.
    with_room: VecDeque<u32>,
    pipeline: TeamPipeline,
}

impl Occupancy {
    pub(super) fn new(layout: &WorldLayout) -> Self {
        let node = |share: &Resources| NodeLoad {
            idle: BTreeSet::new(),
            vacancies: vec![layout.extra_sharers + 1; share.gpus as usize],
        };
        let mut occupancy = Self {
            ranks: layout
                .node_of_rank
                .iter()
                .map(|node| RankLoad { node: *node, ..RankLoad::default() })
                .collect(),
            nodes: layout.nodes.iter().map(node).collect(),
            ..Self::default()
        };
        (0..occupancy.ranks.len() as u32).for_each(|rank| occupancy.offer(rank));
        occupancy
    }

    pub(super) fn book(&mut self, id: TaskId, needs: Needs, avoided: &Avoided) -> Option<Booking> {
        if needs.ranks == 1 && needs.gpus == 0 {
            let has_idle = |node: &&usize| self.idle(**node, avoided).next().is_some();
            let rank = match self.nodes_with_idle.iter().find(has_idle) {
                Some(node) => self.take_idle(*node, avoided)?,
                None if needs.needs_idle_rank => return None,
                None => self.next_with_room(avoided)?,
            };
            self.assign(rank, needs);
            return Some(smallvec![Seat {
                rank,
                node: self.ranks[rank as usize].node as u32,
                gpus: Box::default()
            }]);
        }
        let may_join_pipeline = 2 * needs.ranks as usize > self.ranks.len()
            && needs.gpus == 0
            && !needs.needs_idle_rank;
        let booking = match self.pipeline.tasks.back() {
            Some(last) if may_join_pipeline => {
                let TeamPipeline { booking, tasks, prefetch } = &self.pipeline;
                let has_room = booking.len() == needs.ranks as usize
                    && tasks.len() <= prefetch.depth as usize
                    && last.abs_diff(id) < TASK_TAGS
                    && !booking.iter().any(|seat| avoided.contains(seat.rank));
                let booking = has_room.then(|| booking.clone())?;
                booking.iter().for_each(|seat| self.assign(seat.rank, needs));
                booking
            }
            _ => self.book_idle(needs, avoided)?,
        };
        if may_join_pipeline {
            self.pipeline.booking.clone_from(&booking);
            self.pipeline.tasks.push_back(id);
        }
        Some(booking)
    }

    fn book_idle(&mut self, needs: Needs, avoided: &Avoided) -> Option<Booking> {
        let mut booking = Booking::new();
        let idle = |node: usize| match avoided.is_empty() {
            true => self.nodes[node].idle.len() as u32,
            false => self.idle(node, avoided).count() as u32,
        };
        for (node, share) in self.place(needs, avoided, idle)? {
            let gpus = self.nodes[node].take_gpus(share.gpus);
            for local_rank in 0..share.ranks {
                let rank = self.take_idle(node, avoided)?;
                self.assign(rank, needs);
                let gpus = gpus_of_rank(&gpus, local_rank as usize, share.ranks as usize).into();
                booking.push(Seat { rank, node: node as u32, gpus });
            }
        }
        booking.sort_unstable_by_key(|seat| seat.rank);
        Some(booking)
    }

    /// Whether a task would have to wait for GPUs even if every rank were idle.
    pub(super) fn lacks_gpus(&self, needs: Needs, avoided: &Avoided) -> bool {
        needs.gpus > 0 && self.place(needs, avoided, |node| avoided.left[node].ranks).is_none()
    }

    fn place(
        &self,
        needs: Needs,
        avoided: &Avoided,
        idle: impl Fn(usize) -> u32,
    ) -> Option<Vec<(usize, Resources)>> {
        let free = |node| Resources {
            ranks: idle(node),
            gpus: self.nodes[node].free_gpus().count() as u32,
        };
        place(Resources { ranks: needs.ranks, gpus: needs.gpus }, &avoided.left, free)
    }

    fn idle(&self, node: usize, avoided: &Avoided) -> impl Iterator<Item = u32> {
        self.nodes[node].idle.iter().copied().filter(|rank| !avoided.contains(*rank))
    }

    fn take_idle(&mut self, node: usize, avoided: &Avoided) -> Option<u32> {
        let rank = self.idle(node, avoided).next()?;
        let idle = &mut self.nodes[node].idle;
        idle.remove(&rank);
        if idle.is_empty() {
            self.nodes_with_idle.remove(&node);
        }
        Some(rank)
    }

    fn next_with_room(&mut self, avoided: &Avoided) -> Option<u32> {
        loop {
            let id = self.with_room.pop_front()?;
            let rank = &mut self.ranks[id as usize];
            rank.is_listed_with_room = false;
            if rank.has_room() && !avoided.contains(id) {
                return Some(id);
            }
        }
    }

    fn assign(&mut self, id: u32, needs: Needs) {
        let rank = &mut self.ranks[id as usize];
        rank.assigned += 1;
        rank.exclusive = needs.is_exclusive();
        self.offer(id);
    }

    fn offer(&mut self, id: u32) {
        let rank = &mut self.ranks[id as usize];
        if rank.assigned == 0 {
            self.nodes[rank.node].idle.insert(id);
            self.nodes_with_idle.insert(rank.node);
        } else if rank.has_room() && !std::mem::replace(&mut rank.is_listed_with_room, true) {
            self.with_room.push_back(id);
        }
    }

    pub(super) fn tasks_on(&self, rank: u32) -> u32 {
        self.ranks[rank as usize].assigned
    }

    /// Frees a task's seats. `run_time` is `None` for a task that the rank gave back.
    pub(super) fn release(&mut self, id: TaskId, booking: &Booking, run_time: Option<Duration>) {
        if self.pipeline.tasks.pop_front_if(|first| *first == id).is_some() {
            self.pipeline.prefetch.learn(run_time);
        }
        // Ranks of a task may share a GPU, which it holds once.
        let gpus: BTreeSet<_> =
            booking.iter().flat_map(|seat| seat.gpus.iter().map(|gpu| (seat.node, *gpu))).collect();
        gpus.into_iter()
            .for_each(|(node, gpu)| self.nodes[node as usize].vacancies[gpu as usize] += 1);
        for seat in booking {
            let rank = &mut self.ranks[seat.rank as usize];
            rank.assigned -= 1;
            rank.prefetch.learn(run_time);
            self.offer(seat.rank);
        }
    }
}

impl RankLoad {
    fn has_room(&self) -> bool {
        !self.exclusive && self.assigned <= self.prefetch.depth
    }
}
