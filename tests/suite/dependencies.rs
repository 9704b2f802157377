//! Futures as arguments.

use serde::de::IgnoredAny;
use test_guest::values::{Expr, Point};
use wasmpi::Launcher::Embedded;
use wasmpi::{Bytes, Error, Launcher};

use crate::support::*;

fn a_future_stands_for_its_value(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let folder = Folder::new();
    let gate = folder.task(&exe, "meet").submit::<u32>(("", "/t/go"));
    let first = exe.submit::<u64>(guest_path(), "echo_u64", (&gate,));
    let last = (0..2000).fold(first, |earlier, _| exe.submit::<u64>(guest(), "echo_u64", &earlier));
    let squares = [3, 4].map(|i| exe.submit::<u64>(guest(), "slow_square", (i,)));
    let list = exe.submit::<Vec<f64>>(
        guest(),
        "echo_floats",
        (wasmpi::all([&squares[0], &last, &squares[1]]),),
    );
    let gathered = exe.task(guest(), "sum").ranks(2).submit_gather::<f64>((&list,));
    let array = exe.submit::<Vec<f64>>(guest(), "echo_array", (&gathered,));
    assert!(squares[1].wait() == Ok(16) && !array.is_finished());
    folder.write("go", "");
    exe.shutdown_blocking().unwrap();
    assert_eq!((list.wait(), array.wait()), (Ok(vec![9.0, 0.0, 16.0]), Ok(vec![9.0, 9.0])));
}

fn a_failed_input_fails_its_dependants_at_once(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let never = exe.submit::<u32>(guest(), "sleep", (3600.0,));
    let failing = exe.submit::<u32>(guest(), "parse", ("x", [0u8; 0]));
    let direct = exe.submit::<Vec<f64>>(guest(), "echo_floats", (wasmpi::all([&never, &failing]),));
    assert_fails(
        direct.wait(),
        "dependency",
        &["`value[1]` (task `parse`)", "error[task]: invalid digit"],
    );

    let first = exe.submit::<u64>(guest(), "echo_u64", (&never,));
    let last =
        (0..20_000).fold(first, |earlier, _| exe.submit::<u64>(guest(), "echo_u64", (&earlier,)));
    let withdrawn = exe.submit::<u64>(guest(), "echo_u64", (&never,));
    withdrawn.cancel();
    assert!(withdrawn.wait() == Err(Error::Cancelled) && !never.is_finished());
    never.cancel();
    assert!(
        matches!(last.wait(), Err(Error::Dependency { cause, .. }) if *cause == Error::Cancelled)
    );
    assert_fails(
        exe.submit::<u64>(guest(), "echo_u64", (&failing,)).wait(),
        "dependency",
        &["invalid digit"],
    );
    assert_works(&exe);
}

fn an_input_is_checked_as_early_as_it_can_be() {
    let exe = pool(Embedded, 2);
    let never = exe.submit::<u32>(guest(), "sleep", (3600.0,));
    let wrong = exe.submit::<String>(guest(), "echo_string", (&never,));
    assert!(wrong.is_finished());
    assert_fails(wrong.wait(), "bad_input", &["`value`: expected String", "`sleep`, which is u32"]);
    let floats = exe.submit::<IgnoredAny>(guest(), "echo_floats", ([0.5],));
    assert_fails(
        exe.submit::<Bytes>(guest(), "echo_bytes", (&floats,)).wait(),
        "bad_input",
        &["Vec<f64>"],
    );
    let large = exe.submit::<u64>(guest(), "echo_u64", (300,));
    assert_fails(
        exe.submit::<u8>(guest(), "echo_u8", (&large,)).wait(),
        "bad_input",
        &["300 is out of range"],
    );

    let other = pool(Embedded, 1);
    assert_eq!(other.submit::<u64>(guest(), "echo_u64", (&large,)).wait(), Ok(300));
    assert_fails(
        other.submit::<u64>(guest(), "echo_u64", (&never,)).wait(),
        "bad_input",
        &["another executor"],
    );
    assert!(serde_json::to_string(&large).is_err());

    let folder = Folder::new();
    std::fs::copy(guest_path(), folder.join("new.wasm")).unwrap();
    let while_loading = exe.submit::<String>(folder.join("new.wasm"), "echo_string", (&never,));
    assert_fails(while_loading.wait(), "bad_input", &["expected String"]);
}

fn a_failed_input_is_reported_before_a_wrong_option_or_result_type() {
    let exe = pool(Embedded, 1);
    let too_wide = exe.task(guest(), "echo_u64").ranks(99);
    let refused = too_wide.submit::<u64>((1,));
    assert_fails(refused.wait(), "bad_input", &["99"]);
    assert_fails(too_wide.submit::<u64>((&refused,)).wait(), "dependency", &["(task `echo_u64`)"]);
    assert_fails(exe.submit::<String>(guest(), "echo_u64", (&refused,)).wait(), "dependency", &[]);
    assert_fails(
        exe.submit::<String>(guest(), "echo_u64", ("x",)).wait(),
        "bad_input",
        &["`value`"],
    );
}

fn a_finished_future_of_another_executor_waits_for_nothing_here() {
    let [here, there] = [pool(Embedded, 2), pool(Embedded, 1)];
    let _same_id = here.submit::<u32>(guest(), "sleep", (3600.0,));
    let foreign = there.submit::<u64>(guest(), "echo_u64", (1,));
    foreign.wait().unwrap();
    assert_eq!(here.submit::<u64>(guest(), "echo_u64", (&foreign,)).wait(), Ok(1));
}

fn a_future_may_stand_inside_an_argument() {
    #[derive(serde::Serialize)]
    struct Later {
        x: wasmpi::TaskFuture<u64>,
        y: f32,
    }
    let exe = pool(Embedded, 1);
    let point = exe.submit::<Point>(
        guest(),
        "echo_point",
        Later { x: exe.submit(guest(), "slow_square", (5,)), y: 1.0 },
    );
    let points = exe.submit::<Vec<Point>>(guest(), "echo_points", ([&point],));
    assert_eq!(points.wait(), Ok(vec![Point { x: 25.0, y: 1.0, label: None }]));
    let shorts = [300, 400].map(|short| exe.submit::<u16>(guest(), "echo_u16", (short,)));
    assert_eq!(
        exe.submit::<Vec<u16>>(guest(), "echo_shorts", (wasmpi::all(&shorts),)).wait(),
        Ok(vec![300, 400])
    );
    let tree = exe.submit::<Expr>(guest(), "nest", (3,));
    assert_eq!(exe.submit::<Expr>(guest(), "echo_expr", (&tree,)).wait(), tree.wait());
}

on_each_launcher!(a_future_stands_for_its_value, a_failed_input_fails_its_dependants_at_once);

tests!(
    an_input_is_checked_as_early_as_it_can_be,
    a_failed_input_is_reported_before_a_wrong_option_or_result_type,
    a_finished_future_of_another_executor_waits_for_nothing_here,
    a_future_may_stand_inside_an_argument
);
