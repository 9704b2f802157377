//! One MPI program in C on 2 ranks: as a guest, and natively with the same MPI.

use std::path::Path;
use std::process::Command;

use crate::setup::{Setup, median, stdout};

const SOURCE: &str = "benches/mpi_program.c";

pub fn against_native(setup: &Setup) {
    let Some(native) = setup.native_mpi(SOURCE) else { return };
    let module = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mpi_program.wasm");
    stdout(Command::new(&setup.command).args(["cc", "-O3", SOURCE, "-o"]).arg(&module));
    println!("{:<24}{:>12}{:>12}{:>8}", "one step of", "guest µs", "native µs", "ratio");
    for (name, what, size, steps) in [
        ("8 bytes there and back", "ping-pong", 8, 200_000),
        ("4 MiB there and back", "ping-pong", 4 << 20, 100),
        ("a stencil on 512 x 512", "stencil", 512, 2000),
        ("a stencil on 2048 x 2048", "stencil", 2048, 100),
    ] {
        let words = [what.into(), size.to_string(), setup.size(steps, 1).to_string()];
        let micros =
            |command: &mut Command| stdout(command.args(&words)).parse::<f64>().unwrap() * 1e6;
        let round = |_| {
            let mut guest = Command::new(&setup.command);
            let ours = micros(
                guest
                    .args(["exec", "--ranks=2", "--launcher=mpiexec", "--oversubscribe"])
                    .arg(&module),
            );
            let theirs = micros(&mut native());
            [ours, theirs, ours / theirs]
        };
        let rounds: Vec<_> = (0..setup.size(7, 1)).map(round).collect();
        let [ours, theirs, ratio] =
            [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])));
        println!("{name:<24}{ours:>12.2}{theirs:>12.2}{ratio:>8.2}");
    }
}
