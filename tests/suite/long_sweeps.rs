//! `wasmpi map` when rows are many, slow or failing, or when time runs out.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;
use wasmpi::Launcher;

use crate::support::command::Invocation;
use crate::support::*;

/// Row 5 waits for the file `go`, and the last row makes the file `reached`.
fn held_back(folder: &Folder, rows: u64) -> Invocation {
    let range = format!("0..{rows}");
    let marks = format!("marks={}", rows - 1);
    map(
        "held_back",
        &[
            "--range",
            &range,
            "--set",
            "slow=5",
            "--set",
            &marks,
            "--workers",
            "2",
            "--dir",
            &folder.grant(),
        ],
    )
}

fn indices(ran: &Ran) -> Vec<u64> {
    ran.lines().iter().map(|line| line["index"].as_u64().unwrap()).collect()
}

/// Runs the command in a sweep's summary, which must fail as the row did.
#[track_caller]
fn assert_repeats(ran: &Ran, index: usize, folder: &Folder) {
    let command = ran.stderr.lines().find(|line| line.starts_with("wasmpi run")).unwrap();
    let path = format!("{}:/usr/bin", program("wasmpi").parent().unwrap().display());
    let mut shell = Invocation::of("sh", &["-c", command]).env("PATH", path);
    shell.0.current_dir(folder.path());
    let expected =
        format!("error[task]: {}\n", ran.lines()[index]["error"]["message"].as_str().unwrap());
    assert_eq!(shell.run().stderr, expected, "{command}");
}

fn the_rest_run_on_behind_one_slow_row_and_come_out_in_order() {
    let folder = Folder::new();
    let child = held_back(&folder, 60_000).spawn();
    folder.wait_for("reached");
    folder.write("go", "");
    let ran = Ran::of(child);
    assert!(ran.ok().lines().eq((0..60_000).map(|i| format!(r#"{{"index":{i},"result":{i}}}"#))));
    assert_has(&ran.stderr, &["60000 done", "slowest", "at index 5"]);
}

fn unordered_rows_wait_for_nothing() {
    let folder = Folder::new();
    let mut child = held_back(&folder, 100).args(&["--unordered"]).spawn();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.by_ref().take(99).count(), 99);
    folder.write("go", "");
    assert!(lines.eq([r#"{"index":5,"result":5}"#]) && child.wait().unwrap().success());
}

fn sigterm_writes_every_finished_row_and_a_rerun_does_the_rest() {
    let folder = Folder::new();
    let cache = Folder::new();
    let sweep = || {
        held_back(&folder, 500).args(&["--cache", cache.path(), "--report", &folder.join("report")])
    };
    let child = sweep().spawn();
    folder.wait_for("reached");
    wait_until("all other rows have finished", || folder.read("report").lines().count() == 500);
    signal(child.id(), Signal::TERM);
    let ran = Ran::of(child);
    assert_eq!(
        (ran.status, indices(&ran)),
        (Some(143), (0..500).filter(|index| *index != 5).collect())
    );
    assert_has(&ran.stderr, &["499 done, 0 cached, 0 failed", "only the missing rows"]);
    folder.write("go", "");
    assert_has(&sweep().run().stderr, &["1 done, 499 cached"]);
}

fn a_reader_that_takes_nothing_holds_the_input_back() {
    let mut child = map("echo_u64", &["-"]).spawn();
    let input = child.stdin.take().unwrap();
    let mut rows = 0;
    let mut refusals = 0;
    rustix::fs::fcntl_setfl(&input, rustix::fs::OFlags::NONBLOCK).unwrap();
    wait_until("it takes no more rows", || {
        match rustix::io::write(&input, "1000000\n".repeat(500).as_bytes()) {
            Ok(_) => (rows, refusals) = (rows + 500, 0),
            Err(_) => refusals += 1,
        }
        assert!(rows < 100_000);
        refusals > 1000 && rustix::io::ioctl_fionread(child.stdout.as_ref().unwrap()).unwrap() > 0
    });
    drop(input);
    assert_eq!(Ran::of(child).lines().len(), rows);
}

fn max_failures_ends_the_output_at_that_failure() {
    let flags = ["--range", "0..1000000000", "--set", "every=3000", "--max-failures", "2"];
    let ran = map("complain", &flags).run();
    assert_eq!((ran.status, indices(&ran)), (Some(1), (0..=6000).collect()));
    assert_has(&ran.stderr, &["5999 done, 0 cached, 2 failed", "stopped by --max-failures 2"]);
    let unordered = map("complain", &flags).args(&["--unordered"]).run();
    assert_eq!((unordered.status, unordered.stdout.matches("error").count()), (Some(1), 2));

    let mut child = map("echo_u64", &["-", "--max-failures", "1"]).spawn();
    let mut input = child.stdin.take().unwrap();
    std::io::Write::write_all(&mut input, b"value\n1\nx\n2\n").unwrap();
    assert_eq!(indices(&Ran::of(child)), [0, 1]);
}

fn the_summary_has_a_command_that_repeats_the_first_failure() {
    let folder = Folder::new();
    let sweep = |rows: String, flags: &[&str]| {
        let mut sweep =
            wasmpi(&["map", guest_path(), "complain", "-", "--seed", "9", "--set", "every=2"])
                .args(flags);
        sweep.0.current_dir(folder.path());
        sweep.on(Launcher::Mpiexec).feed(&rows)
    };
    let row = |index: u64, text: &str, numbers: &str| {
        format!(
            "{{\"index\":{index},\"text\":{},\"numbers\":{numbers}}}\n",
            serde_json::json!(text)
        )
    };
    let flags = [
        "--env",
        "A=it's\r\u{9b} $HOME",
        "--timeout",
        "90.5s",
        "--memory",
        "100000000B",
        "--dir",
        ".::/t",
        "--gather",
    ];
    let ran = sweep(
        row(1, "", "null")
            + &row(2, "@'\"`x` \\ \n\u{1b}\u{7f}\u{9b} ! ü", "[-0.0,\"NaN\",1e-320]")
            + &row(4, "", "[]"),
        &flags,
    );
    assert_has(&ran.stderr, &["first failure, at index 1", "to repeat it"]);
    assert_repeats(&ran, 1, &folder);

    let ran =
        sweep(row(1, "", "5") + &row(2, &"long ".repeat(1000), &format!("{:?}", [0.5; 1500])), &[]);
    assert_has(
        &ran.stderr,
        &[
            "first failure, at index 0: error[bad_input]",
            "to repeat the failure at index 1",
            "text=@",
        ],
    );
    assert_repeats(&ran, 1, &folder);

    let ran = sweep(row(2, "", "null"), &["--cores-per-worker", "3", "--workers", "1"]);
    assert_has(&ran.stderr, &["--ranks 3", "--workers 3 --oversubscribe"]);
    let capped = format!(
        "ulimit -v 4000000; exec {} map {} allocate --range 2000..2001 --workers 1 --launcher \
         embedded",
        program("wasmpi").display(),
        guest_path()
    );
    assert_has(
        &Invocation::of("sh", &["-c", &capped]).run().stderr,
        &["out_of_memory", "--workers 1 --memory "],
    );
}

fn the_repeat_command_names_a_large_file_and_saves_a_large_cell_once() {
    let folder = Folder::new();
    ["a", "b"].into_iter().for_each(|name| _ = folder.write(name, name.repeat(5000)));
    let sweep = |flags: &[&str], rows: &str| {
        map("complain", &["-", "--seed", "1"]).args(flags).in_folder(folder.path()).feed(rows)
    };
    let ran = sweep(&["--grid", "text=@a,@b", "--grid", "every=3..5"], "index\n1\n4\n");
    assert_has(&ran.stderr, &["first failure, at index 5", "text=@a"]);
    assert_repeats(&ran, 5, &folder);
    assert_eq!(folder.entries().len(), 2);
    let rows = format!("index,every,text\n1,1,{}\n", "c".repeat(5000));
    (0..2).for_each(|_| assert_repeats(&sweep(&[], &rows), 0, &folder));
    assert_eq!(folder.entries().len(), 3);

    let fields =
        map("complain_of_point", &["--grid", "x=1,2", "--set", "y=0", "--set", "label=@b"])
            .in_folder(folder.path())
            .run();
    assert_has(&fields.stderr, &["label=@b"]);
    assert_repeats(&fields, 0, &folder);
}

tests!(
    the_rest_run_on_behind_one_slow_row_and_come_out_in_order,
    unordered_rows_wait_for_nothing,
    sigterm_writes_every_finished_row_and_a_rerun_does_the_rest,
    a_reader_that_takes_nothing_holds_the_input_back,
    max_failures_ends_the_output_at_that_failure,
    the_summary_has_a_command_that_repeats_the_first_failure,
    the_repeat_command_names_a_large_file_and_saves_a_large_cell_once
);
