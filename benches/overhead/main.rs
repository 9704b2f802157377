//! What the sandbox and the pool cost. `docs/performance.md` explains each figure.
//!
//! `cargo bench -- NAME` runs one section. Under `cargo test` each runs once, on little work.

mod chart;
mod collectives;
mod compute;
mod files;
mod mpi_program;
mod numerics;
mod peers;
mod pool;
mod scale;
mod setup;
mod sharing;
mod simulated_ranks;
mod soak;
mod start;

use setup::Setup;

type Section = (&'static str, fn(&Setup));

const USUAL: [Section; 16] = [
    ("pool", pool::basics),
    ("old-kernel", pool::without_pagemap_scan),
    ("cancel", pool::cancellation),
    ("efficiency", pool::efficiency),
    ("compute", compute::against_native),
    ("dense", numerics::dense),
    ("small-operations", numerics::small_operations),
    ("all-reduce", collectives::against_native),
    ("mpi-program", mpi_program::against_native),
    ("start", start::to_first_result),
    ("scale", scale::driver),
    ("set", sharing::value_in_a_sweep),
    ("snapshot", sharing::snapshot),
    ("npy", files::npy),
    ("parquet", files::parquet),
    ("profile", files::profile),
];
/// The sections that take long, and so are measured only when named.
const LONG: [Section; 3] =
    [("peers", peers::compare), ("64-ranks", scale::real_ranks), ("soak", soak::run)];

fn main() {
    if simulated_ranks::be_launcher_if_asked() || setup::be_child_if_asked() {
        return;
    }
    let setup = Setup::build();
    let named: Vec<_> = std::env::args()
        .map(|word| word.split('/').next().unwrap().to_owned())
        .filter(|word| USUAL.iter().chain(&LONG).any(|(name, _)| word == name))
        .collect();
    let long = if named.is_empty() && setup.measuring { &[][..] } else { &LONG };
    for (name, section) in USUAL.iter().chain(long) {
        if named.is_empty() || named.iter().any(|word| word == name) {
            println!("\n== {name}");
            section(&setup);
        }
    }
}
