//! wasmpi and its peers on the same work, in turns. `benches/against-peers` installs them.

use std::collections::BTreeMap;
use std::process::Command;

use wasmpi::Bytes;

use crate::pool::submit_all;
use crate::setup::{Child, MPI_SETTINGS, NO_SCAN, Setup, median, seconds, stdout};

/// The peers, each with the number of no-ops that is about a second's work for it.
const PEERS: [(&str, u32); 5] = [
    ("ProcessPoolExecutor", 8000),
    ("mpi4py.futures", 8000),
    ("executorlib", 6000),
    ("Dask", 1500),
    (PAIRS, 3000),
];
const FROM_PYTHON: &str = "wasmpi from Python";
const PAIRS: &str = "executorlib, 2 ranks";

/// The measurements, by executor and by what was measured. Each round adds a value.
type Figures = BTreeMap<(&'static str, String), Vec<f64>>;

fn ours(setup: &Setup, bytes: usize) -> [(&'static str, f64); 7] {
    let (exe, module) = setup.pool(2);
    let rate = |ranks, count| {
        count as f64 / seconds(|| drop(submit_all(&exe.task(&module, "noop").ranks(ranks), count)))
    };
    let single = rate(1, setup.size(200_000, 100));
    let pairs = rate(2, setup.size(50_000, 100));
    let trips = (0..setup.size(5000, 1))
        .map(|_| seconds(|| exe.submit::<()>(&module, "noop", (0,)).wait().unwrap()));
    let block = Bytes(vec![1; bytes]);
    let echo = |_| {
        seconds(|| {
            assert_eq!(exe.submit::<Bytes>(&module, "echo", (&block,)).wait().unwrap().len(), bytes)
        })
    };
    let round_trip = median(trips);
    let echo = median((0..5).map(echo));
    drop(exe);
    [
        ("rate", single),
        ("map", setup.map_rate(&[])),
        ("rate without scan", setup.child(&Child::Noops, &[NO_SCAN])[1]),
        ("map without scan", setup.map_rate(&[NO_SCAN])),
        ("pairs", pairs),
        ("round_trip", round_trip),
        ("echo", echo),
    ]
}

fn theirs(python: &str, peer: &str, tasks: u32, bytes: usize) -> BTreeMap<String, f64> {
    let launcher = if peer == "mpi4py.futures" {
        &["mpiexec", "-n", "3", python, "-m", peer][..]
    } else {
        &[python]
    };
    let mut command = Command::new(launcher[0]);
    command.args(&launcher[1..]).args([
        "benches/peers.py",
        peer,
        &tasks.to_string(),
        &bytes.to_string(),
    ]);
    // executorlib starts its workers with the `python` that it finds.
    let folder = std::path::Path::new(python).parent().unwrap().display();
    command.envs(MPI_SETTINGS).env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    serde_json::from_str(stdout(&mut command).lines().last().unwrap()).unwrap()
}

fn from_python(setup: &Setup, python: &str, bytes: usize) -> BTreeMap<String, f64> {
    let mut command = Command::new(python);
    command.args(["benches/from_python.py", &setup.module_path, &bytes.to_string()]);
    command.env("WASMPI_WORKER", setup.command.with_file_name("wasmpi-worker"));
    serde_json::from_str(&stdout(&mut command)).unwrap()
}

pub fn compare(setup: &Setup) {
    let python = std::env::var("WASMPI_PEERS");
    if python.is_err() {
        println!("only Python's own pool is here: benches/against-peers installs the others");
    }
    let is_installed = python.is_ok();
    let peers = &PEERS[..if is_installed { PEERS.len() } else { 1 }];
    let python = python.unwrap_or("/usr/bin/python3".into());
    let bytes = setup.size(64 << 20, 1000);
    let mut figures = Figures::new();
    for _ in 0..setup.size(5, 1) {
        for (what, value) in ours(setup, bytes) {
            figures.entry(("wasmpi", what.into())).or_default().push(value);
        }
        if is_installed {
            for (what, value) in from_python(setup, &python, bytes) {
                figures.entry((FROM_PYTHON, what)).or_default().push(value);
            }
        }
        for (peer, tasks) in peers {
            for (what, value) in theirs(&python, peer, setup.size(*tasks, 10), bytes) {
                figures.entry((peer, what)).or_default().push(value);
            }
        }
    }
    let get = |who, what: &str| median(figures[&(who, what.into())].iter().copied());
    println!("{:<22}{:>12}{:>16}{:>12}", "", "no-ops /s", "round trip µs", "64 MiB ms");
    for who in ["wasmpi"].into_iter().chain(peers.iter().map(|(peer, _)| *peer)) {
        println!(
            "{who:<22}{:>12.0}{:>16.1}{:>12.1}",
            get(who, "rate"),
            get(who, "round_trip") * 1e6,
            get(who, "echo") * 1e3
        );
    }
    let everyone = || {
        ["wasmpi"]
            .into_iter()
            .chain(peers.iter().map(|(peer, _)| *peer))
            .filter(|who| *who != PAIRS)
    };
    let panels = [
        ("No-op tasks a second (more is better)", "rate", 1.0),
        ("Round trip, µs", "round_trip", 1e6),
        ("64 MiB there and back, ms", "echo", 1e3),
    ];
    let panels = panels.map(|(title, what, scale)| {
        (title, everyone().map(|who| (who, get(who, what) * scale)).collect())
    });
    let chart = concat!(env!("CARGO_TARGET_TMPDIR"), "/peers.svg");
    std::fs::write(chart, crate::chart::bars(&panels)).unwrap();
    println!("as a chart: {chart}");

    let singles = |what| {
        peers.iter().filter(|(peer, _)| *peer != PAIRS).map(move |(peer, _)| get(peer, what))
    };
    println!("\n{:<34}{:>12}{:>22}", "wasmpi", "", "times the best peer");
    let best = singles("rate").fold(0.0, f64::max);
    let pairs = peers
        .iter()
        .find(|(peer, _)| *peer == PAIRS)
        .map(|_| ("2-rank no-ops", "pairs", get(PAIRS, "rate")));
    let rates = [
        ("submit", "rate", best),
        ("wasmpi map", "map", best),
        ("submit, no pagemap scan", "rate without scan", best),
        ("wasmpi map, no pagemap scan", "map without scan", best),
    ];
    for (name, what, best) in rates.into_iter().chain(pairs) {
        println!("{name:<34}{:>10.0}/s{:>22.1}", get("wasmpi", what), get("wasmpi", what) / best);
    }
    for (name, what) in [("round trip", "round_trip"), ("64 MiB there and back", "echo")] {
        println!(
            "{name:<46}{:>22.1}",
            singles(what).fold(f64::INFINITY, f64::min) / get("wasmpi", what)
        );
    }
    if is_installed {
        println!("\n{FROM_PYTHON:<34}{:>12}{:>12}{:>10}", "", "best peer", "times");
        for (name, what) in [("submit, no-ops a second", "rate"), ("map, no-ops a second", "map")] {
            let ours = get(FROM_PYTHON, what);
            println!("{name:<34}{ours:>12.0}{best:>12.0}{:>10.1}", ours / best);
        }
        for (name, what, scale) in
            [("round trip, µs", "round_trip", 1e6), ("64 MiB numpy array, ms", "array", 1e3)]
        {
            let ours = get(FROM_PYTHON, what) * scale;
            let best = singles(what).fold(f64::INFINITY, f64::min) * scale;
            println!("{name:<34}{ours:>12.1}{best:>12.1}{:>10.1}", best / ours);
        }
        println!("a pending future takes {:.0} bytes", get(FROM_PYTHON, "future"));
    }
}
