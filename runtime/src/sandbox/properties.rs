use std::fmt::Write;
use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use arbitrary::{Result, Unstructured};
use wasmtime::{Store, ValType};

use super::backtrace::source_lines;
use super::compile::bulk_ops;
use super::guest::Guest;
use super::{FEATURES, GuestCall, Sandbox, run_in_process};
use crate::properties::{damage, some};
use crate::{Bytes, Executor, Launcher, Module};

/// The start of the guest's memory, which its calls mostly point into. It ends with these paths.
const DATA_BYTES: usize = 512;
const PATHS: [&str; 6] = ["a", "d", "d/a", "..", "../kept", "/"];
/// A step is a position among the imports, and arguments, as `i64`s.
const STEP_WORDS: usize = 10;
const STEPS: usize = 12;
const SCRIPT_BYTES: usize = 8 * STEP_WORDS * STEPS;

pub(crate) fn assert_rewrite_is_valid(wasm: &[u8]) {
    let rewritten = bulk_ops::make_stoppable(wasm).unwrap();
    wasmparser::Validator::new_with_features(FEATURES).validate_all(&rewritten).unwrap();
}

/// A line is found where a table puts it, and a damaged table does no harm.
pub(crate) fn line_tables(u: &mut Unstructured) -> Result<()> {
    let steps = some(u, 20, |u| Ok([u.int_in_range(1..=100u8)?, u.int_in_range(0..=60u8)?]))?;
    let standard_opcodes = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
    let header = [&[1, 1, 1, 0, 1, 13][..], &standard_opcodes, b"src\0\0a.c\0\x01\0\0\0"].concat();
    let mut table = [&[4, 0][..], &(header.len() as u32).to_le_bytes(), &header].concat();
    let (mut address, mut line, mut expected) = (0, 1, Vec::new());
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

/// Whatever host calls one or two ranks make, the task ends, the pool lives, and nothing outside
/// the granted folder changes.
pub(crate) fn host_calls(u: &mut Unstructured) -> Result<()> {
    static POOL: LazyLock<(Executor, Module, Vec<usize>)> = LazyLock::new(|| {
        let pool =
            Executor::builder().launcher(Launcher::Embedded).max_workers(2).oversubscribe(true);
        let (text, arities) = run_in_process(None, |sandbox, _| Ok(interpreter(sandbox))).unwrap();
        (
            pool.start_blocking().unwrap(),
            Module::from_bytes(wat::parse_str(text).unwrap()).unwrap(),
            arities,
        )
    });
    let (pool, module, arities) = &*POOL;
    let ranks = u.int_in_range(1..=2)?;
    let mut scripts = [script(u, arities)?; 2];
    if u.ratio(1, 3)? {
        scripts[1] = script(u, arities)?;
    }
    let mut input: Vec<u8> = some(u, 32, |u| Ok((argument(u)? as u32).to_le_bytes()))?.concat();
    input.resize(DATA_BYTES - 8 * PATHS.len(), 0);
    input.extend(PATHS.map(|path| format!("{path:\0<8}")).concat().bytes());
    input.extend_from_slice(bytemuck::bytes_of(&scripts));

    let outer = tempfile::tempdir().unwrap();
    let (granted, kept) = (outer.path().join("granted"), outer.path().join("kept"));
    fs::create_dir_all(granted.join("d")).and_then(|()| fs::write(&kept, "kept")).unwrap();
    let task = pool.task(module, "t").ranks(ranks).dir_writable(&granted, "/t").env("A", "b");
    let call =
        task.timeout(Duration::from_millis(20)).memory(1 << 20).submit::<()>((Bytes(input),));
    if let Err(error) = call.wait() {
        assert!(!error.to_string().contains("a bug in wasmpi"), "{error}");
    }
    assert_eq!(call.report().unwrap().attempts, 1);
    assert_eq!(
        (fs::read_dir(outer.path()).unwrap().count(), &*fs::read_to_string(kept).unwrap()),
        (2, "kept")
    );
    Ok(())
}

fn script(u: &mut Unstructured, arities: &[usize]) -> Result<[[i64; STEP_WORDS]; STEPS]> {
    let mut steps = [[-1; STEP_WORDS]; STEPS];
    for step in &mut steps[..u.int_in_range(1..=STEPS)?] {
        let import = u.choose_index(arities.len())?;
        step[0] = import as i64;
        for word in &mut step[1..=arities[import]] {
            *word = argument(u)?;
        }
    }
    Ok(steps)
}

fn argument(u: &mut Unstructured) -> Result<i64> {
    Ok(match u.int_in_range(0..=15)? {
        0..=3 => u.int_in_range(0..=1)?,
        4..=8 => u.int_in_range(0..=7)?,
        9..=11 => 8 * u.int_in_range(0..=63)?,
        12 | 13 => (DATA_BYTES - 8 * u.int_in_range(1..=PATHS.len())?) as i64,
        14 => *u.choose(&[-1, 65528, 65535, 65536, i32::MAX.into(), i64::MAX])?,
        _ => u.arbitrary()?,
    })
}

/// A module that follows its rank's script, and how many arguments each of its imports takes.
fn interpreter(sandbox: &Sandbox) -> (String, Vec<usize>) {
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
    let (mut imports, mut calls, mut arities) = (String::new(), String::new(), Vec::new());
    for (position, (module, name, function)) in functions.into_iter().enumerate() {
        let ty = function.ty(&store).unwrap_func().clone();
        let list =
            |types: Vec<ValType>| types.iter().map(|ty| format!(" {ty}")).collect::<String>();
        let (params, results) = (list(ty.params().collect()), list(ty.results().collect()));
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
