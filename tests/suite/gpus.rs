//! Finding GPUs and dealing them out, through the real loading code and a stand-in for NVML.

use serde_json::{Value, json};
use wasmpi::Launcher::{self, Embedded};

use crate::support::*;

/// The GPUs of tasks that all run at once: each can end only when the next has started.
fn side_by_side(launcher: Launcher, tasks: usize, gpus: u32, flags: &[&str]) -> Vec<Value> {
    let folder = Folder::new();
    let rows: String = (0..tasks)
        .map(|i| format!("/t/{i},/t/{}\n", if i + 1 == tasks { 0 } else { tasks - 1 }))
        .collect();
    let command = wasmpi(&[
        "map",
        guest_path(),
        "gpus_when_met",
        "-",
        "--dir",
        &format!("{}::/t:rw", folder.path()),
    ]);
    let ran =
        command.args(flags).on(launcher).with_gpus(gpus).feed(&format!("mine,theirs\n{rows}"));
    ran.ok();
    ran.lines().into_iter().map(|line| line["result"].clone()).collect()
}

fn a_task_sees_the_gpus_it_asked_for(launcher: Launcher) {
    let module = build("examples/whereami");
    let run = |flags: &[&str]| {
        wasmpi(&["run", &module, "whereami"])
            .args(flags)
            .on(launcher)
            .with_gpus(8)
            .env("CUDA_VISIBLE_DEVICES", "4,6")
            .run()
    };
    assert_eq!(run(&[]).json()["gpus"], json!([]));
    assert_eq!(run(&["--gpus", "2"]).json()["gpu_ids"], json!(["4", "6"]));
    let expected = json!([{
        "id": "4", "uuid": "GPU-00000004-0000-4000-8000-000000000000", "name": "Stand-in",
        "pci_bus_id": "00000000:04:00.0", "compute_capability": [8, 6], "memory": 16u64 << 30,
    }]);
    assert_eq!(run(&["--gpus-per-worker", "1"]).json()["gpus"], expected);
    run(&["--gpus", "3"]).fails(2, &["3 GPU(s)", "has 2"]);
    run(&["--gpus-per-worker", "1", "--workers", "3"]).fails(2, &["needs 3 GPU(s) and 2"]);
}

fn tasks_that_run_together_have_different_gpus_unless_told_to_share(launcher: Launcher) {
    let own = side_by_side(launcher, 4, 4, &["--workers", "4", "--gpus-per-worker", "1"]);
    assert_eq!(json!(own), json!([["0"], ["1"], ["2"], ["3"]]));
    let shared = side_by_side(
        launcher,
        4,
        2,
        &["--workers", "4", "--gpus-per-worker", "1", "--tasks-per-gpu", "2"],
    );
    assert_eq!(json!(shared), json!([["0"], ["1"], ["0"], ["1"]]));
    let unreserved = side_by_side(launcher, 2, 2, &["--workers", "2", "--gpu-affinity", "off"]);
    assert_eq!(json!(unreserved), json!([["0", "1"], ["0", "1"]]));
}

fn no_driver_is_no_error(launcher: Launcher) {
    let module = build("examples/whereami");
    let broken = Folder::new();
    broken.write("libnvidia-ml.so.1", "");
    let run = |listed| {
        let command = wasmpi(&["run", &module, "whereami", "--gpu-affinity", "off"]).on(launcher);
        let place = command
            .env("LD_LIBRARY_PATH", broken.path())
            .env("CUDA_VISIBLE_DEVICES", listed)
            .run()
            .json();
        json!([place["gpu_ids"], place["gpus"]])
    };
    assert_eq!((run("NoDevFiles"), run("4,6")), (json!([[], []]), json!([["4", "6"], []])));
}

fn affinity_and_the_pool_options_choose_each_ranks_gpus() {
    let run = |flags: &[&str]| {
        let command =
            wasmpi(&["run", guest_path(), "my_gpus", "--gather", "--workers", "3", "--ranks", "3"]);
        command.args(flags).on(Embedded).with_gpus(6).run()
    };
    let ids = |flags: &[&str]| {
        run(flags).json().as_array().unwrap().iter().map(|rank| rank[1].clone()).collect::<Value>()
    };
    assert_eq!(ids(&["--gpus", "5"]), json!([["0", "1"], ["2", "3"], ["4"]]));
    assert_eq!(ids(&["--gpus", "2"]), json!([["0"], ["0"], ["1"]]));
    assert_eq!(
        ids(&["--gpus", "2", "--gpu-affinity", "on"]),
        json!([["0", "1"], ["0", "1"], ["0", "1"]])
    );
    assert_eq!(
        ids(&["--gpu-affinity", "off", "--max-gpus-per-node", "2", "--gpu-min-free", "2GiB"])[2],
        json!(["1", "2"])
    );
    run(&["--gpus", "3", "--max-gpus-per-node", "2"]).fails(2, &["3 GPU(s)", "has 2"]);
    run(&["--gpus-per-worker", "1", "--gpu-min-free", "17GiB"])
        .fails(2, &["cannot serve one worker", "has 0"]);
}

fn mig_slices_have_details_and_a_prohibited_card_is_left_out() {
    let ids = |listed| {
        let command =
            wasmpi(&["info", "--json", "--gpu-min-free", "2GiB"]).embedded().with_gpus(10);
        command
            .env("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
            .env("CUDA_VISIBLE_DEVICES", listed)
            .run()
            .json()["ranks"][0]["gpu_ids"]
            .clone()
    };
    assert_eq!(ids("MIG-00000000,MIG-00000002"), json!(["MIG-00000002"]));
    assert_eq!(ids("9,3"), json!(["3"]));
}

fn a_slurm_job_without_gpus_takes_none_of_the_nodes() {
    let job = [
        ("SLURM_JOB_ID", "1"),
        ("SLURM_JOB_NODELIST", "here"),
        ("SLURMD_NODENAME", "here"),
        ("SLURM_JOB_CPUS_PER_NODE", "1"),
    ];
    for launcher in [Embedded, Launcher::Mpiexec] {
        let mut command = wasmpi(&["info", "--json"]).on(launcher).with_gpus(4);
        command.0.envs(job);
        assert_eq!(command.run().json()["ranks"][0]["gpu_ids"], json!([]));
    }
}

fn each_rank_keeps_the_card_that_its_launcher_bound_it_to() {
    let folder = Folder::new();
    let bind = format!(
        "CUDA_VISIBLE_DEVICES=$((3 - ${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}})) exec {}",
        worker().display()
    );
    let command = wasmpi(&[
        "run",
        guest_path(),
        "my_gpus",
        "--gather",
        "--workers",
        "2",
        "--ranks",
        "2",
        "--gpus",
        "2",
    ]);
    let ranks = command
        .on(Launcher::Mpiexec)
        .with_gpus(4)
        .env("WASMPI_WORKER", folder.script("bound", &bind))
        .run()
        .json();
    assert_eq!(json!([ranks[0][1], ranks[1][1]]), json!([["3"], ["2"]]));
}

on_each_launcher!(
    a_task_sees_the_gpus_it_asked_for,
    tasks_that_run_together_have_different_gpus_unless_told_to_share,
    no_driver_is_no_error
);

tests!(
    affinity_and_the_pool_options_choose_each_ranks_gpus,
    mig_slices_have_details_and_a_prohibited_card_is_left_out,
    a_slurm_job_without_gpus_takes_none_of_the_nodes,
    each_rank_keeps_the_card_that_its_launcher_bound_it_to
);
