//! `wasmpi map`.

use std::io::{BufRead, BufReader, Write};

use rustix::process::Signal;
use serde_json::json;
use wasmpi::Launcher;

use crate::support::command::Invocation;
use crate::support::*;

fn map_file(task: &str, name: &str, contents: impl AsRef<[u8]>) -> Ran {
    map(task, &[&Folder::new().write(name, contents)]).run()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn a_range_gives_one_line_for_each_integer(launcher: Launcher) {
    let ran = wasmpi(&["map", guest_path(), "echo_u64", "--range", "5..30005", "--workers", "2"])
        .on(launcher)
        .run();
    assert!(
        ran.ok().lines().eq((0..30000).map(|i| format!(r#"{{"index":{i},"result":{}}}"#, i + 5)))
    );
    assert!(
        ran.stderr.starts_with("30000 done, 0 cached, 0 failed") && ran.stderr.lines().count() == 1,
        "{}",
        ran.stderr
    );
}

fn the_same_rows_in_any_form_give_the_same_results() {
    let clean = "time_step,count,name,on,method\n0.001,1000,ä b,true,Euler\n-2.5,3,c,false,\n";
    let first =
        r#"{"time_step": 0.001, "count": 1000, "name": "ä b", "on": true, "method": "Euler"}"#;
    let second = r#"{"On": false, "name": "c", "count": 3.0, "timeStep": -2.5, "note": 1}"#;
    let forms: Vec<(&str, Vec<u8>)> = vec![
        ("a.csv", clean.into()),
        ("a.csv", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into()),
        ("a.csv", clean.replace('\n', "\r").into()),
        ("a.csv", clean.replace(',', ", ").into()),
        ("a.txt", utf16(&clean.replace(',', "\t"))),
        ("a.csv", clean.replace(',', ";").replace('.', ",").into()),
        ("a.csv", format!("Run 5\" wafers, count\n\n{clean},,,,\n\n").into()),
        (
            "a.csv",
            ",On, Time Step ,NAME,\"my\nnote\",Count,method\n0,TRUE,1.0D-3,ä b,x,1e3,Euler\n1,0, \
             -2.5,\"c\",y,3.0\n"
                .into(),
        ),
        ("a.jsonl", format!("{first}\r\n\n{second}").into()),
        ("a.jsonl", "[1e-3,1000,\"ä b\",true,\"Euler\"]\n[-2.5,3,\"c\",false,null]\n".into()),
        ("a.json", format!("[{first}, {second}]").into()),
        ("a.json", format!("[\n{first},\n{second}\n]\n").into()),
        ("a.json", format!("{first}\n{second}\n").replace(", ", ",\n").into()),
    ];
    let expected = json!(["0.001 1000 ä b true euler", "-2.5 3 c false none"]);
    for (name, contents) in forms {
        assert_eq!(
            map_file("row", name, &contents).results(),
            expected,
            "{}",
            String::from_utf8_lossy(&contents)
        );
        if let Ok(text) = str::from_utf8(&contents) {
            assert_eq!(map("row", &["-"]).feed(text).results(), expected, "{text}");
        }
    }
}

fn columns_may_be_the_fields_of_a_sole_struct() {
    let expected = json!([{"x": 1.0, "y": 2.0, "label": null}]);
    for input in ["y,x\n2,1\n", r#"{"x":1,"y":2}"#, r#"{"value":{"x":1,"y":2}}"#] {
        assert_eq!(map("echo_point", &["-"]).feed(input).results(), expected, "{input}");
    }
    assert_eq!(map("echo_u64", &["-"]).feed("1\n2\n").results(), json!([1, 2]));
    assert_eq!(
        map("echo_floats", &["-"]).feed("[1]\n[[2,3]]\n").results(),
        json!([[1.0], [2.0, 3.0]])
    );
}

fn json_from_python_may_hold_bare_non_finite_numbers() {
    let ran = map_file("echo_floats", "a.jsonl", "[NaN, -1e-3, Infinity, -Infinity]\r[]");
    assert_eq!(ran.results(), json!([["NaN", -0.001, "inf", "-inf"], []]));
    assert_eq!(map_file("echo_string", "a.json", r#"["\" NaN"]"#).results(), json!(["\" NaN"]));
}

fn a_bad_row_is_reported_and_the_rest_go_on() {
    let rows = b"time_step,count,name,on\n1,x,a,true\n1,2,a,true\n1,2,a,b,true\n\"1,234\",2,a,true\n1,2,\xe4,true\n,2,a,true\n";
    let ran = map_file("row", "a.csv", rows);
    assert_eq!((ran.status, &ran.lines()[1]["result"]), (Some(1), &json!("1.0 2 a true none")));
    assert_has(&ran.stderr, &["1 done, 0 cached, 5 failed", "first failure, at index 0"]);
    for (index, line, why) in [
        (0, 2, "`count`"),
        (2, 4, "5 cells"),
        (3, 5, "thousands"),
        (4, 6, "UTF-8"),
        (5, 7, "empty"),
    ] {
        let error = &ran.lines()[index]["error"];
        assert_eq!(error["kind"], "bad_input");
        assert_has(error["message"].as_str().unwrap(), &[&format!("line {line}: "), why]);
    }
    let ran = map_file("echo_point", "a.csv", "x;y\n1.000;1\n2,5;1\n");
    assert_has(&ran.stdout, &["line 2: column `x`", "thousands", r#""x":2.5"#]);
    let ran = map_file("echo_u64", "a.jsonl", "{\"value\": 1\n2\n");
    assert_has(&ran.stdout, &["line 1: not JSON", r#"{"index":1,"result":2}"#]);
    let ran = map_file("echo_u64", "a.csv", "value\r\n1\r\n\r\nx");
    assert_has(&ran.stdout, &["line 4: "]);
    let ran = map_file("echo_u64", "a.json", "[1,\n2, oops]");
    assert_eq!((ran.status, ran.lines().len()), (Some(2), 2));
}

fn a_bad_header_or_range_is_refused_before_anything_runs() {
    map_file("row", "a.csv", "time_step,cuont,name\n1,2,a\n")
        .fails(2, &["no column for `count`, `on`", "`cuont`"]);
    map_file("echo_u64", "a.csv", "value,value\n1,2\n").fails(2, &["`value` is given twice"]);
    map_file("echo_u64", "a.csv", "").fails(2, &["empty"]);
    map_file("echo_u64", "a.xlsx", b"PK\x03\x04").fails(2, &["save it as CSV"]);
    map("echo_u64", &["/no/such.csv"]).run().fails(2, &["/no/such.csv"]);
    map("echo_u8", &["--range", "0..257"]).run().fails(2, &["256 is out of range"]);
    map("echo_u8", &["--range", "5..1"]).run().fails(2, &["A..B"]);
    map("row", &["--range", "0..1"]).run().fails(2, &["one argument"]);
    assert_eq!(map("echo_u8", &["--range", "3..3"]).run().ok(), "");
}

fn a_table_repeats_the_input_and_holds_no_formula() {
    let folder = Folder::new();
    let input = folder.write("in.csv", "x,y,label\n-1,2,=1+1\n1,no,\n");
    let output = folder.join("out.csv");
    assert_eq!(map("echo_point", &[&input, "-o", &output]).run().status, Some(1));
    let table = std::fs::read_to_string(&output).unwrap();
    let expected = "x,y,label,result.x,result.y,result.label,error\n-1,2,'=1+1,-1.0,2.0,'=1+1,\n1,\
                    no,,,,,\"bad_input: line 3: ";
    assert!(table.starts_with(expected), "{table}");

    std::fs::hard_link(&input, folder.join("alias.csv")).unwrap();
    map("echo_point", &[&input, "-o", &folder.join("alias.csv")]).run().fails(2, &["same file"]);
    assert!(std::fs::read_to_string(&input).unwrap().starts_with("x,y,label\n"));
    map("echo_u64", &["--range", "0..9", "-o", "/dev/full"]).run().fails(2, &["No space left"]);
}

fn numbers_survive_input_and_output_exactly() {
    let folder = Folder::new();
    let mut random = Rng::with_seed(5);
    let mut floats: Vec<f64> = (0..3000).map(|_| f64::from_bits(random.u64(..))).collect();
    floats.extend([
        -0.0,
        5e-324,
        f64::MAX,
        f64::MIN_POSITIVE,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ]);
    let floats = floats.iter().map(|float| format!("{float:?}")).collect();
    let integers = |all: &[i128]| all.iter().map(i128::to_string).collect();
    let cases: [(_, Vec<String>); 2] =
        [("echo_f64", floats), ("echo_u64", integers(&[u64::MAX.into(), (1 << 53) + 1]))];
    for ((task, numbers), name) in
        cases.iter().flat_map(|case| [(case, "out.csv"), (case, "out.jsonl")])
    {
        map(task, &["-", "-o", &folder.join(name)])
            .feed(&format!("value\n{}", numbers.join("\n")))
            .ok();
        let written = folder.read(name);
        let cells = written
            .lines()
            .skip(usize::from(name == "out.csv"))
            .map(|line| line.split(',').nth(1).unwrap());
        let exact = |text: &str| {
            text.parse::<i128>().map_err(|_| format!("{:?}", text.parse::<f64>().unwrap()))
        };
        let cells = cells
            .map(|cell| exact(cell.trim_start_matches("\"result\":").trim_matches(['}', '"'])));
        assert!(cells.eq(numbers.iter().map(|number| exact(number))), "{task} to {name}");
    }
}

fn no_result_can_drive_a_terminal_or_start_a_formula() {
    let folder = Folder::new();
    let rows =
        "\"\\u001b[2J\\u009b\\u007f\"\n\"a;=1\"\n\" @x\"\n\"-1+1\"\n\"-D2\"\n\"-inf\"\n\"-1D2\"\n";
    let input = folder.write("in.jsonl", rows);
    assert_has(map("echo_string", &[&input]).run().ok(), &[r#""\u001b[2J\u009b\u007f""#]);
    map("echo_string", &[&input, "-o", &folder.join("out.csv")]).run().ok();
    let twice = [r"\u{1b}[2J\u{9b}\u{7f}", "\"a;=1\"", "' @x", "'-1+1", "'-D2", "'-inf", "-1D2"]
        .map(|cell| format!("{cell},{cell},\n"));
    assert_eq!(folder.read("out.csv"), format!("value,result,error\n{}", twice.concat()));
}

fn results_come_while_the_input_is_still_open() {
    let mut child = map("echo_u64", &["-"]).spawn();
    let mut input = child.stdin.take().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    input.write_all(b"value\n4\n").unwrap();
    assert_eq!(output.next().unwrap().unwrap(), r#"{"index":0,"result":4}"#);
    signal(child.id(), Signal::TERM);
    assert_eq!(child.wait().unwrap().code(), Some(143));
}

fn a_closed_pipe_ends_it_quietly() {
    let mut child = map("echo_u64", &["--range", "0..1000000000000"]).spawn();
    BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let ran = Ran::of(child);
    assert_eq!((ran.status, ran.stderr.as_str()), (Some(141), ""));
}

fn a_terminal_gets_a_progress_bar() {
    let folder = Folder::new();
    let input = folder.write("in.csv", "seconds\n0\n0\n1.0\n");
    let command = format!(
        "{} map {} sleep {input} -o {} --launcher embedded",
        program("wasmpi").display(),
        guest_path(),
        folder.join("out")
    );
    let ran = Invocation::of("script", &["-qec", &command, "/dev/null"]).env("TERM", "xterm").run();
    assert_has(ran.ok(), &["2/3", "left", "3 done"]);
}

on_each_launcher!(a_range_gives_one_line_for_each_integer);

tests!(
    the_same_rows_in_any_form_give_the_same_results,
    columns_may_be_the_fields_of_a_sole_struct,
    json_from_python_may_hold_bare_non_finite_numbers,
    a_bad_row_is_reported_and_the_rest_go_on,
    a_bad_header_or_range_is_refused_before_anything_runs,
    a_table_repeats_the_input_and_holds_no_formula,
    numbers_survive_input_and_output_exactly,
    no_result_can_drive_a_terminal_or_start_a_formula,
    results_come_while_the_input_is_still_open,
    a_closed_pipe_ends_it_quietly,
    a_terminal_gets_a_progress_bar
);
