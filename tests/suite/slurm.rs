//! Pools in jobs of real Slurm.

use std::collections::HashSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::command::Invocation;
use crate::support::testbed::{Cluster, hosts};
use crate::support::*;

/// Shell code that writes some rows, and the rest once the file `go` exists, so that a sweep
/// cannot end before a test has done its harm.
fn rows_held_until_go(first: &str, rest: &str) -> String {
    format!("{{ {first}; until test -e go; do sleep 0.05; done; {rest}; }}")
}

fn four_ranks_get_four_gpus_however_the_job_asked() {
    let cluster = Cluster::up();
    for request in ["--gpus-per-task=1", "--gres=gpu:2"] {
        let flags = format!("-N2 --ntasks-per-node=2 {request}");
        let pairs = cluster
            .batch(&flags, "wasmpi run guest.wasm my_gpus --ranks 4 --gpus 4 --gather")
            .json();
        assert_eq!(
            pairs,
            json!([["node01", ["0"]], ["node01", ["1"]], ["node02", ["0"]], ["node02", ["1"]]]),
            "{request}"
        );
    }
    let script = "wasmpi info --json --gpus-per-worker 1 && wasmpi run guest.wasm my_gpus \
                  --gpus-per-worker 1 --ranks 2 --gpus 2 --gather";
    let lines = cluster.batch("-N2 --ntasks-per-node=3 --gres=gpu:1", script).lines();
    assert_eq!(
        (hosts(&lines[0]), &lines[1]),
        ("node01:1 node02:1".into(), &json!([["node01", ["0"]], ["node02", ["0"]]]))
    );
    cluster.batch("-N2", "wasmpi run guest.wasm my_gpus --gpus 1").fails(2, &["the pool has 0"]);
}

fn the_pool_reaches_the_jobs_gpus_whatever_its_own_shape() {
    let cluster = Cluster::up();
    for (flags, options, expected) in [
        ("-N2 --ntasks-per-node=2 --gpus-per-task=1", "--gpus-per-worker 1", vec![2; 4]),
        ("-N2 --ntasks-per-node=2 --gpus-per-task=1", "--workers 1", vec![2]),
        ("-N2 -n4 --gpus-per-task=1", "", vec![3, 3, 3, 1]),
        ("-n4 --ntasks-per-gpu=2", "", vec![2; 4]),
        ("-N2 --ntasks-per-node=2 --gpus-per-task=1", "--launcher mpiexec", vec![2; 4]),
        // Slurm gives this job 3 and 1, and then refuses one step that has them all.
        ("-N2 --ntasks-per-node=2 --gpus=4", "", vec![3, 3, 1, 1]),
        ("-N2 --ntasks-per-node=2 --gpus=4", "--cores-per-worker 4", vec![1; 4]),
    ] {
        let info = cluster.batch(flags, &format!("wasmpi info --json {options}")).json();
        let seen: Vec<_> = info["ranks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|rank| rank["gpu_ids"].as_array().unwrap().len())
            .collect();
        assert_eq!(seen, expected, "{flags} {options}");
    }
    let wide = "wasmpi run guest.wasm my_gpus --ranks 4 --gpus 4";
    cluster
        .batch("-N2 --ntasks-per-node=2 --gpus=4", wide)
        .fails(2, &["the pool has 2, with at most 1 on a node"]);
}

fn the_pool_is_exactly_what_the_job_was_given() {
    let cluster = Cluster::up();
    for (flags, command, expected) in [
        ("-N2 -n11", "wasmpi info --json", "node01:8 node02:3"),
        ("-N2 --ntasks-per-node=2 -c2 --mem=1G", "wasmpi info --json", "node01:2 node02:2"),
        ("-n3", "wasmpi info --json", "node01:3"),
        (
            "-N2 --ntasks-per-node=2",
            "srun -N1 -n1 -w node02 wasmpi info --json",
            "node01:2 node02:2",
        ),
        (
            "-N2 --ntasks-per-node=2",
            "srun -N1 -n1 --mpi=pmi2 wasmpi info --json",
            "node01:2 node02:2",
        ),
        ("-N2 -n4", "wasmpi info --json --launcher mpiexec", "node01:3 node02:1"),
        (
            "-N2 --ntasks-per-node=1",
            "wasmpi info --json --workers 4 --oversubscribe",
            "node01:2 node02:2",
        ),
    ] {
        assert_eq!(hosts(&cluster.batch(flags, command).json()), expected, "{flags}: {command}");
    }
    let from_login = cluster
        .login("salloc -Q -N2 -n4 sh -c 'wasmpi info --json; wasmpi allocation --json'")
        .lines();
    assert_eq!(
        (hosts(&from_login[0]), &from_login[0]["launcher"]),
        ("node01:3 node02:1".into(), &json!("srun"))
    );
    assert_eq!(
        from_login[1]["nodes"][1],
        json!({"host": "node02", "cpus": 1, "tasks": 1, "gpu_ids": []})
    );
    assert_has(
        &cluster.batch("-c4", "wasmpi info").stderr,
        &["each rank 4 CPUs", "--threads-per-core 1"],
    );
    cluster.batch("-n2", "srun wasmpi info").fails(2, &["2 copies of this driver"]);
}

fn collectives_span_three_nodes_without_a_shared_file_system() {
    let cluster = Cluster::up();
    let script = "! srun -N1 -n1 -w node03 test -e $PWD/guest.wasm && wasmpi run guest.wasm sum \
                  [1,2,4] --ranks 3 --gather && wasmpi run guest.wasm collectives 20000 --ranks 3";
    assert_eq!(cluster.batch("-p all -N3", script).ok(), "[7.0,7.0,7.0]\nnull");
    let by_hand = "wasmpi run guest.wasm my_gpus --workers 2 --ranks 2 --gather \
                   --launcher-arg=--host --launcher-arg=node01,node02";
    assert_eq!(cluster.login(by_hand).json(), json!([["node01", []], ["node02", []]]));
}

fn without_a_worker_the_command_fills_the_job() {
    let cluster = Cluster::up();
    cluster.uninstall("wasmpi-worker");
    let script = "wasmpi info --json && wasmpi run guest.wasm my_gpus --ranks 2 --gpus 2 --gather";
    let ran = cluster.batch("-N2 -n11 --gres=gpu:2", script);
    let lines = ran.lines();
    assert_eq!(
        (hosts(&lines[0]), &lines[0]["launcher"]),
        ("node01:8 node02:3".into(), &json!("srun"))
    );
    assert_eq!((&lines[1][0][1], &lines[1][1][1]), (&json!(["0"]), &json!(["1"])));
    assert_eq!(ran.stderr.matches("wasmpi-worker is not installed").count(), 2, "{ran:?}");
    cluster
        .batch("-N2 --ntasks-per-node=2", "wasmpi run guest.wasm noop --ranks 3")
        .fails(2, &["only with MPI: install wasmpi-worker"]);
}

fn worlds_share_one_port_and_a_pool_that_the_user_places_is_one_world() {
    let cluster = Cluster::up();
    for (option, steps) in
        [("--listen node01:7777", 3), ("--launcher-arg=--distribution=cyclic", 1)]
    {
        let script = format!("RUST_LOG=wasmpi=info wasmpi info --json {option}");
        let ran = cluster.batch("-p all -N3 --ntasks-per-node=2", &script);
        assert_eq!(ran.json()["workers"], 6);
        assert_eq!(ran.stderr.matches("ranks have connected").count(), steps, "{ran:?}");
    }
}

fn the_wrong_pmi_is_an_error_and_not_a_hang() {
    Cluster::up()
        .batch("-N2", "wasmpi info --launcher-arg=--mpi=none")
        .fails(3, &["error[start]", "srun"]);
}

fn scancel_leaves_nothing_behind() {
    let cluster = Cluster::up();
    let script = "TMPDIR=$PWD/tmp exec wasmpi run guest.wasm one_fails spin barrier /t/started \
                  --ranks 4 --dir .::/t:rw";
    fs::create_dir(cluster.work.join("tmp")).unwrap();
    let job = cluster.submit("-N2 --ntasks-per-node=2", script);
    cluster.work.wait_for("started");
    let running = processes::marked(cluster.work.path());
    let lines: Vec<_> = running
        .iter()
        .map(|pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default())
        .collect();
    assert!(
        lines.iter().filter(|line| line.ends_with("wasmpi-worker\0")).count() >= 5
            && lines.iter().all(|line| line.len() < 600),
        "{lines:?}"
    );
    cluster.login(&format!("scancel {job}")).ok();
    wait_until("the job's processes are gone", || {
        processes::marked(cluster.work.path()).is_empty()
    });
    assert_eq!(
        cluster.testbed(&["on", "node01", "sh", "-c", "find tmp /dev/shm -mindepth 1"]).run().ok(),
        ""
    );
}

fn a_cancelled_sweep_of_a_bundle_resumes_where_it_stopped() {
    let cluster = Cluster::up();
    let root = root().display();
    let example = format!("{root}/examples/decay");
    let bundle = cluster.work.join("decay.bundle");
    wasmpi(&[
        "bundle",
        &example,
        "--data",
        &format!("{example}/data"),
        "--seed",
        "7",
        "-o",
        &bundle,
    ])
    .run()
    .ok();
    let sweep = "map decay.bundle decay - --grid years=0..50:0.5 --set atoms=2e6";
    let rows = rows_held_until_go(r"printf 'nuclide\nH-3\nCo-60\n'", "echo Cs-137");
    let script = format!(
        "! srun -N1 -n1 -w node03 test -e $PWD/decay.bundle && {rows} | RUST_LOG=wasmpi=debug \
         wasmpi {sweep} --cache kept --report report"
    );
    let flags = "-p all -N3 --ntasks-per-node=2";

    let job = cluster.submit(flags, &script);
    wait_until("node03 has done rows", || {
        fs::read_to_string(cluster.work.join("report"))
            .is_ok_and(|text| text.matches("node03").count() > 10)
    });
    wait_until("rows are printed", || cluster.work.read("out").lines().count() > 10);
    cluster.login(&format!("scancel {job}")).ok();
    wait_until("the job's processes are gone", || {
        processes::marked(cluster.work.path()).is_empty()
    });
    let printed = json_lines(&cluster.work.read("out"));

    cluster.work.write("go", "");
    let resumed = cluster.batch(flags, &script);
    let mut whole = wasmpi(&sweep.split(' ').collect::<Vec<_>>()).embedded();
    whole.0.current_dir(cluster.work.path());
    assert_eq!(resumed.ok(), whole.feed("nuclide\nH-3\nCo-60\nCs-137\n").ok());
    let reports = json_lines(&cluster.work.read("report"));
    let hits: HashSet<_> = reports
        .iter()
        .filter(|line| line["cache_hit"] == true)
        .map(|line| &line["index"])
        .collect();
    assert!(printed.iter().all(|row| hits.contains(&row["index"])) && hits.len() < 300);
    assert!(reports.iter().any(|line| line["host"] == "node03"));
    for parcel in ["sending the code", "sending the data"] {
        assert_eq!(resumed.stderr.matches(parcel).count(), 3, "{}", resumed.stderr);
    }
}

fn the_pool_goes_on_without_a_lost_node() {
    let cluster = Cluster::up();
    let rows = rows_held_until_go("seq 0 2999", "seq 3000 5999");
    let script = format!(
        "{rows} | wasmpi map guest.wasm slow_square - --heartbeat-timeout 4s --start-timeout 20s \
         --report report"
    );
    cluster.submit("-p all -N3 --no-kill", &script);
    wait_until("results come", || {
        fs::metadata(cluster.work.join("out")).is_ok_and(|out| out.len() > 1000)
    });
    cluster.testbed(&["on", "node03", "ip", "link", "set", "eth0", "down"]).run().ok();
    cluster.work.write("go", "");
    let ran = cluster.outcome();
    ran.ok();
    assert!(
        ran.lines().iter().map(|line| line["result"].as_u64()).eq((0..6000).map(|i| Some(i * i)))
    );
    assert!(
        json_lines(&cluster.work.read("report")).iter().any(|line| line["attempts"] == 2),
        "no call was lost with the node"
    );
    assert_has(
        &ran.stderr,
        &["on node03) sent no heartbeat for 4s", "The world on node03 starts anew"],
    );
}

fn a_team_whose_nodes_cannot_reach_each_other_is_a_lost_world() {
    let cluster = Cluster::up();
    // node03 shares only the testbed's own folder.
    let gate = cluster.state.path().join("gate");
    let entry = [
        "on",
        "node03",
        "ip",
        "neigh",
        "replace",
        "10.77.0.12",
        "lladdr",
        "02:00:00:00:00:01",
        "dev",
        "eth0",
    ];
    for (timeout, why) in [("--timeout 8s", "did not stop within 7s"), ("", "all waited for 11s")] {
        fs::create_dir(&gate).unwrap();
        let run =
            "wasmpi run guest.wasm greet_after_go --ranks 3 --retries 0 --heartbeat-timeout 2s";
        cluster.submit("-p all -N3", &format!("{run} {timeout} --dir {}::/t:rw", gate.display()));
        wait_until("every rank has started", || fs::read_dir(&gate).unwrap().count() == 3);
        cluster.testbed(&entry).run().ok();
        fs::write(gate.join("go"), "").unwrap();
        cluster.outcome().fails(1, &["error[worker_lost]", why, "network"]);
        cluster
            .testbed(&["on", "node03", "ip", "neigh", "del", "10.77.0.12", "dev", "eth0"])
            .run()
            .ok();
        fs::remove_dir_all(&gate).unwrap();
    }
}

fn a_node_that_lacks_a_folder_swallows_no_rows() {
    let cluster = Cluster::up();
    let sweep = "wasmpi map guest.wasm slow_square --range 0..2000 --dir $PWD::/t";
    for ranks in [1, 2] {
        let ran =
            cluster.batch("-p all -N3 --ntasks-per-node=2", &format!("{sweep} --ranks {ranks}"));
        assert_eq!(ran.results(), (0..2000).map(|i| i * i).collect::<Value>());
        assert_eq!(
            ran.stderr.matches("note: node03: cannot grant the folder").count(),
            1,
            "{}",
            ran.stderr
        );
    }
}

fn a_crashed_rank_does_not_cost_a_gpu_job_its_node() {
    let cluster = Cluster::up();
    let script = "wasmpi run guest.wasm meet /t/started /t/go --ranks 2 --dir .::/t:rw";
    cluster.submit("-N2 --gpus-per-node=1", script);
    cluster.work.wait_for("started");
    let worker = processes::worker_among(cluster.work.path());
    signal(worker, rustix::process::Signal::KILL);
    wait_until("it is gone", || !is_alive(worker));
    cluster.work.write("go", "");
    assert_eq!(cluster.outcome().ok(), "0");
}

fn every_task_of_a_step_finds_its_place_in_the_cluster_spec() {
    let cluster = Cluster::up();
    for (request, step) in
        [("--gres=gpu:2", ""), ("--gres=gpu:2", "-m cyclic"), ("--gpus-per-task=1", "")]
    {
        let script = format!(
            r#"srun {step} sh -c 'echo "[\"$SLURMD_NODENAME\", $(wasmpi cluster-spec --jobs worker=3,ps=1)]"'"#
        );
        let lines = cluster.batch(&format!("-N2 --ntasks-per-node=2 {request}"), &script).lines();
        let expected =
            json!({"ps": ["node01:8888"], "worker": ["node01:8889", "node02:8888", "node02:8889"]});
        assert!(lines.iter().all(|line| line[1]["cluster"] == expected
            && line[1]["master"].as_str().unwrap().contains(line[0].as_str().unwrap())));
        let distinct = |field: &str| {
            lines.iter().map(|line| (&line[0], &line[1][field])).collect::<HashSet<_>>().len()
        };
        assert!(distinct("master") == 4 && distinct("gpu_ids") == 4, "{request} {step}: {lines:?}");
    }
}

fn the_example_batch_script_runs() {
    let cluster = Cluster::up();
    let examples = root().join("examples").display().to_string();
    cluster
        .login(&format!(
            "sbatch --wait {examples}/sweep.sbatch {} {examples}/ising/sweep.csv out.csv",
            build("examples/ising")
        ))
        .ok();
    assert_eq!(
        fs::read_to_string(cluster.work.join("out.csv"))
            .unwrap()
            .lines()
            .filter(|row| row.ends_with(','))
            .count(),
        200
    );
}

/// A line of output without the times in a sweep's summary, which differ from run to run.
fn without_times(line: &str) -> &str {
    line.split(" failed in ").next().unwrap()
}

fn the_tutorial_prints_what_it_shows() {
    let cluster = Cluster::up();
    let pieces: Vec<_> = include_str!("../../docs/tutorial.md").split("```").collect();
    let mut is_on_cluster = false;
    for pair in pieces.chunks_exact(2) {
        let (language, block) = pair[1].split_once('\n').unwrap();
        is_on_cluster |= pair[0].contains("## Run it on the cluster");
        if language != "console" {
            // The text before a file's contents ends with its name.
            cluster.work.write(pair[0].rsplit('`').nth(1).unwrap(), block);
            continue;
        }
        for step in block.split("$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap();
            let script = format!("exec 2>&1; {command}");
            let ran = if is_on_cluster {
                cluster.login(&script)
            } else {
                Invocation::of("sh", &["-c", &script]).like_a_user_in(&cluster.work).run()
            };
            let printed: Vec<_> = ran.stdout.lines().map(without_times).collect();
            assert_eq!(printed, shown.lines().map(without_times).collect::<Vec<_>>(), "{command}");
        }
    }
    assert!(is_on_cluster);
    assert_eq!(cluster.work.read("chaos.csv").lines().count(), 1001);
}

fn an_mpi_program_spans_three_nodes_with_its_input_and_output() {
    let cluster = Cluster::up();
    for name in ["cpi", "icpi"] {
        let module = c::cc(&c::mpich_example(name), &format!("slurm-{name}"));
        std::fs::copy(module, cluster.work.join(name)).unwrap();
    }
    cluster.batch("-n2", "srun wasmpi exec cpi").fails(2, &["2 copies", "give --ranks 2"]);
    let script = "wasmpi exec --ranks 6 cpi && printf '1000\\n0\\n' | wasmpi exec --ranks 5 icpi";
    assert_has(
        cluster.batch("-p all -N3 --ntasks-per-node=2", script).ok(),
        &["0 of 6 is on node01", "5 of 6 is on node03", "quits) pi is approximately 3.141592"],
    );
}

tests!(
    an_mpi_program_spans_three_nodes_with_its_input_and_output,
    the_tutorial_prints_what_it_shows,
    four_ranks_get_four_gpus_however_the_job_asked,
    the_pool_reaches_the_jobs_gpus_whatever_its_own_shape,
    the_pool_is_exactly_what_the_job_was_given,
    collectives_span_three_nodes_without_a_shared_file_system,
    without_a_worker_the_command_fills_the_job,
    worlds_share_one_port_and_a_pool_that_the_user_places_is_one_world,
    the_wrong_pmi_is_an_error_and_not_a_hang,
    scancel_leaves_nothing_behind,
    a_cancelled_sweep_of_a_bundle_resumes_where_it_stopped,
    the_pool_goes_on_without_a_lost_node,
    a_team_whose_nodes_cannot_reach_each_other_is_a_lost_world,
    a_node_that_lacks_a_folder_swallows_no_rows,
    a_crashed_rank_does_not_cost_a_gpu_job_its_node,
    every_task_of_a_step_finds_its_place_in_the_cluster_spec,
    the_example_batch_script_runs
);
