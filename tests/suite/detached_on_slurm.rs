//! Detached sweeps on real Slurm, from its login host and over real ssh.

use std::fs;

use serde_json::{Value, json};

use crate::support::course::uninterrupted_walk;
use crate::support::sshd::Laptop;
use crate::support::testbed::Cluster;
use crate::support::*;

/// A name that harms whatever reads it as code or as a pattern.
const HOSTILE: &str = r#"a b'"$(touch harmed);`touch harmed`%j{x}*"#;

fn status(cluster: &Cluster, folder: &str) -> Value {
    cluster.wasmpi(&["status", folder, "--json"]).run().json()
}

/// Waits until a sweep has ended in this state, and gives the reason.
#[track_caller]
fn ends_as(cluster: &Cluster, folder: &str, state: &str) -> String {
    cluster.wasmpi(&["results", folder, "--wait"]).run();
    let status = status(cluster, folder);
    assert_eq!(status["state"], state, "{status}");
    status["reason"].as_str().unwrap_or_default().into()
}

fn one_command_from_a_laptop_runs_a_sweep_through_three_jobs() {
    let cluster = Cluster::up();
    let laptop = Laptop::of(&cluster);
    assert_ne!(laptop.run(&["test", "-e", cluster.work.path()]).status, Some(0));
    let course = Course::up_to(4);
    laptop.copy(&cluster.work.bundle(guest_path(), &[], &["--seed", "1"]), "tasks.bundle");
    let rows: String = (0..12).map(|i| format!("{i};row {i}\r\n")).collect();
    let (input, weights) = (format!("{HOSTILE}.csv"), format!("weights=@{HOSTILE}.json"));
    laptop.write(&input, &format!("i;note\r\n{rows}"));
    laptop.write(&format!("{HOSTILE}.json"), "[1.5, 2, 0, 3, 4]");
    let sweep = ["wasmpi", "map", "tasks.bundle", "weigh", &input, "--set", &weights];
    let target = format!("cluster:~/{HOSTILE}");
    let comment = format!("--job-arg=--comment={HOSTILE}");
    let jobs = ["--job-time=10min", "--job-arg=--ntasks=2", &comment, "--dir", &course.0.grant()];
    let detach =
        || laptop.command(&sweep).args(&jobs).args(&["--detach", &target, "-o", "out.csv"]).run();
    let detach_in_other_words = || {
        let place = format!("--detach={target}/");
        laptop.command(&sweep).args(&["--output=out.csv", &place]).args(&jobs).run()
    };
    assert_has(&detach().stderr, &["job 1 is queued for 12 row(s)"]);

    let status = || laptop.run(&["wasmpi", "status", &target, "--json"]).json();
    for (ended, failed, how) in [(4, 1, "--batch --signal=USR1"), (8, 2, "")] {
        wait_until("the rows have ended", || {
            let status = status();
            status["done"] == ended - failed && status["longest_running"][0]["index"] == ended
        });
        let shown = status();
        assert_eq!(
            [&shown["state"], &shown["total"], &shown["failed"]],
            [&json!("running"), &json!(12), &json!(failed)]
        );
        assert!(
            shown["rate"].as_f64().unwrap() > 0.0 && shown["time_left"].as_f64().unwrap() > 0.0
        );
        let partial = laptop.run(&["wasmpi", "results", &target]);
        assert_eq!((partial.status, partial.lines().len()), (Some(4), ended));
        assert_has(&detach_in_other_words().stderr, &["queued or running already"]);
        let job = cluster.jobs("running").pop().unwrap();
        cluster.login(&format!("scancel {how} {job}")).ok();
        wait_until("the job has gone", || !cluster.jobs("").contains(&job));
        course.allow(ended as u64 + 4);
    }

    for output in ["results.csv", "results.jsonl", "results.parquet"] {
        let fetched = laptop.run(&["wasmpi", "results", &target, "--wait", "-o", output]);
        fetched
            .fails(1, &["10 done, 2 failed, 0 missing", "index 2: error[task]: 2 has no weight"]);
        let here = format!("here-{output}");
        assert_eq!(laptop.command(&sweep).args(&["-o", &here]).embedded().run().status, Some(1));
        laptop.run(&["cmp", output, &here]).ok();
    }
    assert_eq!(
        cluster.work.read(&format!("{HOSTILE}/out.csv")),
        laptop.run(&["cat", "here-results.csv"]).stdout
    );
    assert_eq!(
        (status()["state"].clone(), course.weighed()),
        ("finished".into(), (0..12).collect())
    );
    cluster.wait_for_empty_queue();
    assert_eq!(cluster.jobs_started(), 3);
    assert_eq!(cluster.login("find . -name harmed").ok(), "");
    assert_eq!(laptop.run(&["find", ".", "-name", "harmed"]).ok(), "");
}

fn the_manuals_examples_run_and_a_wrong_wasmpi_over_there_is_explained() {
    let cluster = Cluster::up();
    let laptop = Laptop::of(&cluster);
    // The laptop has no Rust, so a module stands for each crate.
    laptop.run(&["mkdir", "-p", "examples/ising"]).ok();
    laptop.copy(&build("examples/ising"), "ising.wasm");
    let rows = fs::read_to_string(root().join("examples/ising/sweep.csv")).unwrap();
    laptop.write("examples/ising/sweep.csv", &rows);
    fs::copy(build("examples/calc"), cluster.work.join("calc.wasm")).unwrap();
    let blocks = include_str!("../../docs/jobs.md").split("```console\n").skip(1);
    for step in blocks.flat_map(|rest| rest.split("```").next().unwrap().split("$ ").skip(1)) {
        let (command, shown) = step.split_once('\n').unwrap();
        let script = format!("exec 2>&1; {command}")
            .replace("examples/ising ", "ising.wasm ")
            .replace("examples/calc", "calc.wasm");
        let ran = if command.contains("cluster:") {
            laptop.run(&["sh", "-c", &script])
        } else {
            cluster.login(&script)
        };
        assert_eq!(ran.ok(), shown.trim_end(), "{command}");
    }
    assert_eq!(laptop.run(&["cat", "ising.csv"]).stdout.lines().count(), 201);

    let status = |program: &str| {
        laptop.run(&["wasmpi", "status", "cluster:ising", "--remote-command", program])
    };
    status("wasmpi; touch harmed").fails(3, &["cluster has no", "--remote-command"]);
    status("it's").fails(2, &["path of a program"]);
    cluster.work.script("older", "echo \"error: unexpected argument '$1' found\" >&2; exit 2");
    status("~/older").fails(3, &["may be an older wasmpi"]);
    cluster.work.script("later", "printf '\\nwasmpi answers in protocol 2\\n'; exec cat");
    status("~/later").fails(3, &["speaks protocol 2"]);
    cluster.work.script("greedy", r#"cat >/dev/null; wasmpi "$@""#);
    status("~/greedy").fails(2, &["start-up files"]);
    cluster.work.script("talkative", r#"echo hello; wasmpi "$@"; echo bye"#);
    assert_eq!(status("~/talkative").ok(), status("wasmpi").ok());
    cluster.work.script("cut", r"printf '\nwasmpi answers in protocol 1\n\4\0\0\0half'");
    laptop
        .run(&["wasmpi", "results", "cluster:ising", "-o", "ising.csv", "--remote-command=~/cut"])
        .fails(3, &["was lost"]);
    assert_eq!(laptop.run(&["cat", "ising.csv"]).stdout.lines().count(), 201);
    laptop.run(&["wasmpi", "status", "node01:ising"]).fails(3, &["ssh could not reach node01"]);
    laptop.run(&["wasmpi", "status", "cluster:absent"]).fails(2, &["absent cannot be opened"]);
    assert!(!fs::exists(cluster.work.join("harmed")).unwrap());
    cluster.wait_for_empty_queue();
}

fn a_crate_is_built_and_a_cancelled_sweep_resumes() {
    let cluster = Cluster::up();
    let course = Course::up_to(3);
    let guest = root().join("tests/guest").display().to_string();
    let folder = r"back\slash%j";
    let detach = |rows: &str, time: &str| {
        let sweep = [
            "map",
            &guest,
            "weigh",
            "-",
            "--set=weights=[1,0,1,1,1,1]",
            "--dir",
            &course.0.grant(),
        ];
        // As a job that is submitted from a job inherits them.
        let command =
            cluster.wasmpi(&sweep).env("SLURM_MEM_PER_NODE", "1").env("SQUEUE_PARTITION", "all");
        command.args(&["--detach", folder, "--job-time", time]).feed(rows)
    };
    let rows = "i\n0\n1\n2\nx\n4\n5\n";
    detach(rows, "10min").ok();
    wait_until("the first rows have ended", || {
        status(&cluster, folder)["failed"] == 2 && course.weighed().len() == 3
    });
    detach(rows, "1h").fails(2, &["other options", "wasmpi cancel"]);
    cluster.wasmpi(&["cancel", folder]).run().ok();
    cluster.wait_for_empty_queue();
    ends_as(&cluster, folder, "cancelled");
    assert_has(
        cluster.wasmpi(&["status", folder]).run().ok(),
        &["cancelled", "2 of 6 done, 2 failed"],
    );
    detach("i\n0\n", "1h").fails(2, &["other rows", "--cache"]);

    course.open();
    assert_has(&detach(rows, "1h").stderr, &["of which 2 are done"]);
    ends_as(&cluster, folder, "finished");
    let results = cluster.wasmpi(&["results", folder]).run();
    assert_eq!((results.status, results.lines().len()), (Some(1), 6));
    assert_has(&results.lines()[3]["error"].to_string(), &["bad_input", "line 5"]);
    assert_eq!(course.weighed(), [0, 1, 1, 2, 4, 5]);
    assert_has(&cluster.work.read(&format!("{folder}/runs/2/job-1.log")), &["1 has no weight"]);
    cluster.wait_for_empty_queue();
}

fn a_chain_that_gets_nowhere_stops_and_says_why() {
    let cluster = Cluster::up();
    let detach = |folder: &str, flags: &[&str]| {
        let sweep = [
            "map",
            "guest.wasm",
            "echo_u64",
            "--range=0..3",
            "--job-time=10min",
            "--detach",
            folder,
        ];
        cluster.wasmpi(&sweep).args(flags).run()
    };
    detach("refused", &["--job-arg=--partition=absent"])
        .fails(3, &["invalid partition", "--job-arg"]);
    detach("reserved", &["--job-arg=-t5"]).fails(2, &["-t5", "--job-time"]);
    detach("array", &["--job-arg=--arr=1-3"]).fails(2, &["--arr=1-3", "leave it out"]);
    detach("own", &["-o", "own/format"]).fails(2, &["sweep's own files"]);
    let cut_short = ["map", "guest.wasm", "echo_u64", "-", "--job-time=10min", "--detach=cut"];
    cluster.wasmpi(&cut_short).feed("[[1], [2], [").fails(2, &["EOF"]);
    detach("several", &["--max-jobs=2"]).fails(2, &["one job at a time"]);
    detach("wrong", &["--set=absent=1"]).fails(2, &["absent"]);
    cluster.login("scontrol update PartitionName=all MaxTime=5").ok();
    // `map` waits only a few seconds for Slurm's reason, which a busy machine may give later.
    let site = Folder::new();
    site.script(
        "sbatch",
        r#"PATH=${PATH#*:} sbatch "$@"; until squeue -ho %r | grep -q Partition; do sleep 0.05; done"#,
    );
    let long = "wasmpi map guest.wasm echo_u64 --range=0..3 --job-time=10min --job-arg=-pall --detach long";
    cluster
        .login(&format!("PATH={}:$PATH {long}", site.path()))
        .fails(3, &["wait for ever (Partition", "lower --job-time"]);
    assert_eq!(cluster.work.entries().len(), 1, "a refusal leaves no folder");
    detach(".", &[]).fails(2, &["holds other files"]);

    let setup = detach("setup", &["--job-setup=echo loading; module load absent"]);
    assert_has(&setup.stderr, &["is queued", "without --job-arg", "often one CPU"]);
    detach("small", &["--ranks=2"]).ok();
    detach("crashing", &["--job-setup=export WASMPI_WORKER=/bin/false"]).ok();
    assert_has(&ends_as(&cluster, "setup", "failed"), &["loading", "module: command not found"]);
    assert_has(&ends_as(&cluster, "small", "failed"), &["asks for 2 ranks"]);
    assert_has(&ends_as(&cluster, "crashing", "failed"), &["3 jobs in a row", "false failed"]);
    assert_has(&cluster.wasmpi(&["cancel", "setup"]).run().stderr, &["had ended already"]);
    ends_as(&cluster, "setup", "failed");
    for output in ["setup/runs/1/sweep.json", "setup/format", "guest.wasm"] {
        cluster.wasmpi(&["results", "setup", "-o", output]).run().fails(2, &["name another"]);
    }
    cluster.wasmpi(&["results", "crashing"]).run().fails(4, &["3 missing", "has failed"]);
    cluster.wait_for_empty_queue();
    assert_eq!(cluster.jobs_started(), 5);

    detach("crashing", &[]).ok();
    ends_as(&cluster, "crashing", "finished");
    assert_has(&detach("crashing", &[]).stderr, &["finished already"]);
    cluster.wait_for_empty_queue();
    assert_eq!(cluster.jobs_started(), 6);
    let reseeded =
        detach("crashing", &["--seed=2", "--job-arg=--hold", "--dir=absent", "--dir=.:rw"]);
    let notes = ["3 row(s) that were done will run again", "of which 0 are done"];
    assert_has(&reseeded.stderr, &notes);
    assert_has(&reseeded.stderr, &["unless the nodes have it", "change what its jobs run"]);
}

fn a_slow_and_talkative_scheduler_and_racing_commands_give_one_chain() {
    let cluster = Cluster::up();
    let course = Course::up_to(0);
    fs::create_dir(cluster.work.join("site")).unwrap();
    let sbatch = r#"touch asked; until [ -e answer ]; do sleep 0.05; done
        PATH=${PATH#*:} sbatch "$@" && echo 'Your balance: 100; units'"#;
    cluster.work.script("site/sbatch", sbatch);
    cluster.work.script("site/scancel", "exit 1");
    let site = "export PATH=$PWD/site:$PATH";
    let sweep = format!(
        "wasmpi map guest.wasm walk --range 1..2 --job-time 10min --detach raced --dir {}",
        course.0.grant()
    );
    cluster.work.script("race", &format!("for _ in 1 2 3; do {sweep} & done; wait"));
    let racers = cluster.testbed(&["run", "sh", "-c", &format!("{site}; ./race")]).spawn();
    wait_until("sbatch has been asked", || fs::exists(cluster.work.join("asked")).unwrap());
    assert_eq!(status(&cluster, "raced")["state"], "queued");
    cluster.login(&sweep).fails(2, &["another command"]);
    cluster.work.write("answer", "");
    let said = Ran::of(racers).stderr;
    assert_eq!(said.matches("is queued for").count(), 1, "{said}");
    assert_has(&said, &["job 1 is queued"]);

    course.wait_for("held 0", 1);
    cluster.login(&format!("{site}; wasmpi cancel raced")).fails(3, &["scancel failed"]);
    cluster.wait_for_empty_queue();
    assert_eq!(course.starts(), [0]);
}

fn jobs_that_are_killed_outright_do_not_go_on_for_ever() {
    let cluster = Cluster::up();
    let course = Course::up_to(0);
    let sweep =
        ["map", "guest.wasm", "walk", "--range=1..2", "--job-time=10min", "--detach=killed"];
    cluster.wasmpi(&sweep).args(&["--dir", &course.0.grant()]).run().ok();
    for job in 1..=3 {
        course.wait_for("held 0", job);
        cluster.login(&format!("scancel --full --signal=KILL {job}")).ok();
    }
    assert_has(&ends_as(&cluster, "killed", "failed"), &["3 jobs in a row", "CANCELLED"]);
    cluster.wait_for_empty_queue();
    assert_eq!(course.starts().len(), 3);
}

/// The one test that waits for a real time limit, so it has every case at once: detached and from a
/// pool, with and without checkpoints, and in a user's own job.
fn a_task_that_is_longer_than_a_job_finishes_through_checkpoints() {
    let cluster = Cluster::up();
    let courses = [(); 3].map(|()| Course::up_to(u64::MAX));
    let [detached, pooled, own] = courses.each_ref().map(|course| {
        format!("--ranks 2 --seed 1 --retries 0 --env PACE=1000 --dir {}", course.0.grant())
    });
    let jobs = "--job-time 1min --job-arg=-n2";
    let script = format!(
        "set -e
        wasmpi map guest.wasm walk --range 61..62 {detached} {jobs} --job-arg=-N2 --detach saving
        wasmpi map guest.wasm sleep --grid seconds=600 --job-time 1min --detach hopeless
        sbatch -t1 -n2 --wrap 'wasmpi run guest.wasm walk 600 {own} --cache kept'
        wasmpi run guest.wasm sleep 600 --job-time 1min 2>too-long &
        wasmpi run guest.wasm walk 61 {pooled} {jobs} >pooled
        wait; scancel --name wrap"
    );
    cluster.login(&script).ok();
    let expected = uninterrupted_walk(61, 2);
    assert_eq!(cluster.wasmpi(&["results", "saving", "--wait"]).run().results(), json!([expected]));
    assert_eq!(cluster.work.read("pooled").trim(), expected.to_string());
    for course in &courses[..2] {
        assert!(matches!(course.starts()[..], [0, 1..61]), "{:?}", course.log());
    }
    assert!(courses[2].log().iter().any(|line| line.starts_with("saved")));
    assert_has(
        &cluster.work.read("too-long"),
        &["worker_lost", "nearly a whole job", "--job-time"],
    );
    assert_has(
        &ends_as(&cluster, "hopeless", "failed"),
        &["raise --job-time", "index 0 had run for"],
    );
    cluster.wait_for_empty_queue();
    assert_eq!(cluster.jobs_started(), 7);
}

tests!(
    one_command_from_a_laptop_runs_a_sweep_through_three_jobs,
    the_manuals_examples_run_and_a_wrong_wasmpi_over_there_is_explained,
    a_crate_is_built_and_a_cancelled_sweep_resumes,
    a_chain_that_gets_nowhere_stops_and_says_why,
    a_slow_and_talkative_scheduler_and_racing_commands_give_one_chain,
    jobs_that_are_killed_outright_do_not_go_on_for_ever,
    a_task_that_is_longer_than_a_job_finishes_through_checkpoints
);
