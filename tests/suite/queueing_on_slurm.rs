//! Pools that queue their own jobs, with the driver on the login host of real Slurm.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use wasmpi::{Executor, Module};

use crate::support::command::Invocation;
use crate::support::course::uninterrupted_walk;
use crate::support::testbed::Cluster;
use crate::support::*;

const ON_LOGIN: &str = "WASMPI_TEST_ON_LOGIN";

fn a_job_that_cannot_work_is_an_error_with_its_cause() {
    let cluster = Cluster::up();
    let run = |flags: &[&str]| {
        cluster.wasmpi(&["run", "guest.wasm", "noop", "--job-time=10min"]).args(flags).run()
    };
    run(&["--job-arg=--partition=absent"]).fails(3, &["invalid partition", "--job-arg"]);
    run(&["--job-arg=--output=x"]).fails(2, &["--output=x"]);
    run(&["--job-setup=#SBATCH -n4"]).fails(2, &["#SBATCH -n4", "--job-arg"]);
    cluster.wasmpi(&["info", "--job-time=30"]).run().fails(2, &["is 30s", "30min"]);
    cluster.wasmpi(&["info", "--max-jobs=2"]).run().fails(2, &["--max-jobs", "add --job-time"]);
    cluster.login("scontrol update PartitionName=all MaxTime=5").ok();
    run(&["--job-arg=-pall"]).fails(3, &["wait for ever (Partition", "lower --job-time"]);
    assert_eq!(cluster.jobs_started(), 0);

    run(&["--listen=127.0.0.1"]).fails(3, &["cannot reach the driver", "--listen", "--detach"]);
    run(&["--workers=2"]).fails(3, &["cannot hold the pool", "needs 2 CPUs"]);
    run(&["--ranks=2"]).fails(2, &["asks for 2 ranks"]);
    assert_eq!(cluster.jobs_started(), 3);
    run(&["--job-setup=module load absent"])
        .fails(3, &["3 jobs in a row", "module: command not found"]);
    cluster.wait_for_empty_queue();
    assert_eq!((cluster.jobs_started(), cluster.work.entries().len()), (6, 1));
    // As a task could that was granted this folder.
    run(&["--job-setup=for ticket in .wasmpi-jobs-*/*.ticket; do echo >>$ticket; done"])
        .fails(3, &["has been changed since the job was queued"]);
}

fn a_job_that_is_suspended_uses_no_retry() {
    let cluster = Cluster::up();
    let course = Course::up_to(0);
    let walk = ["run", "guest.wasm", "walk", "3", "--retries=0", "--dir", &course.0.grant()];
    let driver =
        cluster.wasmpi(&walk).args(&["--job-time=10min", "--heartbeat-timeout=5s"]).spawn();
    course.wait_for("held 0", 1);
    cluster.login("scontrol suspend $(squeue -h -o %i)").ok();
    course.wait_for("held 0", 2);
    course.open();
    let ran = Ran::of(driver);
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    assert_has(&ran.stderr, &["is SUSPENDED"]);
    cluster.wait_for_empty_queue();
}

fn a_sweep_runs_without_a_worker_and_queues_nothing_if_it_is_cached() {
    let cluster = Cluster::up();
    cluster.uninstall("wasmpi-worker");
    let sweep =
        ["map", "guest.wasm", "echo_u64", "--range=0..500", "--cache=kept", "--trace=trace.json"];
    for _ in 0..2 {
        let ran = cluster
            .wasmpi(&sweep)
            .args(&["--job-time=10min", "--job-arg=-N2", "--job-arg=-n4"])
            .run();
        assert_eq!(ran.results(), (0..500).collect::<serde_json::Value>());
        let events: Vec<serde_json::Value> =
            serde_json::from_str(&cluster.work.read("trace.json")).unwrap();
        let has_named_node = events.iter().any(|event| event["args"]["name"] == "node01");
        assert_eq!(has_named_node, ran.stderr.contains("500 done"));
    }
    cluster.wait_for_empty_queue();
    assert_eq!(cluster.jobs_started(), 1);
}

fn the_scheduler_never_has_the_keys_and_a_killed_drivers_jobs_go() {
    let cluster = Cluster::up();
    let course = Course::up_to(0);
    // The first job fills the partition, so that the second stays queued.
    let sweep = "wasmpi map guest.wasm walk --range 1..3 --workers 1 --job-time 10min --max-jobs 2 --job-arg=-n16";
    cluster.login(&format!("{sweep} --dir {} >out 2>&1 & echo $! >driver", course.0.grant())).ok();
    course.wait_for("held 0", 1);
    wait_until("a second job is queued", || cluster.jobs("pending").len() == 1);

    let modes = cluster.login("stat -c %a .wasmpi-jobs-* .wasmpi-jobs-*/2.ticket");
    assert_eq!(modes.ok(), "700\n600");
    // The last of its long numbers is the job's secret.
    let secret = cluster.login("grep -aoE '[0-9a-f]{32}' .wasmpi-jobs-*/2.ticket | tail -n1");
    assert_eq!(secret.ok().len(), 32);
    let records = "$SLURM_TESTBED_DIR/state $SLURM_TESTBED_DIR/spool $SLURM_TESTBED_DIR/log";
    let finds = |text: &str| {
        cluster.login(&format!("grep -rqaF -D skip {text} {records}")).status == Some(0)
    };
    assert!(finds("2.ticket") && !finds("WASMPI_KEYS") && !finds(secret.ok()));

    cluster.login("kill -KILL $(cat driver)").ok();
    cluster.wait_for_empty_queue();
    assert_eq!(cluster.jobs_started(), 1);
    wait_until("the keys are gone", || cluster.login("ls -d .wasmpi-jobs-*").status != Some(0));
}

/// What the library does on the login host.
fn drive() {
    let slurm = |script: &str| Invocation::of("sh", &["-c", script]).run().ok().to_owned();
    let builder =
        Executor::builder().job_time(Duration::from_secs(600)).job_arg("-N2").job_arg("-n2");
    let exe =
        builder.job_setup("true").idle_timeout(Duration::from_secs(1)).start_blocking().unwrap();
    assert_eq!((exe.info().workers, exe.info().jobs), (0, vec![]));
    let course = Course::up_to(3);
    let module = Module::load("guest.wasm").unwrap();
    let task = exe.task(&module, "walk").dir_writable(course.0.path(), "/t").ranks(2).seed(1);
    let call = task.retries(1).submit::<u64>((9,));

    // A dead rank costs the one retry and not the job.
    course.wait_for("held 3", 1);
    let info = exe.info();
    assert_eq!((info.jobs[0].state.as_str(), &*info.ranks[1].host), ("running", "node02"));
    signal(info.ranks[1].pid, Signal::KILL);
    course.wait_for("held 3", 2);
    assert_eq!(exe.info().jobs, info.jobs);
    // A job that ends costs none, whether or not there is time for a checkpoint.
    slurm(&format!("scancel --batch --signal=USR1 {}", info.jobs[0].id));
    course.wait_for("held 3", 3);
    slurm(&format!("scancel {}", exe.info().jobs[0].id));
    course.wait_for("held 3", 4);
    course.open();
    assert_eq!(call.wait().unwrap().to_string(), fs::read_to_string("expected").unwrap());
    assert_eq!((course.starts(), call.report().unwrap().attempts), (vec![0, 0, 3, 3], 4));

    wait_until("the idle job is given back", || {
        exe.info().jobs.is_empty() && slurm("squeue -h").is_empty()
    });
    assert_eq!(exe.submit::<u64>(&module, "echo_u64", (7,)).wait(), Ok(7));
    exe.shutdown_blocking().unwrap();
}

#[test]
fn the_library_outlasts_its_jobs_and_their_ends_use_no_retry() {
    if std::env::var_os(ON_LOGIN).is_some() {
        return drive();
    }
    within_deadline(|| {
        let cluster = Cluster::up();
        cluster.install(&std::env::current_exe().unwrap(), "suite");
        cluster.work.write("expected", uninterrupted_walk(9, 2).to_string());
        let name = "queueing_on_slurm::the_library_outlasts_its_jobs_and_their_ends_use_no_retry";
        assert_has(
            cluster.login(&format!("{ON_LOGIN}=1 suite --exact {name}")).ok(),
            &["1 passed"],
        );
        cluster.wait_for_empty_queue();
        assert_eq!(cluster.jobs_started(), 4);
    });
}

tests!(
    a_job_that_cannot_work_is_an_error_with_its_cause,
    a_job_that_is_suspended_uses_no_retry,
    a_sweep_runs_without_a_worker_and_queues_nothing_if_it_is_cached,
    the_scheduler_never_has_the_keys_and_a_killed_drivers_jobs_go
);
