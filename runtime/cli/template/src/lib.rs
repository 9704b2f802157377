//! Tasks for wasmpi. In this folder, try:
//!
//! ```sh
//! wasmpi run . calc 21
//! wasmpi map . calc --range 0..10
//! wasmpi run . mean 0.5 --ranks 2
//! cargo test
//! ```

use wasmpi_guest::{comm, host, task};

/// Returns its argument.
#[task]
pub fn calc(i: u64) -> u64 {
    i
}

/// The mean, over the task's ranks, of `x` plus the rank.
#[task]
pub fn mean(x: f64) -> f64 {
    let mut sum = [x + f64::from(host::rank())];
    comm::all_reduce(&mut sum, comm::Op::Sum);
    sum[0] / f64::from(host::size())
}

#[test]
fn outside_a_sandbox_a_task_is_rank_0_of_1() {
    assert_eq!(mean(0.5), 0.5);
}
