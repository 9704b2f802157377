//! Ten million tasks of a thousand different modules, on one pool.

use wasmpi::Module;

use crate::setup::{Setup, resident_bytes};

/// A module whose task `t` prints, grows its memory and returns nothing. Each `number` gives other
/// code.
pub fn tiny_module(number: u32) -> Vec<u8> {
    let text = format!(
        r#"(module
            (import "wasmpi_v1" "set_result" (func $set_result (param i32 i32)))
            (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
            (memory (export "memory") 1)
            (data (i32.const 0) "\08\00\00\00\04\00\00\00")
            (func (export "wasmpi_v1_call_t") (param i32)
                (i32.store (i32.const 8) (i32.const {number}))
                (if (i32.eqz (i32.const {})) (then
                    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16)))
                    (i32.store (i32.shl (memory.grow (i32.const 1)) (i32.const 16)) (i32.const 1))))
                (call $set_result (i32.const 0) (i32.const 0)))
            (@custom "wasmpi_v1_signature" "\01t\00\00\00\01\00"))"#,
        number % 10
    );
    wat::parse_str(text).unwrap()
}

pub fn run(setup: &Setup) {
    let (exe, _) = setup.pool(2);
    let (modules, each) = setup.size((1000, 10_000), (10, 10));
    let pids: Vec<_> =
        exe.info().ranks.iter().map(|rank| rank.pid).chain([std::process::id()]).collect();
    println!(
        "{:<10}{:<10}MiB and descriptors of rank 0, rank 1 and the driver",
        "modules", "tasks"
    );
    for number in 1..=modules {
        let module = Module::from_bytes(tiny_module(number)).unwrap();
        exe.map::<()>(&module, "t", std::iter::repeat_n((), each)).wait().for_each(Result::unwrap);
        if number % (modules / 10) == 0 {
            print!("{number:<10}{:<10}", number as usize * each);
            for pid in &pids {
                let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
                print!("{:>8.1}{descriptors:>5}", resident_bytes(*pid) / f64::from(1 << 20));
            }
            println!();
        }
    }
}
