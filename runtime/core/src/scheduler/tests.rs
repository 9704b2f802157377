//! The scheduler's rules, one at a time. The driver's simulation tries them together.

use std::time::Duration;

use super::placement::gpus_of_rank;
use super::refusals::REST_TICKS;
use super::{Action, Layout, Needs, NodeLayout, TaskScheduler};
use crate::task::TaskId;

const SHORT: Duration = Duration::from_micros(10);

/// A scheduler with one world of these nodes, and queued tasks, each given as its ranks and GPUs.
fn scheduler(nodes: &[(u32, u32)], tasks: &[(u32, u32)]) -> TaskScheduler {
    let mut numbers = 0..;
    let node = |&(ranks, gpus): &(u32, u32)| NodeLayout {
        ranks: numbers.by_ref().take(ranks as usize).collect(),
        gpus,
    };
    let layout = Layout { nodes: nodes.iter().map(node).collect(), lacks_mpi: false };
    let mut scheduler = TaskScheduler::default();
    scheduler.set_pool(&layout);
    scheduler.add_world(0, &layout, 1);
    for (id, (ranks, gpus)) in (0..).zip(tasks.iter().copied()) {
        scheduler.submit(id, Needs::new(ranks, gpus), 1);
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
    scheduler.submit(1, Needs::new(1, 0), 0);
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
    scheduler.submit(1, Needs::new(1, 0), 0);
    assert_eq!(started(&mut scheduler), [(1, vec![0])]);
}

#[test]
fn only_many_tasks_that_follow_short_ones_are_sent_in_a_row() {
    let ranks_given = |run_time, count: TaskId| {
        let mut scheduler = scheduler(&[(100, 0)], &[]);
        for id in 0..100 + count {
            scheduler.submit(id, Needs::new(1, 0), 0);
            if id < 100 {
                assert_eq!(started(&mut scheduler), [(id, vec![0])]);
                scheduler.finished(id, run_time);
            }
        }
        started(&mut scheduler).iter().filter(|(_, ranks)| *ranks == [0]).count()
    };
    assert!((50..=51).contains(&ranks_given(SHORT, 90)));
    assert_eq!(ranks_given(SHORT, 30), 1);
    assert_eq!(ranks_given(Duration::from_millis(1), 90), 1);
}

#[test]
fn gpus_are_dealt_in_even_runs() {
    let deal = |gpus: &[u32], ranks| {
        (0..ranks).map(|rank| gpus_of_rank(gpus, rank, ranks).to_vec()).collect::<Vec<_>>()
    };
    assert_eq!(deal(&[1, 2, 3, 4, 5], 3), [vec![1, 2], vec![3, 4], vec![5]]);
    assert_eq!(deal(&[7, 8], 4), [[7], [7], [8], [8]]);
}
