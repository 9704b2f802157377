//! Checkpoints on one machine: what they survive, whose they are, and what is done with a bad one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::Duration;

use rustix::process::Signal;
use wasmpi::Launcher::{self, Embedded, Mpiexec};
use wasmpi::{Executor, Task};

use crate::support::command::Invocation;
use crate::support::course::uninterrupted_walk;
use crate::support::*;

fn walk<'a>(exe: &'a Executor, course: &Course) -> Task<'a> {
    course.0.task(exe, "walk").seed(1).checkpoint_every(Duration::ZERO)
}

/// A walk of nine steps on two ranks, whose cache is in its course.
fn walk_command(course: &Course) -> Invocation {
    let flags = ["--ranks=2", "--workers=2", "--seed=1", "--dir", &course.0.grant()];
    wasmpi(&["run", guest_path(), "walk", "9", "--cache", &course.0.join("cache")])
        .args(&flags)
        .embedded()
}

fn start_walk(course: &Course, until: &str, times: usize) -> Child {
    let driver = walk_command(course).args(&["--checkpoint-every=0"]).spawn();
    course.wait_for(until, times);
    driver
}

fn stop(driver: Child, how: Signal) -> Ran {
    signal(driver.id(), how);
    Ran::of(driver)
}

fn stored(cache: &str) -> Vec<PathBuf> {
    let entries = |folder: &Path| {
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path())
    };
    entries(&Path::new(cache).join("checkpoints")).flat_map(|key| entries(&key)).collect()
}

fn a_task_goes_on_after_a_lost_worker_with_the_same_random_numbers() {
    for ranks in [1, 2] {
        let exe = pool(Mpiexec, ranks);
        let course = Course::up_to(5);
        let call = walk(&exe, &course).ranks(ranks).submit::<u64>((9,));
        course.wait_for("saved 5", 1);
        signal(exe.info().ranks[ranks as usize - 1].pid, Signal::KILL);
        course.wait_for("from 5", 1);
        course.open();
        assert_eq!(call.wait(), Ok(uninterrupted_walk(9, ranks)));
        assert_eq!((course.starts(), call.report().unwrap().attempts), (vec![0, 5], 2));
    }
}

fn with_a_cache_it_goes_on_after_a_lost_driver_and_then_its_checkpoint_goes() {
    let course = Course::up_to(5);
    stop(start_walk(&course, "saved 5", 1), Signal::KILL);
    course.open();
    assert_eq!(walk_command(&course).run().json(), uninterrupted_walk(9, 2));
    assert_eq!((course.starts(), stored(&course.0.join("cache"))), (vec![0, 5], vec![]));
}

fn a_warning_signal_makes_a_checkpoint_due() {
    let course = Course::up_to(5);
    let driver = walk_command(&course).spawn();
    course.wait_for("held 5", 1);
    stop(driver, Signal::USR1).fails(138, &["SIGUSR1"]);
    course.open();
    assert_eq!(walk_command(&course).run().json(), uninterrupted_walk(9, 2));
    assert_eq!(course.starts(), [0, 5]);
}

fn only_an_abandoned_checkpoint_is_adopted(launcher: Launcher) {
    let exe = pool(launcher, 2);
    for has_cache in [false, true] {
        let course = Course::up_to(5);
        let task = walk(&exe, &course);
        let task = if has_cache { task.cache(course.0.join("cache")) } else { task };
        let first = task.submit::<u64>((9,));
        course.wait_for("saved 5", 1);
        let twin = task.submit::<u64>((9,));
        course.wait_for("saved 5", 2);
        first.cancel();
        assert_fails(first.wait(), "cancelled", &[]);
        let unequal = task.submit::<u64>((3,));
        unequal.wait().unwrap();
        let heir = task.submit::<u64>((9,));
        // Without a cache, nobody has said that the files of its folder stay as they are.
        let start = if has_cache { 5 } else { 0 };
        course.wait_for("held 5", 3);
        course.open();
        assert_eq!([twin.wait(), heir.wait()], [(); 2].map(|()| Ok(uninterrupted_walk(9, 1))));
        assert_eq!(course.starts(), [0, 0, 0, start]);
    }
}

fn a_live_drivers_checkpoint_is_neither_adopted_nor_pruned() {
    let course = Course::up_to(5);
    let cache = course.0.join("cache");
    let first = start_walk(&course, "saved 5", 1);
    let second = start_walk(&course, "saved 5", 2);
    assert_eq!(course.starts(), [0, 0]);
    stop(second, Signal::TERM);
    let finished =
        || stored(&cache).iter().filter(|file| file.extension().unwrap() != "draft").count();
    wasmpi(&["cache", "prune", &cache, "--task", "other"]).run().ok();
    assert_eq!(finished(), 2);
    wasmpi(&["cache", "prune", &cache, "--task", "walk"]).run().ok();
    assert_eq!(finished(), 1);
    fs::create_dir(course.0.join("cache/checkpoints/key")).unwrap();
    let cut_off = course.0.write("cache/checkpoints/key/nobody.1", "");
    let later = course.0.write("cache/checkpoints/key/nobody.2", "wasmpi checkpoint 2\n");
    wasmpi(&["cache", "prune", &cache]).run().ok();
    assert_eq!([cut_off, later].map(|file| fs::exists(file).unwrap()), [false, true]);
    course.open();
    assert_eq!(Ran::of(first).json(), uninterrupted_walk(9, 2));
}

fn a_torn_or_foreign_checkpoint_is_a_fresh_start_with_a_note() {
    let abandoned = |course: &Course| {
        stop(start_walk(course, "saved 5", 1), Signal::TERM);
        course.open();
        stored(&course.0.join("cache")).pop().unwrap()
    };
    let other = Course::up_to(5);
    let foreign = fs::read(abandoned(&other)).unwrap();
    let flip_last = |mut bytes: Vec<u8>| {
        *bytes.last_mut().unwrap() ^= 1;
        bytes
    };
    type Harm<'a> = &'a dyn Fn(Vec<u8>) -> Vec<u8>;
    let harms: [(Harm, &str); 4] = [
        (&|bytes| bytes[..bytes.len() - 1].into(), "cut off or damaged"),
        (&flip_last, "cut off or damaged"),
        (&|_| foreign.clone(), "another call's"),
        (&|bytes| [b"wasmpi checkpoint 2", &bytes[19..]].concat(), "this version"),
    ];
    for (harm, note) in harms {
        let course = Course::up_to(5);
        let file = abandoned(&course);
        fs::write(&file, harm(fs::read(&file).unwrap())).unwrap();
        let ran = walk_command(&course).run();
        assert_eq!((ran.json(), course.starts()), (uninterrupted_walk(9, 2).into(), vec![0, 0]));
        assert_has(&ran.stderr, &[note, "starts afresh"]);
    }
}

fn a_state_is_loaded_only_as_its_own_type_and_before_a_save() {
    let folder = Folder::new();
    let run = || {
        wasmpi(&["run", guest_path(), "load_as_each_type", "--cache", folder.path()])
            .embedded()
            .run()
    };
    run().fails(1, &["the first call"]);
    let ran = run();
    assert_eq!(ran.json(), r#"None Some("text") None"#);
    assert_has(&ran.stderr, &["is a `String` and not a `u64`"]);
}

fn misuse_is_an_error_that_says_what_is_wrong(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let misuse =
        |how: &str| exe.task(guest(), "misuse_checkpoints").ranks(2).submit::<()>((how,)).wait();
    assert_fails(misuse("unreadable"), "task", &["Sparse", "skip_serializing_if"]);
    assert_fails(misuse("two types"), "comm", &["`save` of u8", "`save` of u16"]);
    assert_fails(
        misuse("alone"),
        "comm",
        &["rank 0 waits in a checkpoint's `due`", "rank 1 has finished"],
    );
    let put = r#"(import "wasmpi_v1" "checkpoint_put" (func $put (param i32 i32 i32 i32)))"#;
    let body = "(drop (memory.grow (i32.const 16400)))
        (call $put (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0x40010000))";
    let large = hand_written::running(put, body);
    assert_fails(
        exe.task(&large, "t").ranks(2).memory(2 << 30).submit::<()>(()).wait(),
        "task",
        &["2", "over all ranks"],
    );
    assert_works(&exe);
}

fn an_mpi_program_in_c_resumes(launcher: Launcher) {
    let program = c::cc("tests/guest/checkpoints.c", &format!("checkpoints-{launcher}.wasm"));
    let exe = pool(launcher, 3);
    for ranks in [1, 3] {
        let task = exe.task(&*program, "main").ranks(ranks).checkpoint_every(Duration::ZERO);
        let run = |gives_up_at: &str| {
            task.submit::<Printed>((vec![gives_up_at],)).wait().map(|printed| printed.stdout)
        };
        let whole = run("10").unwrap();
        assert_fails(run("6"), "task", &["status 3"]);
        assert_eq!(run("6"), Ok(whole.replace("step 0", "step 6")));
    }
}

#[derive(Clone, Debug, serde::Deserialize)]
struct Printed {
    stdout: String,
}

fn a_state_of_another_length_is_never_loaded() {
    let fields = r#"(import "wasmpi_v1" "checkpoint_put" (func $put (param i32 i32 i32 i32)))
        (import "wasmpi_v1" "checkpoint_find" (func $find (param i32 i32 i32) (result i32)))
        (import "wasmpi_v1" "checkpoint_take" (func $take (param i32 i32)))"#;
    let body = "(if (i32.ne (i32.const -1) (call $find (i32.const 0) (i32.const 0) (i32.const 4)))
            (then (call $take (i32.const 0) (i32.const 4))))
        (call $put (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 8))
        unreachable";
    let module = hand_written::running(fields, body);
    let exe = pool(Embedded, 2);
    let run = |ranks| exe.task(&module, "t").ranks(ranks).submit::<()>(()).wait();
    for ranks in [1, 1, 2] {
        assert_fails(run(ranks), "trap", &["unreachable"]);
    }
    assert_fails(run(2), "task", &["loads 4 bytes", "saved 8"]);
}

on_each_launcher!(
    only_an_abandoned_checkpoint_is_adopted,
    misuse_is_an_error_that_says_what_is_wrong,
    an_mpi_program_in_c_resumes
);
tests!(
    a_task_goes_on_after_a_lost_worker_with_the_same_random_numbers,
    with_a_cache_it_goes_on_after_a_lost_driver_and_then_its_checkpoint_goes,
    a_warning_signal_makes_a_checkpoint_due,
    a_live_drivers_checkpoint_is_neither_adopted_nor_pruned,
    a_torn_or_foreign_checkpoint_is_a_fresh_start_with_a_note,
    a_state_is_loaded_only_as_its_own_type_and_before_a_save,
    a_state_of_another_length_is_never_loaded
);
