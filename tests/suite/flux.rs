//! The Flux launcher, against a stand-in for the `flux` command that starts real MPI ranks.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::command::Invocation;
use crate::support::flux::Instance;
use crate::support::*;

fn gpus_by_rank(info: &Value) -> Vec<usize> {
    let ranks = info["ranks"].as_array().unwrap().iter();
    ranks.map(|rank| rank["gpu_ids"].as_array().unwrap().len()).collect()
}

fn the_pool_fills_what_is_free() {
    for (nodes, gpus, merged) in [
        (
            &[("0-1", "2-3"), ("0-1", "0-1")][..],
            &[2; 4][..],
            "--nodes=2 --tasks-per-node=2 --cores=4 --gpus-per-node=2 ",
        ),
        (&[("0-1", ""), ("5", "")], &[0; 3], "--ntasks=3 --cores-per-task=1 "),
        (
            &[("0-1", "0"), ("5", "")],
            &[1, 1, 0],
            "--nodes=2 --ntasks=3 --exclusive --taskmap=manual:0-1;2 ",
        ),
    ] {
        let flux = Instance::new(nodes);
        let info = flux.pool(&["info", "--json"]).env("SLURM_JOB_ID", "1").run().json();
        assert_eq!((&info["launcher"], &gpus_by_rank(&info)[..]), (&json!("flux"), gpus));
        assert_has(&flux.log(), &["--requires=rank:0 --nodes=1", "--requires=rank:1 --nodes=1"]);
        flux.runs_a_task_as_wide_as(gpus.len(), &[]);
        assert_has(&flux.log(), &["-o exit-on-error", merged]);
    }
    let allocation =
        Instance::new(&[("0-3", "1,3")]).wasmpi(&["allocation", "--json"]).run().json();
    assert_eq!(
        allocation,
        json!({"scheduler": "flux", "nodes": [{"host": "n0", "cpus": 4, "tasks": 4, "gpu_ids": ["1", "3"]}]})
    );
}

fn a_partly_busy_instance_gives_what_is_free() {
    let flux = Instance::new(&[("0-1", "0-1"), ("0-1", "0-1")]);
    flux.occupy(&["--ntasks=1"]);
    assert_eq!(gpus_by_rank(&flux.pool(&["info", "--json"]).run().json()), [2; 3]);
    flux.runs_a_task_as_wide_as(3, &[]);
}

fn more_ranks_than_cores_start_when_allowed() {
    let flux = Instance::new(&[("0-1", ""), ("0-1", "")]);
    flux.runs_a_task_as_wide_as(7, &["--workers", "7", "--oversubscribe"]);
}

fn a_pool_holds_only_the_gpus_that_it_may_use() {
    for (most, free) in [("1", json!(["1"])), ("0", json!(["0", "1"]))] {
        let flux = Instance::new(&[("0-1", "0-1")]);
        let meet = ["run", guest_path(), "meet", "/t/started", "/t/go", "--dir", &flux.0.grant()];
        let first = flux.pool(&meet).args(&["--workers", "1", "--max-gpus-per-node", most]).spawn();
        flux.0.wait_for("started");
        let beside = flux.pool(&["info", "--json"]).run().json();
        assert_eq!(beside["ranks"][0]["gpu_ids"], free);
        flux.0.write("go", "");
        Ran::of(first).ok();
    }
}

fn without_a_worker_the_command_fills_the_instance() {
    let flux = Instance::new(&[("0-1", ""), ("0", "")]);
    let alone = flux.0.join("wasmpi");
    std::fs::hard_link(program("wasmpi"), &alone)
        .or_else(|_| std::fs::copy(program("wasmpi"), &alone).map(drop))
        .unwrap();
    let info = Invocation::of(alone, &["info", "--json", "--listen", "127.0.0.1"]);
    let ran = flux.enter(info).run();
    let pids: Vec<_> =
        (0..3).map(|rank| ran.json()["ranks"][rank]["pid"].as_u64().unwrap()).collect();
    assert!(pids[0] == pids[1] && pids[1] != pids[2], "{ran:?}");
    assert_has(&ran.stderr, &["wasmpi-worker is not installed"]);
}

fn a_dead_broker_costs_only_its_node_until_it_is_back() {
    let flux = Instance::new(&[("0", ""); 3]);
    let rows = "{\"mine\": \"/t/0\"}\n{\"mine\": \"/t/1\"}\n{\"mine\": \"/t/2\"}\n";
    let rows = flux.0.write("rows.jsonl", rows);
    let sweep =
        ["map", guest_path(), "meet", &rows, "--set", "theirs=/t/go", "--dir", &flux.0.grant()];
    let mut sweep = flux.pool(&sweep).args(&["--report", &flux.0.join("report")]);
    sweep.0.stderr(std::fs::File::create(flux.0.join("err")).unwrap());
    let mut sweep = sweep.0.stdout(std::process::Stdio::null()).spawn().unwrap();
    ["0", "1", "2"].into_iter().for_each(|row| flux.0.wait_for(row));

    flux.call(&["stand-in", "kill-broker", "1"]);
    let has_said = |text| flux.0.read("err").contains(text);
    wait_until("the node is dropped", || has_said("no answer from n1: the pool goes on with 2"));
    assert_eq!(flux.log().matches("submit ").count(), 3, "a job waits for the dead node");
    flux.call(&["stand-in", "revive-broker", "1"]);
    wait_until("the node is back", || has_said("n1 came back: the pool has 3 of its 3 ranks"));

    flux.0.write("go", "");
    assert!(sweep.wait().unwrap().success());
    let reports = json_lines(&flux.0.read("report"));
    assert_eq!(reports.iter().filter(|report| report["attempts"] == 1).count(), 2);
}

fn no_job_waits_for_a_broker_that_died_in_a_merged_world() {
    let flux = Instance::new(&[("0", ""); 3]);
    let meet = ["run", guest_path(), "team_meets", "/t/started", "/t/go", "--ranks=2"];
    let mut run = flux.pool(&meet).args(&["--dir", &flux.0.grant()]);
    run.0.stderr(std::fs::File::create(flux.0.join("err")).unwrap());
    let mut run = run.0.stdout(std::process::Stdio::null()).spawn().unwrap();
    flux.0.wait_for("started");
    assert_has(&flux.log(), &["--requires=rank:0,1 "]);

    flux.call(&["stand-in", "kill-broker", "1"]);
    wait_until("the node is dropped", || flux.0.read("err").contains("Flux lists it as down"));
    flux.0.write("go", "");
    assert!(run.wait().unwrap().success());
    assert_eq!(flux.log().matches("--requires=rank:1 ").count(), 1);
}

fn a_pending_job_is_reported_as_such() {
    let flux = Instance::blocked();
    flux.pool(&["info", "--start-timeout", "3s"]).run().fails(3, &["still pending after 3s"]);
}

fn a_job_is_cancelled_however_the_driver_ends() {
    for how in [Signal::TERM, Signal::KILL] {
        let flux = Instance::blocked();
        let mut driver = flux.pool(&["info"]).spawn();
        wait_until("the job is followed", || flux.log().contains("job wait-event"));
        signal(driver.id(), how);
        driver.wait().unwrap();
        wait_until("nothing is left", || processes::marked(flux.0.path()).is_empty());
        assert_has(&flux.log(), &["cancel ƒ"]);
    }
}

fn a_driver_under_flux_run_cannot_take_the_whole_machine() {
    let flux = Instance::new(&[("0", "")]);
    let in_job = |size, level| {
        flux.pool(&["info"])
            .env("FLUX_JOB_ID", "f1")
            .env("FLUX_JOB_SIZE", size)
            .env("STAND_IN_LEVEL", level)
            .run()
    };
    in_job("4", "1").fails(2, &["4 copies of this driver", "flux run -n1"]);
    in_job("1", "0").fails(2, &["outermost", "flux batch"]);
    in_job("1", "1").ok();
}

fn trouble_with_flux_is_explained() {
    Instance::new(&[]).pool(&["info"]).run().fails(3, &["nothing free"]);
    Instance::new(&[("0-2000000000", "")])
        .pool(&["info"])
        .run()
        .fails(2, &["core: it stands for more than"]);
    Instance::new(&[])
        .wasmpi(&["info"])
        .env("FLUX_URI", "local:///gone")
        .run()
        .fails(3, &["Unable to connect to Flux"]);
    Instance::new(&[("0", "")])
        .pool(&["info", "--launcher-arg=--bogus"])
        .run()
        .fails(3, &["unrecognized argument --bogus"]);
}

fn an_mpi_program_spans_the_instance() {
    let flux = Instance::new(&[("0-1", ""), ("0-1", "")]);
    let ring = c::cc("examples/ring/ring.c", "flux-ring.wasm");
    let ran = flux.wasmpi(&["exec", "--ranks", "3", &ring, "10"]).run();
    assert_eq!(ran.ok(), "10 laps on 3 ranks gathered 30");
}

tests!(
    an_mpi_program_spans_the_instance,
    the_pool_fills_what_is_free,
    a_partly_busy_instance_gives_what_is_free,
    more_ranks_than_cores_start_when_allowed,
    a_pool_holds_only_the_gpus_that_it_may_use,
    without_a_worker_the_command_fills_the_instance,
    a_dead_broker_costs_only_its_node_until_it_is_back,
    no_job_waits_for_a_broker_that_died_in_a_merged_world,
    a_pending_job_is_reported_as_such,
    a_job_is_cancelled_however_the_driver_ends,
    a_driver_under_flux_run_cannot_take_the_whole_machine,
    trouble_with_flux_is_explained
);
