//! The same Rust source as a task and as native code.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use kernels::KERNELS;

use crate::pool::run_time;
use crate::setup::{Setup, cargo, median, stdout};

/// A release build of the kernels, which stays running so that its heap is warm.
struct Native(Child);

impl Native {
    fn start(name: &str, flags: &str) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let mut build = cargo();
        build
            .args(["build", "--release", "--package=kernels", "--bin=native", "--target-dir"])
            .arg(&folder);
        stdout(build.env("RUSTFLAGS", flags).env_remove("CARGO_ENCODED_RUSTFLAGS"));
        Self(
            Command::new(folder.join("release/native"))
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    fn seconds(&mut self, kernel: &str) -> f64 {
        let mut line = String::new();
        writeln!(self.0.stdin.as_mut().unwrap(), "{kernel}").unwrap();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.trim().parse().unwrap()
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// Times each kernel as a task and as two native builds. The three take turns, so that a change in
/// the machine's speed cancels out of each ratio.
pub fn against_native(setup: &Setup) {
    let mut plain = Native::start("plain", "");
    // Building it twice would show nothing more under `cargo test`.
    let mut tuned = if setup.measuring {
        Native::start("tuned", "-Ctarget-cpu=native")
    } else {
        Native::start("plain", "")
    };
    let (exe, module) = setup.pool(2);
    println!("{:<16}{:>10}{:>12}{:>22}", "kernel", "wasm ms", "× default", "× target-cpu=native");
    let ratios = KERNELS.map(|kernel| {
        let expected = (kernel.native)(kernel.size);
        let rounds: Vec<_> = (0..setup.size(21, 1))
            .map(|_| {
                let plain = plain.seconds(kernel.name);
                let task = exe.submit::<f64>(&module, kernel.name, (kernel.size,));
                assert!(
                    (task.wait().unwrap() / expected - 1.0).abs() < 1e-9,
                    "{} differs",
                    kernel.name
                );
                let wasm = run_time(&task).as_secs_f64();
                [wasm * 1e3, wasm / plain, wasm / tuned.seconds(kernel.name)]
            })
            .collect();
        let [wasm, plain, tuned] =
            [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])));
        println!("{:<16}{wasm:>10.1}{plain:>12.2}{tuned:>22.2}", kernel.name);
        [plain, tuned]
    });
    let [plain, tuned] = [0, 1].map(|column| {
        ratios.iter().map(|ratio| ratio[column]).product::<f64>().powf(1.0 / ratios.len() as f64)
    });
    println!("{:<26}{plain:>12.2}{tuned:>22.2}", "geometric mean");
}
