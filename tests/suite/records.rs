//! `--report` and `--trace`.

use serde_json::{Value, json};
use wasmpi::{Info, Launcher, Report};

use crate::support::*;

fn the_trace_has_a_track_for_each_rank_and_the_report_a_line_for_each_row(launcher: Launcher) {
    let folder = Folder::new();
    let records = ["--trace", &folder.join("trace"), "--report", &folder.join("report")];
    let sweep = wasmpi(&[
        "map",
        guest_path(),
        "complain",
        "--range",
        "0..200",
        "--set",
        "every=150",
        "--ranks",
        "2",
        "--workers",
        "3",
    ]);
    assert_eq!(sweep.args(&records).on(launcher).run().status, Some(1));

    let mut lines = json_lines(&folder.read("report"));
    let info: Info = serde_json::from_value(lines.remove(0)["info"].take()).unwrap();
    assert_eq!((info.launcher, info.ranks.len()), (launcher, 3));
    lines.sort_by_key(|line| line["index"].as_u64());
    assert!(
        lines
            .iter()
            .map(|line| line["error"]["kind"] == "task")
            .eq((0..200).map(|index| index == 150))
    );

    let events: Vec<Value> = serde_json::from_str(&folder.read("trace")).unwrap();
    let (mut slices, names): (Vec<_>, Vec<_>) = events.iter().partition(|event| event["ph"] == "X");
    assert_eq!(
        json!(names.iter().map(|name| &name["args"]["name"]).collect::<Vec<_>>()),
        json!([info.ranks[0].host, "rank 0", "rank 1", "rank 2"])
    );
    let time = |slice: &Value, field: &str| slice[field].as_f64().unwrap();
    slices.sort_by(|a, b| {
        time(a, "tid").total_cmp(&time(b, "tid")).then(time(a, "ts").total_cmp(&time(b, "ts")))
    });
    assert!(slices.windows(2).all(|pair| pair[0]["tid"] != pair[1]["tid"]
        || time(pair[0], "ts") + time(pair[0], "dur") <= time(pair[1], "ts")));
    for line in lines {
        let own: Vec<_> =
            slices.iter().filter(|slice| slice["args"]["index"] == line["index"]).collect();
        let report: Report = serde_json::from_value(line).unwrap();
        assert!(own.iter().map(|slice| time(slice, "tid") as u32 - 1).eq(report.ranks));
        assert_eq!(
            own.iter().map(|slice| (time(slice, "dur") * 1e3).round() as u128).max(),
            Some(report.run_time.as_nanos())
        );
    }
}

fn one_call_has_records_too_and_they_overwrite_nothing() {
    let folder = Folder::new();
    let report = folder.join("report");
    let text = folder.write("text", "hello");
    let run = |flags: &[&str]| {
        wasmpi(&["run", guest_path(), "say", &format!("@{text}"), ""]).args(flags).embedded().run()
    };
    run(&["--report", &report, "--trace", &report]).fails(2, &["same file as the output"]);
    run(&["--trace", &text]).fails(2, &["same file as the input"]);
    run(&["--report", &report]).ok();
    assert_eq!(json_lines(&folder.read("report"))[1]["stdout"], "hello");
    assert_eq!(run(&["--report", "/dev/full"]).status, Some(2));
}

on_each_launcher!(the_trace_has_a_track_for_each_rank_and_the_report_a_line_for_each_row);

tests!(one_call_has_records_too_and_they_overwrite_nothing);
