//! Tasks with several ranks, when all goes well.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use serde_json::json;
use wasmpi::{Executor, Launcher};

use crate::support::hand_written::running;
use crate::support::*;

fn every_collective_gives_the_right_result_at_every_size(launcher: Launcher) {
    let exe = pool(launcher, 5);
    // Empty, riding along with the agreement, both sides of that limit, and through the transport.
    for (ranks, len) in (1..=5).flat_map(|ranks| [0, 1, 32, 33, 20_000].map(|len| (ranks, len))) {
        let run = |task| exe.task(guest(), task).ranks(ranks).submit::<()>((len,)).wait();
        assert_eq!(
            (run("collectives"), run("ring")),
            (Ok(()), Ok(())),
            "{ranks} ranks, {len} elements"
        );
    }
    // Several pieces, and far more than MPI would buffer.
    for (task, len) in [("collectives", 2_500_000), ("ring", 10_000_000)] {
        assert_eq!(exe.task(guest(), task).ranks(2).submit::<()>((len,)).wait(), Ok(()));
    }
}

fn reductions_mean_the_same_everywhere(launcher: Launcher) {
    let exe = pool(launcher, 3);
    let expected = [
        "[47, 96, 3, 200]",
        "[32767, -32767, -1, 32767]",
        "[-2147483647, 0, -2147483648, 2]",
        "[2, 18446744073709551614, 1, 18446744073709551615]",
        "[NaN, NaN, NaN, NaN]",
        "[0.0, -0.0, -0.0, 0.0]",
    ];
    for len in [1, 1000] {
        assert_eq!(
            exe.task(guest(), "edge_reductions")
                .ranks(3)
                .submit::<Vec<String>>((len,))
                .wait()
                .unwrap(),
            expected
        );
    }
    // Only rank order gives 1.
    assert_eq!(
        exe.task(guest(), "sum").ranks(3).submit_gather::<f64>(([1e16, -1e16, 1.0],)).wait(),
        Ok(vec![1.0; 3])
    );
}

fn more_elements_than_mpi_can_count_are_moved(launcher: Launcher) {
    let imports = r#"(import "wasmpi_v1" "rank" (func $rank (result i32)))
            (import "wasmpi_v1" "comm_broadcast" (func $broadcast (param i32 i32 i32 i32 i32)))"#;
    let body = "(drop (memory.grow (i32.const 32769)))
            (i32.store8 (i32.const 0x80000007) (i32.sub (i32.const 9) (call $rank)))
            (call $broadcast (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0) (i32.const \
                0x80000008))
            (if (i32.ne (i32.load8_u (i32.const 0x80000007)) (i32.const 9)) (then unreachable))";
    let exe = pool(launcher, 2);
    assert_eq!(
        exe.task(running(imports, body), "t").ranks(2).memory(3 << 30).submit::<()>(()).wait(),
        Ok(())
    );
}

fn a_rank_may_take_nothing_from_a_large_exchange(launcher: Launcher) {
    let fields = r#"(import "wasmpi_v1" "comm_exchange" (func $f (param i32 i32 i32 i32 i32 i32) (result i32)))
            (data (i32.const 0) "\2c\01")"#;
    let exe = builder(launcher, 1).cores_per_worker(2).start_blocking().unwrap();
    for pattern in [1, 4] {
        let body = format!(
            "(drop (call $f (i32.const {pattern}) (i32.const 0) (i32.const 0) (i32.const 0) \
             (i32.const 8) (i32.const 0)))"
        );
        assert_eq!(
            exe.task(running(fields, &body), "t").retries(0).submit::<()>(()).wait(),
            Ok(())
        );
    }
}

/// A waker that holds up the driver's thread, which calls it, until its channel closes.
struct HoldDriver(Mutex<mpsc::Receiver<()>>);

impl Wake for HoldDriver {
    fn wake(self: Arc<Self>) {
        let _ = self.0.lock().unwrap().recv();
    }
}

/// Whether a task of 3 ranks runs while the driver is held up at the end of the one before.
fn sends_wide_tasks_ahead(exe: &Executor) -> bool {
    let folder = Folder::new();
    let wide = |name| folder.task(exe, name).ranks(3);
    let first = wide("team_meets").submit::<u32>(("/t/started", "/t/go"));
    let second = wide("write_file").submit::<()>(("/t/second", ""));
    let (release, released) = mpsc::channel();
    let waker = Waker::from(Arc::new(HoldDriver(Mutex::new(released))));
    assert!(pin!(first).poll(&mut Context::from_waker(&waker)).is_pending());
    folder.write("go", "");
    let has_run = || std::fs::exists(folder.join("second")).unwrap();
    let since = Instant::now();
    wait_until("the second task runs", || has_run() || since.elapsed().as_secs() >= 1);
    let was_sent_ahead = has_run();
    drop(release);
    assert_eq!(second.wait(), Ok(()));
    was_sent_ahead
}

fn wide_tasks_that_are_sent_ahead_stay_apart(launcher: Launcher) {
    let exe = pool(launcher, 4);
    let mut random = Rng::with_seed(3);
    let wide = |name| exe.task(guest(), name).ranks(3);
    // One slow task on a busy machine ends the sending ahead, so this may take several tries.
    wait_until("wide tasks are sent ahead", || {
        wide("noop").map::<()>([(); 100]).wait().for_each(Result::unwrap);
        sends_wide_tasks_ahead(&exe)
    });
    let calls = (0..3000).map(|id| match random.u64(..40) {
        0 => (id, wide("one_fails").submit::<u32>(("err", "barrier", ""))),
        _ => (id, wide("litter").submit((id,))),
    });
    let calls: Vec<_> = calls.collect();
    calls.iter().step_by(7).for_each(|(_, future)| future.cancel());
    let right = calls
        .iter()
        .filter(|(id, future)| future.wait().inspect(|own| assert_eq!(own, id)).is_ok());
    assert!(right.count() > 2400);
    assert!(calls.iter().all(|(_, future)| future.report().unwrap().attempts <= 1));
}

fn a_wide_task_behind_a_long_one_is_cancelled_at_once(launcher: Launcher) {
    let folder = Folder::new();
    let exe = pool(launcher, 2);
    let wide = |name| folder.task(&exe, name).ranks(2);
    wide("noop").map::<()>([(); 500]).wait().for_each(Result::unwrap);
    let long = wide("team_meets").submit::<u32>(("/t/started", "/t/go"));
    let [cancelled, kept] =
        ["/t/never", "/t/later"].map(|path| wide("write_file").submit::<()>((path, "")));
    let dependant = exe.submit::<u64>(guest(), "echo_u64", (wide("echo_u64").submit::<u64>((1,)),));
    folder.wait_for("started");
    cancelled.cancel();
    assert_fails(cancelled.wait(), "cancelled", &[]);
    long.cancel();
    assert_eq!((long.wait().is_err(), kept.wait(), dependant.wait()), (true, Ok(()), Ok(1)));
    assert!(!std::fs::exists(folder.join("never")).unwrap());
}

fn a_worker_is_what_a_task_takes_by_default(launcher: Launcher) {
    let exe = builder(launcher, 2).cores_per_worker(2).start_blocking().unwrap();
    assert_eq!(
        exe.submit_gather::<[u32; 4]>(guest(), "place", ()).wait(),
        Ok(vec![[0, 2, 0, 0], [1, 2, 1, 1]])
    );
    assert_eq!(exe.task(guest(), "place").ranks(4).submit::<[u32; 4]>(()).wait(), Ok([0, 4, 0, 0]));
    for ranks in [0, 5] {
        assert_fails(
            exe.task(guest(), "noop").ranks(ranks).submit::<()>(()).wait(),
            "bad_input",
            &["from 1 to the pool's 4"],
        );
    }
    let run = |flags: &[&str]| {
        wasmpi(&["run", guest_path(), "place", "--workers", "2"]).args(flags).on(launcher).run()
    };
    assert_eq!(run(&["--ranks", "2", "--gather"]).json(), json!([[0, 2, 0, 0], [1, 2, 1, 1]]));
    assert_eq!(run(&["--gather"]).json(), json!([[0, 1, 0, 0]]));
    run(&["--ranks", "3"]).fails(2, &["3 ranks"]);
}

fn tasks_of_different_sizes_run_side_by_side(launcher: Launcher) {
    let exe = pool(launcher, 6);
    let folder = Folder::new();
    // Each can end only once the next has started.
    let tasks = [(3, "/t/a", "/t/b"), (1, "/t/b", "/t/c"), (2, "/t/c", "/t/a")].map(
        |(ranks, mine, theirs)| {
            folder.task(&exe, "team_meets").ranks(ranks).submit_gather::<u32>((mine, theirs))
        },
    );
    let ranks: HashSet<u32> = tasks.iter().flat_map(|task| task.wait().unwrap()).collect();
    assert_eq!(ranks.len(), 6);
    let report = tasks[0].report().unwrap();
    assert_eq!(
        (Ok(report.ranks), report.stdout.as_str()),
        (tasks[0].wait(), "rank 0\nrank 1\nrank 2\n")
    );
}

fn a_wide_task_is_not_starved(launcher: Launcher) {
    let exe = pool(launcher, 3);
    let mut narrow = exe.map::<u64>(guest(), "slow_square", std::iter::repeat(2)).wait();
    let wide = exe.task(guest(), "noop").ranks(3).submit::<()>(());
    while !wide.is_finished() {
        assert_eq!(narrow.next(), Some(Ok(4)));
    }
    assert_eq!(wide.wait(), Ok(()));
}

fn thousands_of_changing_groups_leak_no_message(launcher: Launcher) {
    let exe = pool(launcher, 5);
    let mut random = Rng::with_seed(2);
    let before = exe.info();
    let submit = |id| exe.task(guest(), "litter").ranks(random.u32(1..=4)).submit::<u32>((id,));
    let tasks: Vec<_> = (0..6000).map(submit).collect();
    assert!(tasks.iter().map(|task| task.wait()).eq((0..6000).map(Ok)));
    let groups: HashSet<_> = tasks.iter().map(|task| task.report().unwrap().ranks).collect();
    assert!(groups.len() > 15, "{groups:?}");
    assert_eq!(exe.info(), before);
}

fn every_communicator_is_freed_however_its_task_ends() {
    let folder = Folder::new();
    let counter = libraries::compile("tests/guest/count_communicators.c", "libcount.so");
    let exe = builder(Launcher::Mpiexec, 3)
        .launcher_arg("env")
        .launcher_arg(format!("LD_PRELOAD={counter}"))
        .launcher_arg(format!("COMMUNICATOR_LOG={}", folder.write("log", "")))
        .start_blocking()
        .unwrap();
    // Leaves out the communicator with which the ranks found their nodes.
    folder.write("log", "");
    let count = |sign| folder.read("log").matches(sign).count();
    for id in 0..10 {
        assert_eq!(exe.task(guest(), "litter").ranks(3).submit::<u32>((id,)).wait(), Ok(id));
    }
    assert_eq!((count('+'), count('-')), (30, 30));

    let endless = exe.task(guest(), "chatter").ranks(3).submit::<()>((50_000,));
    wait_until("it has its communicator", || count('+') == 33);
    endless.cancel();
    assert_fails(endless.wait(), "cancelled", &[]);
    assert_eq!((count('+'), count('-')), (33, 33));
}

/// The scheduler's own count of the time that a process's threads have run.
fn cpu_seconds(pid: u32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let stats = threads
        .map(|thread| std::fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

fn idle_ranks_sleep_and_waiting_ranks_do_not_spin() {
    let exe = pool(Launcher::Mpiexec, 4);
    let folder = Folder::new();
    let _waiting =
        folder.task(&exe, "one_fails").ranks(2).submit::<()>(("spin", "barrier", "/t/started"));
    folder.wait_for("started");
    let used = || exe.info().ranks.iter().map(|rank| cpu_seconds(rank.pid)).collect::<Vec<_>>();
    // CPU time over an interval, which a busy machine can only lower.
    let before = used();
    let started = Instant::now();
    std::thread::sleep(Duration::from_secs(2));
    let share: Vec<_> = used()
        .iter()
        .zip(before)
        .map(|(after, before)| (after - before) / started.elapsed().as_secs_f64())
        .collect();
    assert!(share[0] < 0.15 && share[2] < 0.01 && share[3] < 0.01, "{share:?}");
}

on_each_launcher!(
    every_collective_gives_the_right_result_at_every_size,
    reductions_mean_the_same_everywhere,
    more_elements_than_mpi_can_count_are_moved,
    a_rank_may_take_nothing_from_a_large_exchange,
    wide_tasks_that_are_sent_ahead_stay_apart,
    a_wide_task_behind_a_long_one_is_cancelled_at_once,
    a_worker_is_what_a_task_takes_by_default,
    tasks_of_different_sizes_run_side_by_side,
    a_wide_task_is_not_starved,
    thousands_of_changing_groups_leak_no_message
);

tests!(
    every_communicator_is_freed_however_its_task_ends,
    idle_ranks_sleep_and_waiting_ranks_do_not_spin
);
