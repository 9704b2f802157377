//! `wasmpi exec`.

use std::io::{BufRead, BufReader, Write};
use std::sync::LazyLock;

use crate::support::command::Invocation;
use crate::support::*;

static MODULE: LazyLock<String> = LazyLock::new(|| build("tests/command"));

const ON_A_POOL: [&str; 2] = ["--ranks=1", "--launcher=mpiexec"];

fn exec(arguments: &[&str]) -> Invocation {
    wasmpi(&["exec", &MODULE]).args(arguments)
}

fn a_command_has_arguments_streams_and_a_status() {
    assert_eq!(
        wasmpi(&["exec", "tests/command", "--", "--help", "a b"]).run().ok(),
        r#"["command", "--help", "a b"]"#
    );
    for status in [0, 3, 200] {
        let ran = exec(&["exit", &status.to_string()]).run();
        assert_eq!((ran.status, ran.stderr.as_str()), (Some(status), "leaving\n"));
    }
    for flags in [&[][..], &ON_A_POOL] {
        bytes_pass_through(exec(&["cat"]).args(flags));
    }
}

fn bytes_pass_through(cat: Invocation) {
    let mut child = cat.spawn();
    let mut input = child.stdin.take().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    let mut line = Vec::new();
    input.write_all(b"\x1b\xff\0\n").unwrap();
    output.read_until(b'\n', &mut line).unwrap();
    assert_eq!(line, b"\x1b\xff\0\n");
    let feeder = std::thread::spawn(move || input.write_all(&vec![b'x'; 3 << 20]).unwrap());
    assert_eq!(output.read_until(b'\n', &mut line).unwrap(), 3 << 20);
    assert!(feeder.join().is_ok() && child.wait().unwrap().success());
}

fn a_command_has_only_what_it_is_granted() {
    let folder = Folder::new();
    assert_eq!(
        (exec(&["env"]).run().ok(), exec(&["--env", "A=b", "env"]).run().ok()),
        ("[]", r#"[("A", "b")]"#)
    );
    exec(&["cat", "/etc/hostname"]).run().fails(1, &["NotFound"]);
    exec(&["--dir", &format!("{}::/t", folder.path()), "write", "/t/a"])
        .run()
        .fails(1, &["PermissionDenied"]);
    exec(&["--dir", &folder.grant(), "write", "/t/a"]).run().ok();
    assert_eq!(folder.read("a"), "written");
    let bundle = folder.bundle(&MODULE, &[("a", "bundled")], &["--seed", "4"]);
    assert_eq!(wasmpi(&["exec", &bundle, "cat", "/data/a"]).run().ok(), "bundled");
    let seeded = wasmpi(&["exec", &bundle, "random"]).run();
    assert!(
        seeded.ok() == exec(&["--seed", "4", "random"]).run().ok()
            && seeded.ok() != exec(&["random"]).run().ok()
    );
}

fn a_command_is_stopped_at_its_limits_whatever_it_waits_for() {
    exec(&["--memory", "16MiB", "allocate"]).run().fails(1, &["error[out_of_memory]"]);
    // Nothing is written to its stdin or read from its stdout until it has ended.
    for what in ["spin", "cat", "yes"] {
        let mut child = exec(&["--timeout", "300ms", what]).spawn();
        wait_until("it has ended", || child.try_wait().unwrap().is_some());
        assert_has(&Ran::of(child).stderr, &["error[timeout]"]);
    }
    let mut child = exec(&["--timeout", "300ms", "cat"]).args(&ON_A_POOL).spawn();
    wait_until("it has ended", || child.try_wait().unwrap().is_some());
    assert_has(&Ran::of(child).stderr, &["error[timeout]"]);
    for flags in [&[][..], &ON_A_POOL] {
        let mut child = exec(&["yes"]).args(flags).spawn();
        drop(child.stdout.take());
        let ran = Ran::of(child);
        assert_eq!((ran.status, ran.stderr.as_str()), (Some(141), ""));
    }
}

fn a_command_cannot_drive_a_terminal() {
    let folder = Folder::new();
    folder.write("a", format!("x{}\u{1b}[2J\u{9b}", "ä".repeat(5000)));
    let line = format!(
        "{} exec {} --dir {} cat /t/a",
        program("wasmpi").display(),
        *MODULE,
        folder.grant()
    );
    let shown = Invocation::of("script", &["-qec", &line, "/dev/null"]).run();
    assert_has(shown.ok(), &[&format!("x{}\\u{{1b}}[2J\\u{{9b}}", "ä".repeat(5000))]);
}

fn commands_and_tasks_are_told_apart() {
    wasmpi(&["exec", guest_path()]).run().fails(2, &["wasmpi run"]);
    wasmpi(&["run", &MODULE, "calc"]).run().fails(2, &["it has main"]);
    let ran = wasmpi(&["run", &MODULE, "main", r#"["a"]"#]).embedded().run();
    assert_eq!(ran.json()["stdout"], "[\"main\", \"a\"]\n");
    assert_eq!(
        wasmpi(&["inspect", &MODULE, "--json"]).run().json()["tasks"],
        serde_json::json!([])
    );
}

fn a_path_that_a_command_will_not_find_gets_a_note() {
    let folder = Folder::new();
    std::fs::create_dir(folder.join("sub")).unwrap();
    let whole = folder.write("in.txt", "");
    std::os::unix::fs::symlink("../in.txt", folder.join("sub/link")).unwrap();
    let (unwritten, by_whole_name) = (folder.join("out.txt"), format!("--dir={}", folder.path()));
    let is_noted = |words: &[&str]| {
        let ran = wasmpi(words).in_folder(folder.path()).run();
        ran.ok();
        ran.stderr.contains("note: the command may not find")
    };
    for (path, grant, is_unseen) in [
        ("in.txt", "--seed=1", true),
        ("in.txt", "--dir=.", false),
        ("in.txt", "--dir=.::/", false),
        ("in.txt", &by_whole_name, true),
        (&whole, "--dir=.", true),
        (&whole, &by_whole_name, false),
        (&unwritten, "--dir=.:rw", true),
        (&unwritten, &by_whole_name, false),
        ("sub/out.txt", "--dir=./sub/", false),
        ("./sub/out.txt", "--dir=./sub", true),
        ("./sub/out.txt", "--dir=.", false),
        ("sub/", "--dir=sub", false),
        (folder.path(), &by_whole_name, false),
        ("sub/link", "--dir=sub", true),
        ("sub/link", "--dir=.", false),
        ("input=in.txt", "--seed=1", true),
        ("/", "--seed=1", false),
        ("../out.txt", "--dir=.", true),
        ("no-path", "--seed=1", false),
        ("1/2", "--seed=1", false),
    ] {
        assert_eq!(is_noted(&["exec", &MODULE, grant, path]), is_unseen, "{path} with {grant}");
    }
    let sweep = ["map", &MODULE, "main", "--launcher=embedded", "--glob=f=*.txt"];
    for (rest, is_unseen) in [
        (&["--", "{f}"][..], true),
        (&["--dir=.", "--", "{f}"], false),
        (&["--dir=.::/in", "--", "/in/{f}"], false),
        (&["--stdin={f}", "--", "{f.stem}"], false),
    ] {
        assert_eq!(is_noted(&[&sweep, rest].concat()), is_unseen, "{rest:?}");
    }
}

fn habits_from_other_tools_are_answered_with_what_to_write() {
    exec(&["-np", "2"]).run().fails(2, &["with --ranks"]);
    exec(&["--ranks=10000"]).run().fails(2, &["lower --ranks"]);
    let run = |flags: &[&str]| wasmpi(&["run", guest_path(), "echo_u64"]).args(flags).run();
    run(&["--value", "1"]).fails(2, &["NAME=VALUE"]);
    run(&["1", "--rank=1"]).fails(2, &["similar argument", "--ranks"]);
    run(&["1", "--ranks=2", "--workers=1"]).fails(2, &["raise --workers"]);
}

tests!(
    a_path_that_a_command_will_not_find_gets_a_note,
    habits_from_other_tools_are_answered_with_what_to_write,
    a_command_has_arguments_streams_and_a_status,
    a_command_has_only_what_it_is_granted,
    a_command_is_stopped_at_its_limits_whatever_it_waits_for,
    a_command_cannot_drive_a_terminal,
    commands_and_tasks_are_told_apart
);
