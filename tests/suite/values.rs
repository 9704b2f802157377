//! Values on their way into a guest and back.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;

use nalgebra::{DMatrix, Matrix2, Matrix3xX, UnitQuaternion};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use test_guest::values::*;
use wasmpi::Launcher::Embedded;
use wasmpi::{Array, Bytes, Executor, Launcher, Module, Raw};
use wasmpi_abi::{Number, Type};

use crate::support::hand_written::returning;
use crate::support::*;

fn everything() -> Everything {
    let point = Point { x: -0.0, y: 0.1, label: Some("ü\n".into()) };
    let scaled = Expr::Scale { by: -2, of: Box::new(Expr::Number(1e-300)) };
    Everything {
        sizes: (u32::MAX as usize, i32::MIN as isize),
        wide: (u128::MAX, i128::MIN),
        small: (255, -128, 65535, -32768, u32::MAX, i32::MIN),
        letter: '𝛑',
        flag: true,
        nested: Some(Some(3)),
        array: [[1, 2], [3, 4], [5, 6]],
        single: (9,),
        by_number: BTreeMap::from([(-1, "a".into()), (2, String::new())]),
        by_pair: HashMap::from([((1, 2), true)]),
        generic: (Tagged("a".into(), 1), Tagged("b".into(), vec![point])),
        tree: Expr::Add(Box::new(Expr::Zero), Box::new(scaled)),
        length: Metres(2.5),
        marker: Marker,
        bytes: Bytes(vec![0, 255]),
        numbers: Array(vec![-300, 300]),
    }
}

const EVERYTHING: &str = concat!(
    r#"{"sizes":[4294967295,-2147483648],"#,
    r#""wide":[340282366920938463463374607431768211455,-170141183460469231731687303715884105728],"#,
    r#""small":[255,-128,65535,-32768,4294967295,-2147483648],"letter":"𝛑","flag":true,"nested":3,"#,
    r#""array":[[1,2],[3,4],[5,6]],"single":[9],"by_number":{"-1":"a","2":""},"by_pair":[[[1,2],true]],"#,
    r#""generic":[["a",1],["b",[{"x":-0.0,"y":0.1,"label":"ü\n"}]]],"#,
    r#""tree":{"Add":["Zero",{"Scale":{"by":-2,"of":{"Number":1e-300}}}]},"#,
    r#""length":2.5,"marker":null,"bytes":[0,255],"numbers":[-300,300]}"#
);

/// Both ways that arguments go: encoded at once, and copied while a file is still loading.
#[track_caller]
fn assert_echoes<T: Serialize + DeserializeOwned + PartialEq + Debug>(
    exe: &Executor,
    task: &str,
    value: &T,
) {
    assert_eq!(exe.submit::<T>(guest(), task, (value,)).wait().as_ref(), Ok(value));
    let folder = Folder::new();
    std::fs::copy(guest_path(), folder.join("new.wasm")).unwrap();
    assert_eq!(exe.submit::<T>(folder.join("new.wasm"), task, (value,)).wait().as_ref(), Ok(value));
}

#[track_caller]
fn assert_refused(exe: &Executor, task: &str, arguments: impl Serialize, parts: &[&str]) {
    let future = exe.submit::<IgnoredAny>(guest(), task, arguments);
    assert_fails(future.wait(), "bad_input", parts);
    assert_eq!(future.report().unwrap().attempts, 0);
}

fn every_kind_of_type_comes_back_whole(launcher: Launcher) {
    let exe = pool(launcher, 1);
    assert_echoes(&exe, "echo_everything", &everything());
    assert_echoes(&exe, "echo_everything", &Everything { nested: Some(None), ..everything() });
    assert_echoes(&exe, "echo_raw", &Raw(Aliased { temperature: 2.27 }));

    let floats = [f64::from_bits(0x7ff8_0000_dead_beef), f64::INFINITY, -0.0, 5e-324];
    let back = exe.submit::<Vec<f64>>(guest(), "echo_floats", (floats,)).wait().unwrap();
    assert!(back.into_iter().map(f64::to_bits).eq(floats.map(f64::to_bits)));
}

fn large_buffers_come_back_whole(launcher: Launcher) {
    let exe = pool(launcher, 1);
    assert_echoes(&exe, "echo_bytes", &Bytes([1, 2, 3, 4, 5, 6, 7].repeat(5 << 20)));
    assert_echoes(&exe, "echo_array", &(0..1 << 20).map(f64::from).collect::<Array<f64>>());
    let block = |len: usize| {
        (
            len as u8,
            Bytes((0..len).map(|i| (i % 251) as u8).collect()),
            "ä".repeat(len % 40_001),
            Array(vec![len as f32; len / 7]),
        )
    };
    assert_echoes(
        &exe,
        "echo_blocks",
        &[3, 65_535, 2 << 20, 0, 65_536, 5 << 20].map(block).to_vec(),
    );
}

fn nalgebra_and_ndarray_come_back_whole() {
    let matrices = Matrices {
        fixed: Matrix2::new(1.0, 2.0, 3.0, 4.0),
        dynamic: DMatrix::from_fn(2, 5, |row, column| (10 * row + column) as f32),
        mixed: Matrix3xX::from_fn(4, |row, column| (row * column) as f64),
        rotation: UnitQuaternion::from_euler_angles(0.1, 0.2, 0.3),
        grid: ndarray::Array2::from_shape_fn((3, 2), |(row, column)| (row + column) as f64),
        tensor: ndarray::ArrayD::from_elem(vec![2, 1, 3], -7),
    };
    assert_echoes(&pool(Embedded, 1), "echo_matrices", &matrices);
}

fn json_follows_serde_json_and_is_exact() {
    let echo =
        |task, json| wasmpi(&["run", guest_path(), task, json]).embedded().run().ok().to_owned();
    assert_eq!(echo("echo_everything", EVERYTHING), EVERYTHING);
    let floats = r#"["NaN","inf","-inf",5e-324,0.30000000000000004]"#;
    assert_eq!(echo("echo_floats", floats), floats);
    assert_eq!(echo("echo_array", floats), floats);
    assert_eq!(echo("echo_point", r#"{"y":2,"x":1}"#), r#"{"x":1.0,"y":2.0,"label":null}"#);
    assert_eq!(echo("echo_u64", "1.8446744073709551615e19"), u64::MAX.to_string());
}

fn the_two_sides_may_use_different_types_that_agree() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Reordered {
        label: Option<String>,
        y: f64,
        x: f64,
    }
    let exe = pool(Embedded, 1);
    let point = Reordered { label: Some("p".into()), y: 0.5, x: 3.0 };
    assert_echoes(&exe, "echo_point", &point);
    assert_echoes(&exe, "echo_u64", &200i32);
    assert_echoes(&exe, "echo_array", &vec![1.5, 2.5]);
    assert_echoes(&exe, "echo_floats", &Array(vec![1.5, 2.5]));
    assert_echoes(&exe, "echo_bytes", &vec![1u8, 200]);
    assert_eq!(
        exe.submit::<Vec<f64>>(guest(), "echo_array", (Array(vec![-1i16, 2]),)).wait(),
        Ok(vec![-1.0, 2.0])
    );
    assert_eq!(exe.submit::<u64>(guest(), "echo_u64", 5).wait(), Ok(5));
    assert_eq!(exe.submit::<Reordered>(guest(), "echo_point", &point).wait(), Ok(point));
    let any = exe.submit::<serde_json::Value>(guest(), "nest", (1,)).wait().unwrap();
    assert_eq!(any, serde_json::json!({"Scale": {"by": 1, "of": "Zero"}}));
}

fn a_wrong_argument_is_named_and_never_queued() {
    #[derive(Serialize)]
    struct Misspelt {
        x: f64,
        why: f32,
    }
    #[derive(Serialize)]
    enum Other {
        Number(&'static str),
        One,
    }
    let exe = pool(Embedded, 1);
    assert_refused(
        &exe,
        "echo_u64",
        (),
        &["echo_u64(value: u64) -> u64", "expected 1 argument, found 0"],
    );
    assert_refused(&exe, "echo_u64", (1, 2), &["expected 1 argument, found 2"]);
    assert_refused(&exe, "noop", 1, &["expected 0 arguments, found 1"]);
    assert_refused(
        &exe,
        "echo_u64",
        ("5",),
        &["argument `value`: expected u64, found the string \"5\""],
    );
    assert_refused(&exe, "echo_u64", (3.0,), &["expected u64, found the float 3.0"]);
    assert_refused(&exe, "echo_u64", (-1,), &["-1 is out of range for u64"]);
    assert_refused(&exe, "echo_u8", (256,), &["256 is out of range for u8 (0 to 255)"]);
    assert_refused(&exe, "echo_usize", (1u64 << 32,), &["out of range for usize"]);
    assert_refused(
        &exe,
        "echo_floats",
        ([(1u64 << 53) + 1],),
        &["`value[0]`", "not exactly an f64"],
    );
    assert_refused(
        &exe,
        "echo_points",
        ([Misspelt { x: 1.0, why: 2.0 }],),
        &["`value[0]`", "unknown field \"why\"", "`y`"],
    );
    assert_refused(&exe, "echo_point", (HashMap::from([("x", 1.0)]),), &["missing field `y`"]);
    assert_refused(&exe, "echo_expr", (Other::One,), &["no variant \"One\"", "`Zero`"]);
    assert_refused(&exe, "echo_expr", (Other::Number("a"),), &["`value.Number`", "expected f64"]);
    let deep = (0..300).fold(Expr::Zero, |of, _| Expr::Scale { by: 1, of: Box::new(of) });
    assert_refused(&exe, "echo_expr", (deep,), &["more than 256 levels"]);
    // Only the type's own code knows this rule.
    assert_fails(
        exe.submit::<u8>(guest(), "echo_nonzero", (0,)).wait(),
        "bad_input",
        &["`value`", "NonZero"],
    );
    assert_works(&exe);
}

fn a_wrong_result_type_is_an_error() {
    #[derive(Debug, Deserialize)]
    struct Flat {}
    let exe = pool(Embedded, 1);
    let early = exe.submit::<String>(guest(), "echo_u64", (1,));
    assert_fails(early.wait(), "bad_input", &["gives u64, which cannot be read as a string"]);
    assert_eq!(early.report().unwrap().attempts, 0);
    assert_fails(
        exe.submit::<u8>(guest(), "echo_u64", (300,)).wait(),
        "bad_input",
        &["out of range for u8"],
    );
    assert_fails(
        exe.submit::<Vec<f32>>(guest(), "echo_floats", ([0.5],)).wait(),
        "bad_input",
        &["result[0]", "f32"],
    );
    let point = Point { x: 0.0, y: 0.0, label: None };
    assert_fails(
        exe.submit::<Flat>(guest(), "echo_point", (point,)).wait(),
        "bad_input",
        &["field `x`"],
    );
}

fn a_result_is_bounded_whatever_the_guest_claims() {
    let exe = pool(Embedded, 1);
    assert!(exe.submit::<Expr>(guest(), "nest", (120,)).wait().is_ok());
    assert_fails(exe.submit::<Expr>(guest(), "nest", (1000,)).wait(), "bad_input", &["256 levels"]);

    let huge = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    let doubling = (1..=60).map(|next| Type::Tuple(vec![next, next])).chain([Type::Unit]).collect();
    let cases: [(Vec<Type>, &[u8], &str); 11] = [
        (vec![Type::Seq(1), Type::Unit], &huge, "too many values"),
        (doubling, &[], "too many values"),
        (vec![Type::Tuple(vec![0])], &[], "256 levels"),
        (vec![Type::Seq(1), Type::Bool], &huge, "bytes end before"),
        (vec![Type::String], &[2, 0xff, 0xff], "do not follow the signature"),
        (vec![Type::Char], b"\x02ab", "not one character"),
        (vec![Type::Enum("E".into(), Vec::new())], &[3], "no variant 3"),
        (
            vec![Type::Enum("E".into(), Vec::new())],
            &[0x80, 0x80, 0x80, 0x80, 0x80, 0],
            "do not follow the signature",
        ),
        (vec![Type::Array(Number::F64)], &[3, 0, 0, 0], "inside an element"),
        (vec![Type::Number(Number::U16)], &[0xff, 0xff, 0x7f], "out of range"),
        (vec![Type::Bool], &[1, 1], "1 bytes follow"),
    ];
    let folder = Folder::new();
    let fields = (0..12).map(|i| wasmpi_abi::Field { name: format!("{i:0250}"), ty: 2 }).collect();
    let wordy = returning(
        vec![Type::Seq(1), Type::Struct("S".into(), fields), Type::Unit],
        &[0x80, 0x80, 0x04],
    );
    wasmpi(&["run", &folder.write("m.wasm", wordy), "t"])
        .embedded()
        .run()
        .fails(2, &["too large as JSON"]);
    for (types, bytes, why) in cases {
        let wasm = returning(types, bytes);
        wasmpi(&["run", &folder.write("m.wasm", &wasm), "t"]).embedded().run().fails(2, &[why]);
        let module = Module::from_bytes(wasm).unwrap();
        assert_fails(exe.submit::<IgnoredAny>(&module, "t", ()).wait(), "bad_input", &[why]);
    }
}

fn a_shaped_array_is_a_struct_and_may_be_given_as_nested_lists() {
    let run = |task, json| wasmpi(&["run", guest_path(), task, json]).embedded().run();
    for (json, echoed) in [
        ("[[1, 2, 3], [4, 5, -300]]", r#"{"shape":[2,3],"data":[1,2,3,4,5,-300]}"#),
        ("[[], []]", r#"{"shape":[2,0],"data":[]}"#),
        (r#"{"data": [7], "shape": []}"#, r#"{"shape":[],"data":[7]}"#),
    ] {
        assert_eq!(run("echo_labels", json).ok(), echoed);
    }
    for (json, why) in [
        ("[[1, 2], [3]]", "`value[1]`: expected 2 elements"),
        ("[1, [2]]", "nested to the same depth"),
        ("[[1.5]]", "`value[0][0]`: expected i16"),
        (r#"{"shape": [2], "data": [1]}"#, "do not fill the shape [2]"),
    ] {
        run("echo_labels", json).fails(2, &["NdArray<i16>", why]);
    }
}

on_each_launcher!(every_kind_of_type_comes_back_whole, large_buffers_come_back_whole);

tests!(
    nalgebra_and_ndarray_come_back_whole,
    json_follows_serde_json_and_is_exact,
    the_two_sides_may_use_different_types_that_agree,
    a_wrong_argument_is_named_and_never_queued,
    a_wrong_result_type_is_an_error,
    a_shaped_array_is_a_struct_and_may_be_given_as_nested_lists,
    a_result_is_bounded_whatever_the_guest_claims
);
