//! No call finds a trace of an earlier one, in runs that are long enough for instances to be recycled.

use wasmpi::Launcher::Embedded;
use wasmpi::{Executor, Module};
use wasmpi_abi::{Field, Number, Signature, Type};

use crate::support::hand_written::escaped;
use crate::support::*;

/// More than it takes for recycling to start, and for its guess of pages to be made again.
const CALLS: u32 = 1500;

/// A task that traps unless its memory and its globals are as at first, changes them as its argument
/// chooses, and then does `more`.
fn vandal(fields: &str, more: &str) -> Vec<u8> {
    let params = vec![Field { name: "choice".into(), ty: 1 }];
    let types = vec![Type::Unit, Type::Number(Number::F32)];
    let signature = Signature { name: "t".into(), doc: String::new(), params, result: 0, types };
    let product =
        [[1, 1, 1, 1], [0x21000, 0, 0, 0], [0x21000, 0, 0, 0], [0; 4]].as_flattened().iter();
    let product: Vec<_> =
        product.flat_map(|word: &u32| word.to_le_bytes()).chain(1f64.to_le_bytes()).collect();
    let fields = format!(
        r#"(import "wasmpi_v1" "read_arguments" (func $read (param i32 i32)))
        (import "wasmpi_v1" "matrix_product" (func $product (param i32)))
        (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
        (global $count (mut i64) (i64.const 5)) (global $float (mut f32) (f32.const 2))
        (global $vector (mut v128) (v128.const i64x2 0 1)) (global $callee (mut funcref) (ref.func $expect))
        (data (i32.const 0x21000) "\01\02\03\04\05\06\07\48") (data $passive "abcdefgh") (data $product "{}")
        (table $table 1 funcref) (elem $elements func $expect)
        (func $expect (param i32) (if (i32.eqz (local.get 0)) (then unreachable)))
        (func $place (param $choice i32) (param $salt i32) (result i32)
            (i32.and (i32.mul (i32.add (local.get $choice) (local.get $salt)) (i32.const 0x9e3779b1)) (i32.const 0x3ff80)))
        (func $check_all (local $at i32)
            (loop (call $expect (i64.eq (i64.load (local.get $at))
                    (select (i64.const 0x4807060504030201) (i64.const 0) (i32.eq (local.get $at) (i32.const 0x21000)))))
                (br_if 0 (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 8))) (i32.const 0x40000)))))
        {fields}"#,
        escaped(&product)
    );
    let body = format!(
        "(local $choice i32) (local $kept i32)
        (local.set $kept (i32.load (i32.const 0))) (call $read (i32.const 0) (local.get $len))
        (local.set $choice (i32.trunc_f32_u (f32.load (i32.const 0)))) (i32.store (i32.const 0) (local.get $kept))
        ;; Reading maps a page, so if every call checked them all, none would be left to be discarded.
        (if (i32.eqz (i32.rem_u (local.get $choice) (i32.const 7))) (then (call $check_all)))
        (call $expect (i32.eq (memory.size) (i32.const 4)))
        (call $expect (i64.eq (global.get $count) (i64.const 5)))
        (call $expect (f32.eq (global.get $float) (f32.const 2)))
        (call $expect (i64.eq (i64x2.extract_lane 1 (global.get $vector)) (i64.const 1)))
        (call $expect (i32.eqz (ref.is_null (global.get $callee))))
        (call $expect (i32.and (ref.is_null (table.get (i32.const 0))) (i32.eq (table.size) (i32.const 1))))
        (global.set $count (i64.const 6)) (global.set $float (f32.const 3))
        (global.set $vector (v128.const i64x2 2 2)) (global.set $callee (ref.null func))
        (memory.init $product (i32.const 128) (i32.const 0) (i32.const 72))
        (i32.store (i32.const 176) (i32.or (call $place (local.get $choice) (i32.const 1)) (i32.const 256)))
        (call $product (i32.const 128))
        (i32.store8 (i32.const 0x3ffff) (i32.const 1)) (i32.store8 (i32.const 0x21001) (i32.const 0))
        (v128.store (call $place (local.get $choice) (i32.const 2)) (v128.const i64x2 -1 -1))
        (memory.fill (call $place (local.get $choice) (i32.const 3)) (i32.const 9) (local.get $len))
        (memory.copy (call $place (local.get $choice) (i32.const 4)) (i32.const 0x21000) (local.get $len))
        (memory.init $passive (call $place (local.get $choice) (i32.const 5)) (i32.const 0) (i32.const 8))
        (call $read (call $place (local.get $choice) (i32.const 6)) (local.get $len))
        (drop (call $random (call $place (local.get $choice) (i32.const 7)) (i32.const 64)))
        {more} (call $set_result (i32.const 0) (i32.const 0))"
    );
    hand_written::with_pages(4, &postcard::to_stdvec(&signature).unwrap(), &fields, &body)
}

/// Gives the calls that have failed.
fn run(exe: &Executor, module: &Module) -> Vec<u32> {
    let calls: Vec<_> =
        (0..CALLS).map(|choice| exe.submit::<()>(module, "t", (choice as f32,))).collect();
    (0..CALLS)
        .zip(calls)
        .filter(|(_, call)| call.wait().is_err())
        .map(|(choice, _)| choice)
        .collect()
}

fn memory_and_globals_are_as_at_first_however_a_call_has_written_them() {
    let exe = pool(Embedded, 1);
    let now_and_then = |deed: &str| {
        format!(
            "(if (i32.eq (i32.rem_u (local.get $choice) (i32.const 700)) (i32.const 699)) (then {deed}))"
        )
    };
    for (more, failed) in [
        (String::new(), &[][..]),
        (now_and_then("(memory.fill (i32.const 0) (i32.const 1) (i32.const 0x40000))"), &[]),
        (now_and_then("(drop (memory.grow (i32.const 1)))"), &[]),
        (now_and_then("unreachable"), &[699, 1399]),
    ] {
        assert_eq!(run(&exe, &Module::from_bytes(vandal("", &more)).unwrap()), failed, "{more}");
    }
}

fn those_runs_are_long_enough() {
    let folder = Folder::new();
    let rows = format!("--range=0..{CALLS}");
    let is_recycled = |more: &str| {
        let sweep =
            wasmpi(&["map", &folder.write("t.wasm", vandal("", more)), "t", &rows, "--workers=1"]);
        let ran = sweep.embedded().env("RUST_LOG", "wasmpi=debug").run();
        assert_eq!(ran.status, Some(0), "{}", ran.stderr);
        ran.stderr.contains("is recycled")
    };
    assert_eq!(["", "(data.drop $passive)"].map(is_recycled), [true, false]);
}

fn tables_and_segments_are_as_at_first_and_a_start_function_has_run() {
    let exe = pool(Embedded, 1);
    let zeros = "(i32.const 0) (i32.const 0)";
    let started = "(global $started (mut i32) (i32.const 0)) (func $start (global.set $started (i32.const 1))) (start $start)";
    for (fields, more) in [
        ("", "(table.set (i32.const 0) (ref.func $expect))"),
        ("", "(table.fill (i32.const 0) (ref.func $expect) (i32.const 1))"),
        ("", "(drop (table.grow (ref.func $expect) (i32.const 1)))"),
        ("", &format!("(table.init $elements {zeros} (i32.const 1))")),
        (
            "(table $full funcref (elem $expect))",
            &format!("(table.copy $table $full {zeros} (i32.const 1))"),
        ),
        ("", "(data.drop $passive)"),
        (started, "(call $expect (global.get $started))"),
    ] {
        assert_eq!(run(&exe, &Module::from_bytes(vandal(fields, more)).unwrap()), [0; 0], "{more}");
    }
    let impostor =
        Module::from_bytes(vandal(r#"(func (export "\00wasmpi reset"))"#, "(data.drop $passive)"));
    assert_fails(
        exe.submit::<()>(&impostor.unwrap(), "t", (0f32,)).wait(),
        "bad_input",
        &["wasmpi's own"],
    );
}

fn a_recycled_instance_has_the_cap_the_grants_and_the_stops_of_its_own_call() {
    let exe = pool(Embedded, 1);
    let count = exe.task(guest(), "count_calls");
    let recycle = || {
        let calls: Vec<_> = (0..CALLS).map(|_| count.submit::<u32>(())).collect();
        assert!(calls.iter().all(|call| call.wait() == Ok(1)));
        let peaks =
            [&calls[0], &calls[calls.len() - 1]].map(|call| call.report().unwrap().peak_memory);
        assert_eq!(peaks[0], peaks[1]);
    };
    recycle();
    let variables = |task: wasmpi::Task| task.submit::<Vec<(String, String)>>(()).wait().unwrap();
    let granted = ("A".into(), "b".into());
    assert!(variables(exe.task(guest(), "environment").env("A", "b")).contains(&granted));
    assert!(!variables(exe.task(guest(), "environment")).contains(&granted));
    assert_fails(count.clone().memory(1 << 20).submit::<u32>(()).wait(), "out_of_memory", &[]);
    recycle();
    let spin = exe.task(guest(), "endless").timeout(std::time::Duration::from_millis(50));
    assert_fails(spin.submit::<()>(("spin", "")).wait(), "timeout", &[]);
    recycle();
}

tests!(
    memory_and_globals_are_as_at_first_however_a_call_has_written_them,
    those_runs_are_long_enough,
    tables_and_segments_are_as_at_first_and_a_start_function_has_run,
    a_recycled_instance_has_the_cap_the_grants_and_the_stops_of_its_own_call
);
