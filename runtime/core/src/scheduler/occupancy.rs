//! Which ranks and GPUs are free.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use smallvec::{SmallVec, smallvec};

use super::Layout;
use super::placement::{Resources, gpus_of_rank, place};
use super::refusals::Avoided;
use crate::task::{TASK_TAGS, TaskId, WorldId};

/// How much work to keep queued on a rank, so that it never waits for the driver.
const LOOKAHEAD: Duration = Duration::from_millis(8);
/// The run time beyond which a task gains nothing from having another queued behind it.
const LONG: Duration = Duration::from_millis(10);
const MAX_DEPTH: u32 = 512;
/// How much work one rank may be given in a row while others are idle or have room. A write to a
/// rank costs the driver as much as several short tasks.
const BURST: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    pub(crate) ranks: u32,
    pub(crate) gpus: u32,
    /// True if the task is never to be queued on a rank, nor anything behind it.
    pub(crate) needs_idle_rank: bool,
    /// True if the task is never to be started a second time, whoever is at fault.
    pub(crate) runs_once: bool,
}

impl Needs {
    pub(crate) fn new(ranks: u32, gpus: u32) -> Self {
        Self { ranks, gpus, needs_idle_rank: false, runs_once: false }
    }

    /// Whether any one rank will do.
    pub(crate) fn is_plain(self) -> bool {
        self.ranks == 1 && self.gpus == 0
    }

    /// How many such tasks so many ranks and GPUs have room for, at the most.
    pub(crate) fn times_in(self, ranks: u32, gpus: u32) -> u32 {
        (ranks / self.ranks).min(gpus.checked_div(self.gpus).unwrap_or(u32::MAX))
    }

    pub(super) fn resources(self) -> Resources {
        Resources { ranks: self.ranks, gpus: self.gpus }
    }

    fn is_exclusive(self) -> bool {
        self.needs_idle_rank || self.ranks > 1 || self.gpus > 0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Seat {
    /// The rank's number in the pool.
    pub(crate) rank: u32,
    /// The first rank of its node.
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
    ranks: Vec<u32>,
    /// True if it takes tasks, as it does unless its world is draining or lost.
    is_open: bool,
    idle: BTreeSet<u32>,
    /// For each GPU, how many more tasks it can take.
    vacancies: Vec<u32>,
}

impl NodeLoad {
    /// What it has for a task that avoids some ranks, if it is idle.
    fn whole(&self, avoided: &Avoided) -> Resources {
        Resources { ranks: count_usable(&self.ranks, avoided), gpus: self.vacancies.len() as u32 }
    }

    /// What it has for such a task now.
    fn free(&self, avoided: &Avoided) -> Resources {
        Resources {
            ranks: count_usable(&self.idle, avoided),
            gpus: self.free_gpus().count() as u32,
        }
    }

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

fn count_usable<'a>(
    ranks: impl IntoIterator<Item = &'a u32, IntoIter: ExactSizeIterator>,
    avoided: &Avoided,
) -> u32 {
    match avoided.is_empty() {
        true => ranks.into_iter().len() as u32,
        false => ranks.into_iter().filter(|rank| !avoided.contains(**rank)).count() as u32,
    }
}

#[derive(Default)]
pub(super) struct Occupancy {
    /// The ranks, by their numbers in the pool.
    ranks: Vec<RankLoad>,
    /// The nodes, each at the number of its first rank.
    nodes: Vec<NodeLoad>,
    /// The nodes of each world.
    worlds: BTreeMap<WorldId, Vec<usize>>,
    /// The open nodes that have an idle rank.
    nodes_with_idle: BTreeSet<usize>,
    /// Busy ranks that may have room, to be served in turn.
    with_room: VecDeque<u32>,
    /// The rank that was last given a plain task, and how many it has been given in a row.
    latest: Option<(u32, u32)>,
    pipeline: TeamPipeline,
    /// How many ranks the pool has, or is starting again.
    pub(super) pool_size: u32,
}

impl Occupancy {
    pub(super) fn add_world(&mut self, world: WorldId, layout: &Layout, tasks_per_gpu: u32) {
        for node in &layout.nodes {
            let first = node.ranks[0] as usize;
            let end = self.ranks.len().max(node.ranks[node.ranks.len() - 1] as usize + 1);
            self.ranks.resize_with(end, RankLoad::default);
            self.nodes.resize_with(end, NodeLoad::default);
            for rank in &node.ranks {
                self.ranks[*rank as usize] = RankLoad { node: first, ..RankLoad::default() };
            }
            self.nodes[first] = NodeLoad {
                ranks: node.ranks.clone(),
                vacancies: vec![tasks_per_gpu; node.gpus as usize],
                ..NodeLoad::default()
            };
            self.worlds.entry(world).or_default().push(first);
        }
        self.set_open(world, true);
    }

    /// Lets a world take tasks, or not. It gives true if that is a change.
    pub(super) fn set_open(&mut self, world: WorldId, is_open: bool) -> bool {
        if self.nodes[self.worlds[&world][0]].is_open == is_open {
            return false;
        }
        for node in self.worlds[&world].clone() {
            self.nodes[node].is_open = is_open;
            self.nodes_with_idle.remove(&node);
            for rank in self.nodes[node].ranks.clone() {
                self.offer(rank);
            }
        }
        true
    }

    /// Forgets a world and whatever was booked on it.
    pub(super) fn remove_world(&mut self, world: WorldId) {
        self.set_open(world, false);
        if self.is_in(world, &self.pipeline.booking) {
            self.pipeline = TeamPipeline::default();
        }
        self.latest = None;
        let nodes = self.worlds.remove(&world).unwrap_or_default();
        self.with_room.retain(|rank| !nodes.contains(&self.ranks[*rank as usize].node));
    }

    pub(super) fn is_in(&self, world: WorldId, booking: &Booking) -> bool {
        booking.first().is_some_and(|seat| self.worlds[&world].contains(&(seat.node as usize)))
    }

    pub(super) fn busy_ranks(&self, world: WorldId) -> u32 {
        let nodes = self.worlds[&world].iter().map(|node| &self.nodes[*node]);
        nodes.map(|node| (node.ranks.len() - node.idle.len()) as u32).sum()
    }

    pub(super) fn busy_gpus(&self, world: WorldId) -> u32 {
        let nodes = self.worlds[&world].iter().map(|node| &self.nodes[*node]);
        nodes.map(|node| (node.vacancies.len() - node.free_gpus().count()) as u32).sum()
    }

    fn open_worlds(&self) -> impl Iterator<Item = &[usize]> {
        self.worlds.values().map(Vec::as_slice).filter(|nodes| self.nodes[nodes[0]].is_open)
    }

    pub(super) fn book(&mut self, id: TaskId, needs: Needs, avoided: &Avoided) -> Option<Booking> {
        if needs.is_plain() {
            let has_idle = |node: &&usize| self.idle(**node, avoided).next().is_some();
            let rank = match self.nodes_with_idle.iter().find(has_idle) {
                Some(node) => self.take_idle(*node, avoided)?,
                None if needs.needs_idle_rank => return None,
                None => self.next_with_room(avoided)?,
            };
            return Some(self.book_plain(rank, needs));
        }
        let may_join_pipeline =
            2 * needs.ranks > self.pool_size && needs.gpus == 0 && !needs.needs_idle_rank;
        let booking = match self.pipeline.tasks.back() {
            Some(last) if may_join_pipeline => {
                let TeamPipeline { booking, tasks, prefetch } = &self.pipeline;
                let has_room = booking.len() == needs.ranks as usize
                    && self.nodes[booking[0].node as usize].is_open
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

    /// Books a plain task behind the last one, if that rank's tasks in a row are still little work.
    pub(super) fn extend_burst(&mut self, needs: Needs, avoided: &Avoided) -> Option<Booking> {
        let (id, in_a_row) =
            self.latest.filter(|(id, _)| !needs.is_exclusive() && !avoided.contains(*id))?;
        let rank = &self.ranks[id as usize];
        let unfinished = in_a_row.min(rank.assigned);
        let is_quick = unfinished > 0 && rank.prefetch.typical_run * unfinished < BURST;
        (is_quick && rank.has_room() && self.nodes[rank.node].is_open)
            .then(|| self.book_plain(id, needs))
    }

    fn book_plain(&mut self, rank: u32, needs: Needs) -> Booking {
        self.assign(rank, needs);
        let before =
            self.latest.filter(|(latest, _)| *latest == rank).map_or(0, |(_, count)| count);
        self.latest = Some((rank, before.saturating_add(1)));
        smallvec![Seat { rank, node: self.ranks[rank as usize].node as u32, gpus: Box::default() }]
    }

    fn book_idle(&mut self, needs: Needs, avoided: &Avoided) -> Option<Booking> {
        let mut booking = Booking::new();
        for (node, share) in self.place(needs, avoided, |node| node.free(avoided))? {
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

    /// Whether a task that some world could run would have to wait for GPUs even if every rank
    /// were idle.
    pub(super) fn lacks_gpus(&self, needs: Needs, avoided: &Avoided) -> bool {
        let with_idle_ranks =
            |node: &NodeLoad| Resources { gpus: node.free(avoided).gpus, ..node.whole(avoided) };
        needs.gpus > 0
            && self.place(needs, avoided, with_idle_ranks).is_none()
            && self.place(needs, avoided, |node| node.whole(avoided)).is_some()
    }

    /// What to take from which open node. If a task needs several, they are of one world.
    fn place(
        &self,
        needs: Needs,
        avoided: &Avoided,
        free: impl Fn(&NodeLoad) -> Resources,
    ) -> Option<Vec<(usize, Resources)>> {
        let whole = |node: &usize| self.nodes[*node].whole(avoided);
        let place_among = |nodes: &[usize]| {
            let wholes: SmallVec<[_; 8]> = nodes.iter().map(whole).collect();
            let mut shares = place(needs.resources(), &wholes, |at| free(&self.nodes[nodes[at]]))?;
            shares.iter_mut().for_each(|(at, _)| *at = nodes[*at]);
            Some(shares)
        };
        let open = self.open_worlds().flatten().copied();
        let mut large_enough: SmallVec<[_; 8]> =
            open.filter(|node| whole(node).holds(needs.resources())).collect();
        if large_enough.is_empty() {
            return self.open_worlds().find_map(place_among);
        }
        large_enough.sort_unstable();
        place_among(&large_enough)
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
            if rank.has_room() && self.nodes[rank.node].is_open && !avoided.contains(id) {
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
            let node = &mut self.nodes[rank.node];
            node.idle.insert(id);
            if node.is_open {
                self.nodes_with_idle.insert(rank.node);
            }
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
