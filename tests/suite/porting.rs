//! What someone meets who brings a native program.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;
use serde_json::json;
use test_guest::values::{Settings, Size};
use wasmpi::Launcher;

use crate::support::*;

fn run(arguments: &[&str]) -> Ran {
    wasmpi(&["run", guest_path()]).args(arguments).embedded().run()
}

const PORTED: &str = r#"
#![forbid(unsafe_code)]
use wasmpi_guest::task;

#[task]
fn cube(n: usize) -> f64 { (n * n * n) as f64 }

#[task]
fn meet(what: &str) {
    match what {
        "file" => _ = std::fs::read("in.csv").unwrap(),
        "write" => std::fs::write("out.csv", "").unwrap(),
        "variable" => _ = std::env::var("HOME").unwrap(),
        "thread" => _ = std::thread::spawn(|| ()),
        "large" => _ = std::hint::black_box(vec![0f64; std::hint::black_box(17000) * 17000]),
        _ => my_solver(what),
    }
}

fn my_solver(what: &str) {
    // Copies this large are rewritten, which moves the instructions after them.
    let a = std::hint::black_box([1u8; 20_000]);
    let copies = (a, a, a, a, a, a, a, a, a, a, a, a);
    _ = std::time::Duration::from_secs_f64(-(what.len() as f64));
    std::hint::black_box(copies);
}
"#;

fn what_the_sandbox_lacks_is_explained() {
    let folder = Folder::new();
    wasmpi(&["new", &folder.join("ported")]).run().ok();
    folder.write("ported/src/lib.rs", PORTED);
    let build = |flags: &[&str]| {
        let command = wasmpi(&["build", &folder.join("ported")]).args(flags);
        command.env("CARGO_TARGET_DIR", root().join("target")).run().ok().to_owned()
    };
    let module = build(&[]);
    let grant = format!("{}::.", folder.path());
    let run = |module: &str, arguments: &[&str]| {
        wasmpi(&["run", module]).args(arguments).embedded().run()
    };
    run(&module, &["cube", "2000"]).fails(1, &["with overflow", "hint: `usize` has 32 bits"]);
    run(&module, &["meet", "write", "--dir", &grant]).fails(1, &["hint:", ":rw"]);
    for (what, hint) in [
        ("file", "--dir"),
        ("variable", "--env"),
        ("thread", "one thread"),
        ("large", "at most 2 GiB"),
        ("library", "--debug"),
    ] {
        run(&module, &["meet", what]).fails(1, &["\nhint: ", hint]);
    }
    let line = |text| 1 + PORTED.lines().position(|line| line.contains(text)).unwrap();
    let frames = format!(
        "in ported::my_solver at src/lib.rs:{}\n    in ported::meet at src/lib.rs:{}\n",
        line("from_secs_f64"),
        line("_ => my_solver")
    );
    for source in [PORTED, &format!("{PORTED} #[wasmpi_guest::init] fn set_up() {{}}")] {
        folder.write("ported/src/lib.rs", source);
        let ran = run(&build(&["--debug"]), &["meet", "library"]);
        ran.fails(1, &[&frames]);
        assert!(!ran.stderr.contains("hint"), "{}", ran.stderr);
    }
}

fn run_takes_fields_slices_and_any_negative_number() {
    let point = r#"{"x":-0.001,"y":2.0,"label":null}"#;
    for words in
        [&["x=-1e-3", "y=2"][..], &["y=2", "-1e-3"], &[point], &[&format!("value={point}")]]
    {
        assert_eq!(run(&[&["echo_point"], words].concat()).ok(), point);
    }
    assert_eq!(
        run(&["row", "-inf", "--gather", "-1e+2", "-.5", "true", "--env", "A=1"]).ok(),
        r#"["-inf -100 -.5 true none"]"#
    );
    run(&["echo_point", "x=1", "y=2", "lable=a"]).fails(2, &["`lable=a` names none of `x`, `y`"]);
    assert_eq!(run(&["echo_string", "k=v"]).ok(), r#""k=v""#);
    assert_eq!(run(&["dot", "[1,2]", "[3,4]"]).ok(), "11.0");
    let folder = Folder::new();
    for word in
        ["[NaN, -Infinity]", &format!("@{}", folder.write("python.json", "[NaN, -Infinity]"))]
    {
        assert_eq!(run(&["echo_floats", word]).ok(), r#"["NaN","-inf"]"#);
    }
}

fn a_field_with_a_default_may_be_left_out() {
    assert_has(
        wasmpi(&["inspect", guest_path()]).run().ok(),
        &["struct Settings { size: u32, steps: u64 = 100, tolerance: Option<f64> = 0.5 }"],
    );
    assert_eq!(run(&["settle", "size=1"]).ok(), "[1,100,0.5]");
    assert_eq!(run(&["settle", r#"{"size":1,"steps":2,"tolerance":null}"#]).ok(), "[1,2,null]");
    run(&["settle", "steps=1"]).fails(2, &["missing field `size`"]);
    assert_eq!(run(&["sum_lattice", "shape=[[1],1,1]"]).ok(), "[1.0,2.0,6.0]");
    run(&["split", "{}"]).fails(2, &["missing field `parts`"]);
    run(&["read_only", "{}"]).fails(2, &["missing field `steps`"]);
    assert_eq!(
        map("settle", &["-"]).feed("size,steps\n1,2\n3,\n").results(),
        json!([[1, 2, 0.5], [3, 100, 0.5]])
    );
    assert_eq!(map("settle", &["--range", "7..8"]).run().results(), json!([[7, 100, 0.5]]));

    let misspelt = map("settle", &["-"]).feed(&"{\"size\":1,\"stpes\":2}\n".repeat(3));
    assert_eq!(
        misspelt.stderr.matches("does not take `stpes`. Did you mean `steps`?").count(),
        1,
        "{}",
        misspelt.stderr
    );

    let exe = pool(Launcher::Embedded, 1);
    let folder = Folder::new();
    let settle = exe.task(guest(), "settle").cache(folder.path());
    let size = exe.submit::<Size>(guest(), "size_alone", (4,));
    assert_eq!(settle.submit((&size,)).wait(), Ok((4u32, 100u64, Some(0.5))));
    let spelt_out = settle.submit::<(u32, u64, Option<f64>)>((Settings {
        size: 4,
        steps: 100,
        tolerance: Some(0.5),
    },));
    spelt_out.clone().wait().unwrap();
    assert!(spelt_out.report().unwrap().cache_hit);
}

fn a_line_of_json_can_have_its_arguments() {
    let ran = map("settle", &["-", "--grid", "steps=1,2", "--with-arguments"]).feed("size\n5\nx\n");
    let arguments = |steps| json!({"settings": {"size": 5, "steps": steps, "tolerance": 0.5}});
    assert!(ran.stdout.starts_with(r#"{"index":0,"arguments":{"settings":{"size":5,"steps":1,"tolerance":0.5}},"result":[5,1,0.5]}"#), "{ran:?}");
    assert_eq!(
        ran.lines().iter().map(|line| line["arguments"].clone()).collect::<Vec<_>>(),
        [arguments(1), arguments(2), json!(null), json!(null)]
    );
    map("settle", &["--range", "0..1", "--with-arguments", "-o", &Folder::new().join("x.csv")])
        .run()
        .fails(2, &["is for JSON Lines"]);
}

fn a_row_is_read_the_same_alone_and_when_it_is_empty() {
    assert_eq!(map("echo_floats", &["-"]).feed("[1,NaN]").results(), json!([[1.0, "NaN"]]));
    assert_eq!(map("dot", &["-"]).feed("[[1,2],[3,4]]\n").results(), json!([11.0]));
    assert_eq!(map("echo_floats", &["-"]).feed("[[1],[2]]").results(), json!([[1.0], [2.0]]));
    assert_eq!(
        map("echo_string", &["-"]).feed("value\na\n\"\"\n\n  \nb\n").results(),
        json!(["a", "", "b"])
    );
    let unclear = map("settle", &["-", "--set", "size=1"]).feed("steps,tolerance\n,\n2,\n");
    assert_has(
        &unclear.stdout,
        &["line 2: every cell is empty", r#"{"index":1,"result":[1,2,null]}"#],
    );
}

fn a_table_of_results_can_be_the_next_input() {
    let folder = Folder::new();
    folder.write("0.csv", "size,error\n1,a\n");
    for pass in 0..2 {
        map(
            "size_alone",
            &[
                &folder.join(&format!("{pass}.csv")),
                "-o",
                &folder.join(&format!("{}.csv", pass + 1)),
            ],
        )
        .run()
        .ok();
    }
    let header = "size,input.error,result.size,input.input.error,result.result.size,error";
    assert_eq!(
        std::fs::read_to_string(folder.join("2.csv")).unwrap(),
        format!("{header}\n1,a,1,,1,\n")
    );
}

fn a_signal_shows_what_was_running() {
    for (words, said) in [
        (["run", "endless", "spin", "/t/started"], "holding 1048576 bytes\n"),
        (
            ["map", "endless", "--grid=how=spin", "--set=started=/t/started"],
            r#"first unfinished, at index 0: {"how":"spin","#,
        ),
    ] {
        let folder = Folder::new();
        let child = wasmpi(&[words[0], guest_path()])
            .args(&words[1..])
            .args(&["--dir", &folder.grant()])
            .embedded()
            .spawn();
        folder.wait_for("started");
        signal(child.id(), Signal::INT);
        Ran::of(child).fails(130, &[said]);
    }
}

fn what_could_mislead_is_noted_or_refused() {
    let folder = Folder::new();
    let cached =
        || run(&["noop", "--cache", &folder.join("kept"), "--dir", &folder.grant()]).stderr;
    assert_eq!(cached(), "");
    assert_has(&cached(), &["from the cache", "does not see changes to the files of a --dir"]);

    let rows = "time_step,count,name,on,methd\n1,2,a,true,Euler\n";
    assert_has(
        &map("row", &["-", "--seed", "1"]).feed(rows).stderr,
        &["Did you mean `method`?", "get the same random numbers"],
    );
    assert!(!map("row", &["-"]).feed(rows).stderr.contains("random"));
    map("echo_u64", &["--range", "0..=1", "-o", &folder.join("x.feather")])
        .run()
        .fails(2, &["does not write .feather"]);
    run(&["noop", "--timeout", "10M"]).fails(2, &["minutes or months"]);
    wasmpi(&["cache", "prune", &folder.join("kept"), "--older-than", "6m"])
        .run()
        .fails(2, &["minutes or months"]);
    wasmpi(&["info"]).env("OMPI_COMM_WORLD_SIZE", "2").run().fails(2, &["2 copies of this driver"]);
}

fn a_long_task_shows_its_lines_while_it_runs(launcher: Launcher) {
    let by_rank =
        ["a waits on rank 0", "a waits on rank 1", "and then goes on", "and then goes on"];
    let by_row = [
        "[0] a waits on rank 0",
        "[1] b waits on rank 0",
        "[0] and then goes on",
        "[1] and then goes on",
    ];
    for (words, expected) in
        [(["run", "a", "--ranks=2"], by_rank), (["map", "--grid", "name=a,b"], by_row)]
    {
        let folder = Folder::new();
        let command = wasmpi(&[words[0], guest_path(), "narrate"]).args(&words[1..]);
        let mut child =
            command.args(&["--dir", &folder.grant(), "--workers", "2"]).on(launcher).spawn();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut early: Vec<_> = lines.by_ref().take(2).collect();
        folder.write("go", "");
        let mut late: Vec<_> = lines.filter(|line| !line.contains(" done, ")).collect();
        early.sort();
        late.sort();
        assert_eq!([early, late].concat(), expected);
        Ran::of(child).ok();
    }
}

on_each_launcher!(a_long_task_shows_its_lines_while_it_runs);

tests!(
    what_the_sandbox_lacks_is_explained,
    run_takes_fields_slices_and_any_negative_number,
    a_field_with_a_default_may_be_left_out,
    a_line_of_json_can_have_its_arguments,
    a_row_is_read_the_same_alone_and_when_it_is_empty,
    a_table_of_results_can_be_the_next_input,
    a_signal_shows_what_was_running,
    what_could_mislead_is_noted_or_refused
);
