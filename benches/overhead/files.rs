//! What `.npy` and Parquet files cost, and what a profile does.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::setup::{Setup, median, seconds, stdout};

/// `wasmpi VERB` for one of the kernels, on 2 workers.
fn command(setup: &Setup, verb: &str, task: &str) -> Command {
    let mut command = Command::new(&setup.command);
    command.args([verb, &setup.module_path, task, "--workers=2", "--oversubscribe"]);
    command.arg(format!("--launcher={}", setup.launcher));
    command
}

/// The median seconds of each command, and its median ratio to the first, when they take turns.
fn in_turns<const N: usize>(turns: usize, mut commands: [(&str, Command); N]) {
    let turn = |_| commands.each_mut().map(|(_, command)| seconds(|| _ = stdout(command)));
    let turns: Vec<_> = (0..turns).map(turn).collect();
    for (position, (title, _)) in commands.iter().enumerate() {
        let time = median(turns.iter().map(|turn| turn[position]));
        let ratio = median(turns.iter().map(|turn| turn[position] / turn[0]));
        println!("{title:<40}{time:>8.3} s{ratio:>8.3}");
    }
}

pub fn npy(setup: &Setup) {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["in.npy", "out.npy"].map(|name| folder.path().join(name));
    let len = setup.size(8_000_000, 100);
    let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': ({len},), }}");
    let mut file = [b"\x93NUMPY\x01\0\x76\0", format!("{header:117}\n").as_bytes()].concat();
    file.extend((0..len).flat_map(|x| f64::from(x).sqrt().to_le_bytes()));
    std::fs::write(&input, file).unwrap();
    let through = |task| {
        let mut run = command(setup, "run", task);
        run.arg(format!("@{}", input.display())).arg("-o").arg(&output);
        run
    };
    let types = [("Bytes", "echo"), ("NdArray<f64>", "echo_array"), ("Vec<f64>", "echo_floats")];
    in_turns(setup.size(11, 1), types.map(|(title, task)| (title, through(task))));
}

/// The most MiB that a command has held, and the same for the decoder that is its child.
fn peak_memory(command: &mut Command) -> [f64; 2] {
    let read = |pid: &str, name: &str| {
        std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default()
    };
    let peak = |pid: &str| {
        let status = read(pid, "status");
        let line = status.lines().find(|line| line.starts_with("VmHWM"));
        line.map_or(0.0, |line| {
            line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
        })
    };
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let pid = child.id().to_string();
    let mut peaks = [0f64; 2];
    while child.try_wait().unwrap().is_none() {
        let children = read(&pid, &format!("task/{pid}/children"));
        let decoder = children
            .split_whitespace()
            .find(|child| read(child, "cmdline").contains("--read-parquet"));
        peaks = [peaks[0].max(peak(&pid)), peaks[1].max(decoder.map_or(0.0, peak))];
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(child.wait().unwrap().success());
    peaks
}

pub fn parquet(setup: &Setup) {
    let folder = tempfile::tempdir().unwrap();
    let [csv, first, second] =
        ["a.csv", "a.parquet", "b.parquet"].map(|name| folder.path().join(name));
    let sweep = |input: &str, output: &Path| {
        let mut map = command(setup, "map", "root");
        map.args([input, "-o"]).arg(output);
        map
    };
    let rows = format!("--range=0..{}", setup.size(1_000_000, 10));
    in_turns(
        setup.size(5, 1),
        [("rows to CSV", sweep(&rows, &csv)), ("rows to Parquet", sweep(&rows, &first))],
    );
    println!("{:<12}{:>16}{:>16}{:>16}", "MiB for", "writing", "reading too", "its decoder");
    for rows in setup.size(&[100_000, 1_000_000, 10_000_000][..], &[10]) {
        let [writing, _] = peak_memory(&mut sweep(&format!("--range=0..{rows}"), &first));
        let [both, decoder] = peak_memory(&mut sweep(first.to_str().unwrap(), &second));
        println!("{rows:<12}{writing:>16.0}{both:>16.0}{decoder:>16.0}");
    }
}

pub fn profile(setup: &Setup) {
    let folder = tempfile::tempdir().unwrap();
    for (task, size) in [("busy", setup.size(500_000_000, 10)), ("recursion", setup.size(41, 5))] {
        let [mut plain, mut profiled] = [(); 2].map(|()| command(setup, "run", task));
        plain.arg(size.to_string());
        profiled.args([&size.to_string(), "--profile"]).arg(folder.path().join("profile.txt"));
        in_turns(setup.size(11, 1), [(task, plain), ("the same with --profile", profiled)]);
    }
}
