//! Past each limit comes a refusal that names it, within a cap on memory and on CPU time.

use std::fs::File;
use std::io::Write;
use std::time::Instant;

use wasmpi::{Bytes, Launcher, Module};
use wasmpi_abi::{Signature, Type};

use crate::support::command::Invocation;
use crate::support::hand_written::{costly, returning, signature, wasm};
use crate::support::*;

const GIB: u64 = 1 << 30;

/// `input` is a shell command for its stdin.
fn capped(mebibytes: u32, input: &str, arguments: &[&str]) -> Ran {
    capped_after("true", mebibytes, input, arguments)
}

fn capped_after(setup: &str, mebibytes: u32, input: &str, arguments: &[&str]) -> Ran {
    let script = format!(
        r#"{setup} && ulimit -t 100 && ulimit -d {} && {{ {input}; }} | "$@""#,
        mebibytes << 10
    );
    let command = Invocation::of("sh", &["-c", &script, "sh", program("wasmpi").to_str().unwrap()])
        .args(arguments);
    let has_pool = matches!(arguments[0], "run" | "map") && !arguments.contains(&"--launcher");
    if has_pool { command.args(&["--workers", "1"]).embedded().run() } else { command.run() }
}

fn sparse(folder: &Folder, name: &str, start: &[u8], len: u64) -> String {
    let mut file = File::create(folder.join(name)).unwrap();
    file.write_all(start).and_then(|()| file.set_len(len)).unwrap();
    folder.join(name)
}

fn run_hand_written(mebibytes: u32, fields: &str, body: &str, flags: &[&str]) -> Ran {
    let folder = Folder::new();
    let module = folder.write("m.wasm", wasm(&signature(vec![Type::Unit]), fields, body));
    capped(mebibytes, "true", &[&["run", &module, "t"], flags].concat())
}

fn files_that_are_too_large_are_not_read() {
    let folder = Folder::new();
    let data = Folder::new();
    let refused = |arguments: &[&str], why| capped(500, "true", arguments).fails(2, &[why]);
    refused(
        &["inspect", &sparse(&folder, "m.wasm", b"\0asm\x01\0\0\0", GIB + 1)],
        "a module may be at most 1.0 GiB",
    );
    refused(
        &["inspect", &sparse(&folder, "b", b"wasmpi-bundle-v1.json", 3 * GIB + 1)],
        "a bundle 3.0 GiB",
    );
    let large = sparse(&data, "large", b"", 3 * GIB + 1);
    refused(
        &["bundle", guest_path(), "--data", data.path(), "-o", &folder.join("out")],
        "at most 3.0 GiB",
    );
    for task in ["echo_bytes", "echo_string", "echo_floats"] {
        refused(
            &["run", guest_path(), task, &format!("@{large}")],
            "an argument may be at most 2 GiB",
        );
    }
}

fn a_row_without_an_end_is_refused_and_the_rows_before_it_are_kept() {
    for (start, place) in [
        (r#"value\na\n"b"#, "line 2"),
        (r#"{"value":"a"}\n{"value":"b"#, "line 1"),
        (r#"[\n"a","b"#, "item 1"),
    ] {
        let endless = format!(r"printf '{start}'; tr '\0' x </dev/zero");
        let ran = capped(900, &endless, &["map", guest_path(), "echo_string", "-"]);
        assert_eq!(
            (ran.status, ran.stdout.as_str()),
            (Some(2), "{\"index\":0,\"result\":\"a\"}\n"),
            "{}",
            ran.stderr
        );
        assert_has(
            &ran.stderr,
            &[&format!("stdin, after {place}: a row may take at most 128.0 MiB")],
        );
    }
}

fn the_row_limit_is_for_each_row_and_not_for_the_file() {
    let rows = r#"echo value,notes; for i in 1 2 3; do printf "$i,"; head -c 60M /dev/zero | tr '\0' x; echo; done"#;
    assert_eq!(
        capped(900, rows, &["map", guest_path(), "echo_u64", "-"]).results(),
        serde_json::json!([1, 2, 3])
    );
    let blank =
        r"echo value; for i in 1 2 3; do head -c 50M /dev/zero | tr '\0' ' '; echo; done; echo 4";
    assert_eq!(
        capped(900, blank, &["map", guest_path(), "echo_u64", "-"]).results(),
        serde_json::json!([4])
    );
}

fn a_long_first_row_is_not_taken_for_the_whole_file() {
    let row = serde_json::json!(vec![1.5; 300_000]);
    assert_eq!(
        map("dot", &["-"]).feed(&format!("[{row},[2]]\n[[1],[4]]\n")).results(),
        serde_json::json!([3.0, 4.0])
    );
    assert_eq!(
        map("dot", &["-"]).feed(&format!("[[{row},[2]],[[1],[4]]]")).results(),
        serde_json::json!([3.0, 4.0])
    );
}

fn deep_nesting_is_refused_both_ways() {
    let folder = Folder::new();
    let deep =
        format!(r#"{}"Zero"{}"#, r#"{"Scale":{"by":1,"of":"#.repeat(5000), "}}".repeat(5000));
    let argument = format!("@{}", folder.write("deep.json", deep));
    capped(500, "true", &["run", guest_path(), "echo_expr", &argument])
        .fails(2, &["nested more than 256 levels"]);
    let module = folder.write("m.wasm", returning(vec![Type::Seq(0)], &[1; 60_000]));
    capped(500, "true", &["run", &module, "t"]).fails(2, &["nested more than 256 levels"]);
}

fn a_guest_cannot_make_the_host_hold_too_much() {
    let result = "(drop (memory.grow (i32.const 32768))) (call $set_result (i32.const 0) \
                  (i32.const 0x80000000))";
    run_hand_written(3600, "", result, &["--memory", "3GiB"])
        .fails(1, &["a result may be at most 2 GiB"]);

    let append = r#"(import "wasmpi_v1" "append_result" (func $append (param i32 i32)))"#;
    let again = "(loop (call $append (i32.const 0) (i32.const 65536)) (br 0))";
    run_hand_written(500, append, again, &["--memory", "4MiB"])
        .fails(1, &["memory cap of 4.0 MiB"]);

    let grow = "(drop (memory.grow (i32.const 4096)))";
    let fail = r#"(import "wasmpi_v1" "fail" (func $fail (param i32 i32)))"#;
    let cut = run_hand_written(
        1600,
        fail,
        &format!("{grow} (call $fail (i32.const 0) (i32.const 0x10000000))"),
        &[],
    );
    cut.fails(1, &["error[task]", "…"]);
    assert_eq!(cut.stderr.matches("\\u{0}").count(), 16 << 10);

    let send = r#"(import "wasmpi_v1" "comm_send" (func $send (param i32 i32 i32 i32 i32 i32)))"#;
    let flood =
        format!("(loop (call $send {} (i32.const 60000)) (br 0))", "(i32.const 0)".repeat(5));
    run_hand_written(500, send, &flood, &["--memory", "64MiB"])
        .fails(1, &["memory cap of 64.0 MiB"]);

    let began = Instant::now();
    let printed = capped(500, "true", &["run", guest_path(), "flood", "700"]);
    assert!(
        printed.ok() == "null"
            && printed.stderr.starts_with("first")
            && printed.stderr.ends_with("last\n")
    );
    assert!(printed.stderr.len() as u64 / 1024 <= 65 * (1 + began.elapsed().as_secs()));

    capped(500, "true", &["run", guest_path(), "allocate", "600"])
        .fails(1, &["within its cap: raise `ulimit -d`"]);

    let far_apart = r#"(data (i32.const 0) "a") (data (i32.const 0x3f000000) "b")"#;
    run_hand_written(500, far_apart, "", &[]).fails(2, &["at most 256.0 MiB between them"]);
}

fn a_rank_whose_frame_is_too_large_is_taken_for_lost() {
    // No real worker sends one. This one greets, waits for its task, and claims 8 GiB.
    let frame = |message: Vec<u8>| [&(message.len() as u64).to_le_bytes()[..], &message].concat();
    let hello = Ok::<_, ()>((0u32, 1u32, "here", 1u32, [0u8; 0].as_slice()));
    let greeting =
        [postcard::to_stdvec(wasmpi_core::wire::protocol::VERSION), postcard::to_stdvec(&hello)];
    let folder = Folder::new();
    let greeting =
        folder.write("greeting", greeting.map(|message| frame(message.unwrap())).concat());
    let rank = folder.write(
        "rank.py",
        format!(
            "import os, socket\n\
             s = socket.socket(socket.AF_UNIX)\n\
             s.connect(os.environ['WASMPI_DRIVER'])\n\
             s.sendall(open('{greeting}', 'rb').read())\n\
             s.recv(1)\n\
             s.sendall(b'\\xff' * 8)\n\
             while s.recv(1 << 16): pass\n"
        ),
    );
    let worker = format!(
        "export WASMPI_WORKER={}",
        folder.script("worker", &format!("exec python3 {rank}"))
    );
    let arguments =
        ["run", guest_path(), "noop", "--launcher", "mpiexec", "--workers", "1", "--retries", "0"];
    capped_after(&worker, 500, "true", &arguments)
        .fails(1, &["error[worker_lost]", "a frame may have at most a message of 128.0 MiB"]);
}

fn a_small_module_cannot_make_the_compiler_take_the_node() {
    let folder = Folder::new();
    let ran = capped(6000, "true", &["run", &folder.write("m.wasm", costly("capped")), "t"]);
    ran.fails(2, &["cannot compile the module: it takes more than 2.1 GiB of memory"]);
}

fn a_large_file_is_moved_in_pieces() {
    let folder = Folder::new();
    let flags = ["--dir", &folder.grant(), "--memory", "320MiB"];
    let ran = capped(
        500,
        "true",
        &[&["run", guest_path(), "write_and_read_back", "/t/large", "270000001"], &flags[..]]
            .concat(),
    );
    assert_eq!(ran.ok(), "true");
}

fn the_library_refuses_arguments_grants_and_signatures_that_are_too_large() {
    // It runs itself again under caps, which leave no room for a copy of the argument.
    if std::env::var_os("CAPPED").is_none() {
        let own = std::env::current_exe().unwrap();
        let again = [
            "-c",
            r#"ulimit -t 100 && ulimit -d 3600000 && exec "$@""#,
            "sh",
            own.to_str().unwrap(),
            "limits::tests::the_library_refuses",
        ];
        return assert_has(
            Invocation::of("sh", &again).env("CAPPED", "1").run().ok(),
            &[" 1 passed"],
        );
    }
    let exe = pool(Launcher::Embedded, 1);
    let untouched = Bytes(vec![0; 2 << 30]);
    assert_fails(
        exe.submit::<Bytes>(guest(), "echo_bytes", (untouched,)).wait(),
        "bad_input",
        &["more than 2 GiB"],
    );
    let long = exe.task(guest(), "noop").env("A", &"x".repeat(16 << 20));
    assert_fails(long.submit::<()>(()).wait(), "bad_input", &["at most 16.0 MiB"]);

    let names = || (0..65).map(|number| format!("t{number}"));
    let exports: String = names()
        .map(|name| format!(r#"(func (export "wasmpi_v1_call_{name}") (param i32))"#))
        .collect();
    let mut module =
        wat::parse_str(format!(r#"(module (memory (export "memory") 1) {exports})"#)).unwrap();
    for name in names() {
        let signature = Signature {
            name,
            doc: "x".repeat((1 << 20) - 99),
            params: Vec::new(),
            result: 0,
            types: vec![Type::Unit],
        };
        // A custom section's id, length and name are as postcard writes them.
        let section = postcard::to_stdvec(&(wasmpi_abi::SIGNATURE_SECTION, signature)).unwrap();
        module.extend(postcard::to_stdvec(&(0u8, Bytes(section))).unwrap());
    }
    let folder = Folder::new();
    capped(500, "true", &["inspect", &folder.write("m.wasm", &module)])
        .fails(2, &["signatures take more than 64.0 MiB"]);
    assert_fails(Module::from_bytes(module), "bad_input", &["signatures take more than 64.0 MiB"]);
    assert_works(&exe);
}

tests!(
    files_that_are_too_large_are_not_read,
    a_row_without_an_end_is_refused_and_the_rows_before_it_are_kept,
    the_row_limit_is_for_each_row_and_not_for_the_file,
    a_long_first_row_is_not_taken_for_the_whole_file,
    deep_nesting_is_refused_both_ways,
    a_guest_cannot_make_the_host_hold_too_much,
    a_rank_whose_frame_is_too_large_is_taken_for_lost,
    a_small_module_cannot_make_the_compiler_take_the_node,
    a_large_file_is_moved_in_pieces,
    the_library_refuses_arguments_grants_and_signatures_that_are_too_large
);
