//! CUDA and plug-ins, in the helper process.

use std::os::unix::fs::symlink;
use std::path::Path;

use wasmpi::Launcher::{self, Embedded, Mpiexec};

use crate::support::command::Invocation;
use crate::support::libraries::compile;
use crate::support::*;

/// Runs the rows on one rank, and checks each one's result or error.
#[track_caller]
fn assert_rows(command: Invocation, column: &str, rows: &[(&str, &str, &str)]) {
    let input: String = rows.iter().map(|(row, ..)| format!("{row}\n")).collect();
    let mark = Folder::new();
    let ran = command
        .args(&["-", "--workers", "1"])
        .env("MARK", mark.path())
        .feed(&format!("{column}\n{input}"));
    assert_eq!(ran.lines().len(), rows.len(), "{ran:?}");
    for (line, (row, kind, text)) in ran.lines().iter().zip(rows) {
        assert_eq!(line["error"]["kind"].as_str().unwrap_or("ok"), *kind, "{row}: {line}");
        assert_has(&line.to_string(), &[text]);
    }
    wait_until("the helper is gone", || processes::marked(mark.path()).is_empty());
}

/// The GPU tests as they are carried to another machine.
fn pack() -> Folder {
    let folder = Folder::new();
    let command = program("wasmpi");
    let arguments = ["--pack", folder.path(), command.to_str().unwrap()];
    Invocation::of(root().join("scripts/test-gpu"), &arguments).run().ok();
    let bytes: u64 = folder.entries().iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(bytes < 60 << 20, "the pack takes {} MiB", bytes >> 20);
    folder
}

/// Under `embedded`, it finds no program but the few that every Linux has.
fn run_pack(pack: &Folder, launcher: Launcher) -> Invocation {
    let run = Invocation::of(pack.join("run"), &[&launcher.to_string()]);
    if launcher == Mpiexec {
        return run.env("WASMPI_WORKER", worker());
    }
    for name in ["bash", "dirname", "env", "grep", "sleep", "timeout"] {
        let found = ["/usr/bin", "/bin"].map(|top| Path::new(top).join(name));
        symlink(found.iter().find(|path| path.exists()).unwrap(), pack.join(name)).unwrap();
    }
    run.env("PATH", pack.path())
}

#[test]
#[ignore = "needs a real GPU: run scripts/test-gpu"]
fn cuda_works_on_a_real_gpu() {
    within_deadline(|| {
        let pack = pack();
        for launcher in [Embedded, Mpiexec] {
            assert_has(run_pack(&pack, launcher).run().ok(), &[" 0 failed"]);
        }
    });
}

fn cuda_works_against_the_stand_in(launcher: Launcher) {
    let pack = pack();
    assert_has(run_pack(&pack, launcher).with_gpus(2).run().ok(), &["26 passed, 0 failed"]);
}

fn a_plug_in_fails_only_its_own_task(launcher: Launcher) {
    let command =
        wasmpi(&["map", guest_path(), "call_plugin", "--timeout", "3s", "--gpus", "1", "--plugin"]);
    let command =
        command.args(&[&compile("tests/guest/plugin.c", "libtest.so")]).on(launcher).with_gpus(8);
    let rows = [
        ("report", "ok", "call 1: in 6 GPU-00000006-"),
        ("report", "ok", "call 2"),
        ("refuse", "task", "returned 3. singular matrix"),
        ("crash", "trap", "`crash` crashed"),
        ("busybody", "ok", "done"),
        ("orphan", "trap", "`orphan` crashed"),
        ("hang", "timeout", ""),
        ("leave_fault", "gpu", "ILLEGAL_ADDRESS"),
        ("system", "task", "no plug-in has the function"),
        ("report", "ok", "call 1"),
    ];
    assert_rows(command.env("CUDA_VISIBLE_DEVICES", "6"), "name", &rows);
}

fn the_plug_in_example_runs_from_the_library(launcher: Launcher) {
    let module = build("examples/plugin");
    let plugin = compile("examples/plugin/norm.c", "libnorm.so");
    let exe = builder(launcher, 1).plugin(plugin).start_blocking().unwrap();
    assert_eq!(exe.submit::<f64>(&module, "norm", ([3.0, 4.0],)).wait(), Ok(5.0));
    assert_fails(
        pool(launcher, 1).submit::<f64>(&module, "norm", ([1.0],)).wait(),
        "bad_input",
        &["Builder::plugin"],
    );
    assert_fails(
        builder(launcher, 1).plugin("/no/such.so").start_blocking(),
        "bad_input",
        &["/no/such.so"],
    );
}

fn a_card_that_allows_one_process_is_let_go_and_unlike_cards_keep_their_numbers() {
    let plugin = compile("tests/guest/plugin.c", "libtest.so");
    let map = |gpus, listed| {
        let command =
            wasmpi(&["map", guest_path(), "call_plugin", "--gpus", "1", "--plugin", &plugin]);
        command.embedded().with_gpus(gpus).env("CUDA_VISIBLE_DEVICES", listed)
    };
    assert_rows(map(8, "7"), "name", &[("report", "ok", "call 1"); 2]);
    assert_rows(map(9, "2"), "name", &[("report", "ok", "in 2 2")]);
    assert_rows(
        map(9, "2").env("CUDA_DEVICE_ORDER", "PCI_BUS_ID"),
        "name",
        &[("report", "ok", "in 2 GPU-00000002")],
    );
}

fn a_plug_in_prints_as_its_task_and_has_the_ranks_cpus(launcher: Launcher) {
    let plugin = compile("tests/guest/plugin.c", "libtest.so");
    let run = |name| {
        let mut run = wasmpi(&["run", guest_path(), "call_plugin", name, "--plugin", &plugin]);
        run.0.env_remove("OMP_NUM_THREADS");
        run.args(&["--threads-per-core", "3"]).on(launcher)
    };
    let ran = run("chatter").run();
    assert_has(ran.ok(), &["threads 3"]);
    assert_has(&ran.stderr, &["line 0\n", "line 19999\n", "no end", "a warning"]);
    assert_has(run("chatter").env("OMP_NUM_THREADS", "5").run().ok(), &["threads 5"]);
    let under_pbs = run("chatter").env("OMP_NUM_THREADS", "5").env("NCPUS", "5");
    assert_has(under_pbs.run().ok(), &["threads 3"]);
    run("crash").run().fails(1, &["last words", "`crash` crashed"]);
}

fn amds_cards_go_to_plug_ins_and_refuse_cuda(launcher: Launcher) {
    let plugin = compile("tests/guest/plugin.c", "libtest.so");
    let run = |arguments: &[&str]| {
        let run = wasmpi(&["run", guest_path()]).args(arguments).args(&["--plugin", &plugin]);
        let mut run = run.on(launcher).env("ROCR_VISIBLE_DEVICES", "4,6,GPU-7f");
        run.0.env_remove("CUDA_VISIBLE_DEVICES");
        run.env("HIP_VISIBLE_DEVICES", "2,1").run()
    };
    assert_eq!(run(&["call_plugin", "rocm", "--gpus", "1"]).json(), "GPU-7f of GPU-7f, alone");
    assert_eq!(run(&["call_plugin", "rocm", "--gpus", "2"]).json(), "GPU-7f of GPU-7f,6, alone");
    assert_has(run(&["call_plugin", "rocm"]).ok(), &["none of ,"]);
    run(&["on_gpu", "nothing", "--gpus", "1"]).fails(1, &["error[gpu]", "AMD's", "--plugin"]);
}

fn a_plug_in_that_lacks_a_symbol_cannot_be_loaded() {
    let folder = Folder::new();
    let source = folder
        .write("p.c", "int dgemm_(void); int wasmpi_plugin_report(void) { return dgemm_(); }");
    let command = wasmpi(&[
        "run",
        guest_path(),
        "call_plugin",
        "report",
        "--plugin",
        &compile(&source, "liblacking.so"),
    ]);
    command.embedded().run().fails(1, &["error[task]", "cannot load", "dgemm_"]);
}

fn the_gpu_tests_fail_without_a_gpu() {
    let pack = pack();
    let ran = run_pack(&pack, Embedded).with_gpus(0).run();
    assert_eq!(ran.status, Some(1));
    assert_has(&ran.stdout, &["FAIL a kernel agrees with the CPU", "FAIL on_gpu, row 13: copy"]);
}

fn a_bad_range_or_handle_fails_every_native_call() {
    let folder = Folder::new();
    let calls: [(&str, &[i32], &str, &str); 11] = [
        ("gpu_write", &[1, 0, -1, 9], "", "outside the guest"),
        ("gpu_read", &[1, 0, 8, -1], "", "outside the guest"),
        ("gpu_load", &[0, 65535, 2], "(result i32)", "outside the guest"),
        ("gpu_launch", &[1, 0, 0, 65530, 0, 0], "", "outside the guest"),
        ("gpu_launch", &[1, 0, 0, 0, 0, -1], "", "at most 512"),
        ("plugin_call", &[0, 0, -1, 1], "(result i32)", "outside the guest"),
        ("plugin_take", &[0, 9], "", "9 bytes of 0"),
        ("gpu_free", &[1], "", "holds no GPU handle 1"),
        ("gpu_write", &[7, 0, 0, 8], "", "holds no GPU handle 7"),
        ("gpu_read", &[7, 0, 0, 8], "", "holds no GPU handle 7"),
        ("gpu_launch", &[7, 0, 0, 0, 0, 0], "", "holds no GPU handle 7"),
    ];
    for (name, arguments, result, why) in calls {
        let ty = |position| {
            if position == 1 && ["gpu_write", "gpu_read"].contains(&name) { "i64" } else { "i32" }
        };
        let params: String =
            (0..arguments.len()).map(|position| format!("{} ", ty(position))).collect();
        let pushed: String = arguments
            .iter()
            .enumerate()
            .map(|(position, value)| format!("({}.const {value})", ty(position)))
            .collect();
        let import =
            format!(r#"(import "wasmpi_v1" "{name}" (func $f (param {params}) {result}))"#);
        let signature = hand_written::signature(vec![wasmpi_abi::Type::Unit]);
        let module = folder.write(
            "m.wasm",
            hand_written::wasm(&signature, &import, &format!("(call $f {pushed}) unreachable")),
        );
        wasmpi(&["run", &module, "t", "--gpus", "1"])
            .embedded()
            .with_gpus(1)
            .run()
            .fails(1, &[why]);
    }
}

on_each_launcher!(
    a_plug_in_prints_as_its_task_and_has_the_ranks_cpus,
    amds_cards_go_to_plug_ins_and_refuse_cuda,
    cuda_works_against_the_stand_in,
    a_plug_in_fails_only_its_own_task,
    the_plug_in_example_runs_from_the_library
);

tests!(
    a_card_that_allows_one_process_is_let_go_and_unlike_cards_keep_their_numbers,
    a_plug_in_that_lacks_a_symbol_cannot_be_loaded,
    the_gpu_tests_fail_without_a_gpu,
    a_bad_range_or_handle_fails_every_native_call
);
