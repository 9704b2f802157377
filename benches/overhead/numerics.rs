//! Dense numerics, and what else WebAssembly alone is slow at, as a command and as native code.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::setup::{Setup, cargo, median, root, stdout};

const FOR_THIS_CPU: &str = "-Ctarget-cpu=native";
const ORDERS: &[usize] = &[32, 128, 512, 1000];
const LENGTHS: &[usize] = &[4, 24, 64, 128];

/// A program that prints a kernel's seconds, in two builds. There is no native one under `cargo test`.
struct Builds {
    module: PathBuf,
    native: Option<PathBuf>,
}

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

impl Builds {
    fn of_crate(setup: &Setup, name: &str, flags: &str) -> Self {
        let folder = root().join("benches").join(name);
        let native = setup.measuring.then(|| {
            let target = scratch(if flags.is_empty() { "plain" } else { "tuned" });
            let mut build = cargo();
            build.args(["build", "--release", "--manifest-path"]).arg(folder.join("Cargo.toml"));
            build.arg("--target-dir").arg(&target);
            stdout(build.env("RUSTFLAGS", flags).env_remove("CARGO_ENCODED_RUSTFLAGS"));
            target.join("release").join(name)
        });
        Self {
            module: stdout(Command::new(&setup.command).arg("build").arg(folder)).into(),
            native,
        }
    }

    fn of_blas(setup: &Setup) -> Self {
        let build = |compiler: &mut Command, name| {
            stdout(compiler.args(["-O2", "benches/blas.c", "-lopenblas", "-o"]).arg(scratch(name)));
            scratch(name)
        };
        Self {
            module: build(Command::new(&setup.command).arg("cc"), "blas.wasm"),
            native: setup.measuring.then(|| build(&mut Command::new("cc"), "blas")),
        }
    }

    /// The two take turns, so that a change in the machine's speed cancels out of each ratio.
    fn compare(&self, setup: &Setup, kernel: &str, sizes: &[usize]) {
        for size in setup.size(sizes, &sizes[..1]) {
            let micros = |command: &mut Command| {
                command.args([kernel, &size.to_string()]).env("OPENBLAS_NUM_THREADS", "1");
                stdout(command).parse::<f64>().unwrap() * 1e6
            };
            let round = |_| {
                let ours =
                    micros(Command::new(&setup.command).arg("exec").arg(&self.module).arg("--"));
                let theirs = self
                    .native
                    .as_ref()
                    .map_or(f64::NAN, |native| micros(&mut Command::new(native)));
                [ours, theirs, ours / theirs]
            };
            let rounds: Vec<_> = (0..setup.size(7, 1)).map(round).collect();
            let [ours, theirs, ratio] =
                [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])));
            println!("{kernel:<12}{size:>8}{ours:>12.2}{theirs:>12.2}{ratio:>8.2}");
        }
    }
}

fn print_header() {
    println!("{:<12}{:>8}{:>12}{:>12}{:>8}", "kernel", "size", "guest µs", "native µs", "ratio");
}

pub fn dense(setup: &Setup) {
    print_header();
    let rust = Builds::of_crate(setup, "numerics", FOR_THIS_CPU);
    rust.compare(setup, "nalgebra", ORDERS);
    rust.compare(setup, "ndarray", ORDERS);
    rust.compare(setup, "fft", &[1000, 4096, 65536]);
    let c = Builds::of_blas(setup);
    c.compare(setup, "cblas_dgemm", ORDERS);
    c.compare(setup, "dgemm_", ORDERS);
    if setup.measuring {
        let faer = Builds::of_crate(setup, "factorisations", FOR_THIS_CPU);
        ["lu", "cholesky", "qr"].iter().for_each(|kernel| faer.compare(setup, kernel, &[512]));
    }
}

pub fn small_operations(setup: &Setup) {
    print_header();
    let tuned = Builds::of_crate(setup, "numerics", FOR_THIS_CPU);
    for (kernel, sizes) in
        [("copy", LENGTHS), ("fill", LENGTHS), ("pcg", &[1000]), ("allocate", &[10_000])]
    {
        tuned.compare(setup, kernel, sizes);
    }
    let plain = Builds::of_crate(setup, "numerics", "");
    ["mul_add", "max", "min", "round"]
        .iter()
        .for_each(|kernel| plain.compare(setup, kernel, &[1000]));
}
