//! Modules that use WebAssembly's exceptions.

use std::time::Duration;

use wasmpi::Launcher;
use wasmpi_abi::Type;

use crate::support::command::Invocation;
use crate::support::hand_written::{running, signature, wasm};
use crate::support::*;

/// Throws from some frames down, catches that as a reference, throws it again, and checks its value.
const THROWS: &str = r#"
    (tag $e (param i32))
    (func $deep (param i32)
        (if (local.get 0) (then (call $deep (i32.sub (local.get 0) (i32.const 1)))))
        (throw $e (i32.const 7)))
    (func $again
        (throw_ref (block (result exnref) (try_table (catch_all_ref 0) (call $deep (i32.const 3))) unreachable)))
    (func $round
        (block (result i32) (try_table (catch $e 0) (call $again)) unreachable)
        (if (i32.ne (i32.const 7)) (then unreachable)))"#;

fn what_is_thrown_is_caught_and_its_memory_is_used_again() {
    let exe = pool(Launcher::Embedded, 1);
    let body = "(local $i i32) (loop (call $round)
        (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 100000))))";
    let many = exe.task(running(THROWS, body), "t").memory(1 << 20);
    assert_eq!(many.submit(()).wait(), Ok(()));
    let uncaught = exe.submit::<()>(running(THROWS, "(call $again)"), "t", ());
    assert_fails(uncaught.wait(), "trap", &["thrown and not caught"]);

    let hoard = "(tag $link (param exnref))";
    let chain = "(local $last exnref) (loop (local.set $last (block (result exnref)
        (try_table (catch_all_ref 0) (throw $link (local.get $last))) unreachable)) (br 0))";
    let hoarding = exe.task(running(hoard, chain), "t").memory(1 << 20);
    assert_fails(hoarding.submit::<()>(()).wait(), "out_of_memory", &[]);
}

fn a_loop_of_throws_is_stopped_at_any_moment_and_cannot_catch_that(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let body = "(loop (block (try_table (catch_all 0) (loop (call $round) (br 0)))) (br 0))";
    let task = exe.task(running(THROWS, body), "t");
    let stopped = |micros| task.clone().timeout(Duration::from_micros(micros)).submit::<()>(());
    let futures: Vec<_> = (1..=1000).map(|step| stopped(3 * step)).collect();
    for future in futures {
        assert_fails(future.wait(), "timeout", &[]);
        assert_eq!(future.report().unwrap().attempts, 1);
    }
    assert_works(&exe);
}

fn a_limit_on_address_space_is_named() {
    let folder = Folder::new();
    folder.write("m", wasm(&signature(vec![Type::Unit]), THROWS, "(call $round)"));
    let script = "ulimit -v 8000000; exec wasmpi run m t --launcher embedded --workers 1";
    let ran = Invocation::of("bash", &["-c", script]).like_a_user_in(&folder).run();
    ran.fails(1, &["exceptions", "`ulimit -v`"]);
}

on_each_launcher!(a_loop_of_throws_is_stopped_at_any_moment_and_cannot_catch_that);

tests!(what_is_thrown_is_caught_and_its_memory_is_used_again, a_limit_on_address_space_is_named);
