//! MPI programs in C: that their mistakes are errors, and `wasmpi exec --ranks`.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::Signal;
use serde::Deserialize;
use wasmpi::{Executor, Launcher};

use crate::support::c::{cc, mpich_example};
use crate::support::command::Invocation;
use crate::support::*;

static CASES: LazyLock<String> = LazyLock::new(|| cc("tests/guest/mpi_cases.c", "cases.wasm"));

#[derive(Debug, Deserialize)]
struct Printed {
    stdout: String,
}

fn case(exe: &Executor, name: &str) -> wasmpi::Result<String> {
    let main = exe.task(CASES.as_str(), "main").ranks(3).memory(64 << 20);
    main.submit::<Printed>(([name],)).wait().map(|printed| printed.stdout)
}

fn exec(module: &str, ranks: u32, launcher: Launcher) -> Invocation {
    wasmpi(&["exec", module, "--ranks", &ranks.to_string()]).on(launcher)
}

fn a_mistake_names_its_ranks_and_calls_and_the_pool_goes_on(launcher: Launcher) {
    let exe = pool(launcher, 3);
    let pids = || exe.info().ranks.iter().map(|rank| rank.pid).collect::<Vec<_>>();
    let before = pids();
    for (name, parts) in [
        (
            "other-call",
            &["rank 1", "rank 2", "MPI_Barrier", "MPI_Bcast of 4 bytes of integers with root 0"][..],
        ),
        ("other-op", &["MPI_Allreduce", "by MPI_SUM", "by MPI_MAX", "rank 0"]),
        ("other-type", &["of MPI_INT", "of MPI_FLOAT"]),
        ("other-count", &["MPI_Bcast of 4 bytes", "MPI_Bcast of 4194304 bytes"]),
        ("other-root", &["MPI_Bcast", "with root 1", "does not match"]),
        ("other-part", &["rank 0: MPI_Gather: rank 2 gives 8 bytes where this rank expects 4"]),
        ("other-numbers", &["MPI_Bcast of 4 bytes of floats", "of integers"]),
        ("other-gathered", &["MPI_Gather of floats", "MPI_Gather of integers"]),
        ("other-shares", &["MPI_Reduce_scatter has other counts"]),
        ("other-op-across", &["by MPI_SUM", "by MPI_MAX"]),
        ("two-roots", &["MPI_Bcast", "do not agree on one root"]),
        ("skipped", &["MPI_Barrier", "MPI_Finalize", "MPI_COMM_WORLD"]),
        ("other-order", &["deadlock", "rank 0 waits in MPI_Bcast", "rank 1 waits in MPI_Bcast"]),
        ("cycle", &["deadlock", "waits in MPI_Allreduce"]),
        ("wrong-tag", &["rank 1 waits in MPI_Recv for a message from rank 0 with tag 6"]),
        ("head-to-head", &["rank 0 waits in MPI_Send for rank 1 to receive 4194304 bytes"]),
        ("sender-gone", &["rank 0 waits in MPI_Wait after MPI_Irecv", "rank 2 has finished"]),
        ("from-itself", &["MPI_Probe", "only it could end that wait"]),
        ("truncated", &["rank 1: MPI_Recv", "MPI_Send on rank 2 sent 4194304", "room for 16"]),
        ("bad-rank", &["rank 1: MPI_Send: rank 3 is not among its ranks 0 to 2"]),
        ("bad-count", &["rank 1: MPI_Send", "past the end of memory"]),
        ("bad-handle", &["rank 1: MPI_Barrier: the communicator is"]),
        ("bad-op", &["rank 1: MPI_Allreduce: MPI_BXOR is not defined for MPI_DOUBLE"]),
        ("absent", &["rank 1: MPI_Win_fence is not in"]),
    ] {
        assert_fails(case(&exe, name), "comm", parts);
    }
    assert_fails(case(&exe, "abort"), "task", &["rank 1", "status 42", "MPI_Abort"]);
    let polling = exe.task(CASES.as_str(), "main").ranks(3).timeout(Duration::from_millis(300));
    assert_fails(polling.submit::<Printed>((["polls"],)).wait(), "timeout", &[]);
    assert_eq!((case(&exe, "nothing").unwrap().as_str(), pids()), ("done\n", before));
}

fn correct_programs_end_within_their_memory(launcher: Launcher) {
    let exe = pool(launcher, 3);
    for name in [
        "returns-errors",
        "moves-in-a-collective",
        "bytes-for-numbers",
        "buffered",
        "detached",
        "signed-zeros",
        "few-large",
        "many-small",
        "large-on-pairs",
        "neighbours",
    ] {
        assert_eq!(case(&exe, name), Ok("done\n".into()), "{name}");
    }
}

fn large_collectives_on_a_part_are_the_sites_own() {
    let folder = Folder::new();
    let counter = libraries::compile("tests/guest/count_communicators.c", "libcount-parts.so");
    let log = format!("--launcher-arg=COMMUNICATOR_LOG={}", folder.write("log", ""));
    let preload = format!("--launcher-arg=LD_PRELOAD={counter}");
    let run = exec(&CASES, 3, Launcher::Mpiexec).args(&["--launcher-arg=env", &preload, &log]);
    assert_eq!(run.args(&["large-on-pairs"]).run().ok(), "done");
    assert_eq!(folder.read("log").matches('+').count(), 6);
}

fn every_line_of_every_rank_arrives_whole(launcher: Launcher) {
    let ran = exec(&CASES, 3, launcher).args(&["lines"]).run();
    for rank in 0..3 {
        let start = format!("rank {rank} has line ");
        let numbers =
            ran.ok().lines().filter_map(|line| line.strip_prefix(&start)?.parse::<u32>().ok());
        assert!(numbers.eq(0..40_000));
    }
    let paused = exec(&CASES, 3, launcher).args(&["pause"]).run();
    assert_has(paused.ok(), &["a line with a pause\n"]);
    let usage = exec(&CASES, 3, launcher).args(&["usage"]).run();
    assert_eq!((usage.status, usage.stdout.as_str()), (Some(64), "usage: no such thing\n"));
    exec(&CASES, 3, launcher).args(&["abort"]).run().fails(42, &["rank 1: MPI_Abort"]);
}

fn the_examples_of_mpich_run(launcher: Launcher) {
    let folder = Folder::new();
    let example = |name: &str, ranks| {
        let module = cc(&mpich_example(name), &format!("{launcher}-{}", name.replace('/', "-")));
        exec(&module, ranks, launcher).in_folder(folder.path())
    };
    assert_has(example("hellow", 2).run().ok(), &["process 0 of 2", "process 1 of 2"]);
    assert_has(example("cpi", 3).run().ok(), &["pi is approximately 3.14159265"]);
    assert_has(example("srtest", 3).run().ok(), &["2 received 'hello there'"]);
    let picture = ["--dir", ".:rw", "--", "-i", "-xscale", "40", "-yscale", "30", "-out", "m.ppm"];
    example("pmandel", 3).args(&picture).feed("-2 -2 2 2 100\n0 0 0 0 0\n").ok();
    assert_has(&folder.read("m.ppm"), &["P3", "40 30"]);

    let mut asking = example("icpi", 2).spawn();
    let mut prompt = [0; 16];
    asking.stdout.as_mut().unwrap().read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"Enter the number");
    asking.stdin.take().unwrap().write_all(b"10000\n0\n").unwrap();
    assert_has(Ran::of(asking).ok(), &["pi is approximately 3.14159265"]);

    let crashed = example("developers/crashtest", 3).run();
    assert!(
        crashed.status == Some(251) && crashed.stdout.contains("rank 2 crashing"),
        "{crashed:?}"
    );
    let exited = example("developers/exittest", 2).run();
    assert!(exited.status == Some(255) && exited.stdout.contains("1 after finalize"), "{exited:?}");
    let stopped = example("developers/infloop", 2).args(&["--timeout", "500ms"]).run();
    assert!(
        stopped.stderr.contains("error[timeout]") && stopped.stdout.contains("i=0"),
        "{stopped:?}"
    );
}

fn a_command_is_not_run_again_whichever_rank_is_lost() {
    let module = cc(&mpich_example("developers/infloop"), "lost.wasm");
    for lost in 0..2 {
        let folder = Folder::new();
        let run = exec(&module, 1, Launcher::Mpiexec).args(&["--workers", "2"]);
        let mut child = run.env("MARK", folder.path()).spawn();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_has(&lines.next().unwrap(), &["Process 0 of 1"]);
        let is_worker =
            |pid: &u32| processes::status_field(*pid, "Name").as_deref() == Some("wasmpi-worker");
        let workers: Vec<_> =
            processes::marked(folder.path()).into_iter().filter(is_worker).collect();
        signal(workers[lost], Signal::KILL);
        assert!(lines.all(|line| line.starts_with("i=")));
        Ran::of(child).fails(1, &["error[worker_lost]", "not run again"]);
    }
}

fn flags_that_cannot_be_honoured_are_refused() {
    wasmpi(&["exec", &CASES]).env("PMI_SIZE", "3").run().fails(2, &["3 copies", "--ranks 3"]);
    for (flags, why) in [
        (&["--workers", "2"][..], "--ranks"),
        (&["--gpus", "1"], "--ranks"),
        (&["--job-time", "1h"], "--ranks"),
        (&["--ranks", "2", "--retries", "1"], "never runs a command again"),
        (&["--ranks", "0"], "at least 1"),
    ] {
        wasmpi(&["exec", &CASES, "nothing"]).args(flags).run().fails(2, &[why]);
    }
    assert_eq!(wasmpi(&["exec", &CASES, "neighbours"]).run().ok(), "done");
}

on_each_launcher!(
    a_mistake_names_its_ranks_and_calls_and_the_pool_goes_on,
    correct_programs_end_within_their_memory,
    every_line_of_every_rank_arrives_whole,
    the_examples_of_mpich_run
);

tests!(
    large_collectives_on_a_part_are_the_sites_own,
    a_command_is_not_run_again_whichever_rank_is_lost,
    flags_that_cannot_be_honoured_are_refused
);
