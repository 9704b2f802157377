//! Losing ranks and launchers. Only processes can be killed, so these run under `mpiexec` alone.

use std::time::Duration;

use rustix::process::Signal;
use wasmpi::Executor;
use wasmpi::Launcher::Mpiexec;

use crate::support::processes::launcher_of;
use crate::support::*;

fn pids(exe: &Executor) -> Vec<u32> {
    exe.info().ranks.iter().map(|rank| rank.pid).collect()
}

fn map_survives(harm: fn(&[u32])) {
    let exe =
        builder(Mpiexec, 2).heartbeat_timeout(Duration::from_secs(3)).start_blocking().unwrap();
    let before = pids(&exe);
    let mut results = exe.map::<u64>(guest(), "slow_square", 0..1000).wait();
    assert!(results.by_ref().take(100).eq((0..100).map(|i| Ok(i * i))));
    harm(&before);
    assert!(results.eq((100..1000).map(|i| Ok(i * i))));
    wait_until("the world is replaced", || pids(&exe).iter().all(|pid| !before.contains(pid)));
    assert_eq!(exe.task(guest(), "collectives").ranks(2).submit::<()>((100,)).wait(), Ok(()));
    exe.shutdown_blocking().unwrap();
    wait_until("the old ranks are gone", || !before.iter().any(|pid| is_alive(*pid)));
}

fn a_map_survives_a_killed_worker() {
    map_survives(|ranks| signal(ranks[1], Signal::KILL));
}

fn a_map_survives_a_killed_launcher() {
    map_survives(|ranks| signal(launcher_of(ranks[0]), Signal::KILL));
}

fn a_map_survives_a_frozen_worker() {
    map_survives(|ranks| signal(ranks[0], Signal::STOP));
}

fn a_team_runs_again_when_a_member_dies() {
    let exe = pool(Mpiexec, 3);
    let folder = Folder::new();
    let team =
        folder.task(&exe, "team_meets").ranks(3).submit_gather::<u32>(("/t/started", "/t/go"));
    folder.wait_for("started");
    signal(pids(&exe)[2], Signal::KILL);
    folder.write("go", "");
    assert_eq!((team.wait(), team.report().unwrap().attempts), (Ok(vec![0, 1, 2]), 2));
}

fn a_task_that_keeps_killing_its_worker_pays_alone() {
    let exe = pool(Mpiexec, 2);
    let attempts = Folder::new();
    let gate = Folder::new();
    let neighbour = gate.task(&exe, "meet").retries(0).submit::<u32>(("", "/t/go"));
    let deadly = attempts.task(&exe, "deadly").submit::<()>(());
    for attempt in ["0", "1", "2"] {
        attempts.wait_for(attempt);
        let rank: usize = std::fs::read_to_string(attempts.join(attempt)).unwrap().parse().unwrap();
        signal(pids(&exe)[rank], Signal::KILL);
    }
    assert_fails(
        deadly.wait(),
        "worker_lost",
        &["the pool's rank 1 (process ", "died", "attempt 3"],
    );
    gate.write("go", "");
    assert!(neighbour.wait().is_ok());
    assert_eq!((neighbour.report().unwrap().attempts, attempts.entries().len()), (4, 3));
}

fn losing_an_idle_rank_charges_nobody() {
    let exe = pool(Mpiexec, 2);
    let folder = Folder::new();
    let running = folder.task(&exe, "deadly").retries(0).submit::<()>(());
    for attempt in ["0", "1", "2"] {
        folder.wait_for(attempt);
        let busy: usize = folder.read(attempt).parse().unwrap();
        signal(pids(&exe)[1 - busy], Signal::KILL);
    }
    folder.wait_for("3");
    running.cancel();
    assert_fails(running.wait(), "cancelled", &[]);
}

fn a_busy_rank_is_not_taken_for_frozen() {
    let exe =
        builder(Mpiexec, 1).heartbeat_timeout(Duration::from_secs(2)).start_blocking().unwrap();
    let busy = exe
        .task(guest(), "endless")
        .timeout(Duration::from_secs(3))
        .retries(0)
        .submit::<()>(("spin", ""));
    assert_fails(busy.wait(), "timeout", &[]);
}

fn the_command_says_in_one_line_which_worker_it_lost_and_what_follows() {
    let folder = Folder::new();
    let run = wasmpi(&[
        "run",
        guest_path(),
        "meet",
        "/t/started",
        "/t/go",
        "--workers",
        "1",
        "--dir",
        &folder.grant(),
    ]);
    let child = run.on(Mpiexec).env("MARK", folder.path()).spawn();
    folder.wait_for("started");
    let worker = processes::worker_among(folder.path());
    signal(worker, Signal::KILL);
    wait_until("it is gone", || !is_alive(worker));
    folder.write("go", "");
    let ran = Ran::of(child);
    assert_eq!((ran.ok(), ran.stderr.lines().count()), ("0", 1), "{ran:?}");
    assert_has(
        &ran.stderr,
        &[&format!("rank 0 (process {worker} on "), "died", "starts anew", "interrupted tasks"],
    );
}

fn a_pool_that_cannot_come_back_fails_what_is_pending() {
    let folder = Folder::new();
    let once = format!("mkdir {} || exit 1\nexec {}", folder.join("used"), worker().display());
    let grant = format!("{}::/t:rw", folder.path());
    let command = wasmpi(&[
        "run",
        guest_path(),
        "endless",
        "sleep",
        "/t/started",
        "--workers",
        "1",
        "--dir",
        &grant,
    ]);
    let child = command
        .on(Mpiexec)
        .env("WASMPI_WORKER", folder.script("worker", &once))
        .env("MARK", folder.path())
        .spawn();
    folder.wait_for("started");
    signal(processes::worker_among(folder.path()), Signal::KILL);
    Ran::of(child).fails(1, &["error[worker_lost]", "could not be started again", "mkdir"]);
}

tests!(
    a_map_survives_a_killed_worker,
    a_map_survives_a_killed_launcher,
    a_map_survives_a_frozen_worker,
    a_team_runs_again_when_a_member_dies,
    a_task_that_keeps_killing_its_worker_pays_alone,
    losing_an_idle_rank_charges_nobody,
    a_busy_rank_is_not_taken_for_frozen,
    the_command_says_in_one_line_which_worker_it_lost_and_what_follows,
    a_pool_that_cannot_come_back_fails_what_is_pending
);
