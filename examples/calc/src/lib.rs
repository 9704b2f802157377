//! The smallest tasks. `driver/` submits them from Rust.

use wasmpi_guest::{comm, host, task};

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

/// Adds up a list.
#[task]
fn sum(values: Vec<u64>) -> u64 {
    values.iter().sum()
}

/// The mean over the ranks of x plus the rank.
#[task]
fn mean(x: f64) -> f64 {
    let mut sum = [x + f64::from(host::rank())];
    comm::all_reduce(&mut sum, comm::Op::Sum);
    sum[0] / f64::from(host::size())
}

#[test]
fn a_task_is_an_ordinary_function() {
    assert_eq!(divide(calc(1) as f64, 8.0), Ok(0.125));
    assert_eq!(mean(0.5), 0.5);
}
