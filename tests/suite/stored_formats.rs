//! What earlier releases stored. Never change or remake these fixtures: add new ones beside them.

use std::fs;

use wasmpi::Launcher::{self, Embedded};

use crate::support::command::Invocation;
use crate::support::*;

const BUNDLE: &str = "tests/fixtures/v1/decay.bundle";

fn sweep(flags: &str) -> Ran {
    let grid = "--grid nuclide=H-3,C-14 --grid years=1..4 --set atoms=1000 --workers 2";
    wasmpi(&["map", BUNDLE, "decay"])
        .args(&format!("{grid} {flags}").split_whitespace().collect::<Vec<_>>())
        .embedded()
        .run()
}

fn copy_of(folder: &str) -> Folder {
    let copy = Folder::new();
    Invocation::of("cp", &["-R", &format!("{folder}/."), copy.path()]).in_folder(root()).run().ok();
    copy
}

/// The arguments of `wasmpi run` for modules of guest ABI 1, and what their release printed.
fn calls() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("../fixtures/abi-v1/calls.txt").lines();
    lines.map(|line| line.split_once(" => ").unwrap())
}

fn call(arguments: &str, launcher: Launcher) -> Invocation {
    let command =
        wasmpi(&["run", "--workers", "3"]).args(&arguments.split(' ').collect::<Vec<_>>());
    command.in_folder(root().join("tests/fixtures/abi-v1")).on(launcher).with_gpus(2)
}

fn modules_of_abi_1_give_the_results_and_random_numbers_that_they_gave(launcher: Launcher) {
    for (arguments, result) in calls() {
        assert_eq!(call(arguments, launcher).run().ok(), result, "{arguments}");
    }
}

fn a_stored_mpi_program_runs(launcher: Launcher) {
    let exec = wasmpi(&["exec", "--ranks=3", "tests/fixtures/abi-v1/ring.wasm"]).on(launcher);
    assert_eq!(exec.args(&["--", "10"]).run().ok(), "10 laps on 3 ranks gathered 30");
}

fn a_stored_module_has_the_hosts_products_transforms_and_intrinsics() {
    let run = |words: &[&str]| {
        wasmpi(&["run", "tests/fixtures/abi-v1/numerics.wasm"]).args(words).embedded().run()
    };
    // It compares them with plain loops.
    assert_eq!(run(&["products", "7", "9", "11"]).ok(), "null");
    assert_eq!(run(&["sum_by_fft", "1024"]).ok(), "1024.0");
    let both = "[[[-4.5,2.5,-2.0,3.0],[-4.5,2.5,-2.0,3.0]]]";
    assert_eq!(run(&["operations", "[[2.5,-2,0.5]]"]).ok(), both);
}

fn a_plug_in_for_the_first_header_runs(launcher: Launcher) {
    let plugin = libraries::compile("tests/fixtures/abi-v1/plugin.c", "libfirst.so");
    let ran =
        call("sdk.wasm plugin describe in --gpus 1", launcher).args(&["--plugin", &plugin]).run();
    assert_eq!(ran.json(), "in on 1 GPU(s), the first 0; all fields");
}

fn calls_of_abi_1_have_the_cache_keys_that_they_had() {
    let cache = copy_of("tests/fixtures/abi-v1/cache");
    for (arguments, result) in calls() {
        let ran = call(arguments, Embedded).args(&["--cache", cache.path()]).run();
        assert_eq!(
            (ran.ok(), ran.stderr.contains("from the cache")),
            (result, true),
            "{arguments}"
        );
    }
}

fn the_source_of_a_released_module_gives_the_same_results_when_it_is_built_again() {
    let rebuilt = build("tests/released/guest");
    for (arguments, result) in calls().filter(|(arguments, _)| arguments.starts_with("sdk.wasm")) {
        assert_eq!(
            call(&arguments.replace("sdk.wasm", &rebuilt), Embedded).run().ok(),
            result,
            "{arguments}"
        );
    }
}

fn a_bundle_of_version_1_gives_the_results_that_it_gave() {
    assert_eq!(sweep("").stdout, include_str!("../fixtures/v1/results.jsonl"));
    let inspected = wasmpi(&["inspect", BUNDLE]).run();
    assert_has(
        inspected.ok(),
        &["--ranks 1 --timeout 1m --retries 3 --seed 42", "/data/half_lives.csv"],
    );
    assert_eq!(
        wasmpi(&["inspect", BUNDLE, "--json"]).run().json()["bundle"]["defaults"]["timeout"],
        60.0
    );
    let asks = wasmpi(&["inspect", "tests/fixtures/v1/requests.bundle"]).run();
    assert_has(
        asks.ok(),
        &["--gpus 2 --gpu-affinity on --allow-gpu-kernels --memory 1GiB --env A=b --dir \
           FOLDER::/in --dir FOLDER::/out:rw"],
    );
}

fn a_cache_of_version_1_opens_whole() {
    let cache = copy_of("tests/fixtures/v1/cache");
    assert_eq!(wasmpi(&["cache", "list", cache.path(), "--json"]).run().json()["results"], 12);
    for flags in [
        "",
        "--ranks 2 --gather --seed 1 --env A=b --dir /usr::/in --gpu-affinity on \
         --allow-gpu-kernels",
    ] {
        let cached = sweep(&format!("{flags} --cache {}", cache.path()));
        assert_has(&cached.stderr, &["0 done, 6 cached"]);
        assert_eq!(cached.ok(), sweep(flags).ok());
    }
}

fn results_are_reused_from_a_cache_with_and_without_its_modules_signatures() {
    let folder = Folder::new();
    let fixtures = root().join("tests/fixtures");
    let old = fixtures.join("abi-v1/calc.wasm");
    let rebuilt =
        folder.write("rebuilt", [fs::read(&old).unwrap(), b"\0\x02\x01x".into()].concat());
    let (call, result) = calls().find(|(call, _)| call.starts_with("calc.wasm")).unwrap();
    let digest =
        wasmpi(&["inspect", old.to_str().unwrap(), "--json"]).run().json()["digest"].clone();
    let digest = digest.as_str().unwrap();
    let run = |cache: &str, old: &str| {
        let cache = copy_of(cache);
        self::call(&call.replace("calc.wasm", &rebuilt), Embedded)
            .args(&["--cache", cache.path(), "--reuse", old])
            .run()
    };
    for ran in [
        run("tests/fixtures/abi-v1/cache", "calc.wasm"),
        run("tests/fixtures/described-cache", digest),
    ] {
        assert_eq!((ran.ok(), ran.stderr.contains("an earlier module's")), (result, true));
    }
    run("tests/fixtures/abi-v1/cache", digest).fails(2, &["give its file"]);
}

fn a_detached_sweep_of_version_1_gives_its_rows_and_its_checkpoint_resumes() {
    let sweep = copy_of("tests/fixtures/sweep-v1/folder");
    let results = || wasmpi(&["results", sweep.path()]).env("PATH", "/absent").run();
    let stored = results();
    assert_eq!(stored.stdout, include_str!("../fixtures/sweep-v1/results.jsonl"));
    assert_has(&stored.stderr, &["2 done, 1 failed, 2 missing", "was cancelled"]);

    // Without its checkpoint, row 3 would stall until its timeout.
    let module = sweep.join("files/db2f84df21ddbc21045582e8ec0f11c8/stall.wasm");
    let rest = ["map", &module, "scale", "--range=3..5", "--set=factor=1.5", "--timeout=20s"];
    let ran = wasmpi(&rest).args(&["--cache", &sweep.join("cache")]).embedded().run();
    assert_eq!(ran.results(), serde_json::json!([4.5, 6.0]));
    assert_has(&results().stderr, &["4 done, 1 failed, 0 missing"]);

    sweep.write("format", "wasmpi sweep 2\n");
    results().fails(2, &["format 2", "use a later one"]);
}

// Worked out from docs/sweeps.md with another SHA-256 and ChaCha20. HashMap takes the first 16 bytes.
fn a_seed_gives_the_numbers_that_it_gave() {
    let maps = r#"[{"b": {"2": 0.5, "1": 1}, "a": {}}]"#;
    let ran = wasmpi(&[
        "run",
        guest_path(),
        "random_for",
        maps,
        "--seed",
        "300",
        "--ranks",
        "2",
        "--workers",
        "2",
        "--gather",
    ]);
    assert_eq!(ran.embedded().run().ok(), "[10998468468160229746,16332103183271656036]");
}

on_each_launcher!(
    modules_of_abi_1_give_the_results_and_random_numbers_that_they_gave,
    a_stored_mpi_program_runs,
    a_plug_in_for_the_first_header_runs
);

tests!(
    a_stored_module_has_the_hosts_products_transforms_and_intrinsics,
    calls_of_abi_1_have_the_cache_keys_that_they_had,
    the_source_of_a_released_module_gives_the_same_results_when_it_is_built_again,
    a_bundle_of_version_1_gives_the_results_that_it_gave,
    a_cache_of_version_1_opens_whole,
    results_are_reused_from_a_cache_with_and_without_its_modules_signatures,
    a_detached_sweep_of_version_1_gives_its_rows_and_its_checkpoint_resumes,
    a_seed_gives_the_numbers_that_it_gave
);
