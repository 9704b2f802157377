//! A seeded simulation, and the rules that it does not reach.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use super::placement::gpus_of_rank;
use super::refusals::REST_TICKS;
use super::{Action, Booking, Needs, TaskScheduler, WorldLayout};
use crate::task::TaskId;

const SHORT: Duration = Duration::from_micros(10);

/// From each node's ranks and GPUs. Also gives the node of each rank.
fn layout(nodes: &[(u32, u32)]) -> (WorldLayout, Vec<usize>) {
    let (mut layout, mut node_of) = (WorldLayout::default(), Vec::new());
    for (node, (ranks, gpus)) in nodes.iter().enumerate() {
        (0..*ranks).for_each(|_| layout.add_rank(node, *gpus));
        node_of.extend((0..*ranks).map(|_| node));
    }
    (layout, node_of)
}

fn scheduler(nodes: &[(u32, u32)], tasks: &[(u32, u32)]) -> TaskScheduler {
    let mut scheduler = TaskScheduler::default();
    scheduler.world_started(&layout(nodes).0);
    for (id, (ranks, gpus)) in (0..).zip(tasks.iter().copied()) {
        scheduler.submit(id, Needs { ranks, gpus, needs_idle_rank: false }, 1);
    }
    scheduler
}

fn started(scheduler: &mut TaskScheduler) -> Vec<(TaskId, Vec<u32>)> {
    let run = |action| match action {
        Action::Run(id, booking) => (id, booking.iter().map(|seat| seat.rank).collect()),
        other => panic!("{other:?}"),
    };
    std::iter::from_fn(|| scheduler.next_action(|_| false)).map(run).collect()
}

#[test]
fn a_wide_task_is_not_overtaken() {
    let mut scheduler = scheduler(&[(3, 0)], &[(1, 0), (2, 0), (3, 0), (1, 0)]);
    assert_eq!(started(&mut scheduler), [(0, vec![0]), (1, vec![1, 2])]);
    scheduler.finished(1, SHORT);
    assert_eq!(started(&mut scheduler), []);
    scheduler.finished(0, SHORT);
    assert_eq!(started(&mut scheduler), [(2, vec![0, 1, 2])]);
}

#[test]
fn a_task_waits_for_one_node_if_it_fits_on_one() {
    let mut scheduler = scheduler(&[(3, 0), (3, 0)], &[(2, 0), (2, 0), (2, 0), (4, 0)]);
    assert_eq!(started(&mut scheduler), [(0, vec![0, 1]), (1, vec![3, 4])]);
    scheduler.finished(1, SHORT);
    assert_eq!(started(&mut scheduler), [(2, vec![3, 4])]);
    scheduler.finished(0, SHORT);
    assert_eq!(started(&mut scheduler), [(3, vec![0, 1, 2, 5])]);
}

#[test]
fn waiting_for_a_gpu_holds_up_no_other_work() {
    let mut scheduler = scheduler(&[(3, 1)], &[(1, 1), (1, 1), (1, 0)]);
    assert_eq!(started(&mut scheduler), [(0, vec![0]), (2, vec![1])]);
}

#[test]
fn a_node_that_refuses_twice_rests_and_is_then_tried_again() {
    let mut scheduler = scheduler(&[(3, 0), (1, 0)], &[(1, 0)]);
    for rank in [0, 1] {
        assert_eq!(started(&mut scheduler), [(0, vec![rank])]);
        assert!(scheduler.refused(0, &[rank]));
    }
    scheduler.submit(1, Needs { ranks: 1, gpus: 0, needs_idle_rank: false }, 0);
    assert_eq!(started(&mut scheduler), [(0, vec![3])]);
    (0..REST_TICKS).for_each(|_| scheduler.tick());
    assert_eq!(started(&mut scheduler), [(1, vec![0])]);
}

#[test]
fn a_task_that_every_node_refuses_fails_and_rests_nobody() {
    let mut scheduler = scheduler(&[(2, 0), (2, 0)], &[(2, 0)]);
    assert_eq!(started(&mut scheduler), [(0, vec![0, 1])]);
    assert!(scheduler.refused(0, &[0, 1]));
    assert_eq!(started(&mut scheduler), [(0, vec![2, 3])]);
    assert!(!scheduler.refused(0, &[2, 3]));
    scheduler.finished(0, SHORT);
    scheduler.submit(1, Needs { ranks: 1, gpus: 0, needs_idle_rank: false }, 0);
    assert_eq!(started(&mut scheduler), [(1, vec![0])]);
}

#[test]
fn gpus_are_dealt_in_even_runs() {
    let deal = |gpus: &[u32], ranks| {
        (0..ranks).map(|rank| gpus_of_rank(gpus, rank, ranks).to_vec()).collect::<Vec<_>>()
    };
    assert_eq!(deal(&[1, 2, 3, 4, 5], 3), [vec![1, 2], vec![3, 4], vec![5]]);
    assert_eq!(deal(&[7, 8], 4), [[7], [7], [8], [8]]);
}

struct Planned {
    needs: Needs,
    retries: u32,
    inputs: Vec<TaskId>,
    /// It kills its rank whenever it runs.
    deadly: bool,
    kills: u32,
    cancelled: bool,
    /// The ranks of this world that have refused it.
    refusers: Vec<u32>,
}

struct Simulation {
    random: u64,
    scheduler: TaskScheduler,
    nodes: Vec<(u32, u32)>,
    layout: WorldLayout,
    node_of: Vec<usize>,
    has_world: bool,
    /// Whether worlds are lost for no task's fault too.
    accidents: bool,
    tasks: Vec<Planned>,
    out: BTreeMap<TaskId, Booking>,
    /// What each rank holds, the running task first.
    held: Vec<Vec<TaskId>>,
    /// Whether each succeeded.
    ended: HashMap<TaskId, bool>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let nodes = [&[(1, 0)][..], &[(4, 2)], &[(2, 1), (3, 0), (2, 4)], &[(2, 2); 4]]
            [seed as usize % 4]
            .to_vec();
        let (layout, node_of) = layout(&nodes);
        let (scheduler, tasks, out, ended) = Default::default();
        let (held, accidents) = (vec![Vec::new(); node_of.len()], seed % 8 < 4);
        Self {
            random: seed,
            scheduler,
            nodes,
            layout,
            node_of,
            has_world: false,
            accidents,
            tasks,
            out,
            held,
            ended,
        }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random =
            self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.random >> 33) as usize % bound
    }

    fn submit(&mut self) {
        let id = self.tasks.len();
        let ranks = if self.below(4) == 0 { 1 + self.below(self.held.len()) } else { 1 } as u32;
        let gpus = if self.below(5) == 0 { self.below(6) } else { 0 } as u32;
        if self.layout.admit(ranks, gpus).is_err() {
            return;
        }
        let count = if id > 0 && self.below(3) == 0 { 1 + self.below(3) } else { 0 };
        let inputs: Vec<_> =
            (0..count).map(|_| (id - 1 - self.below(id.min(8))) as TaskId).collect();
        let (needs, retries) =
            (Needs { ranks, gpus, needs_idle_rank: self.below(20) == 0 }, self.below(3) as u32);
        match inputs.iter().any(|input| self.ended.get(input) == Some(&false)) {
            _ if inputs.is_empty() => self.scheduler.submit(id as TaskId, needs, retries),
            true => self.scheduler.submit_after(id as TaskId, &[]),
            false => self.scheduler.submit_after(id as TaskId, &inputs),
        }
        let deadly = self.below(60) == 0;
        self.tasks.push(Planned {
            needs,
            retries,
            inputs,
            deadly,
            kills: 0,
            cancelled: false,
            refusers: Vec::new(),
        });
    }

    fn end(&mut self, id: TaskId, succeeded: bool) {
        assert_eq!(self.ended.insert(id, succeeded), None, "task {id} ended twice");
    }

    fn take_back(&mut self, id: TaskId) {
        self.out.remove(&id).unwrap();
        self.held.iter_mut().for_each(|held| held.retain(|other| *other != id));
    }

    fn lose(&mut self, culprit: Option<u32>) {
        self.scheduler.world_lost(culprit);
        self.out.clear();
        self.tasks.iter_mut().for_each(|task| task.refusers.clear());
        self.held.iter_mut().for_each(Vec::clear);
        self.has_world = false;
    }

    fn work(&mut self) {
        if !std::mem::replace(&mut self.has_world, true) {
            return self.scheduler.world_started(&self.layout);
        }
        let rank = self.below(self.held.len());
        let Some(&id) = self.held[rank].first() else { return };
        if self.tasks[id as usize].deadly {
            self.tasks[id as usize].kills += 1;
            self.lose(Some(rank as u32));
        } else if self.below(10) == 0 && self.out[&id].len() == 1 {
            for queued in self.held[rank].split_off(1) {
                self.take_back(queued);
                self.scheduler.returned(queued);
            }
        } else if self.accidents
            && self.below(30) == 0
            && self.scheduler.refused(id, &[rank as u32])
        {
            self.tasks[id as usize].refusers.push(rank as u32);
            self.take_back(id);
        } else {
            let succeeded = self.below(15) > 0;
            assert_eq!(self.scheduler.finished(id, SHORT).unwrap().0, self.out[&id]);
            self.scheduler.end(id, succeeded);
            self.take_back(id);
            self.end(id, succeeded);
        }
    }

    fn start(&mut self, id: TaskId, booking: Booking) {
        let Planned { needs, inputs, cancelled, refusers, .. } = &self.tasks[id as usize];
        assert!(booking.iter().all(|seat| !refusers.contains(&seat.rank)));
        assert!(self.has_world && !cancelled && !self.ended.contains_key(&id));
        assert!(inputs.iter().all(|input| self.ended[input]));
        assert!(
            booking.len() == needs.ranks as usize && booking.is_sorted_by(|a, b| a.rank < b.rank)
        );
        let gpus = |booking: &Booking| -> HashSet<_> {
            booking
                .iter()
                .flat_map(|seat| {
                    seat.gpus.iter().map(|gpu| (self.node_of[seat.rank as usize], *gpu))
                })
                .collect()
        };
        assert_eq!(gpus(&booking).len(), needs.gpus as usize);
        assert!(gpus(&booking).iter().all(|(node, gpu)| *gpu < self.nodes[*node].1));
        assert!(
            self.out.values().all(|other| gpus(other).is_disjoint(&gpus(&booking))),
            "a GPU is booked twice"
        );
        // A node with a resting rank may be too small for it.
        if !self.accidents
            && self.nodes.iter().any(|(ranks, gpus)| *ranks >= needs.ranks && *gpus >= needs.gpus)
        {
            assert!(
                booking.iter().all(|seat| self.node_of[seat.rank as usize]
                    == self.node_of[booking[0].rank as usize])
            );
        }
        for seat in &booking {
            let held = &mut self.held[seat.rank as usize];
            held.push(id);
            let may_queue = |id: &TaskId| {
                matches!(
                    self.tasks[*id as usize].needs,
                    Needs { ranks: 1, gpus: 0, needs_idle_rank: false }
                )
            };
            let is_in_pipeline = |other: &TaskId| {
                let Needs { ranks, gpus, needs_idle_rank } = self.tasks[*other as usize].needs;
                2 * ranks as usize > self.node_of.len()
                    && gpus == 0
                    && !needs_idle_rank
                    && self.out.get(other).is_none_or(|theirs| *theirs == booking)
            };
            assert!(
                held.len() == 1 || held.iter().all(may_queue) || held.iter().all(is_in_pipeline),
                "a rank is booked twice"
            );
        }
        assert!(self.out.insert(id, booking).is_none());
    }

    fn obey(&mut self) {
        while let Some(action) = self.scheduler.next_action(|_| false) {
            match action {
                Action::Run(id, booking) => self.start(id, booking),
                Action::Stop(id, booking) => assert_eq!(booking, self.out[&id]),
                Action::Prepare(id)
                    if self.tasks[id as usize]
                        .inputs
                        .iter()
                        .any(|input| self.ended.get(input) == Some(&false)) =>
                {
                    self.scheduler.reject(id);
                    self.end(id, false);
                }
                Action::Prepare(id) => {
                    let Planned { needs, retries, .. } = self.tasks[id as usize];
                    self.scheduler.submit(id, needs, retries)
                }
                Action::Drop(id) => {
                    assert!(self.tasks[id as usize].cancelled);
                    self.end(id, false);
                }
                Action::GiveUp(id, _) => {
                    let Planned { kills, retries, .. } = self.tasks[id as usize];
                    assert!(
                        self.accidents || kills > retries,
                        "task {id} paid for another's fault"
                    );
                    self.end(id, false);
                }
            }
        }
    }
}

#[test]
fn nothing_is_booked_twice_and_every_task_ends_once() {
    for seed in 0..400 {
        let mut simulation = Simulation::new(seed);
        for step in 0.. {
            assert!(step < 100_000, "seed {seed}: some task never ends");
            match simulation.below(100) {
                _ if step >= 1000 && simulation.ended.len() == simulation.tasks.len() => {
                    break;
                }
                0..30 if step < 1000 => simulation.submit(),
                30..33 if step < 1000 && !simulation.tasks.is_empty() => {
                    let id = simulation.below(simulation.tasks.len());
                    simulation.tasks[id].cancelled = true;
                    simulation.scheduler.cancel(id as TaskId);
                }
                33 if simulation.accidents && simulation.has_world => {
                    let rank = simulation.below(2 * simulation.held.len());
                    simulation.lose((rank < simulation.held.len()).then_some(rank as u32));
                }
                _ => simulation.work(),
            }
            simulation.scheduler.tick();
            simulation.obey();
        }
        assert!(simulation.tasks.iter().all(|task| task.kills <= task.retries + 2), "seed {seed}");
        assert!(
            simulation.scheduler.tasks.is_empty() && simulation.scheduler.dependants.is_empty()
        );
    }
}
