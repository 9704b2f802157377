//! `build`, `inspect`, `run` and `info`.

use serde_json::json;

use crate::support::command::Invocation;
use crate::support::*;

fn run(arguments: &[&str]) -> Ran {
    wasmpi(&["run", guest_path()]).args(arguments).embedded().run()
}

fn a_new_crate_builds_and_replaces_nothing() {
    let folder = Folder::new();
    let demo = folder.join("2 dämo");
    wasmpi(&["new", &demo]).run().ok();
    assert_has(&folder.read("2 dämo/Cargo.toml"), &["fast-numerics = true"]);
    let shared = root().join("target");
    assert_eq!(
        wasmpi(&["run", &demo, "calc", "21"]).embedded().env("CARGO_TARGET_DIR", shared).run().ok(),
        "21"
    );
    wasmpi(&["new", &demo]).run().fails(2, &["not empty"]);
    wasmpi(&["new", &folder.write("file", "")]).run().fails(2, &["cannot make"]);
}

fn it_tells_its_version() {
    assert_eq!(wasmpi(&["--version"]).run().ok(), concat!("wasmpi ", env!("CARGO_PKG_VERSION")));
}

fn bash_completes_commands_and_flags() {
    let script = Folder::new();
    let path = script.write("script", wasmpi(&["completions", "bash"]).run().ok());
    let line = format!(
        "source {path}; COMP_WORDS=(wasmpi map --max-f); COMP_CWORD=2; _wasmpi wasmpi --max-f \
         map; echo $COMPREPLY"
    );
    assert_eq!(
        crate::support::command::Invocation::of("bash", &["-c", &line]).run().ok(),
        "--max-failures"
    );
}

fn build_writes_where_it_is_told() {
    let folder = Folder::new();
    let path = folder.join("calc.wasm");
    assert_eq!(wasmpi(&["build", "examples/calc", "-o", &path]).run().ok(), path);
    assert_eq!(wasmpi(&["run", &path, "calc", "21"]).embedded().run().ok(), "21");
    wasmpi(&["build", folder.path()]).run().fails(2, &["no Cargo.toml"]);
}

fn inspect_shows_signatures_docs_and_the_digest() {
    let text = wasmpi(&["inspect", guest_path()]).run();
    let sum = Invocation::of("sha256sum", &[guest_path()]).run();
    assert_has(
        text.ok(),
        &[
            "row(time_step: f64, count: i64, name: String, on: bool, method: Option<Method>) -> \
             String\n    Describes a row.\n    enum Method { Euler, Verlet }\n",
            "parse(type: String, _unused: Bytes) -> u32\n",
            "enum Expr { Add((Expr, Expr)), Scale { by: i8, of: Expr }, Number(f64), Zero }\n",
            "wasmpi_v1.pool_rank",
            &sum.ok()[..64],
        ],
    );
    let task = &wasmpi(&["inspect", "examples/calc", "--json"]).run().json()["tasks"][0];
    let expected = json!({
        "name": "calc", "doc": "Returns its argument.", "signature": "calc(i: u64) -> u64",
        "params": [{"name": "i", "type": "u64"}], "result": "u64", "types": [],
    });
    assert_eq!(*task, expected);
}

fn run_takes_every_form_of_argument() {
    assert_eq!(
        run(&["row", "0.5", "-3", "a=b c", "true", "Verlet"]).ok(),
        r#""0.5 -3 a=b c true verlet""#
    );
    assert_eq!(
        run(&["row", "on=false", "name=\"q\\n\"", "NaN", "1e3"]).ok(),
        r#""NaN 1000 q\n false none""#
    );
    assert_eq!(run(&["echo_string", "12"]).ok(), r#""12""#);
    let folder = Folder::new();
    let file = |contents: &[u8]| format!("@{}", folder.write("argument", contents));
    assert_eq!(run(&["echo_floats", &file(b"\xef\xbb\xbf[1,\r\n 2]\r\n")]).ok(), "[1.0,2.0]");
    assert_eq!(run(&["echo_bytes", &file(&[0, 255])]).ok(), "[0,255]");
    assert_eq!(run(&["echo_string", &format!("value={}", file(b"\"a\"\n"))]).ok(), r#""\"a\"\n""#);
}

fn run_says_what_is_wrong_with_its_input() {
    run(&["echo_u64"])
        .fails(2, &["error[bad_input]: echo_u64(value: u64) -> u64: missing argument `value`"]);
    run(&["echo_u64", "1", "2"]).fails(2, &["expected 1 argument, found 2"]);
    run(&["echo_u64", "value=1", "value=2"]).fails(2, &["given twice"]);
    run(&["echo_u64", "1.5"]).fails(2, &["expected u64, found \"1.5\""]);
    run(&["echo_floats", "[1e999]"]).fails(2, &["`value[0]`", "1e999"]);
    run(&["echo_floats", "[1,"]).fails(2, &["expected Vec<f64> as JSON"]);
    run(&["echo_floats", "@/no/such"]).fails(2, &["cannot read /no/such"]);
    run(&["nope"]).fails(2, &["no task `nope`", "noop"]);
    for (flag, value, why) in [
        ("--timeout", "soon", "such as 500ms"),
        ("--timeout", "0", "leave it out"),
        ("--memory", "lots", "such as 256MiB"),
        ("--env", "A", "NAME=VALUE"),
        ("--dir", "a:b", "HOST::GUEST"),
        ("--dir", "a::/b:w", "HOST::GUEST"),
    ] {
        run(&["noop", flag, value]).fails(2, &[why]);
    }
}

fn run_applies_the_task_flags() {
    let folder = Folder::new();
    let grant = format!("{}::/t", folder.path());
    run(&["write_file", "/t/f", "x", "--dir", &grant]).fails(1, &["error[task]"]);
    run(&["write_file", "/t/f", "x", "--dir", &format!("{grant}:rw")]).ok();
    assert_eq!(run(&["read_file", "/t/f", "--dir", &grant]).ok(), r#""x""#);
    assert_eq!(run(&["environment", "--env", "A=1"]).ok(), r#"[["A","1"]]"#);
    run(&["allocate", "40", "--memory", "32MiB"]).fails(1, &["error[out_of_memory]", "32.0 MiB"]);
    run(&["panics", "0"]).fails(
        1,
        &[
            "about to check\nerror[panic]: panicked at tests/guest/src/faults.rs:",
            "    in test_guest::",
        ],
    );
}

fn a_guest_cannot_drive_the_terminal() {
    let said = run(&["say", "\x1b[2Jout", "\u{9b}err"]);
    assert_eq!((said.ok(), said.stderr.as_str()), ("null", "\\u{1b}[2Jout\n\\u{9b}err\n"));
    assert_eq!(run(&["echo_string", "\x1b\u{9b}"]).ok(), r#""\u001b\u009b""#);
}

fn info_prints_a_table() {
    let ran = wasmpi(&["info", "--workers", "3"]).embedded().run();
    assert_has(ran.ok(), &["launcher          embedded\nworkers           3\n", "\n2     2      "]);
}

tests!(
    a_new_crate_builds_and_replaces_nothing,
    it_tells_its_version,
    bash_completes_commands_and_flags,
    build_writes_where_it_is_told,
    inspect_shows_signatures_docs_and_the_digest,
    run_takes_every_form_of_argument,
    run_says_what_is_wrong_with_its_input,
    run_applies_the_task_flags,
    a_guest_cannot_drive_the_terminal,
    info_prints_a_table
);
