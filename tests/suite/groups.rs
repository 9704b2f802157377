//! Collectives among some of a Rust task's ranks, and receives that do not wait.

use std::time::Duration;

use wasmpi::Launcher;

use crate::support::*;

fn every_collective_works_in_a_group(launcher: Launcher) {
    let exe = pool(launcher, 5);
    for len in [0, 3, 50_000] {
        let halves = exe.task(guest(), "in_halves").ranks(5).submit_gather::<Vec<u32>>((len,));
        assert_eq!(halves.wait().unwrap()[..2], [vec![4, 2, 0], vec![3, 1]]);
    }
    assert_eq!(exe.task(guest(), "in_many_groups").ranks(5).submit(()).wait(), Ok(5u32));
    let polled = exe.task(guest(), "polled").ranks(2).submit(()).wait();
    assert_eq!(polled, Ok(Some((1u32, 4u32, "late".to_owned()))));
}

fn mistakes_with_groups_are_errors_and_cost_no_rank(launcher: Launcher) {
    let exe = pool(launcher, 3);
    let pids = || exe.info().ranks.iter().map(|rank| rank.pid).collect::<Vec<_>>();
    let before = pids();
    let task = exe.task(guest(), "group_fault").ranks(3);
    for (how, parts) in [
        ("cycle", &["deadlock", "among ranks 0, 2", "among ranks 1, 2"][..]),
        ("order", &["an all-reduce", "of another group"]),
        ("whole", &["a barrier", "of another group"]),
        ("mismatch", &["rank 1 is in a barrier among ranks 1, 2", "rank 2 is in a broadcast"]),
        ("absent", &["rank 1 waits in a barrier among ranks 1, 2, but rank 2 has finished"]),
        ("root", &["its group has ranks 0 to 1"]),
    ] {
        assert_fails(task.submit::<()>((how,)).wait(), "comm", parts);
    }
    // Stopped at many moments, in and between both kinds of agreement.
    for micros in (1000..20_000).step_by(250) {
        let stopped = task.clone().timeout(Duration::from_micros(micros));
        assert_fails(stopped.submit::<()>(("endless",)).wait(), "timeout", &[]);
    }
    assert_eq!(pids(), before);
}

on_each_launcher!(
    every_collective_works_in_a_group,
    mistakes_with_groups_are_errors_and_cost_no_rank
);
