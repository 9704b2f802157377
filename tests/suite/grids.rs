//! `wasmpi map` with `--grid` and `--set`.

use serde_json::json;

use crate::support::*;

fn a_grid_is_every_combination_with_the_last_flag_fastest() {
    let ran = map(
        "row",
        &[
            "--grid",
            "Time-Step=-1,0..0.3:0.1",
            "--set",
            "name=a,b",
            "--grid",
            "count=7..9",
            "--set",
            "on=true",
        ],
    )
    .run();
    let expected = ["-1.0", "0.0", "0.1", "0.2"]
        .map(|step| [7, 8].map(|count| format!("{step} {count} a,b true none")));
    assert_eq!(ran.results(), json!(expected.concat()));
    assert_eq!(
        map("echo_floats", &["--grid", "value=[1,2],[]"]).run().results(),
        json!([[1.0, 2.0], []])
    );
    assert_eq!(
        map("echo_string", &["--grid", r#"value=1..3, "a,b",x"#]).run().results(),
        json!(["1..3", "a,b", "x"])
    );
    let points = map("echo_point", &["--range", "1..3", "--set", "y=5"]).run().results();
    assert_eq!(
        points,
        json!([{"x": 1.0, "y": 5.0, "label": null}, {"x": 2.0, "y": 5.0, "label": null}])
    );
}

fn a_file_may_leave_columns_to_the_command_line() {
    let folder = Folder::new();
    let name = format!("name=@{}", folder.write("name.txt", "from a file"));
    let flags = ["--set", &name, "--grid", "on=true,false"];
    for rows in ["count,time_step\n2,1\n", r#"{"count":2,"time_step":1}"#, "[1,2,null]"] {
        let ran = map("row", &["-"]).args(&flags).feed(rows);
        assert_eq!(
            ran.results(),
            json!(["1.0 2 from a file true none", "1.0 2 from a file false none"]),
            "{rows}"
        );
    }
    map("echo_point", &["-", "--grid", "y=3,4", "-o", &folder.join("out.csv")])
        .feed("x,note\n1\n2,a,b\n");
    let table = folder.read("out.csv");
    assert!(
        table.starts_with(
            "x,note,y,result.x,result.y,label,error\n1,,3,1.0,3.0,,\n1,,4,1.0,4.0,,\n2,a,3,,,,\"\
             bad_input: line 3"
        ),
        "{table}"
    );
    map("row", &["-", "-o", &folder.join("name.txt")])
        .args(&flags)
        .feed("count,time_step\n")
        .fails(2, &["same file"]);
}

fn a_wrong_grid_is_refused_before_anything_runs() {
    for (task, flags, why) in [
        ("echo_u8", "--grid vaule=1", "no `vaule`, only `value`"),
        ("echo_u8", "--grid value=1,x", "argument `value`"),
        ("echo_u8", "--grid value=0..300", "299 is out of range"),
        ("echo_u8", "--grid value=0..3:0.5", "0.5"),
        ("echo_u8", "--grid value=5..1", "A..B"),
        ("echo_u8", "--grid value=1:5:2", "A..B:STEP"),
        ("echo_u8", "--grid value=", "empty"),
        ("echo_string", "--grid value=a,", "empty"),
        ("echo_u64", "--grid value=1,000", "thousands"),
        ("echo_u64", "--grid value=2..2", "leaves out its end"),
        ("echo_u8", "--grid value", "NAME=VALUE"),
        ("echo_u8", "--grid value=1 --set value=2", "given twice"),
        ("echo_u8", "--range 0..1 --set value=2", "0 are left"),
        ("echo_u8", "--grid value=1 --max-failures 0", "--max-failures"),
        ("echo_point", "--grid x=1", "give `y` with"),
        ("echo_point", "- --set y=1", "`y` is given here and by"),
    ] {
        map(task, &flags.split(' ').collect::<Vec<_>>()).feed("x,y\n1,2\n").fails(2, &[why]);
    }
}

tests!(
    a_grid_is_every_combination_with_the_last_flag_fastest,
    a_file_may_leave_columns_to_the_command_line,
    a_wrong_grid_is_refused_before_anything_runs
);
