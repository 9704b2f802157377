//! The executor, its futures and its maps.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use wasmpi::{Bytes, Error, Executor, Launcher, Map, TaskFuture};

use crate::support::*;

/// No arguments, which call a function when they are serialised.
struct WithEffect(fn());

impl serde::Serialize for WithEffect {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0();
        serializer.serialize_unit()
    }
}

fn two_tasks_overlap_on_two_workers(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let folder = Folder::new();
    // Each runs for a second and can end only once the other has started.
    let meet = folder.task(&exe, "meet_after");
    let both = [("/t/a", "/t/b"), ("/t/b", "/t/a")]
        .map(|(mine, theirs)| meet.submit::<usize>((1.0, mine, theirs)));
    let ranks = both.map(|future| exe.info().ranks[future.wait().unwrap()].clone());
    assert_ne!(ranks[0].rank, ranks[1].rank);
    let own = std::process::id();
    match launcher {
        Launcher::Embedded => assert_eq!([ranks[0].pid, ranks[1].pid], [own, own]),
        _ => assert!(ranks[0].pid != ranks[1].pid && ranks.iter().all(|rank| rank.pid != own)),
    }
}

fn nothing_waits_behind_a_long_task(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let folder = Folder::new();
    assert_eq!(exe.map::<u64>(guest(), "echo_u64", 0..2000).wait().count(), 2000);
    let long = folder.task(&exe, "meet").submit::<u32>(("", "/t/go"));
    assert!(exe.map::<u64>(guest(), "echo_u64", 0..2000).wait().eq((0..2000).map(Ok)));
    assert!(!long.is_finished() && long.report().is_none());
    folder.write("go", "");
    long.wait().unwrap();
}

fn the_async_forms_work_under_tokio(launcher: Launcher) {
    fn shareable<T: Send + Sync + 'static>() {}
    fn sendable<T: Send>() {}
    shareable::<(Executor, TaskFuture<std::rc::Rc<u8>>, Error)>();
    sendable::<Map<u8>>();

    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let exe =
            builder(launcher, 2).cores_per_worker(1).gpus_per_worker(0).start().await.unwrap();
        let future = exe.submit::<u64>(guest_path(), "echo_u64", (1,));
        let spawned = tokio::spawn(future.clone());
        assert_eq!(((&future).await, spawned.await.unwrap()), (Ok(1), Ok(1)));
        let results: Vec<_> = exe.map::<u8>(guest(), "echo_u8", [1, 256, 3]).collect().await;
        assert!(matches!(results[..], [Ok(1), Err(Error::BadInput { .. }), Ok(3)]));
        exe.shutdown().await.unwrap();
        assert_eq!(future.await, Ok(1));
    });
}

fn a_map_takes_inputs_only_as_results_are_read(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let taken = AtomicU64::new(0);
    let counted = |_: &u64| _ = taken.fetch_add(1, Ordering::Relaxed);
    let endless = exe.map::<u64>(guest(), "echo_u64", (0..).inspect(counted));
    assert!(endless.wait().take(30_000).eq((0..30_000).map(Ok)));
    assert!(taken.swap(0, Ordering::Relaxed) <= 30_000 + 8192);

    let large = exe.map::<Bytes>(
        guest(),
        "echo_bytes",
        (0..).inspect(counted).map(|_| Bytes(vec![0; 16 << 20])),
    );
    assert!(taken.swap(0, Ordering::Relaxed) <= 16);
    drop(large);

    let large_results =
        exe.map::<Bytes>(guest(), "make_bytes", (0..).inspect(counted).map(|_| 16 << 20));
    assert_eq!(large_results.wait().take(4).count(), 4);
    assert!(taken.load(Ordering::Relaxed) <= 4 + 16);
}

fn a_map_runs_ahead_of_a_slow_first_input(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let folder = Folder::new();
    // The first can end only once the last has run.
    let inputs = [("", "/t/last")].into_iter().chain([("", "/t"); 500]).chain([("/t/last", "/t")]);
    assert_eq!(folder.task(&exe, "meet").map::<u32>(inputs).wait().flatten().count(), 502);
}

fn dropping_a_map_cancels_its_tasks(launcher: Launcher) {
    let exe = pool(launcher, 1);
    drop(exe.map::<()>(guest(), "endless", [("spin", ""); 5]));
    exe.shutdown_blocking().unwrap();
}

fn shutdown_waits_and_dropping_cancels(launcher: Launcher) {
    let exe = pool(launcher, 1);
    let folder = Folder::new();
    let slow = exe.submit::<u32>(guest_path(), "sleep", (0.2,));
    drop(folder.task(&exe, "write_file").submit::<()>(("/t/forgotten", "")));
    exe.shutdown_blocking().unwrap();
    assert!(slow.is_finished() && slow.wait() == Ok(0) && folder.entries().len() == 1);
    assert_fails(exe.submit::<()>(guest(), "noop", ()).wait(), "bad_input", &["shut down"]);
    assert_fails(
        exe.submit::<()>(guest(), "noop", WithEffect(|| panic!())).wait(),
        "bad_input",
        &[],
    );

    let exe = pool(launcher, 1);
    let worker = exe.info().ranks[0].pid;
    let pending =
        [(); 2].map(|()| folder.task(&exe, "endless").submit::<()>(("spin", "/t/started")));
    folder.wait_for("started");
    drop(exe);
    assert!(
        pending.iter().all(|future| future.is_finished() && future.wait() == Err(Error::Cancelled))
    );
    assert_eq!(is_alive(worker), launcher == Launcher::Embedded);
}

fn a_report_says_where_and_how_long(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let future = exe.submit::<u32>(guest(), "sleep", (0.05,));
    let rank = future.wait().unwrap();
    let report = future.report().unwrap();
    assert_eq!(
        (&report.host, &report.ranks, report.attempts),
        (&exe.info().ranks[0].host, &vec![rank], 1)
    );
    assert!(
        report.run_time >= Duration::from_millis(50)
            && report.peak_memory > 0
            && report.gpu_ids.is_empty()
    );

    const ENCODING: Duration = Duration::from_millis(50);
    let future = exe.submit::<()>(guest(), "noop", WithEffect(|| std::thread::sleep(ENCODING)));
    future.wait().unwrap();
    assert!(future.report().unwrap().queue_time >= ENCODING);
}

fn info_has_the_same_fields_everywhere(launcher: Launcher) {
    let folder = Folder::new();
    folder.write("note", "relative");
    let exe = builder(launcher, 2).threads_per_core(3).cwd(folder.path()).start_blocking().unwrap();
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    let ranks = exe.info().ranks;
    let ranks = [0, 1].map(|r| serde_json::json!({"rank": r, "local_rank": r, "host": host, "pid": ranks[r].pid, "gpu_ids": ranks[r].gpu_ids}));
    let expected = serde_json::json!({
        "launcher": launcher.to_string(), "workers": 2, "cores_per_worker": 1, "threads_per_core": 3,
        "gpus_per_worker": 0, "cwd": folder.path(), "oversubscribe": true, "ranks": ranks, "jobs": [],
    });
    assert_eq!(serde_json::to_value(exe.info()).unwrap(), expected);
    assert_eq!(
        exe.task(guest(), "read_file").dir(".", "/d").submit::<String>("/d/note").wait().unwrap(),
        "relative"
    );
}

on_each_launcher!(
    two_tasks_overlap_on_two_workers,
    nothing_waits_behind_a_long_task,
    the_async_forms_work_under_tokio,
    a_map_takes_inputs_only_as_results_are_read,
    a_map_runs_ahead_of_a_slow_first_input,
    dropping_a_map_cancels_its_tasks,
    shutdown_waits_and_dropping_cancels,
    a_report_says_where_and_how_long,
    info_has_the_same_fields_everywhere
);
