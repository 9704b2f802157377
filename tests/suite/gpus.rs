//! GPUs, through the real loading code and a stand-in for NVML.

use std::process::Command;

use serde_json::json;

use crate::support::command::Invocation;
use crate::support::*;

fn with_gpus(command: Invocation, count: u32, libraries: &Folder) -> Invocation {
    let mut compile = Command::new("cc");
    compile.args([
        "-shared",
        "-fPIC",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-o",
        &libraries.join("libnvidia-ml.so.1"),
    ]);
    assert!(compile.arg(root().join("tests/stand-ins/nvml.c")).status().unwrap().success());
    let mut command =
        command.env("LD_LIBRARY_PATH", libraries.path()).env("STAND_IN_GPUS", count.to_string());
    command.0.env_remove("CUDA_VISIBLE_DEVICES");
    command
}

on_each_launcher! {
    fn a_task_sees_the_gpus_it_asked_for(launcher) {
        let (module, libraries) = (build("examples/whereami"), Folder::new());
        let run = |flags: &[&str]| {
            let command = with_gpus(wasmpi(&["run", &module, "whereami"]).args(flags).on(launcher), 8, &libraries);
            command.env("CUDA_VISIBLE_DEVICES", "4,6").run()
        };
        assert_eq!(run(&[]).json()["gpus"], json!([]));
        assert_eq!(run(&["--gpus", "2"]).json()["gpu_ids"], json!(["4", "6"]));
        let expected = json!([{
            "id": "4", "uuid": "GPU-00000004-0000-4000-8000-000000000000", "name": "Stand-in 4",
            "pci_bus_id": "00000000:04:00.0", "compute_capability": [8, 6], "memory": 16u64 << 30,
        }]);
        assert_eq!(run(&["--gpus-per-worker", "1"]).json()["gpus"], expected);
        run(&["--gpus", "3"]).fails(2, &["3 GPU(s)", "has 2"]);
        run(&["--gpus-per-worker", "1", "--workers", "3"]).fails(2, &["needs 3 GPU(s) and 2"]);
    }

    fn no_gpus_is_no_error(launcher) {
        let module = build("examples/whereami");
        let place = wasmpi(&["run", &module, "whereami"]).on(launcher).env("CUDA_VISIBLE_DEVICES", "99").run().json();
        assert_eq!((&place["gpu_ids"], &place["gpus"]), (&json!([]), &json!([])));
    }
}
