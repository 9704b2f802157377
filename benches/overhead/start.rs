//! From a command's start to its first line, with compiled code in the cache.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use wasmpi::Launcher;

use crate::setup::{Setup, median};

fn milliseconds(command: &mut Command) -> f64 {
    let started = Instant::now();
    let mut line = String::new();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let elapsed = started.elapsed();
    assert!(child.wait().unwrap().success() && !line.is_empty());
    elapsed.as_secs_f64() * 1e3
}

pub fn to_first_result(setup: &Setup) {
    let ours = |launcher| milliseconds(setup.noop_command("run", launcher).arg("0"));
    let rounds = setup.size(21, 1);
    ours(Launcher::Embedded);
    println!("embedded {:.1} ms", median((0..rounds).map(|_| ours(Launcher::Embedded))));
    let Some(bare) = setup.native_mpi("benches/native_mpi.c") else { return };
    let pairs: Vec<_> =
        (0..rounds).map(|_| (ours(Launcher::Mpiexec), milliseconds(&mut bare()))).collect();
    let ours = median(pairs.iter().map(|pair| pair.0));
    let bare = median(pairs.iter().map(|pair| pair.1));
    println!(
        "mpiexec  {ours:.1} ms, and bare with MPI_Init {bare:.1} ms: ratio {:.2}",
        ours / bare
    );
}
