//! Two workers, called through the library.

use std::time::Duration;

use criterion::{Criterion, Throughput};
use serde::de::DeserializeOwned;
use wasmpi::{Bytes, Task, TaskFuture};

use crate::setup::{Child, NO_SCAN, Setup, median, seconds};

/// A call's run time as its worker measured it: the whole life of the instance, without the journey
/// to it.
pub fn run_time<T: DeserializeOwned>(future: &TaskFuture<T>) -> Duration {
    future.wait().unwrap();
    future.report().unwrap().run_time
}

/// Submits `count` no-ops one by one, and then waits for each.
pub fn submit_all(noop: &Task, count: u64) -> Vec<TaskFuture<()>> {
    let futures: Vec<_> = (0..count).map(|index| noop.submit((index,))).collect();
    futures.iter().for_each(|future| future.wait().unwrap());
    futures
}

pub fn basics(setup: &Setup) {
    let (exe, module) = setup.pool(2);
    let batch = setup.size(20_000, 100);
    let noop = exe.task(&module, "noop");
    let criterion = Criterion::default().warm_up_time(Duration::from_secs(1));
    let mut criterion = criterion.measurement_time(Duration::from_secs(4)).configure_from_args();
    let mut group = criterion.benchmark_group("pool");
    group.bench_function("sandbox start", |bencher| {
        bencher.iter_custom(|calls| submit_all(&noop, calls).iter().map(run_time).sum());
    });
    group.bench_function("round trip", |bencher| {
        bencher.iter(|| noop.submit::<()>((0,)).wait().unwrap())
    });

    group.sample_size(10).throughput(Throughput::Elements(batch));
    group.bench_function("submit", |bencher| bencher.iter(|| drop(submit_all(&noop, batch))));
    group.bench_function("map", |bencher| {
        bencher.iter(|| noop.map::<()>(0..batch).wait().for_each(Result::unwrap))
    });
    let pair = noop.clone().ranks(2);
    group.bench_function("2 ranks", |bencher| bencher.iter(|| drop(submit_all(&pair, batch))));
    let bytes = Bytes(vec![1; 64 << 20]);
    group.throughput(Throughput::Bytes(bytes.len() as u64)).bench_function(
        "64 MiB there and back",
        |bencher| {
            bencher.iter(|| exe.submit::<Bytes>(&module, "echo", (&bytes,)).wait().unwrap());
        },
    );
}

/// The median seconds to start a sandbox, and no-ops a second.
pub fn start_and_rate(setup: &Setup) -> [f64; 2] {
    let (exe, module) = setup.pool(2);
    let count = setup.size(200_000, 100);
    let mut futures = Vec::new();
    let time = seconds(|| futures = submit_all(&exe.task(&module, "noop"), count));
    [median(futures.iter().map(|future| run_time(future).as_secs_f64())), count as f64 / time]
}

pub fn without_pagemap_scan(setup: &Setup) {
    println!(
        "{:<16}{:>18}{:>14}{:>16}",
        "pagemap scan", "sandbox start µs", "submit /s", "wasmpi map /s"
    );
    for (name, env) in [("if available", &[][..]), ("off", &[NO_SCAN])] {
        let [start, rate] = setup.child(&Child::Noops, env);
        let map = setup.map_rate(env);
        println!("{name:<16}{:>18.1}{rate:>14.0}{map:>16.0}", start * 1e6);
    }
}

/// Measures the time from `cancel()` until the rank has said that it is free.
pub fn cancellation(setup: &Setup) {
    let (exe, module) = setup.pool(2);
    println!("{:<16}{:>10}{:>10}", "cancel in", "median ms", "worst ms");
    for (how, ranks) in [("loop", 1), ("fill", 1), ("sleep", 1), ("barrier", 2)] {
        let once = |_| {
            let task = exe.task(&module, "endless").ranks(ranks).submit::<()>((how,));
            std::thread::sleep(Duration::from_millis(50));
            1e3 * seconds(|| {
                task.cancel();
                assert_eq!(task.wait(), Err(wasmpi::Error::Cancelled));
            })
        };
        let times: Vec<f64> = (0..setup.size(21, 1)).map(once).collect();
        let worst = times.iter().copied().fold(0.0, f64::max);
        println!("{how:<16}{:>10.2}{worst:>10.2}", median(times));
    }
}

/// Compares many short tasks with the same steps as one long task on each worker.
pub fn efficiency(setup: &Setup) {
    let (exe, module) = setup.pool(2);
    let busy = exe.task(&module, "busy");
    let time = |steps: &[u64]| {
        seconds(|| busy.map::<u64>(steps).wait().for_each(|result| _ = result.unwrap()))
    };
    let trial = setup.size(100_000_000, 1_000_000);
    let millisecond = (trial as f64 / time(&[trial; 2]) / 1e3) as u64;
    let (tasks, long) = setup.size((3000, 1000), (30, 10));
    let alike = vec![millisecond; tasks];
    let mixed =
        [&alike[..long / 2], &[long as u64 * millisecond], &alike[..tasks - long - long / 2]]
            .concat();
    let rounds: Vec<_> = (0..setup.size(7, 1))
        .map(|_| {
            let before = time(&alike);
            let ideal = time(&[tasks as u64 / 2 * millisecond; 2]);
            let after = time(&mixed);
            [ideal / before, ideal / after]
        })
        .collect();
    for (column, name) in ["1 ms tasks", "one 1 s task among them"].into_iter().enumerate() {
        println!("{name:<26}{:>6.1} %", 100.0 * median(rounds.iter().map(|round| round[column])));
    }
}
