//! Views into a slow task: a timeout's backtrace, a sweep's log, profiles, and the map for `perf`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use rustix::process::Signal;
use wasmpi::{Error, Launcher};

use crate::support::processes::worker_among;
use crate::support::*;

const WAYS_OF_STOPPING: [&str; 2] = ["signal", "epoch"];

fn a_timeout_has_the_backtrace_of_the_rank_that_was_busy(launcher: Launcher) {
    let exe = pool(launcher, 2);
    // A stop often finds so short a function at its first or its last instruction.
    for ranks in [1, 2].repeat(10) {
        let task = exe.task(guest(), "last_rank_loops").ranks(ranks);
        let error = task.timeout(Duration::from_millis(100)).submit::<()>(()).wait().unwrap_err();
        let Error::Timeout { backtrace, .. } = &error else { panic!("{error}") };
        let frames = backtrace.iter().filter(|frame| !frame.contains("slow::tiny"));
        assert_has(frames.map(String::as_str).next().unwrap_or_default(), &["slow::calls_tiny"]);
        assert_has(&error.to_string(), &["time limit of 100ms\n    in test_guest::slow::"]);
    }
}

fn a_timeout_says_where_it_was_however_the_guest_is_stopped() {
    for way in WAYS_OF_STOPPING {
        let run = |words: &[&str]| {
            let run = wasmpi(&["run", guest_path(), "--timeout=200ms", "--workers=1"]).args(words);
            run.embedded().env("WASMPI_INTERRUPT", way).run()
        };
        run(&["inlined_loop"]).fails(1, &["error[timeout]", "inlined_loop"]);
        run(&["endless", "sleep", ""]).fails(1, &["error[timeout]", "endless"]);
        run(&["endless", "fill", ""]).fails(1, &["error[timeout]", "endless"]);
    }
    let command = build("tests/command");
    wasmpi(&["exec", &command, "--timeout=200ms", "--", "spin"])
        .run()
        .fails(1, &["timeout", "::main"]);
}

fn a_sweep_logs_its_progress_and_its_longest_row(launcher: Launcher) {
    let folder = Folder::new();
    let rows = folder.write("in.csv", "seconds\n0\nx\n3600\n0\n");
    let mut sweep = wasmpi(&["map", guest_path(), "sleep", &rows, "--workers=2"])
        .on(launcher)
        .env("WASMPI_PROGRESS_EVERY", "100ms")
        .spawn();
    let mut lines = BufReader::new(sweep.stderr.take().unwrap()).lines().map(Result::unwrap);
    let line = lines.find(|line| line.contains("3 of 4") && line.contains("for 0:00:01")).unwrap();
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    assert_has(
        &line,
        &[
            "progress: 3 of 4 rows, 1 failed, ",
            " a second, 0:00:0",
            " left; index 2 has run longest",
            &host,
        ],
    );
    signal(sweep.id(), Signal::TERM);
    assert_eq!(sweep.wait().unwrap().code(), Some(143));
    for wrong in ["0", "often"] {
        map("sleep", &[&rows])
            .env("WASMPI_PROGRESS_EVERY", wrong)
            .run()
            .fails(2, &["WASMPI_PROGRESS_EVERY"]);
    }
}

fn stacks(folded: &str) -> BTreeMap<&str, u64> {
    folded
        .lines()
        .map(|line| line.rsplit_once(' ').unwrap())
        .map(|(stack, count)| (stack, count.parse().unwrap()))
        .collect()
}

fn a_profile_has_each_ranks_functions_in_their_proportions(launcher: Launcher) {
    let folder = Folder::new();
    for way in WAYS_OF_STOPPING {
        let run = wasmpi(&[
            "run",
            guest_path(),
            "two_parts",
            "1.5",
            "--ranks=2",
            "--workers=2",
            "--profile=out.txt",
        ]);
        assert_eq!(
            run.on(launcher).in_folder(folder.path()).env("WASMPI_INTERRUPT", way).run().ok(),
            "null"
        );
        let folded = folder.read("out.txt");
        let stacks = stacks(&folded);
        let samples = |parts: &[&str]| -> u64 {
            stacks
                .iter()
                .filter(|(stack, _)| parts.iter().all(|part| stack.contains(part)))
                .map(|(_, count)| count)
                .sum()
        };
        let [larger, smaller] = ["larger_part", "smaller_part"]
            .map(|part| samples(&[&format!("{part};test_guest::slow::steps")]));
        assert!(larger > smaller && smaller > 0, "{folded}");
        for rank in ["rank 0;", "rank 1;"] {
            assert!(samples(&[rank, "two_parts", "slow::nap", "[host call]"]) > 0, "{folded}");
        }
    }
}

fn a_profile_is_written_after_a_timeout_and_refused_where_there_could_be_none() {
    let folder = Folder::new();
    let run = |words: &[&str]| {
        wasmpi(&["run", guest_path(), "--workers=1"])
            .args(words)
            .embedded()
            .in_folder(folder.path())
            .run()
    };
    run(&["last_rank_loops", "--timeout=500ms", "--profile=out.svg"]).fails(1, &["timeout"]);
    assert_has(&folder.read("out.svg"), &["<svg", "<title>test_guest::slow::calls_tiny ("]);
    run(&["endless", "copy", "", "--timeout=500ms", "--profile=out"]).fails(1, &["timeout"]);
    let folded = folder.read("out");
    let (hottest, _) = stacks(&folded).into_iter().max_by_key(|(_, count)| *count).unwrap();
    assert_has(hottest, &["endless"]);
    run(&["noop", "--profile=out.png"]).fails(2, &["name an .svg file"]);
    run(&["noop", "--profile=out", "--cache=kept"]).fails(2, &["cannot be used with"]);
    run(&["noop", "--profile=out/x"]).fails(2, &["cannot write out/x"]);
    run(&["noop", "--profile", guest_path()]).fails(2, &["same file"]);
}

fn ranks_write_a_map_for_perf_of_code_that_is_in_no_file(launcher: Launcher) {
    let folder = Folder::new();
    let run = wasmpi(&[
        "run",
        guest_path(),
        "endless",
        "spin",
        "/t/started",
        "--workers=1",
        "--dir",
        &folder.grant(),
    ]);
    let run = run.on(launcher).env("WASMPI_PERF_MAP", "on").env("MARK", folder.path()).spawn();
    folder.wait_for("started");
    let rank = if launcher == Launcher::Embedded { run.id() } else { worker_among(folder.path()) };
    let path = format!("/tmp/perf-{rank}.map");
    let [map, mappings] =
        [&path, &format!("/proc/{rank}/maps")].map(|path| std::fs::read_to_string(path).unwrap());
    signal(run.id(), Signal::TERM);
    Ran::of(run);
    std::fs::remove_file(path).unwrap();
    let number = |digits: &str| u64::from_str_radix(digits, 16).unwrap();
    let line = map.lines().rfind(|line| line.ends_with(" test_guest::slow::steps")).unwrap();
    let start = number(line.split(' ').next().unwrap());
    let holds_it = |mapping: &&str| number(mapping.split(['-', ' ']).nth(1).unwrap()) > start;
    assert_has(mappings.lines().find(holds_it).unwrap(), &[" r-xp 00000000 00:00 0"]);
}

tests!(
    a_timeout_says_where_it_was_however_the_guest_is_stopped,
    a_profile_is_written_after_a_timeout_and_refused_where_there_could_be_none
);
on_each_launcher!(
    a_timeout_has_the_backtrace_of_the_rank_that_was_busy,
    a_sweep_logs_its_progress_and_its_longest_row,
    a_profile_has_each_ranks_functions_in_their_proportions,
    ranks_write_a_map_for_perf_of_code_that_is_in_no_file
);
