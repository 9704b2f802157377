//! `--seed`.

use std::collections::HashSet;

use wasmpi::{Bytes, Launcher};

use crate::support::*;

fn a_seeded_sweep_is_the_same_on_any_pool() {
    let sweep = |launcher, workers| {
        wasmpi(&[
            "map",
            guest_path(),
            "random",
            "--range",
            "0..2000",
            "--seed",
            "3",
            "--workers",
            workers,
        ])
        .on(launcher)
        .run()
    };
    let first = sweep(Launcher::Embedded, "1");
    assert_eq!(first.ok(), sweep(Launcher::Embedded, "3").ok());
    assert_eq!(first.ok(), sweep(Launcher::Mpiexec, "2").ok());
    assert_eq!(first.results().as_array().unwrap().iter().collect::<HashSet<_>>().len(), 2000);
}

fn only_the_seed_the_task_the_arguments_and_the_rank_matter() {
    let folder = Folder::new();
    let exe = pool(Launcher::Embedded, 2);
    let task = |name, seed| exe.task(guest(), name).seed(seed);
    let by_rank = task("random", 1).ranks(2).submit_gather::<u64>((0,)).wait().unwrap();
    let unseeded = || exe.submit::<u64>(guest(), "random", (0,));
    let others = [
        task("random", 2).submit((0,)),
        task("random", 1).submit((1,)),
        task("random_too", 1).submit((0,)),
        unseeded(),
        unseeded(),
    ];
    let all: HashSet<u64> =
        others.iter().map(|future| future.wait().unwrap()).chain(by_rank.clone()).collect();
    assert_eq!(all.len(), 7);
    let elsewhere =
        exe.task(folder.bundle(guest_path(), &[("a", "")], &[]), "random").seed(1).env("A", "b");
    assert_eq!(elsewhere.submit::<u64>((0,)).wait(), Ok(by_rank[0]));
    let large = task("random_bytes", 1).submit::<Bytes>((70 << 20,)).wait().unwrap();
    assert!(large.chunks(1 << 10).all(|chunk| chunk != [0; 1 << 10]));
}

tests!(
    a_seeded_sweep_is_the_same_on_any_pool,
    only_the_seed_the_task_the_arguments_and_the_rank_matter
);
