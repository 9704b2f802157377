//! The properties of a module's checks.

use std::sync::LazyLock;

use arbitrary::{Result, Unstructured};

use super::contents::Contents;
use crate::sandbox;
use crate::testing::damage;

static SOUND: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let text = r#"(module
        (import "wasmpi_v1" "rank" (func (result i32)))
        (memory (export "memory") 1) (table 2 funcref) (elem func 0) (data (i32.const 8) "a") (data "b")
        (func (export "wasmpi_v1_init") (table.init 0 (i32.const 0) (i32.const 0) (i32.const 1)))
        (func (export "wasmpi_v1_call_t") (param i32)
          (memory.fill (i32.const 0) (i32.const 0) (local.get 0))
          (memory.copy (i32.const 0) (i32.const 1) (local.get 0))
          (memory.copy (i32.const 0) (i32.const 1) (i32.const 2))
          (memory.init 1 (i32.const 0) (i32.const 0) (i32.const 1)))
        (@custom "wasmpi_v1_signature" "\01t\00\00\00\01\00"))"#;
    let wasm = wat::parse_str(text).unwrap();
    assert_eq!(Contents::read(&wasm).unwrap().tasks.len(), 1);
    wasm
});

/// No file makes the checks of a module panic, and one that passes them can be made stoppable.
pub(crate) fn modules(u: &mut Unstructured) -> Result<()> {
    let mut wasm = damage(&SOUND, u)?;
    // A change of length seldom leaves a module valid.
    if u.arbitrary()? {
        wasm.clone_from(&SOUND);
        for _ in 0..u.int_in_range(1..=3)? {
            wasm[u.choose_index(SOUND.len())?] = u.arbitrary()?;
        }
    }
    if Contents::read(&wasm).is_ok() {
        sandbox::fuzz::assert_rewrite_is_valid(&wasm);
    }
    Ok(())
}

#[test]
fn modules_on_seeded_inputs() {
    crate::testing::check_seeded(modules, 2000);
}
