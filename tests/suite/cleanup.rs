//! However the driver ends, nothing of its pool is left. And pools do not disturb each other.

use std::io::Write;
use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, kill_process_group};
use wasmpi::Launcher::{self, Mpiexec};

use crate::support::command::Invocation;
use crate::support::processes::{marked, status_field};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Starting,
    Idle,
    Working,
}

/// The folders that a pool's processes were told to keep their files in.
fn scratch_folders(mark: &str) -> Vec<String> {
    let arguments = marked(mark)
        .into_iter()
        .filter_map(|pid| std::fs::read_to_string(format!("/proc/{pid}/cmdline")).ok());
    let folder_lists: Vec<_> = arguments
        .filter_map(|line| Some(line.split_once("wasmpi-cleanup\0")?.1.to_owned()))
        .collect();
    folder_lists
        .iter()
        .flat_map(|folders| folders.split_terminator('\0'))
        .map(String::from)
        .collect()
}

fn interrupt(launcher: Launcher, phase: Phase, how: Signal, whole_group: bool) {
    let temporary = Folder::new();
    let work = Folder::new();
    let grant = format!("{}::/t:rw", work.path());
    let mut command = wasmpi(&[
        "map",
        guest_path(),
        "one_fails",
        "-",
        "--workers",
        "2",
        "--ranks",
        "2",
        "--dir",
        &grant,
    ]);
    command.0.process_group(0);
    let mut child =
        command.on(launcher).env("TMPDIR", temporary.path()).env("MARK", work.path()).spawn();
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"how,wait,started\n").unwrap();
    match phase {
        Phase::Starting => {
            // The first row is part of what tells how the header is meant.
            input.write_all(b"spin,barrier,\n").unwrap();
            wait_until("the launcher runs", || marked(work.path()).len() >= 3);
        }
        Phase::Idle => {
            input.write_all(b"err,barrier,\n").unwrap();
            std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        }
        Phase::Working => {
            input.write_all(b"spin,barrier,/t/started\n").unwrap();
            work.wait_for("started");
        }
    }
    let folders = scratch_folders(work.path());
    assert_eq!(folders.is_empty(), launcher != Mpiexec);
    match whole_group {
        true => kill_process_group(Pid::from_child(&child), how).unwrap(),
        false => signal(child.id(), how),
    }
    let status = child.wait().unwrap();
    let case = format!("{phase:?}, {how:?}");
    if how != Signal::KILL {
        assert_eq!(status.code(), Some(128 + how.as_raw()), "{case}");
    }
    wait_until(&format!("no process is left ({case})"), || marked(work.path()).is_empty());
    assert!(temporary.entries().is_empty(), "{case}: {:?}", temporary.entries());
    assert!(!folders.iter().any(|folder| std::path::Path::new(folder).exists()), "{case}");
}

fn a_signal_to_the_driver_leaves_nothing(launcher: Launcher) {
    let phases = [Phase::Idle, Phase::Working]
        .into_iter()
        .chain((launcher == Mpiexec).then_some(Phase::Starting));
    for phase in phases {
        for (how, whole_group) in [
            (Signal::INT, true),
            (Signal::INT, false),
            (Signal::TERM, true),
            (Signal::TERM, false),
            (Signal::KILL, true),
            (Signal::KILL, false),
        ] {
            interrupt(launcher, phase, how, whole_group);
        }
    }
}

fn dropping_the_executor_leaves_nothing_even_of_a_frozen_rank() {
    for frozen in [false, true] {
        let exe = pool(Mpiexec, 2);
        let folder = Folder::new();
        let ranks = exe.info().ranks;
        let launcher = processes::launcher_of(ranks[0].pid);
        let variables = std::fs::read_to_string(format!("/proc/{launcher}/environ")).unwrap();
        let scratch =
            variables.split('\0').find_map(|variable| variable.strip_prefix("TMPDIR=")).unwrap();
        folder.task(&exe, "one_fails").ranks(2).submit::<()>(("spin", "barrier", "/t/started"));
        folder.wait_for("started");
        if frozen {
            signal(ranks[1].pid, Signal::STOP);
        }
        drop(exe);
        assert!(!is_alive(launcher) && !std::path::Path::new(scratch).exists());
        wait_until("the ranks are gone", || !ranks.iter().any(|rank| is_alive(rank.pid)));
    }
}

fn the_driver_may_itself_be_an_mpi_rank() {
    let command = program("wasmpi");
    let arguments = [
        "-n",
        "1",
        command.to_str().unwrap(),
        "run",
        guest_path(),
        "sum",
        "[1,2]",
        "--workers",
        "2",
        "--ranks",
        "2",
    ];
    let outer =
        Invocation::of("mpiexec", &arguments).on(Mpiexec).env("OMPI_MCA_oob_tcp_if_include", "lo");
    assert_eq!(
        outer
            .env("OMPI_ALLOW_RUN_AS_ROOT", "1")
            .env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
            .run()
            .ok(),
        "3.0"
    );
}

fn two_pools_run_at_once_and_are_not_pinned() {
    let pools = [pool(Mpiexec, 1), pool(Mpiexec, 1)];
    let folder = Folder::new();
    let first = folder.task(&pools[0], "meet").submit::<u32>(("/t/a", "/t/b"));
    let second = folder.task(&pools[1], "meet").submit::<u32>(("/t/b", "/t/a"));
    assert_eq!((first.wait(), second.wait()), (Ok(0), Ok(0)));
    let cpus = |pid| status_field(pid, "Cpus_allowed_list").unwrap();
    assert!(pools.iter().all(|pool| cpus(pool.info().ranks[0].pid) == cpus(std::process::id())));
}

on_each_launcher!(a_signal_to_the_driver_leaves_nothing);

tests!(
    dropping_the_executor_leaves_nothing_even_of_a_frozen_rank,
    the_driver_may_itself_be_an_mpi_rank,
    two_pools_run_at_once_and_are_not_pinned
);
