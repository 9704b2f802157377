//! Results that outlast a rebuild, and NaN as a failure.

use serde_json::json;
use wasmpi::{Launcher, Module};
use wasmpi_abi::{Number, Type};

use crate::support::hand_written::returning;
use crate::support::*;

/// A module whose task `t` gives this number.
fn giving(number: f64) -> Vec<u8> {
    returning(vec![Type::Number(Number::F64)], &number.to_le_bytes())
}

fn run(folder: &Folder, module: &str, flags: &[&str]) -> Ran {
    let run = wasmpi(&["run", module, "t", "--cache=kept", "--workers=1"]);
    run.args(flags).embedded().in_folder(folder.path()).run()
}

fn listed_modules(folder: &Folder) -> Vec<String> {
    let listing = wasmpi(&["cache", "list", &folder.join("kept"), "--json"]).run().json();
    listing["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task["module"].as_str().unwrap().into())
        .collect()
}

fn an_earlier_modules_result_is_taken_and_never_stored_as_the_new_ones() {
    let folder = Folder::new();
    folder.write("m", giving(1.0));
    run(&folder, "m", &[]).ok();
    let first = &listed_modules(&folder)[0];
    folder.write("second", giving(2.0));
    run(&folder, "second", &[]).ok();
    folder.write("m", giving(3.0));
    let ran = run(&folder, "m", &["--reuse", first, "--reuse=second", "--report=report"]);
    assert_eq!(ran.ok(), "1.0");
    assert_has(&ran.stderr, &["an earlier module's"]);
    assert_has(&folder.read("report"), &[r#""cache_hit":true,"reused":true"#]);
    assert_eq!(run(&folder, "m", &["--reuse=second", "--reuse", first]).ok(), "2.0");
    assert_eq!(listed_modules(&folder).len(), 2);
    // Another seed makes another call.
    assert_eq!(run(&folder, "m", &["--reuse", first, "--seed=1"]).ok(), "3.0");
    assert_eq!(run(&folder, "m", &[]).ok(), "3.0");
    assert_eq!(run(&folder, "m", &["--reuse", first]).ok(), "3.0");

    let kept = folder.join("kept");
    wasmpi(&["cache", "prune", &kept, "--module", first]).run().ok();
    run(&folder, "m", &["--reuse", first]).fails(2, &["does not know the module", first]);
    wasmpi(&["cache", "prune", &kept, "--all"]).run().ok();
    assert_eq!(std::fs::read_dir(kept).unwrap().count(), 0);
}

fn a_module_that_cannot_be_reused_is_named() {
    let folder = Folder::new();
    folder.write("m", giving(1.0));
    // Its bytes would make a number of the new type too.
    folder.write(
        "other",
        returning(vec![Type::Tuple(vec![1, 1]), Type::Number(Number::F32)], &[0; 8]),
    );
    run(&folder, "other", &[]).ok();
    for (old, why) in [
        ("other", "the types of its"),
        ("m", "the module that runs now"),
        (guest_path(), "no task `t`"),
    ] {
        let ran = run(&folder, "m", &["--reuse", old]);
        assert_eq!(ran.ok(), "1.0");
        assert_has(&ran.stderr, &["nothing is reused from", why]);
    }
    run(&folder, "m", &["--reuse=absent"]).fails(2, &["--reuse", "absent", "cache list"]);
    run(&folder, "m", &["--reuse=other", "-o", "other"]).fails(2, &["same file"]);
    wasmpi(&["run", guest_path(), "noop", "--reuse=x"]).run().fails(2, &["--cache"]);
}

fn the_library_reuses_and_refuses_nan(launcher: Launcher) {
    let folder = Folder::new();
    let exe = pool(launcher, 2);
    let [nan, old] =
        [("nan", f64::NAN), ("old", 1.0)].map(|(name, number)| folder.write(name, giving(number)));
    let new = Module::from_bytes(giving(2.0)).unwrap();
    let kept = folder.join("kept");
    for module in [&nan, &old] {
        exe.task(module.as_str(), "t").cache(&kept).submit::<f64>(()).wait().unwrap();
    }
    let task = exe.task(&new, "t").cache(&kept).reuse(&nan);
    assert!(task.submit::<f64>(()).wait().unwrap().is_nan());
    let task = task.fail_on_nan(true);
    let reused = task.clone().reuse(&old).submit::<f64>(());
    assert_eq!((reused.wait(), reused.report().unwrap().reused), (Ok(1.0), true));
    assert_eq!(task.submit::<f64>(()).wait(), Ok(2.0));
    let own = exe.task(nan.as_str(), "t").cache(&kept).fail_on_nan(true);
    assert_fails(own.submit::<f64>(()).wait(), "task", &["`result` is NaN"]);
    assert_fails(
        exe.task(&new, "t").reuse(&old).submit::<f64>(()).wait(),
        "bad_input",
        &["`Task::cache`"],
    );
    let team = exe.task(guest(), "echo_floats").ranks(2).fail_on_nan(true);
    assert_fails(
        team.submit_gather::<Vec<f64>>(([0.0, f64::NAN],)).wait(),
        "task",
        &["rank ", "`result[1]`"],
    );
}

fn nan_is_found_wherever_it_lies() {
    for (task, value, path) in [
        ("echo_array", "[1,2,NaN]", "result[2]"),
        ("echo_points", r#"[{"x":1,"y":2},{"x":1,"y":NaN}]"#, "result[1].y"),
        ("echo_blocks", r#"[[1,[],"NaN",[0,NaN]]]"#, "result[0][3][1]"),
        ("echo_grid", "[[1,2],[NaN,4]]", "result.data[2]"),
        ("echo_expr", r#"{"Number":NaN}"#, "result.Number"),
    ] {
        let run = |value: &str| {
            wasmpi(&["run", guest_path(), task, value, "--fail-on-nan", "--workers=1"])
                .embedded()
                .run()
        };
        run(value).fails(1, &[&format!("error[task]: `{path}` is NaN")]);
        run(&value.replace("NaN", "Infinity")).ok();
    }
    let ran = map("echo_f64", &["--grid=value=1,NaN", "--fail-on-nan", "--workers=1"]).run();
    assert_has(&ran.stderr, &["1 failed", "--fail-on-nan"]);
    let command = wasmpi(&["map", &build("tests/command"), "main", "--grid=x=1", "--fail-on-nan"]);
    command.embedded().args(&["--", "{x}"]).run().fails(2, &["is text"]);
}

fn a_result_that_takes_the_place_of_a_cached_nan_is_kept() {
    let folder = Folder::new();
    let run = |text: &str, flags: &[&str]| {
        folder.write("x", text);
        let run = wasmpi(&[
            "run",
            guest_path(),
            "number_in",
            "/t/x",
            "--cache=kept",
            "--dir",
            &folder.grant(),
        ]);
        run.args(flags).embedded().in_folder(folder.path()).run().json()
    };
    assert_eq!(run("NaN", &[]), json!("NaN"));
    assert_eq!(run("1", &["--fail-on-nan"]), json!(1.0));
    assert_eq!(run("2", &["--fail-on-nan"]), json!(1.0));
}

tests!(
    an_earlier_modules_result_is_taken_and_never_stored_as_the_new_ones,
    a_module_that_cannot_be_reused_is_named,
    nan_is_found_wherever_it_lies,
    a_result_that_takes_the_place_of_a_cached_nan_is_kept
);
on_each_launcher!(the_library_reuses_and_refuses_nan);
