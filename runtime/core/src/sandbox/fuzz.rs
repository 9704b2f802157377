//! The properties of line tables, and a guest that makes any host call that it is told to.

use std::fmt::Write;

use arbitrary::{Result, Unstructured};
use wasmtime::{Store, ValType};

use super::backtrace::source_lines;
use super::compile::{engine, rewrite};
use super::guest::Guest;
use super::{GuestCall, Sandbox};
use crate::testing::{damage, some};

/// The size of the data at the start of the interpreter's memory, which its calls mostly point into.
pub(crate) const DATA_BYTES: usize = 512;
/// The `i64`s of one step of a script: a position among the imports, and its arguments.
pub(crate) const STEP_WORDS: usize = 10;
pub(crate) const STEPS: usize = 12;
const SCRIPT_BYTES: usize = 8 * STEP_WORDS * STEPS;

pub(crate) fn assert_rewrite_is_valid(wasm: &[u8]) {
    let rewritten = rewrite::rewrite(wasm).unwrap();
    wasmparser::Validator::new_with_features(engine::FEATURES_AFTER_REWRITE)
        .validate_all(&rewritten)
        .unwrap();
}

/// A line is found where a table puts it, and a damaged table does no harm.
pub(crate) fn line_tables(u: &mut Unstructured) -> Result<()> {
    let steps = some(u, 20, |u| Ok([u.int_in_range(1..=100u8)?, u.int_in_range(0..=60u8)?]))?;
    let standard_opcodes = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
    let header = [&[1, 1, 1, 0, 1, 13][..], &standard_opcodes, b"src\0\0a.c\0\x01\0\0\0"].concat();
    let mut table = [&[4, 0][..], &(header.len() as u32).to_le_bytes(), &header].concat();
    let mut address = 0;
    let mut line = 1;
    let mut expected = Vec::new();
    for [bytes, lines] in steps {
        // Advance the line, make a row, and advance the address.
        table.extend([3, lines, 1, 2, bytes]);
        (line, address) = (line + u32::from(lines), address + u64::from(bytes));
        expected.push((Some(address - 1), Some(format!("src/a.c:{line}"))));
    }
    table.extend([0, 1, 1]);
    expected.push((Some(address), None));
    let tables = [&(table.len() as u32).to_le_bytes()[..], &table].concat().repeat(2);
    let (addresses, places): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
    assert_eq!(source_lines::look_up(&tables, &addresses, || true), places);
    assert_eq!(
        source_lines::look_up(&damage(&tables, u)?, &addresses, || true).len(),
        places.len()
    );
    Ok(())
}

/// A module that follows its rank's script, and how many arguments each of its imports takes.
pub(crate) fn interpreter(sandbox: &Sandbox) -> (String, Vec<usize>) {
    let empty =
        wasmtime::Module::new(&sandbox.engine, r#"(module (memory (export "m") 0))"#).unwrap();
    let guest = Guest::new(
        GuestCall::default(),
        0,
        empty.get_export_index("m").unwrap(),
        sandbox.stop.clone(),
    );
    let mut store = Store::new(&sandbox.engine, guest);
    let mut functions: Vec<_> = sandbox.linker.iter(&mut store).collect();
    functions.sort_by_key(|(module, name, _)| (*module, *name));
    let mut imports = String::new();
    let mut calls = String::new();
    let mut arities = Vec::new();
    for (position, (module, name, function)) in functions.into_iter().enumerate() {
        let ty = function.ty(&store).unwrap_func().clone();
        let list =
            |types: Vec<ValType>| types.iter().map(|ty| format!(" {ty}")).collect::<String>();
        let params = list(ty.params().collect());
        let results = list(ty.results().collect());
        writeln!(
            imports,
            r#"(import "{module}" "{name}" (func ${name} (param{params}) (result{results})))"#
        )
        .unwrap();
        let load = |(word, ty)| format!("({ty}.load offset={} (local.get $at))", 8 * word);
        let arguments: String = (1..).zip(ty.params()).map(load).collect();
        let is_chosen = format!("(i32.eq (i32.load (local.get $at)) (i32.const {position}))");
        writeln!(calls, "(if {is_chosen} (then (call ${name} {arguments}) (br 0)))").unwrap();
        arities.push(ty.params().len());
    }
    let text = format!(
        r#"(module {imports} (memory (export "memory") 1)
        (func (export "wasmpi_v1_call_t") (param $len i32) (local $at i32) (local $end i32)
          ;; After the two bytes of their length, the arguments start at 32768.
          (call $read_arguments (i32.const 32766) (local.get $len))
          (memory.copy (i32.const 0) (i32.const 32768) (i32.const {DATA_BYTES}))
          (local.set $at (i32.add (i32.const {}) (i32.mul (call $rank) (i32.const {SCRIPT_BYTES}))))
          (local.set $end (i32.add (local.get $at) (i32.const {SCRIPT_BYTES})))
          (loop {calls}
            (local.set $at (i32.add (local.get $at) (i32.const {})))
            (br_if 0 (i32.lt_u (local.get $at) (local.get $end))))
          (call $set_result (i32.const 0) (i32.const 0)))
        (@custom "wasmpi_v1_signature" "\01t\00\01\01b\01\00\02\00\05"))"#,
        32768 + DATA_BYTES,
        8 * STEP_WORDS,
    );
    (text, arities)
}

#[test]
fn line_tables_on_seeded_inputs() {
    crate::testing::check_seeded(line_tables, 2000);
}
