//! Tables with the slips and habits of people, R and numpy.

use serde_json::{Value, json};

use crate::support::*;

/// Each row's result or error message, and the notes. A file and a pipe must agree.
#[track_caller]
fn read(task: &str, table: &str, flags: &[&str]) -> (Vec<Value>, String) {
    let folder = Folder::new();
    let ran = map(task, &[&folder.write("in.dat", table)]).args(flags).run();
    assert_eq!(map(task, &["-"]).args(flags).feed(table).stdout, ran.stdout);
    assert_ne!(ran.status, Some(2), "{}", ran.stderr);
    let outcome = |line: &Value| line.get("result").unwrap_or(&line["error"]["message"]).clone();
    let notes = ran
        .stderr
        .lines()
        .filter(|line| line.starts_with("note") && !line.contains("does not take"));
    (ran.lines().iter().map(outcome).collect(), notes.collect::<Vec<_>>().join("\n"))
}

/// Each of `rows` is how one starts. There is a note exactly if `noted` has parts of one.
#[track_caller]
fn assert_labels(table: &str, rows: &[&str], noted: &[&str]) {
    let (found, notes) = read("label", table, &[]);
    let matches = |(found, row): (&Value, &&str)| found.as_str().unwrap().starts_with(row);
    assert!(found.len() == rows.len() && found.iter().zip(rows).all(matches), "{found:#?}");
    assert_eq!(notes.is_empty(), noted.is_empty(), "{notes}");
    assert_has(&notes, noted);
}

fn a_stray_quote_spoils_only_its_own_row() {
    let stray = |line: u32| format!("line {line}: a quote opens here");
    assert_labels("temp,name,remark\n7,p,\"see below\n8,q,\n", &[&stray(2), "8|q"], &[]);
    assert_labels(
        "temp\tname\tremark\n7\tp\t\"thin\n8\tq\t\n9\tr\t4\" disc\n",
        &[&stray(2), "8|q", "9|r"],
        &[],
    );
    assert_labels(
        "temp,name,remark\n6,o,dry\n7,p,\"\n8,q,\"\n9,r,\"a, b\"\n",
        &["6|o", &stray(3), &stray(4), "9|r"],
        &[],
    );
    assert_labels("temp,name,remark\n7,\",x\n8,q,y\n9,\",z\n", &[&stray(2), "8|q", &stray(4)], &[]);
    assert_labels(
        "temp,name,remark\n7,p,\"thin\n8,q,4\"\n9,r,\n",
        &["7|p", "9|r"],
        &["line 2 opens a quote that closes on line 3"],
    );
    assert_labels(
        "temp,name\n7,\"p, bent\n8,q\n9,5\"\n",
        &["7|p, bent\n"],
        &["line 2 opens a quote that closes on line 4"],
    );
    assert_labels(
        "who,temp,name\n\"A, B\",7,\"\nC,8,\"\n",
        &["7|\nC,8,"],
        &["line 2 opens a quote that closes on line 3"],
    );
    assert_labels("who,temp,name\n\"A\nB\",7,p\n", &["7|p"], &[]);
    assert_labels(
        "temp,name\n7,\"\ntwo \"\"lines\"\"\n\n# kept\n\"\n8,q\n",
        &["7|\ntwo \"lines\"\n\n# kept\n", "8|q"],
        &[],
    );
}

fn a_file_full_of_stray_quotes_is_read_once() {
    let folder = Folder::new();
    let input = folder.write("in.csv", format!("temp,name\n{}", "1\",\"b\n".repeat(100_000)));
    assert_has(
        &map("label", &[&input, "-o", "/dev/null"]).run().stderr,
        &["0 done, 0 cached, 100000 failed"],
    );
}

fn short_rows_are_noted() {
    assert_labels(
        "temp,name,remark\n7,p,x\n8,q",
        &["7|p", "8|q"],
        &["line 3 is the last row, and has 2 of the header's 3", "cut off"],
    );
    let (_, notes) = read("label", "temp,name\n7\n8\n9,r\n", &[]);
    assert!(notes.contains("line 2 has 1 of") && notes.lines().count() == 1, "{notes}");
    assert_labels("temp,name,\n7,p\n", &["7|p"], &[]);
}

fn the_header_is_found_behind_comments() {
    assert_labels("# name,temp\n\ntemp,name\n7,8\n", &["7|8"], &[]);
    assert_labels("#name,temp\nA title\ntemp,name\n7,8\n", &["7|8"], &[]);
    assert_labels(&format!("{}temp;name\n7;8\n", "# set,\"to 5\n".repeat(100_000)), &["7|8"], &[]);
    assert_labels("#,\"my\nremark\",temp,name\n1,x,7,8\n", &["7|8"], &[]);
}

fn the_first_row_tells_a_header_from_a_comment_that_names_the_arguments() {
    assert_labels("# name temp\n# made from temp and name\n8 7\n", &["7|8"], &[]);
    assert_labels("run temp name\n# name vs temp\n1 7 8\n", &["7|8"], &[]);
    assert_labels("name vs temp\nrun temp name\n1 7 8\n", &["7|8"], &[]);
    assert_eq!(read("maybe", "# text,x\n# text, if any\np,2.5\n", &[]).0, [json!([2.5, "p"])]);
    for table in ["# name,temp\n# temp,name\n7,8\n", "# run temp name\n# name vs temp\n1 7 8\n"] {
        map("label", &["-"]).feed(table).fails(2, &["lines 1 and 2 could each be the header"]);
    }
    assert_labels("# temp name\n", &[], &[]);
}

fn bad_rows_above_a_repeated_header_are_kept() {
    assert_labels(
        "# temp,name\nNA,1\n# temp,name\n7,8\n",
        &["line 2: ", "7|8"],
        &["line 3 starts with #"],
    );
    assert_labels("temp name\nNA p\ntemp name\n7 8\n", &["line 2: ", "line 3: ", "7|8"], &[]);
}

fn a_row_that_was_switched_off_is_noted_or_skipped() {
    let table = "run,temp,name\na,7,p\n#b,8,q\n  # that is all, \"folks\n";
    assert_labels(table, &["7|p", "8|q"], &["line 3 starts with #", "--comment '#'"]);
    assert_eq!(read("label", table, &["--comment", "#"]), (vec![json!("7|p")], String::new()));
    assert_labels(
        "temp,name\n#7,p\n#DIV/0!,q\n9,r\n",
        &["line 3: ", "9|r"],
        &["line 2 starts with #", "skipped"],
    );
    assert_labels("temp,name\n#NV,p\n#####,q\n#####\n", &["line 2: ", "line 3: "], &[]);
    assert_eq!(
        read("label", "%name,temp\ntemp,name\n7,\"p\n%q\"\n%8,r\n", &["--comment", "%"]).0,
        ["7|p\n%q"]
    );
}

fn comment_is_refused_where_it_would_do_nothing_or_harm() {
    let with = |mark: &str, input: &str| map("label", &["-", "--comment", mark]).feed(input);
    with("#", "{\"temp\":1,\"name\":\"a\"}").fails(2, &["--comment is for tables"]);
    with("//", "").fails(2, &["one character"]);
    with("#", "# temp,name\n7,p\n").fails(2, &["--comment also skips a header"]);
    map("echo_u64", &["--range", "0..1", "--comment", "#"]).run().fails(2, &["--comment"]);
    map("echo_u64", &["--grid", "value=1", "--comment", "#"]).run().fails(2, &["INPUT"]);
}

fn the_row_names_of_r_are_not_taken_for_a_column() {
    assert_labels("temp\tname\n1\t70\t\n2\t80\tq\n", &["70|", "80|q"], &["as R writes it"]);
    assert_labels(
        "\"temp\" \"name\"\n\"4\" 70 \"p q\"\n\"9\" 80 \"\"\n",
        &["70|p q", "80|"],
        &["as R writes it"],
    );
    assert_labels(
        "  temp name\n0   70    p\n1   80    q\n",
        &["70|p", "80|q"],
        &["as R writes it"],
    );
    assert_labels(
        "temp;name\n1;2;p\n3;4;q\n5;r\n",
        &["line 2: 3 cells", "line 3: 3 cells", "5|r"],
        &[],
    );
    assert_labels("temp\tname\n1\tp\t\n2\tq\t\n", &["1|p", "2|q"], &[]);
    assert_labels("temp,name\n1,5,p\n2,5,q\n", &["line 2: 3 cells", "line 3: 3 cells"], &[]);
}

fn marks_for_a_missing_value_are_none_unless_they_are_text() {
    for mark in ["NA", "N/A", "#N/A", "NULL", "null", "None"] {
        assert_eq!(
            read("maybe", &format!("x,text\n{mark},{mark}\n"), &[]),
            (vec![json!([null, mark])], String::new())
        );
    }
    let hint = "line 2: column `temp`: \"NA\" marks a missing value: write a number or NaN, or \
                make `temp` an Option<f64>";
    assert_labels("temp,name\nNA,p\n", &[hint], &[]);
}

fn runs_of_spaces_split_cells_where_nothing_else_does() {
    assert_labels("# temp name\n7.000000e+00 p\n8.500000e+00 q\n", &["7|p", "8.5|q"], &[]);
    assert_labels(
        "By temp and name\n  name    temp\n  p        7 \n  8\n",
        &["7|p", "line 4: 1 cells"],
        &[],
    );
    assert_labels("temp name\n1 2\ntemp,name\n7,p q\n", &["7|p q"], &[]);
    map("label", &["-"]).feed("temp nmae\n7 p\n").fails(2, &["no column for `name`", "`nmae`"]);
}

fn a_point_that_may_separate_thousands_is_noted() {
    assert_labels("temp;name\n800;p\n2.400;q\n", &["800|p", "2.4|q"], &["line 3 has \"2.400\""]);
    assert_labels("temp;name\n0.5;p\n2.400;q\n", &["0.5|p", "2.4|q"], &[]);
}

fn an_output_may_not_have_the_ending_of_another_format() {
    let folder = Folder::new();
    for name in ["x.pkl", "x.RDS", "x.mat", "x.csv.zip"] {
        map("echo_u64", &["--range", "0..1", "-o", &folder.join(name)])
            .run()
            .fails(2, &["does not write"]);
    }
    assert!(folder.entries().is_empty());
}

tests!(
    a_stray_quote_spoils_only_its_own_row,
    a_file_full_of_stray_quotes_is_read_once,
    short_rows_are_noted,
    the_header_is_found_behind_comments,
    the_first_row_tells_a_header_from_a_comment_that_names_the_arguments,
    bad_rows_above_a_repeated_header_are_kept,
    a_row_that_was_switched_off_is_noted_or_skipped,
    comment_is_refused_where_it_would_do_nothing_or_harm,
    the_row_names_of_r_are_not_taken_for_a_column,
    marks_for_a_missing_value_are_none_unless_they_are_text,
    runs_of_spaces_split_cells_where_nothing_else_does,
    a_point_that_may_separate_thousands_is_noted,
    an_output_may_not_have_the_ending_of_another_format
);
