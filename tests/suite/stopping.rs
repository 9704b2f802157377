//! Timeouts and cancellation.

use std::time::Duration;

use wasmpi::{Error, Launcher};

use crate::support::hand_written::running;
use crate::support::*;

const WAYS_TO_HANG: [&str; 7] = ["spin", "fill", "copy", "sleep", "clock", "print", "pipe"];

/// Endless loops that are stopped in as many different places as can be.
fn hostile_loops() -> Vec<wasmpi::Module> {
    let many = "i64 ".repeat(40);
    let pass_on: String = (0..40).rev().map(|local| format!("(local.get {local})")).collect();
    let size = |bytes: u32| format!("(i32.add (local.get $len) (i32.const {bytes}))");
    let cases = [
        (String::new(), String::new()),
        (String::new(), format!("(memory.fill (i32.const 0) (i32.const 1) {})", size(65536))),
        (String::new(), format!("(memory.copy (i32.const 0) (i32.const 9) {})", size(16384))),
        (String::new(), "(memory.fill (i32.const 0) (i32.const 1) (i32.const 16384))".into()),
        (String::new(), "(drop (memory.grow (local.get $len)))".into()),
        (
            format!(r#"(data $d "{}")"#, "x".repeat(60000)),
            "(memory.init $d (i32.const 0) (i32.const 0) (i32.const 60000))".into(),
        ),
        (
            "(table 100000 funcref)".into(),
            "(table.copy (i32.const 0) (i32.const 1) (i32.const 99999))".into(),
        ),
        (
            "(table 1 funcref) (elem (i32.const 0) $f) (func $f)".into(),
            "(call_indirect (local.get $len))".into(),
        ),
        (
            "(func $f (param i32) (if (local.get 0) (then (call $f (i32.sub (local.get 0) \
             (i32.const 1))))))"
                .into(),
            "(call $f (i32.const 50000))".into(),
        ),
        (
            format!(
                "(func $g (param {many}) (result {many}) {pass_on}) (func $f (param {many}) \
                 {pass_on} (call $g) (call $g) return)"
            ),
            format!("(call $f {})", "(i64.const 1)".repeat(40)),
        ),
        (
            r#"(import "wasmpi_v1" "rank" (func $rank (result i32)))"#.into(),
            "(drop (call $rank))".into(),
        ),
        ("(func $s (loop (br 0))) (start $s)".into(), String::new()),
    ];
    cases.iter().map(|(fields, body)| running(fields, &format!("(loop {body} (br 0))"))).collect()
}

fn a_timeout_and_a_cancel_stop_any_hang(launcher: Launcher) {
    let exe = pool(launcher, 1);
    let folder = Folder::new();
    rustix::fs::mkfifoat(rustix::fs::CWD, folder.join("pipe"), rustix::fs::Mode::RWXU).unwrap();
    let before = exe.info();
    for how in WAYS_TO_HANG {
        let limit = Duration::from_millis(150);
        let timed = folder.task(&exe, "endless").timeout(limit).submit::<()>((how, ""));
        assert!(
            matches!(timed.wait(), Err(Error::Timeout { limit: reported, .. }) if reported == limit),
            "{how}"
        );

        let running = folder.task(&exe, "endless").submit::<()>((how, format!("/t/{how}.started")));
        folder.wait_for(&format!("{how}.started"));
        running.cancel();
        assert_eq!(running.wait(), Err(Error::Cancelled), "{how}");
        assert_works(&exe);
    }
    assert_eq!(exe.info(), before);
}

fn a_queued_task_is_cancelled_without_running(launcher: Launcher) {
    let exe = pool(launcher, 1);
    let folder = Folder::new();
    // Short tasks first, so that the driver queues the next ones on the rank itself.
    assert_eq!(exe.map::<u64>(guest(), "echo_u64", 0..200).wait().count(), 200);
    let blocker = folder.task(&exe, "meet").submit::<u32>(("", "/t/go"));
    let queued = folder.task(&exe, "write_file").submit::<()>(("/t/ran", ""));
    queued.cancel();
    assert_eq!(queued.wait(), Err(Error::Cancelled));
    folder.write("go", "");
    assert_eq!(blocker.wait(), Ok(0));
    exe.shutdown_blocking().unwrap();
    assert_eq!(folder.entries().len(), 1);
}

fn time_in_the_queue_does_not_count(launcher: Launcher) {
    let exe = pool(launcher, 1);
    exe.submit::<u32>(guest(), "sleep", (2.5,));
    let second = exe.task(guest(), "sleep").timeout(Duration::from_secs(2)).submit::<u32>((0.05,));
    assert_eq!(second.wait(), Ok(0));
    assert!(second.report().unwrap().queue_time > Duration::from_secs(2));
}

fn thousands_of_stops_at_random_moments_hit_only_their_own_task(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let loops = hostile_loops();
    let mut random = Rng::with_seed(1);
    let rounds = std::env::var("WASMPI_TEST_STOPS").map_or(2000, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let hung = [(); 2].map(|()| exe.submit::<()>(&loops[random.usize(..loops.len())], "t", ()));
        let next = exe.submit::<u64>(guest(), "echo_u64", (round,));
        std::thread::sleep(Duration::from_micros(random.u64(..1000)));
        hung.iter().for_each(|future| future.cancel());
        assert_eq!(next.wait(), Ok(round));
        hung.iter().for_each(|future| assert_eq!(future.wait(), Err(Error::Cancelled)));
    }
}

fn either_way_of_interrupting_works_when_it_is_demanded() {
    let run = |method, how| {
        let arguments = ["run", guest_path(), "endless", how, "", "--timeout", "0.1s"];
        wasmpi(&arguments).on(Launcher::Embedded).env("WASMPI_INTERRUPT", method).run()
    };
    for method in ["epoch", "signal"] {
        for how in ["spin", "fill", "sleep"] {
            run(method, how).fails(1, &["error[timeout]", "100ms"]);
        }
    }
    run("fuel", "spin").fails(3, &["`signal` or `epoch`"]);
}

on_each_launcher!(
    a_timeout_and_a_cancel_stop_any_hang,
    a_queued_task_is_cancelled_without_running,
    time_in_the_queue_does_not_count,
    thousands_of_stops_at_random_moments_hit_only_their_own_task
);

tests!(either_way_of_interrupting_works_when_it_is_demanded);
