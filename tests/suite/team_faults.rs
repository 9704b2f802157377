//! Tasks with several ranks, when something goes wrong. None of it may cost a relaunch.

use std::time::Duration;

use wasmpi::{Error, Executor, Info, Launcher};

use crate::support::hand_written::running;
use crate::support::*;

#[track_caller]
fn assert_unharmed(exe: &Executor, before: &Info) {
    let ranks = before.ranks.len() as u32;
    assert_eq!(exe.task(guest(), "collectives").ranks(ranks).submit::<()>((100,)).wait(), Ok(()));
    assert_eq!(exe.info(), *before);
}

fn resident_bytes(pid: u32) -> u64 {
    1024 * processes::status_field(pid, "RssAnon")
        .unwrap()
        .trim_end_matches(" kB")
        .parse::<u64>()
        .unwrap()
}

fn one_rank_fails_while_the_others_wait(launcher: Launcher) {
    let exe = pool(launcher, 3);
    let before = exe.info();
    let task = exe.task(guest(), "one_fails").ranks(3).memory(32 << 20);
    for wait in ["barrier", "all-reduce", "message", "compute"] {
        for (how, kind, why) in [
            ("divide", "panic", "rank 1: panicked at"),
            ("bounds", "trap", "rank 1: out-of-bounds"),
            ("exit", "trap", "rank 1: the task called exit"),
            ("hoard", "out_of_memory", "rank 1: needs more"),
            ("err", "task", "rank 1: bad luck"),
        ] {
            assert_fails(task.submit::<()>((how, wait, "")).wait(), kind, &[why]);
        }
        if wait != "compute" {
            assert_fails(
                task.submit::<()>(("return", wait, "")).wait(),
                "comm",
                &[wait, "rank 1 has finished"],
            );
            let timed = task
                .clone()
                .timeout(Duration::from_millis(500))
                .submit::<()>(("spin", wait, ""))
                .wait();
            assert!(
                matches!(timed, Err(Error::Timeout { rank: Some(1), .. })),
                "{wait}: {timed:?}"
            );
        }
        assert_unharmed(&exe, &before);
    }
}

fn a_value_that_is_not_read_as_it_is_written_is_refused(launcher: Launcher) {
    let exe = pool(launcher, 2);
    for as_message in [true, false] {
        let passed = exe.task(guest(), "pass_lopsided").ranks(2).submit::<u8>((as_message,));
        assert_fails(passed.wait(), "comm", &["Lopsided: it is not read as it is written"]);
    }
}

fn ranks_that_disagree_are_both_named(launcher: Launcher) {
    let exe = pool(launcher, 3);
    let before = exe.info();
    for (how, why) in [
        ("collective", "rank 0 is in an all-reduce (Sum) of 100 f64, but rank 1 is in a barrier"),
        ("type", "100 f64, but rank 1 is in an all-reduce (Sum) of 100 i64"),
        ("length", "100 f64, but rank 1 is in an all-reduce (Sum) of 101 f64"),
        ("op", "but rank 1 is in an all-reduce (Max)"),
        (
            "root",
            "rank 0 is in a broadcast of u8 from rank 0, but rank 1 is in a broadcast of u8 from \
             rank 1",
        ),
        ("value", "rank 0 is in an all-gather of i8, but rank 1 is in an all-gather of u8"),
        ("parts", "rank 1: 4 values were given for 3 ranks"),
        ("rank", "rank 1: sends to rank 3, but the task has ranks 0 to 2"),
        ("wrapped", "rank 0: 4294967295 is out of range"),
        ("tag", "rank 1: the tag 4294967295 for rank 0 is out of range"),
        ("far root", "rank 1: broadcasts from rank 9"),
        ("message", "rank 1 sent i32 with tag 4, but rank 0 receives it as u32"),
        ("long", "rank 1 sent a slice of f64 with tag 4, of 24 bytes, but rank 0 has room for 16"),
        ("self", "it has sent itself none"),
        ("nobody", "rank 0 waits for a message from any rank, but every other rank has finished"),
        (
            "cycle",
            "deadlock: rank 0 waits for a message from rank 1 with tag 7; rank 1 waits for a \
             message from rank 0",
        ),
        (
            "barrier",
            "deadlock: rank 0 waits for a message from rank 1 with tag 7; rank 1 waits in a \
             barrier",
        ),
    ] {
        assert_fails(
            exe.task(guest(), "disagree").ranks(3).submit::<()>((how,)).wait(),
            "comm",
            &[why],
        );
        assert_unharmed(&exe, &before);
    }
}

fn a_long_wait_is_not_a_deadlock(launcher: Launcher) {
    let exe = pool(launcher, 4);
    let folder = Folder::new();
    let waiting = folder.task(&exe, "team_meets").ranks(3).submit::<u32>(("", "/t/go"));
    let release = exe.submit::<u32>(guest(), "sleep", (1.0,));
    release.wait().unwrap();
    folder.write("go", "");
    assert_eq!(waiting.wait(), Ok(0));
}

fn messages_count_against_the_memory_cap(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let before = exe.info();
    for bytes in [0, 1 << 20] {
        let result =
            exe.task(guest(), "pile_up").ranks(2).memory(16 << 20).submit::<()>((bytes,)).wait();
        assert_fails(result, "out_of_memory", &["rank 1"]);
    }
    assert_eq!(
        exe.task(guest(), "grow_after_sending").ranks(2).memory(16 << 20).submit::<u32>(()).wait(),
        Ok(8)
    );
    let result = exe
        .task(guest(), "overflow_in_a_barrier")
        .ranks(2)
        .memory(16 << 20)
        .submit::<()>(())
        .wait();
    assert_fails(result, "out_of_memory", &["rank 1"]);
    assert_unharmed(&exe, &before);
}

fn a_bad_argument_fails_every_comm_call(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let before = exe.info();
    let calls: [(&str, &[i32]); 21] = [
        ("fail", &[-1, 9]),
        ("take", &[-1, 9]),
        ("take", &[0, 9]),
        ("send", &[0, 0, -1, 1, 0, 0]),
        ("send", &[0, 0, 0, 60000, 0, 0]),
        ("send", &[0, 0, 0, 0, 8, -1]),
        ("receive", &[0, 0, 65535, 2, 0, 0]),
        ("receive", &[0, 0, 0, 0, 0, 65530]),
        ("broadcast", &[0, -1, -1, 0, 0]),
        ("broadcast", &[0, 0, 0, 65000, 1000]),
        ("reduce", &[0, 0, 13, -8, 8]),
        ("reduce", &[0, 9, 13, 0, 8]),
        ("reduce", &[0, 0, 99, 0, 8]),
        ("reduce", &[0, 0, 13, 4, 800]),
        ("reduce", &[0, 0, 13, 0, 803]),
        ("reduce", &[0, 0, 4, 0, 800]),
        ("exchange", &[3, 0, -1, 1, 0, 8]),
        ("exchange", &[3, 0, 0, 0, 0, 65533]),
        ("exchange", &[77, 0, 0, 0, 0, 8]),
        ("exchange", &[3, 0, 0, 0, 0, 0]),
        ("exchange", &[4, 0, 0, 0, 0, 0]),
    ];
    for (name, arguments) in calls {
        let result = if name == "exchange" { "(result i32)" } else { "" };
        let fields = format!(
            r#"(import "wasmpi_v1" "comm_{name}" (func $f (param {}) {result})) (data (i32.const 0) "{}")"#,
            "i32 ".repeat(arguments.len()),
            "\\ff".repeat(8),
        );
        let pushed: String =
            arguments.iter().map(|argument| format!("(i32.const {argument})")).collect();
        let module = running(
            &fields,
            &format!("(call $f {pushed}) {}", if result.is_empty() { "" } else { "drop" }),
        );
        assert_fails(exe.task(module, "t").ranks(2).submit::<()>(()).wait(), "trap", &[]);
    }
    assert_unharmed(&exe, &before);
}

fn a_cancel_frees_ranks_that_wait(launcher: Launcher) {
    let exe = pool(launcher, 3);
    let folder = Folder::new();
    let before = exe.info();
    for wait in ["barrier", "all-reduce", "message"] {
        let task = folder.task(&exe, "one_fails").ranks(3).submit::<()>((
            "spin",
            wait,
            format!("/t/{wait}"),
        ));
        folder.wait_for(wait);
        task.cancel();
        assert_eq!(task.wait(), Err(Error::Cancelled));
    }
    assert_unharmed(&exe, &before);
}

fn thousands_of_cancels_in_mid_conversation_leak_nothing(launcher: Launcher) {
    let exe = pool(launcher, 3);
    let mut random = Rng::with_seed(3);
    let before = exe.info();
    let mut cancel = |rounds| {
        for id in 0..rounds {
            let chatter = exe.task(guest(), "chatter").ranks(random.u32(2..=3));
            let chatter = chatter.submit::<()>(([1, 100, 50_000][random.usize(..3)],));
            let next = exe.task(guest(), "litter").ranks(3).submit::<u32>((id,));
            std::thread::sleep(Duration::from_micros(random.u64(..1500)));
            chatter.cancel();
            assert_eq!((chatter.wait(), next.wait()), (Err(Error::Cancelled), Ok(id)));
        }
    };
    cancel(500);
    let warm = resident_bytes(before.ranks[0].pid);
    cancel(2000);
    // Under `embedded` the process is shared with other tests.
    if launcher != Launcher::Embedded {
        let grown = resident_bytes(before.ranks[0].pid).saturating_sub(warm);
        assert!(grown < 3 << 20, "grew by {grown} bytes");
    }
    assert_unharmed(&exe, &before);
}

on_each_launcher!(
    one_rank_fails_while_the_others_wait,
    a_value_that_is_not_read_as_it_is_written_is_refused,
    ranks_that_disagree_are_both_named,
    a_long_wait_is_not_a_deadlock,
    messages_count_against_the_memory_cap,
    a_bad_argument_fails_every_comm_call,
    a_cancel_frees_ranks_that_wait,
    thousands_of_cancels_in_mid_conversation_leak_nothing
);
