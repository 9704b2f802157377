//! `#[init]`.

use std::sync::LazyLock;

use wasmpi::{Launcher, Module};

use crate::support::*;

static MODULE: LazyLock<String> = LazyLock::new(|| build("tests/initialised"));

type Seen = (Vec<(String, String)>, Option<String>, u64);

fn bundle(folder: &Folder, mode: &str) -> String {
    folder.bundle(&MODULE, &[("mode", mode)], &[])
}

fn every_call_starts_from_the_snapshot_and_none_sees_another(launcher: Launcher) {
    let folder = Folder::new();
    let exe = pool(launcher, 2);
    let sums = exe.map::<u32>(bundle(&folder, "7000000"), "consume", [(); 6]).wait();
    assert_eq!(sums.collect::<Vec<_>>(), vec![Ok(21_000_000); 6]);
}

fn a_call_has_its_own_grants_environment_and_random_numbers(launcher: Launcher) {
    let folder = Folder::new();
    let exe = pool(launcher, 1);
    let module = Module::load(bundle(&folder, "1")).unwrap();
    folder.write("mine", "granted");
    let task = exe.task(&module, "seen_by_task");
    let granted = task.clone().env("A", "b").dir(folder.path(), "/t");
    let [with, data, without] =
        [(&granted, "/t/mine"), (&granted, "/data/mode"), (&task, "/t/mine")]
            .map(|(task, path)| task.submit::<Seen>((path,)).wait().unwrap());
    assert_eq!(
        (with.0, with.1, data.1),
        (vec![("A".into(), "b".into())], Some("granted".into()), Some("1".into()))
    );
    assert!(without.0.is_empty() && without.1.is_none() && without.2 != with.2);
}

fn it_runs_once_and_sees_nothing_of_the_caller() {
    let folder = Folder::new();
    let code_cache = Folder::new();
    let bundle = bundle(&folder, "1");
    let sweep = |cache: &str, seed| {
        let command = wasmpi(&[
            "map",
            &bundle,
            "seen_by_init",
            "-",
            "--env",
            "A=b",
            "--seed",
            seed,
            "--workers",
            "2",
        ]);
        command.on(Launcher::Mpiexec).env("WASMPI_CODE_CACHE", cache).feed(&"{}\n".repeat(20))
    };
    let runs = [sweep(code_cache.path(), "1"), sweep(code_cache.path(), "1"), sweep("off", "2")];
    assert_eq!(runs.each_ref().map(|ran| ran.stderr.matches("setting up 1").count()), [1, 0, 1]);
    assert!(runs.iter().all(|ran| ran.results() == runs[0].results() && ran.results()[19][0] == 0));
}

fn a_failing_or_endless_one_is_a_clear_error() {
    let folder = Folder::new();
    let exe = pool(Launcher::Embedded, 1);
    for (mode, why) in [
        ("panic", &["#[init] failed", "no table", "src/lib.rs", "setting up panic"][..]),
        ("rank", &["#[init] failed", "`rank`"]),
        ("barrier", &["`comm_barrier`"]),
        ("write", &["not permitted"]),
        ("grow", &["#[init] needs more than"]),
    ] {
        assert_fails(
            exe.submit::<u32>(bundle(&folder, mode), "consume", ()).wait(),
            "bad_input",
            why,
        );
    }
    assert_fails(Module::load(&*MODULE), "bad_input", &["no /data", "wasmpi bundle --data"]);
    assert_works(&exe);
    let endless = bundle(&folder, "spin");
    let run = |limit| {
        wasmpi(&["run", &endless, "consume"]).embedded().env("WASMPI_INIT_TIMEOUT", limit).run()
    };
    run("200ms").fails(2, &["did not end within 200ms", "WASMPI_INIT_TIMEOUT"]);
    run("soon").fails(2, &["WASMPI_INIT_TIMEOUT: write a time"]);
    assert_eq!(wasmpi(&["inspect", &endless, "--json"]).run().json()["init"], true);
}

on_each_launcher!(
    every_call_starts_from_the_snapshot_and_none_sees_another,
    a_call_has_its_own_grants_environment_and_random_numbers
);

tests!(it_runs_once_and_sees_nothing_of_the_caller, a_failing_or_endless_one_is_a_clear_error);
