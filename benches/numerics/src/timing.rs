//! What each of the numeric benchmarks does around its kernels.

use std::time::{Duration, Instant};

/// The command's arguments: a kernel's name, and its size.
pub fn arguments() -> (String, usize) {
    let words: Vec<_> = std::env::args().collect();
    (words[1].clone(), words[2].parse().expect("a size"))
}

/// Prints the seconds that one run takes, in the quickest of five batches of at least 5 ms.
pub fn measure<T>(mut run: impl FnMut() -> T) {
    let mut batch = |runs: u32| {
        let started = Instant::now();
        (0..runs).for_each(|_| drop(std::hint::black_box(run())));
        started.elapsed()
    };
    let runs = (0..30).map(|power| 1 << power).find(|runs| batch(*runs) > Duration::from_millis(5));
    let runs = runs.expect("a kernel that takes some time");
    let quickest = (0..5).map(|_| batch(runs)).min().unwrap_or_default();
    println!("{}", quickest.as_secs_f64() / f64::from(runs));
}

pub fn element(row: usize, column: usize) -> f64 {
    ((row * 31 + column * 17) % 101) as f64 / 101.0 - 0.5
}
