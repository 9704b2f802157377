//! Tasks whose time goes to known functions.

use std::hint::black_box;
use std::time::{Duration, Instant};

use wasmpi_guest::{comm, host, task};

#[inline(never)]
fn steps(count: u64) -> u64 {
    (0..count).fold(1, |x: u64, _| black_box(x ^ (x << 13) ^ (x >> 7)))
}

#[inline(never)]
fn larger_part(count: u64) -> u64 {
    black_box(steps(3 * count))
}

#[inline(never)]
fn smaller_part(count: u64) -> u64 {
    black_box(steps(count))
}

#[inline(never)]
fn nap() {
    std::thread::sleep(Duration::from_millis(200));
    black_box(());
}

/// Computes for so long in two parts, and then sleeps.
#[task]
fn two_parts(seconds: f64) {
    let started = Instant::now();
    while started.elapsed().as_secs_f64() < seconds {
        black_box(larger_part(black_box(100_003)) ^ smaller_part(black_box(100_003)));
    }
    nap();
}

#[inline(never)]
fn tiny(x: u64) -> u64 {
    black_box(x)
}

#[inline(never)]
fn calls_tiny() {
    (0..u64::MAX).for_each(|x| _ = black_box(tiny(x)));
}

/// The last rank never reaches the barrier.
#[task]
fn last_rank_loops() {
    if host::rank() + 1 == host::size() {
        calls_tiny();
    }
    comm::barrier();
}

/// Loops with no function of its own left to name.
#[task]
fn inlined_loop() {
    (0..u64::MAX).for_each(|x| _ = black_box(x));
}
