//! Outputs, caches and bundles' data on a file system that is really too small.

use crate::support::command::Invocation;
use crate::support::*;

/// Runs a script in an empty folder with room for so many MiB. `sweep TASK` stands for a `map`.
fn on_disk_of(mebibytes: u32, script: &str) -> Ran {
    let disk = Folder::new();
    let signs = Folder::new();
    let script = format!(
        r#"set -e; mount -t tmpfs -o size={mebibytes}m none "$PWD"; cd "$PWD"
        sweep() {{ wasmpi map "$GUEST" "$@" --launcher embedded --workers 2 --oversubscribe; }}
        {script}"#
    );
    let shell = Invocation::of("unshare", &["--map-root-user", "--mount", "bash", "-c", &script]);
    shell.like_a_user_in(&disk).env("GUEST", guest_path()).env("SIGNS", signs.path()).run()
}

fn an_output_that_does_not_fit_ends_with_a_whole_row() {
    let rows = "sweep echo_u64 --range 100000000..101000000";
    for (redirection, file, end) in
        [("-o x.csv", "x.csv", ",\n"), ("> x", "x", "}\n"), ("-o /dev/null --report x", "x", "}\n")]
    {
        let ran = on_disk_of(
            1,
            &format!("{rows} {redirection} || echo $?; wc -c < {file}; tail -c 2 {file}"),
        );
        assert_has(&ran.stderr, &["No space left"]);
        let [status, len, last] = ran.stdout.splitn(3, '\n').collect::<Vec<_>>()[..] else {
            panic!("{ran:?}")
        };
        assert_eq!(
            (status, last, len.parse::<u32>().unwrap() >> 10),
            ("2", end, 1023),
            "{redirection}"
        );
    }
    let run = r#"wasmpi run "$GUEST" text_of 2000000 0 --launcher embedded > x || wc -c < x"#;
    assert_eq!(on_disk_of(1, run).ok(), "0");
}

fn a_node_without_room_for_the_data_stops_a_sweep() {
    let folder = Folder::new();
    let bundle = folder.bundle(guest_path(), &[("table", &"x".repeat(2 << 20))], &[]);
    let script = format!("TMPDIR=$PWD GUEST={bundle} sweep echo_u64 --range 0..1000000");
    on_disk_of(1, &script).fails(3, &["0 failed", "error[start]: cannot unpack", "Set TMPDIR"]);
}

fn parquet_that_does_not_fit_keeps_its_whole_row_groups() {
    let script = "sweep echo_u64 --range 0..1000000 -o x.parquet || echo $?; sweep echo_u64 x.parquet | tail -1";
    let ran = on_disk_of(1, script);
    assert_has(&ran.stderr, &["x.parquet: No space left"]);
    assert_eq!(ran.ok(), "2\n{\"index\":65535,\"result\":65535}");
}

fn rows_behind_a_slow_one_need_little_more_room_than_their_output() {
    let script = r#"
            printf 'remark\n%020000d\n' 0 > "$SIGNS/in.csv"
            sweep held_back "$SIGNS/in.csv" --grid index=0..1000 --set slow=0 --set marks=999 --dir "$SIGNS::/t:rw" -o x.csv &
            sweep=$!
            until [[ -e $SIGNS/reached ]]; do kill -0 $sweep; sleep 0.01; done
            touch "$SIGNS/go"; wait $sweep; wc -l < x.csv"#;
    assert_eq!(on_disk_of(27, script).ok(), "1001");
}

fn a_prune_without_room_says_how_much_it_needs_and_that_is_enough() {
    let script = "
            for task in sized text_of; do sweep $task --set len=10000 --range 0..300 --cache kept \
                  > /dev/null; done
            head -c 2M /dev/zero > other; before=$(du -b kept)
            wasmpi cache prune kept --task sized || [[ $(du -b kept) == \"$before\" ]]
            rm other; wasmpi cache prune kept --task sized";
    let ran = on_disk_of(10, script);
    assert_eq!(ran.ok(), "300 results removed, 300 kept");
    assert_has(&ran.stderr, &["Pruning needs 4", "MiB free"]);
}

tests!(
    an_output_that_does_not_fit_ends_with_a_whole_row,
    a_node_without_room_for_the_data_stops_a_sweep,
    parquet_that_does_not_fit_keeps_its_whole_row_groups,
    rows_behind_a_slow_one_need_little_more_room_than_their_output,
    a_prune_without_room_says_how_much_it_needs_and_that_is_enough
);
