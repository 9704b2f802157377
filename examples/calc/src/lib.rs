//! The smallest tasks. `driver/` submits them from Rust.

use wasmpi_guest::task;

/// Returns its argument.
#[task]
fn calc(i: u64) -> u64 {
    i
}

/// Divides a by b.
#[task]
fn divide(a: f64, b: f64) -> Result<f64, String> {
    if b == 0.0 { Err(format!("cannot divide {a} by zero")) } else { Ok(a / b) }
}

#[test]
fn a_task_is_an_ordinary_function() {
    assert_eq!(divide(calc(1) as f64, 8.0), Ok(0.125));
}
