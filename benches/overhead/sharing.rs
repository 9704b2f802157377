//! What a large value costs the driver for each row, and a large snapshot a node.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use wasmpi::{Executor, Module};

use crate::setup::{Child, Setup, median};

const RANKS: u32 = 8;

/// The CPU time so far of all of a process's threads.
fn cpu_seconds(pid: u32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let stats = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")));
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

/// The command's CPU time for each of `rows` rows in the middle of a sweep.
fn seconds_a_row(setup: &Setup, rows: usize, flags: &[&str]) -> f64 {
    let mut map = Command::new(&setup.command)
        .args(["map", &setup.module_path, "with_table", "--workers=2", "--oversubscribe"])
        .args([format!("--launcher={}", setup.launcher), "--range=0..100000000".into()])
        .args(flags)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(map.stdout.take().unwrap()).lines().map(Result::unwrap);
    let [before, after] = [(); 2].map(|()| {
        assert_eq!(lines.by_ref().take(rows).filter(|line| line.contains("result")).count(), rows);
        cpu_seconds(map.id())
    });
    drop(lines);
    map.wait().unwrap();
    (after - before) / rows as f64
}

pub fn value_in_a_sweep(setup: &Setup) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("table.json");
    let table: Vec<_> = (0..setup.size(526_000, 5000)).map(|i| f64::from(i).sqrt()).collect();
    let json = serde_json::to_string(&table).unwrap();
    std::fs::write(&path, &json).unwrap();
    let large = format!("--set=table=@{}", path.display());
    println!("the command's µs a row, with {:.1} MB of JSON in --set", json.len() as f64 / 1e6);
    println!("{:<24}{:>12}{:>12}{:>8}", "", "one number", "the list", "ratio");
    let rows = setup.size(200, 2);
    for (title, milliseconds, option) in [
        ("tasks of 20 ms", 20, None),
        ("the same with --seed", 20, Some("--seed")),
        ("the same with --cache", 20, Some("--cache")),
        ("no-ops", 0, None),
    ] {
        let measure = |table: &str, rows| {
            let cache = tempfile::tempdir().unwrap();
            let value = if option == Some("--seed") { "1" } else { cache.path().to_str().unwrap() };
            let duration = format!("--set=milliseconds={milliseconds}");
            let option = option.map(|flag| format!("{flag}={value}"));
            let flags: Vec<_> = [table, &duration].into_iter().chain(option.as_deref()).collect();
            seconds_a_row(setup, rows, &flags) * 1e6
        };
        let quick_rows = if milliseconds == 0 { setup.size(100_000, 2) } else { rows };
        let turn = |_| [measure("--set=table=[1]", quick_rows), measure(&large, rows)];
        let turns: Vec<_> = (0..setup.size(3, 1)).map(turn).collect();
        let [small, large] = [0, 1].map(|side| median(turns.iter().map(|turn| turn[side])));
        println!("{title:<24}{small:>12.1}{large:>12.1}{:>8.2}", large / small);
    }
}

/// A module whose `#[init]` fills so much memory, and whose task reads every page of it.
fn module_with_snapshot(mebibytes: u32) -> Vec<u8> {
    let bytes = mebibytes << 20;
    let text = format!(
        r#"(module
            (import "wasmpi_v1" "set_result" (func $set_result (param i32 i32)))
            (memory (export "memory") 1)
            (func (export "wasmpi_v1_init")
                (drop (memory.grow (i32.const {})))
                (memory.fill (i32.const 0) (i32.const 7) (i32.const {bytes})))
            (func (export "wasmpi_v1_call_t") (param i32) (local $at i32)
                (loop $pages
                    (if (i32.gt_u (i32.load8_u (local.get $at)) (i32.const 7)) (then unreachable))
                    (local.set $at (i32.add (local.get $at) (i32.const 4096)))
                    (br_if $pages (i32.lt_u (local.get $at) (i32.const {bytes}))))
                (call $set_result (i32.const 0) (i32.const 0)))
            (@custom "wasmpi_v1_signature" "\01t\00\00\00\01\00"))"#,
        bytes >> 16
    );
    wat::parse_str(text).unwrap()
}

fn proportional_mebibytes(pid: u32) -> f64 {
    let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    let line = rollup.lines().find(|line| line.starts_with("Pss:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// The machine's files in memory, which count whether or not any process has mapped them.
fn shared_mebibytes() -> f64 {
    let info = std::fs::read_to_string("/proc/meminfo").unwrap();
    let line = info.lines().find(|line| line.starts_with("Shmem:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// Measures the mebibytes of the driver and its ranks with shared pages counted once, and those of
/// the files in memory that they have made.
pub fn memory_with_snapshot(setup: &Setup, mebibytes: u32) -> [f64; 2] {
    let shared_before = shared_mebibytes();
    let ranks = setup.size(RANKS, 2);
    let exe = Executor::builder().launcher(setup.launcher).max_workers(ranks).oversubscribe(true);
    let exe = exe.start_blocking().unwrap();
    let module = Module::from_bytes(module_with_snapshot(mebibytes)).unwrap();
    exe.task(&module, "t").ranks(ranks).submit::<()>(()).wait().unwrap();
    let info = exe.info();
    let pids = info.ranks.iter().map(|rank| rank.pid).chain([std::process::id()]);
    let pids = std::collections::BTreeSet::from_iter(pids);
    [pids.into_iter().map(proportional_mebibytes).sum(), shared_mebibytes() - shared_before]
}

pub fn snapshot(setup: &Setup) {
    let size = setup.size(200, 1);
    let [without, with] = [0, size].map(|mebibytes| {
        setup.child(&Child::Snapshot { mebibytes }, &[("WASMPI_CODE_CACHE", "off")])
    });
    println!(
        "a snapshot of {size} MiB adds {:.0} MiB to the {:.0} MiB of a pool, and {:.0} MiB to the files in memory",
        with[0] - without[0],
        without[0],
        with[1] - without[1],
    );
}
