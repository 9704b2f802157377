//! Modules that take the compiler far more than their size.

use std::process::Child;

use rustix::process::Signal;
use wasmpi::{Launcher, Module};

use crate::support::hand_written::costly;
use crate::support::processes::{busy_compiler, marked, status_field};
use crate::support::*;

fn resident_mebibytes(pid: u32) -> u64 {
    status_field(pid, "VmRSS")
        .map_or(0, |size| size.trim_end_matches(" kB").parse::<u64>().unwrap() >> 10)
}

fn start(folder: &Folder) -> Child {
    let module = folder.write("m.wasm", costly(""));
    wasmpi(&["run", &module, "t", "--workers", "1"])
        .embedded()
        .env("MARK", folder.path())
        .env("WASMPI_CODE_CACHE", "off")
        .spawn()
}

fn past_a_limit_every_rank_refuses_the_module(launcher: Launcher) {
    let folder = Folder::new();
    let module = folder.write("m.wasm", costly(""));
    for (variable, value, limit) in [
        ("WASMPI_COMPILE_MEMORY", "300MiB", "300.0 MiB of memory"),
        ("WASMPI_COMPILE_TIMEOUT", "1s", "1s of CPU time"),
    ] {
        let command =
            wasmpi(&["map", &module, "t", "-", "--workers", "3"]).on(launcher).env(variable, value);
        let ran = command.env("WASMPI_CODE_CACHE", folder.join("code")).feed(&"{}\n".repeat(6));
        assert_eq!(
            (
                ran.status,
                ran.stdout
                    .matches(&format!(
                        "more than {limit}: split its largest functions, or set {variable}"
                    ))
                    .count()
            ),
            (Some(1), 6),
            "{ran:?}"
        );
        assert_eq!(std::fs::read_dir(folder.join("code")).unwrap().count(), 0);
    }
}

fn a_task_is_cancelled_while_its_module_compiles(launcher: Launcher) {
    let exe = pool(launcher, 1);
    let module = Module::from_bytes(costly(&launcher.to_string())).unwrap();
    let rank = exe.info().ranks[0].pid;
    // Under `embedded`, other tests' compilers are this rank's children too.
    let is_large = |pid: &u32| resident_mebibytes(*pid) > 500;
    // The second shows that a cancellation is not remembered as the module's fault.
    for _ in 0..2 {
        let task = exe.submit::<()>(&module, "t", ());
        let compiler =
            busy_compiler(|| processes::children(rank).into_iter().filter(is_large).collect());
        task.cancel();
        assert_fails(task.wait(), "cancelled", &[]);
        assert!(!is_alive(compiler));
        assert_works(&exe);
    }
}

fn a_rank_sleeps_while_another_compiles_and_takes_over_from_it() {
    let exe = pool(Launcher::Mpiexec, 2);
    let module = Module::from_bytes(costly("handed over")).unwrap();
    let ranks = [0, 1].map(|rank| exe.info().ranks[rank].pid);
    let first = exe.submit::<()>(&module, "t", ());
    busy_compiler(|| processes::children(ranks[0]));
    let waits_for_lock = || {
        let locks = std::fs::read_to_string("/proc/locks").unwrap();
        let waiters = locks.lines().filter(|line| line.contains("->"));
        waiters.flat_map(str::split_whitespace).any(|word| word == ranks[1].to_string())
    };
    let impatient = exe.submit::<()>(&module, "t", ());
    wait_until("the second rank waits", waits_for_lock);
    impatient.cancel();
    assert_fails(impatient.wait(), "cancelled", &[]);
    assert!(processes::children(ranks[1]).is_empty());

    let second = exe.submit::<()>(&module, "t", ());
    first.cancel();
    busy_compiler(|| processes::children(ranks[1]));
    second.cancel();
    assert_fails(second.wait(), "cancelled", &[]);
}

fn the_compiler_ends_with_its_parent() {
    let folder = Folder::new();
    let mut command = start(&folder);
    let compiler = busy_compiler(|| marked(folder.path()));
    command.kill().and_then(|()| command.wait()).unwrap();
    wait_until("the compiler has ended", || {
        assert!(resident_mebibytes(compiler) < 1800, "it ran on towards its limit");
        !is_alive(compiler)
    });
}

fn a_compiler_that_is_killed_is_started_once_more() {
    let folder = Folder::new();
    let command = start(&folder);
    for _ in 0..2 {
        let compiler = busy_compiler(|| marked(folder.path()));
        signal(compiler, Signal::KILL);
        wait_until("it has died", || !is_alive(compiler));
    }
    Ran::of(command).fails(2, &["the compiler died", "SIGKILL"]);
}

on_each_launcher!(
    past_a_limit_every_rank_refuses_the_module,
    a_task_is_cancelled_while_its_module_compiles
);

tests!(
    a_rank_sleeps_while_another_compiles_and_takes_over_from_it,
    the_compiler_ends_with_its_parent,
    a_compiler_that_is_killed_is_started_once_more
);
