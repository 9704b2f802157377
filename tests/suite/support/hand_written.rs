//! Modules that no compiler would make.

use wasmpi::Module;
use wasmpi_abi::{Signature, Type};

pub fn escaped(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\{byte:02x}")).collect()
}

/// The signature of a task `t` without parameters, which returns the first of `types`.
pub fn signature(types: Vec<Type>) -> Vec<u8> {
    let signature =
        Signature { name: "t".into(), doc: String::new(), params: Vec::new(), result: 0, types };
    postcard::to_stdvec(&signature).unwrap()
}

/// A module whose task `t` runs `body`. `fields` come first, so they may be imports.
pub fn wasm(signature: &[u8], fields: &str, body: &str) -> Vec<u8> {
    with_pages(1, signature, fields, body)
}

pub fn with_pages(pages: u32, signature: &[u8], fields: &str, body: &str) -> Vec<u8> {
    let text = format!(
        r#"(module
            (import "wasmpi_v1" "set_result" (func $set_result (param i32 i32)))
            {fields}
            (memory (export "memory") {pages})
            (func (export "wasmpi_v1_call_t") (param $len i32) {body})
            (@custom "wasmpi_v1_signature" "{}"))"#,
        escaped(signature)
    );
    wat::parse_str(text).unwrap()
}

/// A task that runs `body` and returns nothing.
pub fn running(fields: &str, body: &str) -> Module {
    let body = format!("{body} (call $set_result (i32.const 0) (i32.const 0))");
    Module::from_bytes(wasm(&signature(vec![Type::Unit]), fields, &body)).unwrap()
}

/// A task that gives `bytes` as a result of the first of `types`.
pub fn returning(types: Vec<Type>, bytes: &[u8]) -> Vec<u8> {
    let data = format!(r#"(data (i32.const 0) "{}")"#, escaped(bytes));
    wasm(
        &signature(types),
        &data,
        &format!("(call $set_result (i32.const 0) (i32.const {}))", bytes.len()),
    )
}

/// 600 kB that would take tens of gigabytes, since each local is followed through each block.
pub fn costly(tag: &str) -> Vec<u8> {
    let size = 40_000;
    let uses: String =
        (0..size).map(|local| format!("(i32.store (i32.const 0) (local.get {local}))")).collect();
    let blocks = "(block (br_if 0 (local.get 0)))".repeat(size);
    let body = format!(
        "(local {}) {blocks} {uses} (call $set_result (i32.const 0) (i32.const 0))",
        "i32 ".repeat(size)
    );
    wasm(&signature(vec![Type::Unit]), &format!(r#"(data "{tag}")"#), &body)
}
