//! `wasmpi map MODULE main`.

use std::fs;
use std::sync::LazyLock;

use rustix::process::Signal;
use serde_json::json;
use wasmpi::Launcher;
use wasmpi_abi::{Signature, Type};

use crate::support::command::Invocation;
use crate::support::*;

static MODULE: LazyLock<String> = LazyLock::new(|| build("tests/command"));

fn sweep(folder: &Folder, words: &[&str]) -> Invocation {
    sweep_on(Launcher::Embedded, folder, words)
}

fn sweep_on(launcher: Launcher, folder: &Folder, words: &[&str]) -> Invocation {
    wasmpi(&["map", &MODULE, "main", "--workers=2"])
        .on(launcher)
        .args(words)
        .in_folder(folder.path())
}

fn printed(ran: &Ran) -> Vec<String> {
    let results = ran.results();
    let stdout = |result: &serde_json::Value| result["stdout"].as_str().unwrap().trim_end().into();
    results.as_array().unwrap().iter().map(stdout).collect()
}

fn errors(ran: &Ran) -> Vec<String> {
    ran.lines().iter().map(|line| line["error"]["message"].as_str().unwrap_or("").into()).collect()
}

fn a_cell_is_one_argument_whatever_it_holds() {
    let folder = Folder::new();
    let rows = "Time Step,x\n\"a b; $(c) {x}\",007\n,\"1,5\"\n";
    assert_eq!(
        printed(&sweep(&folder, &["-", "--", "{time_step}", "-n={x}{{{index}}}"]).feed(rows)),
        [r#"["main", "a b; $(c) {x}", "-n=007{0}"]"#, r#"["main", "", "-n=1,5{1}"]"#]
    );
    let ran = sweep(&folder, &["-", "--", "{index}", "{x}"])
        .feed("{\"index\":\"i\",\"x\":1e3}\n{\"x\":[1]}\n");
    assert_eq!(printed(&ran), [r#"["main", "i", "1e3"]"#, r#"["main", "1", "[1]"]"#]);
    let flags = ["--grid", "a=1..3,../x,\"p,q\"", "--set", "b=@y", "--", "{a}{b}"];
    let expected = ["1@y", "2@y", "../x@y", "p,q@y"].map(|word| format!("{:?}", ["main", word]));
    assert_eq!(printed(&sweep(&folder, &flags).run()), expected);
    assert_eq!(
        printed(&sweep(&folder, &["--range=7..8", "--", "{index}"]).run()),
        [r#"["main", "7"]"#]
    );
}

fn what_cannot_be_meant_is_refused_before_anything_runs() {
    let folder = Folder::new();
    folder.write("rows.csv", "a\n1\n");
    for (words, why) in [
        (&["rows.csv", "--", "{b}"][..], "no column for `b`"),
        (&["rows.csv", "--", "{a"], "{{ for the brace"),
        (&["rows.csv", "--", "plain"], "the same command"),
        (&["--grid", "a=1", "--grid", "c=1", "--", "{a}"], "has {c} in it"),
        (&["--grid", "a=1.5..3", "--", "{a}"], "A..B:STEP"),
        (&["--glob", "f=*.none", "--", "{f}"], "no file matches"),
        (&["rows.csv", "--stdout", "{a}", "--gather"], "--gather"),
    ] {
        sweep(&folder, words).run().fails(2, &[why]);
    }
    map("noop", &["-", "--stdout", "x"]).run().fails(2, &["plain command"]);
}

fn a_failed_row_has_its_status_and_a_command_to_repeat_it() {
    let folder = Folder::new();
    folder.write("in put", "");
    let ran = sweep(&folder, &["--grid=s=0,3", "--stdin=in put", "--", "exit", "{s}"]).run();
    assert_eq!(errors(&ran), ["", "the command exited with status 3: leaving"]);
    let repeat = ran.stderr.lines().last().unwrap();
    Invocation::of("sh", &["-c", repeat]).like_a_user_in(&folder).run().fails(3, &["leaving"]);

    folder.write("bytes", b"\xff");
    let ran = sweep(&folder, &["--grid=f=bytes,absent", "--stdin={f}", "--", "cat"]).run();
    assert_has(
        &errors(&ran).join("|"),
        &["not UTF-8", "--stdout", "|--stdin absent is not a file"],
    );
}

fn files_go_in_and_out_and_the_cache_follows_both(launcher: Launcher) {
    let folder = Folder::new();
    let large: Vec<u8> = (0..1_000_000u32).map(|i| (i % 251) as u8).collect();
    folder.write("a b.in", &large);
    for name in ["c.in", "d.in", ".hidden.in"] {
        folder.write(name, name);
    }
    let words =
        ["--glob=f=*.in", "--stdin={f}", "--stdout=out/{f.stem}.o", "--cache=kept", "--", "cat"];
    let summary = |expected: &str| {
        let ran = sweep_on(launcher, &folder, &words).run();
        assert_has(&ran.stderr, &[expected]);
        assert_eq!(fs::read_dir(folder.join("out")).unwrap().count(), 3);
        assert!(fs::read(folder.join("out/a b.o")).unwrap() == large);
        ran.results()
    };
    let first = summary("3 done, 0 cached");
    assert_eq!(
        (&first[0]["bytes"], &first[1]["file"]),
        (&json!(1_000_000), &json!(folder.join("out/c.o")))
    );
    assert_eq!(summary("0 done, 3 cached"), first);
    fs::remove_file(folder.join("out/a b.o")).unwrap();
    folder.write("out/c.o", "spoiled");
    summary("2 done, 1 cached");
    folder.write("d.in", "changed");
    summary("1 done, 2 cached");
    assert_eq!([folder.read("out/c.o"), folder.read("out/d.o")], ["c.in", "changed"]);
}

fn no_cell_steers_the_output_elsewhere() {
    let folder = Folder::new();
    fs::create_dir(folder.join("out")).unwrap();
    std::os::unix::fs::symlink("..", folder.join("out/link")).unwrap();
    let absolute = folder.join("absolute");
    folder.write(
        "out/rows.csv",
        format!("n\n../up\nx/../../up\n{absolute}\nlink/up\n.\nrows.csv\nx/y\nx/./y\n"),
    );
    let ran = sweep(&folder, &["out/rows.csv", "--stdout=out/{n}"]).run();
    let expected = [
        "not inside",
        "not inside",
        "not inside",
        "not inside",
        "no file",
        "an input",
        "",
        "another row",
    ];
    for (error, part) in errors(&ran).iter().zip(expected) {
        assert!(error.contains(part) && error.is_empty() == part.is_empty(), "{part}: {ran:?}");
    }
    assert_eq!((folder.entries().len(), folder.read("out/x/y")), (1, "[\"main\"]\n".into()));
}

fn no_row_writes_what_it_names_or_reads_what_another_writes() {
    let folder = Folder::new();
    for name in ["a", "b"] {
        folder.write(name, name);
    }
    let ran = sweep(&folder, &["--grid=f=a", "--stdout=./{f}", "--dir=.", "--", "{f}"]).run();
    assert_has(&errors(&ran)[0], &["is an input"]);
    let ran = sweep(&folder, &["-", "--stdin={i}", "--stdout={o.stem}", "--seed=1", "--", "cat"])
        .feed("i,o\na,b.x\nb,c.x\n");
    assert_eq!(errors(&ran), ["", "line 3: --stdin b is an earlier row's output"]);
    assert_has(&ran.stderr, &["the same random numbers"]);
    assert_eq!(folder.read("a"), "a");
}

fn an_output_appears_whole_or_not_at_all() {
    let folder = Folder::new();
    folder.write("yes", "from before");
    let ran =
        sweep(&folder, &["--grid=c=yes", "--stdout={c}", "--timeout=300ms", "--", "{c}"]).run();
    assert_has(&ran.stdout, &["timeout"]);
    let child = sweep(&folder, &["--grid=c=yes", "--stdout={c}", "--", "{c}"]).spawn();
    wait_until("it writes", || folder.entries().len() == 2);
    signal(child.id(), Signal::TERM);
    assert_eq!(Ran::of(child).status, Some(143));
    assert_eq!((folder.entries().len(), folder.read("yes")), (1, "from before".into()));

    let cases = c::cc("tests/guest/mpi_cases.c", "swept.wasm");
    let team = ["--grid=c=nothing,bad-rank", "--stdout={c}", "--ranks=2", "--workers=2"];
    wasmpi(&["map", &cases, "main"])
        .args(&team)
        .embedded()
        .args(&["--", "{c}"])
        .in_folder(folder.path())
        .run();
    assert_eq!((folder.entries().len(), folder.read("nothing")), (2, "done\n".into()));
}

fn a_row_runs_again_after_its_worker_is_lost() {
    let folder = Folder::new();
    let words = [
        "--grid=c=yes",
        "--stdout=out",
        "--timeout=3s",
        "--report=report",
        "--workers=1",
        "--",
        "{c}",
    ];
    let command = wasmpi(&["map", &MODULE, "main"]).on(Launcher::Mpiexec).args(&words);
    let child = command.in_folder(folder.path()).env("MARK", folder.path()).spawn();
    wait_until("it writes", || folder.entries().len() == 2);
    signal(processes::worker_among(folder.path()), Signal::KILL);
    assert_has(&Ran::of(child).stdout, &["timeout"]);
    assert_has(&folder.read("report"), &["\"attempts\":2"]);
}

fn a_real_task_named_main_wins() {
    let signature = Signature {
        name: "main".into(),
        doc: String::new(),
        params: Vec::new(),
        result: 0,
        types: vec![Type::Unit],
    };
    let text = format!(
        r#"(module (import "wasmpi_v1" "set_result" (func $set (param i32 i32))) (memory (export "memory") 1)
            (func (export "_start") unreachable) (func (export "_initialize"))
            (func (export "wasmpi_v1_call_main") (param i32) (call $set (i32.const 0) (i32.const 0)))
            (@custom "wasmpi_v1_signature" "{}"))"#,
        hand_written::escaped(&postcard::to_stdvec(&signature).unwrap())
    );
    let folder = Folder::new();
    let module = folder.write("m.wasm", wat::parse_str(text).unwrap());
    folder.write("-rows.jsonl", "{}\n");
    let ran = wasmpi(&["map", &module, "main"])
        .embedded()
        .args(&["--", "-rows.jsonl"])
        .in_folder(folder.path());
    assert_eq!(ran.run().results(), json!([null]));
}

fn no_output_replaces_a_file_that_rows_read_or_a_link() {
    let folder = Folder::new();
    folder.write("a.csv", "kept");
    for input in [&["--glob=f=*.csv", "--stdin={f}"][..], &["--stdin=a.csv", "--grid=f=x"]] {
        let ran = sweep(&folder, input).args(&["-o", "a.csv", "--", "{f}"]).run();
        ran.fails(2, &["same file as the input a.csv"]);
    }
    assert_eq!(folder.read("a.csv"), "kept");

    std::os::unix::fs::symlink("a.csv", folder.join("link")).unwrap();
    sweep(&folder, &["--stdout=link", "--grid=f=row", "--", "{f}"]).run().ok();
    assert_has(&folder.read("a.csv"), &["row"]);
    let run = wasmpi(&["run", guest_path(), "echo_u64", "7", "-o", &folder.join("link")]);
    run.embedded().run().ok();
    assert_eq!(folder.read("a.csv"), "7\n");
}

on_each_launcher!(files_go_in_and_out_and_the_cache_follows_both);

tests!(
    no_output_replaces_a_file_that_rows_read_or_a_link,
    a_cell_is_one_argument_whatever_it_holds,
    what_cannot_be_meant_is_refused_before_anything_runs,
    a_failed_row_has_its_status_and_a_command_to_repeat_it,
    no_cell_steers_the_output_elsewhere,
    no_row_writes_what_it_names_or_reads_what_another_writes,
    an_output_appears_whole_or_not_at_all,
    a_row_runs_again_after_its_worker_is_lost,
    a_real_task_named_main_wins
);
