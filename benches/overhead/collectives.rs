//! An all-reduce of doubles on 2 ranks: from a guest, and from C with the same MPI.

use crate::setup::{Setup, median, stdout};

pub fn against_native(setup: &Setup) {
    let Some(native) = setup.native_mpi("benches/native_mpi.c") else { return };
    let (exe, module) = setup.pool(2);
    println!("{:<10}{:>12}{:>12}{:>8}", "size", "guest µs", "native µs", "ratio");
    for (name, count, repeats) in [("8 bytes", 1, 200_000), ("8 MiB", 1 << 20, 60)] {
        let repeats = setup.size(repeats, 1);
        let rounds: Vec<_> = (0..setup.size(7, 1))
            .map(|_| {
                let ours = exe
                    .task(&module, "all_reduce")
                    .ranks(2)
                    .submit::<f64>((count, repeats))
                    .wait()
                    .unwrap();
                let theirs: f64 =
                    stdout(native().args([count, repeats].map(|n| n.to_string()))).parse().unwrap();
                [ours * 1e6, theirs * 1e6, ours / theirs]
            })
            .collect();
        let [ours, theirs, ratio] =
            [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])));
        println!("{name:<10}{ours:>12.2}{theirs:>12.2}{ratio:>8.2}");
    }
}
