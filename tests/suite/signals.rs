//! Signals that end a command, and ones that only suspend it.

use std::process::Child;
use std::time::Duration;

use rustix::process::Signal;
use wasmpi::Launcher;

use crate::support::command::Invocation;
use crate::support::processes::marked;
use crate::support::*;

/// 20 rows, of which the first waits for the file `go` and the others have finished.
fn sweep_behind_a_slow_row(folder: &Folder, wrapper: &[&str]) -> Child {
    let sweep = [
        "map",
        guest_path(),
        "held_back",
        "--range",
        "0..20",
        "--set",
        "slow=0",
        "--set",
        "marks=19",
    ];
    let command =
        Invocation::of("env", wrapper).args(&[program("wasmpi").to_str().unwrap()]).args(&sweep);
    let child = command
        .args(&["--workers", "2", "--dir", &folder.grant(), "--report", &folder.join("report")])
        .embedded()
        .spawn();
    folder.wait_for("reached");
    wait_until("all other rows have finished", || folder.read("report").lines().count() == 20);
    child
}

/// Stops every process of a command for longer than its timeout of 3 s.
fn suspend(folder: &Folder) {
    let processes = marked(folder.path());
    processes.iter().for_each(|pid| signal(*pid, Signal::STOP));
    // The time that passes is what is tested.
    std::thread::sleep(Duration::from_secs(4));
    processes.iter().for_each(|pid| signal(*pid, Signal::CONT));
}

fn suspended_time_does_not_count_against_a_timeout(launcher: Launcher) {
    let folder = Folder::new();
    let run = wasmpi(&[
        "run",
        guest_path(),
        "outlast_go",
        "--timeout",
        "3s",
        "--ranks",
        "2",
        "--workers",
        "2",
        "--heartbeat-timeout",
        "3s",
    ]);
    let child =
        run.args(&["--dir", &folder.grant()]).on(launcher).env("MARK", folder.path()).spawn();
    folder.wait_for("started");
    suspend(&folder);
    folder.write("go", "");
    let ran = Ran::of(child);
    assert_eq!((ran.ok(), ran.stderr.as_str()), ("null", ""));
}

fn every_signal_that_ends_a_job_leaves_the_finished_rows() {
    let signals = [
        (Signal::HUP, "HUP"),
        (Signal::USR1, "USR1"),
        (Signal::USR2, "USR2"),
        (Signal::ALARM, "ALRM"),
        (Signal::XCPU, "XCPU"),
    ];
    for (sent, name) in signals {
        let folder = Folder::new();
        let child = sweep_behind_a_slow_row(&folder, &["--default-signal"]);
        signal(child.id(), sent);
        let ran = Ran::of(child);
        assert_eq!((ran.status, ran.lines().len()), (Some(128 + sent.as_raw()), 19), "{name}");
        assert_has(&ran.stderr, &["19 done", &format!("stopped by SIG{name}")]);
    }
}

fn nohup_is_honoured() {
    let folder = Folder::new();
    let child = sweep_behind_a_slow_row(&folder, &["nohup"]);
    // Had it been taken, the first would be the one that is named.
    [Signal::HUP, Signal::TERM].into_iter().for_each(|sent| signal(child.id(), sent));
    assert_has(&Ran::of(child).stderr, &["stopped by SIGTERM"]);
}

fn run_says_which_signal_stopped_it() {
    let folder = Folder::new();
    let child =
        wasmpi(&["run", guest_path(), "endless", "sleep", "/t/started", "--dir", &folder.grant()])
            .embedded()
            .spawn();
    folder.wait_for("started");
    signal(child.id(), Signal::TERM);
    Ran::of(child).fails(143, &["stopped by SIGTERM"]);
}

fn suspended_time_does_not_count_for_a_plain_command() {
    let folder = Folder::new();
    let sleeper = r#"(module
            (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
            (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
            (memory (export "memory") 1) (data (i32.const 0) "\10\00\00\00\01")
            (func (export "_start")
                (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
                (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
                (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#;
    let module = folder.write("m.wasm", wat::parse_str(sleeper).unwrap());
    let mut child =
        wasmpi(&["exec", &module, "--timeout", "3s"]).env("MARK", folder.path()).spawn();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    suspend(&folder);
    std::io::Write::write_all(child.stdin.as_mut().unwrap(), b"x").unwrap();
    assert_eq!(Ran::of(child).ok(), "x");
}

on_each_launcher!(suspended_time_does_not_count_against_a_timeout);

tests!(
    every_signal_that_ends_a_job_leaves_the_finished_rows,
    nohup_is_honoured,
    run_says_which_signal_stopped_it,
    suspended_time_does_not_count_for_a_plain_command
);
