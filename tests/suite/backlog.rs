//! Sweeps whose results grow large after small ones have let thousands of calls out.

use std::io::{BufRead, BufReader};

use wasmpi::{Bytes, Launcher};

use crate::support::processes::status_field;
use crate::support::*;

const SMALL: u32 = 20_000;
const LARGE: u32 = 3000;

fn len_of(index: u32) -> usize {
    if index < SMALL { 1 } else { 1 << 20 }
}

/// Waits until the sweep has run all that it may. Tasks start in order, so one for the whole pool
/// ends after those.
fn wait_until_idle(exe: &wasmpi::Executor) {
    assert_eq!(exe.task(guest(), "noop").ranks(2).submit::<()>(()).wait(), Ok(()));
}

fn the_library_runs_only_so_far_ahead_of_its_reader_and_holds_up_no_other_call() {
    let exe = pool(Launcher::Embedded, 2);
    let cache = Folder::new();
    let task = exe.task(guest(), "sized").cache(cache.path());
    let mut results =
        task.map::<Bytes>((0..SMALL + LARGE).map(|index| (len_of(index), index))).wait();
    assert!(results.by_ref().take(SMALL as usize - 1).all(|result| result.is_ok()));
    wait_until_idle(&exe);
    let stored: u64 = cache.entries().iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(stored < 600 << 20, "{} MiB of results wait", stored >> 20);
    for (index, result) in (SMALL - 1..SMALL + 700).zip(results) {
        assert_eq!(result.map(|bytes| (bytes.len(), bytes[0])), Ok((len_of(index), index as u8)));
    }
}

fn shutdown_runs_the_calls_of_a_map_that_nobody_reads() {
    let exe = pool(Launcher::Embedded, 2);
    let mut results = exe
        .map::<Bytes>(guest(), "sized", (0..SMALL + 600).map(|index| (len_of(index), index)))
        .wait();
    assert_eq!(results.by_ref().take(SMALL as usize - 1).count(), SMALL as usize - 1);
    exe.shutdown_blocking().unwrap();
    assert_eq!(results.filter(Result::is_ok).count(), 601);
}

fn the_command_stays_small_whether_results_are_computed_or_cached() {
    let cache = Folder::new();
    // Rows that differ only in an ignored column share one stored result.
    let rows: String =
        (0..SMALL + LARGE).map(|index| format!("{},0,{index}\n", len_of(index))).collect();
    let input = cache.write("in.csv", format!("len,_index,note\n{rows}"));
    for flags in [&[][..], &["--cache", cache.path()]] {
        wasmpi(&["run", guest_path(), "text_of", &len_of(SMALL).to_string(), "0"])
            .args(flags)
            .embedded()
            .run()
            .ok();
        let mut sweep = map("text_of", &[&input, "--workers", "2"]).args(flags).spawn();
        let lines = BufReader::new(sweep.stdout.take().unwrap()).split(b'\n');
        // Writing a row takes many times as long as making it, so the rest could pile up meanwhile.
        let mut lines = lines.skip(SMALL as usize + 150);
        assert!(lines.next().unwrap().unwrap().len() > len_of(SMALL));
        let peak: u64 =
            status_field(sweep.id(), "VmHWM").unwrap().trim_end_matches(" kB").parse().unwrap();
        sweep.kill().and_then(|()| sweep.wait()).unwrap();
        assert!(peak < 900 << 10, "{flags:?}: {} MiB", peak >> 10);
    }
}

tests!(
    the_library_runs_only_so_far_ahead_of_its_reader_and_holds_up_no_other_call,
    shutdown_runs_the_calls_of_a_map_that_nobody_reads,
    the_command_stays_small_whether_results_are_computed_or_cached
);
