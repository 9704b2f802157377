//! Loading modules, good and bad, and building them.

use std::time::Duration;

use wasmpi::{Launcher, Module};
use wasmpi_abi::{Field, Number, Type};

use crate::support::hand_written::{returning, signature, wasm};
use crate::support::*;

fn constant(value: u8) -> Vec<u8> {
    returning(vec![Type::Number(Number::U8)], &[value])
}

fn bad_modules() -> Vec<(Vec<u8>, &'static str)> {
    let unit = signature(vec![Type::Unit]);
    let text = |text: &str| wat::parse_str(text).unwrap();
    let described = |body: &str| {
        text(&format!(
            r#"(module (memory (export "memory") 1) (func (export "wasmpi_v1_call_t") (param i32))
           (func (export "wasmpi_v1_describe_t") (param i32) {body}))"#
        ))
    };
    let twice = vec![Field { name: "a".into(), ty: 0 }; 2];
    vec![
        (Vec::new(), "not a WebAssembly module"),
        (b"#!/bin/sh\n".to_vec(), "not a WebAssembly module"),
        (b"\0asm\x0d\0\x01\0".to_vec(), "component"),
        (constant(1)[..40].to_vec(), "damaged"),
        (text("(module)"), "no tasks"),
        (text(r#"(module (func (export "wasmpi_v1_call_t") (param i32)))"#), "export its memory"),
        (text(r#"(module (func (export "wasmpi_v1_call_t")))"#), "from one i32"),
        (text(r#"(module (func (export "wasmpi_v2_call_t")))"#), "ABI version 2"),
        (wasm(&unit, r#"(import "wasmpi_v7" "rank" (func))"#, ""), "ABI version 7"),
        (wasm(&unit, r#"(import "env" "dgemm_" (func))"#, ""), "unknown import `env.dgemm_`"),
        (wasm(&unit, r#"(import "wasmpi_v1" "teleport" (func))"#, ""), "teleport"),
        (wasm(&unit, r#"(import "wasmpi_v1" "rank" (func (param f64)))"#, ""), "rank"),
        (wasm(&unit, "(func $f (return_call $f))", ""), "tail call"),
        (wasm(&unit, "(table 10000000 funcref)", ""), "table"),
        (wasm(&[0xff; 3], "", ""), "malformed"),
        (wasm(&signature(vec![Type::Seq(9)]), "", ""), "refers to type 9"),
        (wasm(&signature(vec![Type::Named("A".into(), 0)]), "", ""), "defined as itself"),
        (wasm(&signature(vec![Type::Defaulted(0, None)]), "", ""), "defined as itself"),
        (
            wasm(&signature(vec![Type::Defaulted(1, Some(vec![2])), Type::Bool]), "", ""),
            "a default is malformed",
        ),
        (wasm(&signature(vec![Type::Struct("S".into(), twice)]), "", ""), "two members"),
        (
            wasm(&signature(vec![Type::Named("\x1b[2J".into(), 1), Type::Unit]), "", ""),
            "control character",
        ),
        (wasm(&signature(vec![Type::Unit; 1 << 20]), "", ""), "larger than 1.0 MiB"),
        (described("unreachable"), "failed to give its signature"),
        (described("(loop (br 0))"), "no signature within"),
    ]
}

fn a_bad_module_is_explained_and_the_pool_goes_on(launcher: Launcher) {
    let exe = pool(launcher, 1);
    let folder = Folder::new();
    for (index, (bytes, why)) in bad_modules().into_iter().enumerate() {
        let path = folder.write(&format!("{index}.wasm"), bytes);
        assert_fails(exe.submit::<()>(path, "t", ()).wait(), "bad_input", &[why]);
    }
    rustix::fs::mkfifoat(rustix::fs::CWD, folder.join("pipe"), rustix::fs::Mode::RWXU).unwrap();
    for (path, why) in [
        (folder.join("absent"), "No such file"),
        (folder.join(""), "folder"),
        (folder.join("pipe"), "regular"),
    ] {
        assert_fails(exe.submit::<()>(&path, "t", ()).wait(), "bad_input", &[&path, why]);
    }
    assert_fails(
        exe.submit::<()>(guest(), "clac", ()).wait(),
        "bad_input",
        &["no task `clac`", "echo_u64, ", "noop"],
    );
    assert_works(&exe);
}

fn one_pool_serves_more_modules_than_a_rank_keeps(launcher: Launcher) {
    let exe = pool(launcher, 2);
    let modules: Vec<_> =
        (0..80).map(|value| Module::from_bytes(constant(value)).unwrap()).collect();
    let futures: Vec<_> =
        modules.iter().chain(&modules).map(|module| exe.submit::<u8>(module, "t", ())).collect();
    assert!(futures.iter().map(|future| future.wait()).eq((0..80).chain(0..80).map(Ok)));
}

fn a_changed_file_is_seen_within_a_tenth_of_a_second() {
    let exe = pool(Launcher::Embedded, 1);
    let folder = Folder::new();
    for value in 0..3 {
        let path = folder.write("m.wasm", constant(value));
        // The promise is about time, so here the test has to let it pass.
        std::thread::sleep(Duration::from_millis(100));
        assert_eq!(exe.submit::<u8>(path, "t", ()).wait(), Ok(value));
    }
}

fn a_module_straight_from_cargo_is_traced_at_load() {
    let plain = guest_path().replace("/wasmpi/test_guest", "/wasm32-wasip1/wasmpi/test_guest");
    let [plain_json, stamped] =
        [&plain, guest_path()].map(|path| wasmpi(&["inspect", path, "--json"]).run().json());
    assert_ne!(plain_json["digest"], stamped["digest"]);
    assert_eq!(plain_json["tasks"], stamped["tasks"]);
    assert_eq!(pool(Launcher::Embedded, 1).submit::<u64>(plain, "echo_u64", (3,)).wait(), Ok(3));
}

fn build_refuses_a_type_that_postcard_cannot_carry() {
    wasmpi(&["build", "tests/refused/untraceable"])
        .run()
        .fails(2, &["task `loose`", "`values`", "untraceable::Loose"]);
}

fn misuse_of_the_macro_is_an_error_at_the_token() {
    let ran = wasmpi(&["build", "tests/refused/misuse"]).env("CARGO_TERM_COLOR", "never").run();
    ran.fails(2, &["cargo could not build"]);
    let source = include_str!("../refused/misuse/src/lib.rs");
    let marks = source
        .lines()
        .enumerate()
        .skip(1)
        .filter_map(|(above, line)| Some((above, line.split_once("^ ")?)));
    let marks: Vec<_> = marks.collect();
    assert_eq!(marks.len(), 12);
    for (line, (indent, message)) in marks {
        let place = format!("src/lib.rs:{line}:{}\n", indent.len() + 1);
        let found = ran
            .stderr
            .split("\nerror")
            .any(|error| error.contains(&place) && error.contains(message));
        assert!(found, "no {message:?} at {place}{}", ran.stderr);
    }
}

on_each_launcher!(
    a_bad_module_is_explained_and_the_pool_goes_on,
    one_pool_serves_more_modules_than_a_rank_keeps
);

tests!(
    a_changed_file_is_seen_within_a_tenth_of_a_second,
    a_module_straight_from_cargo_is_traced_at_load,
    build_refuses_a_type_that_postcard_cannot_carry,
    misuse_of_the_macro_is_an_error_at_the_token
);
