//! What a guest can and cannot do.

use wasmpi::{Error, Launcher};

use crate::support::command::Invocation;
use crate::support::hand_written::running;
use crate::support::*;

const MIB: u64 = 1 << 20;

fn nothing_is_left_from_the_last_call(launcher: Launcher) {
    let exe = pool(launcher, 1);
    for _ in 0..3 {
        assert_eq!(exe.submit::<u32>(guest(), "count_calls", ()).wait(), Ok(1));
        // More than the pool keeps resident, so both ways of resetting memory are used.
        assert_eq!(exe.submit::<bool>(guest(), "stain", (8 * MIB,)).wait(), Ok(true));
    }
}

fn an_err_and_a_panic_come_back_with_their_text(launcher: Launcher) {
    let exe = pool(launcher, 1);
    assert_eq!(exe.submit::<u32>(guest(), "parse", ("12", [0u8; 0])).wait(), Ok(12));
    assert_fails(
        exe.submit::<u32>(guest(), "parse", ("x", [0u8; 0])).wait(),
        "task",
        &["invalid digit"],
    );

    let future = exe.submit::<i32>(guest(), "panics", (-3,));
    let Err(Error::Panic { message, location, backtrace, .. }) = future.wait() else { panic!() };
    let source = include_str!("../guest/src/faults.rs");
    let line = 1 + source.lines().position(|line| line.contains("is not positive")).unwrap();
    assert_eq!(message, "-3 is not positive");
    assert_eq!(location, format!("tests/guest/src/faults.rs:{line}:5"));
    assert_eq!(backtrace[0], "test_guest::faults::check_positive", "{backtrace:?}");
    assert_eq!(future.report().unwrap().stdout, "about to check\n");
}

fn a_crash_fails_only_its_task(launcher: Launcher) {
    let exe = pool(launcher, 1);
    let before = exe.info();
    for (how, kind, why) in [
        ("recurse", "trap", "descend (recursively)"),
        ("bounds", "trap", "out-of-bounds"),
        ("divide", "panic", "divide by zero"),
        ("exit", "trap", "exit(200)"),
        ("abort", "trap", "aborted"),
        ("hoard", "out_of_memory", "64.0 MiB"),
    ] {
        assert_fails(
            exe.task(guest(), "crash").memory(64 * MIB).submit::<u64>((how,)).wait(),
            kind,
            &[why],
        );
    }
    for (fields, body, why) in [
        ("", "(drop (i32.div_u (i32.const 1) (local.get $len)))", "divide by zero"),
        ("(func $f (call $f))", "(call $f)", "call stack exhausted"),
        ("", "return", "without calling `set_result`"),
        ("", "(call $set_result (i32.const 0) (i32.const 0))", "already"),
        ("(func $s unreachable) (start $s)", "", "aborted"),
    ] {
        assert_fails(exe.submit::<()>(&running(fields, body), "t", ()).wait(), "trap", &[why]);
    }
    assert_works(&exe);
    assert_eq!(exe.info(), before);
}

fn a_bad_range_fails_every_host_call(launcher: Launcher) {
    let exe = pool(launcher, 1);
    let calls = [
        ("read_arguments", 2, ""),
        ("set_result", 2, ""),
        ("append_result", 2, ""),
        ("fail", 2, ""),
        ("reject", 2, ""),
        ("panic", 4, ""),
        ("processor_name", 2, "(result i32)"),
        ("gpu_ids", 2, "(result i32)"),
        ("gpus", 2, "(result i32)"),
    ];
    for (name, params, result) in calls {
        for (start, len) in [(-1, 0), (65535, 2), (8, -1)] {
            let import = format!(
                r#"(import "wasmpi_v1" "{name}" (func $f (param {}) {result}))"#,
                "i32 ".repeat(params)
            );
            let arguments = format!("(i32.const {start}) (i32.const {len})").repeat(params / 2);
            let module = running(&import, &format!("(call $f {arguments}) unreachable"));
            assert_fails(exe.submit::<()>(&module, "t", ()).wait(), "trap", &[" bytes "]);
        }
    }
    assert_works(&exe);
}

fn memory_is_capped_and_its_peak_reported(launcher: Launcher) {
    let exe = pool(launcher, 1);
    let capped = exe.task(guest(), "allocate").memory(64 * MIB);
    let fits = capped.submit::<u64>((40,));
    assert_eq!(fits.wait(), Ok(40));
    assert!((40 * MIB..48 * MIB).contains(&fits.report().unwrap().peak_memory));
    assert!(
        matches!(capped.submit::<u64>((70,)).wait(), Err(Error::OutOfMemory { limit, .. }) if limit == 64 * MIB)
    );
    assert_fails(
        exe.task(guest(), "noop").memory(1000).submit::<()>(()).wait(),
        "out_of_memory",
        &["Task::memory"],
    );
    assert_fails(
        exe.task(guest(), "noop").memory(5 << 30).submit::<()>(()).wait(),
        "bad_input",
        &["4 GiB"],
    );
}

fn the_default_caps_fit_in_the_node_together(launcher: Launcher) {
    let ranks = 8;
    let grow = running("", "(drop (memory.grow (i32.const 65536)))");
    let Err(Error::OutOfMemory { limit, .. }) =
        pool(launcher, ranks).submit::<()>(&grow, "t", ()).wait()
    else {
        panic!()
    };
    let memory = std::fs::read_to_string("/proc/meminfo").unwrap();
    let total = 1024 * memory.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap();
    assert!(limit >= 16 * MIB && limit * u64::from(ranks) <= total / 4 * 3, "{limit} of {total}");
}

fn nothing_is_reachable_unless_granted(launcher: Launcher) {
    let outer = Folder::new();
    let exe = pool(launcher, 1);
    let secret = outer.write("secret", "hidden");
    let inner = outer.join("inner");
    std::fs::create_dir(&inner).unwrap();
    outer.write("inner/note", "hello");
    std::os::unix::fs::symlink(&secret, outer.join("inner/link")).unwrap();

    assert_fails(exe.submit::<String>(guest(), "read_file", (&secret,)).wait(), "task", &[]);
    assert_fails(exe.submit::<()>(guest(), "listen", ()).wait(), "task", &["not supported"]);
    assert_eq!(
        exe.submit::<Vec<(String, String)>>(guest(), "environment", ()).wait(),
        Ok(Vec::new())
    );
    let granted = exe.task(guest(), "environment").env("A", "old").env("A", "b=c").submit(());
    assert_eq!(granted.wait(), Ok(vec![("A".to_owned(), "b=c".to_owned())]));

    let read = exe.task(guest(), "read_file").dir(&inner, "/in");
    assert_eq!(read.submit::<String>(("/in/note",)).wait().unwrap(), "hello");
    for escape in ["/in/../secret", "/in/link"] {
        assert_fails(read.submit::<String>((escape,)).wait(), "task", &[]);
    }
    let write = exe.task(guest(), "write_file");
    assert_fails(
        write.clone().dir(&inner, "/in").submit::<()>(("/in/note", "x")).wait(),
        "task",
        &[],
    );
    assert_eq!(
        write.clone().dir_writable(&inner, "/in").submit::<()>(("/in/new", "x")).wait(),
        Ok(())
    );
    assert_eq!(
        ["note", "new"].map(|name| std::fs::read_to_string(format!("{inner}/{name}")).unwrap()),
        ["hello", "x"]
    );
    assert_fails(
        write.dir("/no/such", "/in").submit::<()>(("", "")).wait(),
        "bad_input",
        &["/no/such"],
    );

    let opened =
        exe.task(guest(), "open_until_refused").dir(&inner, "/in").submit::<u32>(("/in/note",));
    assert_fails(opened.wait(), "trap", &["at most 256 files"]);
}

fn output_is_captured_and_bounded(launcher: Launcher) {
    let exe = pool(launcher, 1);
    let said = exe.submit::<()>(guest(), "say", ("no newline", "warning\n"));
    said.wait().unwrap();
    let report = said.report().unwrap();
    assert_eq!((report.stdout.as_str(), report.stderr.as_str()), ("no newline", "warning\n"));

    let flood = exe.submit::<()>(guest(), "flood", (2048,));
    flood.wait().unwrap();
    let kept = flood.report().unwrap().stdout;
    assert!(kept.starts_with("firstx") && kept.ends_with("xlast") && kept.len() < 66_000);
    assert_has(&kept, &[&format!("[{} bytes left out]", 2048 * MIB + 9 - 65536)]);
}

fn it_runs_under_a_small_address_space_limit(launcher: Launcher) {
    let run = |arguments: &[&str]| {
        let command = program("wasmpi");
        let prefix = [
            "-c",
            r#"ulimit -v 2000000 && exec "$@""#,
            "sh",
            command.to_str().unwrap(),
            "run",
            guest_path(),
        ];
        Invocation::of("sh", &prefix).args(arguments).args(&["--workers", "2"]).on(launcher).run()
    };
    assert_eq!(run(&["allocate", "32"]).ok(), "32");
    run(&["crash", "bounds"]).fails(1, &["error[trap]", "out-of-bounds"]);
    run(&["allocate", "1900"]).fails(1, &["error[out_of_memory]"]);
    run(&["noop", "--memory", "4GiB"]).fails(2, &["ulimit -v"]);
}

fn many_listings_at_once_skip_no_file() {
    let folder = Folder::new();
    for inner in 0..12 {
        std::fs::create_dir(folder.join(&inner.to_string())).unwrap();
        (0..200).for_each(|file| _ = folder.write(&format!("{inner}/file-{file}"), ""));
    }
    let exe = pool(Launcher::Embedded, 1);
    assert_eq!(folder.task(&exe, "remove_in_turn").submit::<u32>(("/t",)).wait(), Ok(2400));
}

fn a_listing_ends_with_its_descriptor_and_a_huge_path_is_not_copied() {
    let imports = r#"
            (import "wasi_snapshot_preview1" "fd_readdir" (func $list (param i32 i32 i32 i64 i32) (result i32)))
            (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
            (import "wasi_snapshot_preview1" "path_unlink_file" (func $unlink (param i32 i32 i32) (result i32)))"#;
    let list = |cookie| {
        format!(
            "(call $list (i32.const 3) (i32.const 8) (i32.const 8) (i64.const {cookie}) \
             (i32.const 0))"
        )
    };
    let expect =
        |call: &str, errno| format!("(if (i32.ne {call} (i32.const {errno})) (then unreachable))");
    let unlink = "(drop (memory.grow (i32.const 64))) (call $unlink (i32.const 3) (i32.const 0) \
                  (i32.const 0x400000))";
    let body = [
        expect(unlink, 37),
        expect(&list(0), 0),
        expect("(call $close (i32.const 3))", 0),
        expect(&list(1), 8),
    ]
    .concat();
    let exe = pool(Launcher::Embedded, 1);
    let folder = Folder::new();
    assert_eq!(
        exe.task(running(imports, &body), "t").dir(folder.path(), "/t").submit::<()>(()).wait(),
        Ok(())
    );
}

fn rewritten_bulk_operations_mean_the_same() {
    let exe = pool(Launcher::Embedded, 1);
    // Word i holds i. After a move of 40 MiB by one word, each must hold its neighbour's.
    let words = 10 << 20;
    let each = |action: &str| {
        format!(
            "(local.set $len (i32.const 0))
             (loop {action} (br_if 0 (i32.lt_u (local.tee $len (i32.add (local.get $len) \
             (i32.const 1))) (i32.const {words}))))"
        )
    };
    let at = "(i32.shl (local.get $len) (i32.const 2))";
    let prepare = format!(
        "(drop (memory.grow (i32.const 700))) {}",
        each(&format!("(i32.store offset=4 {at} (local.get $len))"))
    );
    let expect = |offset, value| {
        each(&format!("(if (i32.ne (i32.load offset={offset} {at}) {value}) (then unreachable))"))
    };
    let copy =
        |to| format!("(memory.copy (i32.const {to}) (i32.const 4) (i32.const {}))", 4 * words);
    for body in [
        format!("{} {}", copy(8), expect(8, "(local.get $len)")),
        format!("{} {}", copy(0), expect(0, "(local.get $len)")),
        format!(
            "(memory.fill (i32.const 4) (i32.const 1) (i32.const {})) {}",
            4 * words,
            expect(4, "(i32.const 0x01010101)")
        ),
    ] {
        assert_eq!(
            exe.submit::<()>(&running("", &format!("{prepare} {body}")), "t", ()).wait(),
            Ok(())
        );
    }
    let wraps = "(drop (memory.grow (i32.const 65535))) (memory.fill (i32.const 0xff000000) \
                 (i32.const 0) (i32.const 0x2000000))";
    assert_fails(
        exe.task(running("", wraps), "t").memory(4 << 30).submit::<()>(()).wait(),
        "trap",
        &["out-of-bounds"],
    );
}

on_each_launcher!(
    nothing_is_left_from_the_last_call,
    an_err_and_a_panic_come_back_with_their_text,
    a_crash_fails_only_its_task,
    a_bad_range_fails_every_host_call,
    memory_is_capped_and_its_peak_reported,
    the_default_caps_fit_in_the_node_together,
    nothing_is_reachable_unless_granted,
    output_is_captured_and_bounded,
    it_runs_under_a_small_address_space_limit
);

tests!(
    many_listings_at_once_skip_no_file,
    a_listing_ends_with_its_descriptor_and_a_huge_path_is_not_copied,
    rewritten_bulk_operations_mean_the_same
);
