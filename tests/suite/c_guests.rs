//! Tasks written in C, built with Debian's clang and wasi-libc.

use std::f64::consts::PI;

use wasmpi::{Array, Launcher, Module};

use crate::support::command::Invocation;
use crate::support::*;

/// The flags of the manual's command.
fn manual_flags() -> Vec<&'static str> {
    let command = include_str!("../../docs/c.md").split("\nclang ").nth(1).unwrap();
    let words = command.split_whitespace().filter(|word| *word != "\\");
    words.take_while(|word| !word.ends_with(".c")).collect()
}

fn without(flag: &str) -> Vec<&'static str> {
    manual_flags().into_iter().filter(|word| !word.contains(flag)).collect()
}

fn clang(folder: &Folder, flags: &[&str], sources: &[&str]) -> String {
    let strict = ["-Wall", "-Wextra", "-Wconversion", "-Werror"];
    let output = folder.join("c.wasm");
    Invocation::of("clang", flags).args(&strict).args(sources).args(&["-o", &output]).run().ok();
    output
}

fn compile(source: &str) -> Module {
    let folder = Folder::new();
    Module::load(clang(&folder, &manual_flags(), &[source])).unwrap()
}

fn run(module: &str, call: &[&str]) -> Ran {
    wasmpi(&["run", module]).args(call).embedded().run()
}

const PITFALLS: &str = "tests/guest/pitfalls.c";

fn the_example_runs_on_several_ranks(launcher: Launcher) {
    let module = compile("examples/integrate/integrate.c");
    let exe = pool(launcher, 3);
    let pi = exe.task(&module, "pi").ranks(3);
    assert!((pi.submit::<f64>((100_000,)).wait().unwrap() - PI).abs() < 1e-10);
    assert_fails(pi.submit::<f64>((0,)).wait(), "task", &["at least 1"]);
    assert_eq!(
        exe.task(&module, "from_left").ranks(3).submit_gather::<u32>(()).wait().unwrap(),
        [2, 0, 1]
    );
}

fn every_type_and_import_of_the_header_works() {
    let module = compile("tests/guest/types.c");
    let exe = pool(Launcher::Embedded, 1);
    macro_rules! echo {
            ($($ty:ident)*) => {$(
                for value in [$ty::MIN, $ty::MIN / 3 as $ty, 1 as $ty, $ty::MAX] {
                    assert_eq!(exe.submit::<$ty>(&module, concat!("echo_", stringify!($ty)), (value,)).wait(), Ok(value));
                }
            )*};
        }
    echo!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);
    let long = "ä".repeat(300);
    assert_eq!(exe.submit::<String>(&module, "echo_string", (&long,)).wait(), Ok(long));
    assert_eq!(
        exe.submit(&module, "scale", (true, [1.5, 2.0], [2u8, 3])).wait(),
        Ok(Array(vec![-3.0, -6.0]))
    );
    assert_eq!(exe.submit(&module, "link_everything", ()).wait(), Ok(true));
    assert_fails(exe.submit::<()>(&module, "misread", (1,)).wait(), "task", &["another type"]);

    let folder = Folder::new();
    folder.write("a", "unfinished line");
    let shown = exe
        .task(&module, "show")
        .env("NAME", "an")
        .dir(folder.path(), "/t")
        .submit::<()>(("/t/a",));
    assert_eq!(
        (shown.wait(), shown.report().unwrap().stdout),
        (Ok(()), "an unfinished line".into())
    );
}

fn by_the_manuals_command_a_stack_is_large_and_traps_when_it_overflows() {
    let folder = Folder::new();
    let module = clang(&folder, &manual_flags(), &[PITFALLS]);
    let fitting = run(&module, &["spoiled", "200000"]);
    assert_eq!((fitting.ok(), fitting.stderr.as_str()), ("0", ""));
    let overflowing = run(&module, &["spoiled", "1100000"]);
    overflowing.fails(1, &["error[trap]", "stack overflowed"]);
    assert!(!["Rust", "Vec", "usize"].iter().any(|word| overflowing.stderr.contains(word)));
}

fn a_stack_above_the_data_runs_with_a_warning() {
    let folder = Folder::new();
    let ran = run(&clang(&folder, &without("--stack-first"), &[PITFALLS]), &["spoiled", "100"]);
    assert_eq!((ran.ok(), ran.stderr.matches("--stack-first").count()), ("0", 1));
}

fn constructors_run_or_the_flag_is_named() {
    let folder = Folder::new();
    assert_eq!(run(&clang(&folder, &manual_flags(), &[PITFALLS]), &["constructed"]).ok(), "42");
    // With this export the linker leaves constructors to `_start`, as it does with a newer libc.
    let main = folder.write("main.c", "int main(void) { return 0; }");
    let program =
        clang(&folder, &without("reactor"), &["-Wl,--export=__wasm_call_ctors", PITFALLS, &main]);
    run(&program, &["constructed"]).fails(2, &["constructors do not run", "-mexec-model=reactor"]);

    let signature = hand_written::signature(vec![wasmpi_abi::Type::Unit]);
    let unguarded =
        folder.write("m.wasm", hand_written::wasm(&signature, r#"(func (export "_start"))"#, ""));
    assert_has(
        &wasmpi(&["inspect", &unguarded]).run().stderr,
        &["may not run", "-mexec-model=reactor"],
    );
}

fn the_header_compiles_as_cpp() {
    let folder = Folder::new();
    for standard in ["-std=c++11", "-std=c++20"] {
        let module = clang(&folder, &manual_flags(), &["-xc++", standard, PITFALLS]);
        assert_eq!(
            [run(&module, &["constructed"]).ok(), run(&module, &["echo", "hi"]).ok()],
            ["42", "\"hi\""]
        );
    }
}

on_each_launcher!(the_example_runs_on_several_ranks);

tests!(
    every_type_and_import_of_the_header_works,
    by_the_manuals_command_a_stack_is_large_and_traps_when_it_overflows,
    a_stack_above_the_data_runs_with_a_warning,
    constructors_run_or_the_flag_is_named,
    the_header_compiles_as_cpp
);
