//! What the sandbox and the pool cost. `docs/performance.md` explains each figure.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use kernels::KERNELS;
use wasmpi::{Bytes, Executor, Launcher, Module, TaskFuture};

struct Setup {
    command: PathBuf,
    launcher: Launcher,
    module: String,
    /// False under `cargo test`, which runs everything once.
    measuring: bool,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn stdout(command: &mut Command) -> String {
    let output = command.current_dir(root()).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

impl Setup {
    fn build() -> Self {
        let has_mpi = Command::new("mpicc").arg("-show").output().is_ok();
        if !has_mpi {
            println!("MPI is not installed, so these figures are for the embedded launcher");
        }
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["build", "--package=wasmpi"])
            .args(has_mpi.then_some("--package=wasmpi-worker"));
        // Some build scripts run again if they see the variables that cargo gives to a benchmark.
        for (name, _) in std::env::vars() {
            if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
                cargo.env_remove(name);
            }
        }
        stdout(cargo.args((!cfg!(debug_assertions)).then_some("--release")));
        // The library looks for the worker beside the running program.
        let own = std::env::current_exe().unwrap();
        let _ = std::os::unix::fs::symlink("../wasmpi-worker", own.with_file_name("wasmpi-worker"));
        let command = own.ancestors().nth(2).unwrap().join("wasmpi");
        Self {
            module: stdout(Command::new(&command).args(["build", "benches/kernels"])),
            command,
            launcher: if has_mpi { Launcher::Mpiexec } else { Launcher::Embedded },
            measuring: std::env::args().any(|argument| argument == "--bench"),
        }
    }
}

/// As the worker measured it: the whole life of the instance, without the journey to it.
fn run_time<T: serde::de::DeserializeOwned>(future: &TaskFuture<T>) -> Duration {
    future.wait().unwrap();
    future.report().unwrap().run_time
}

fn pool(criterion: &mut Criterion, exe: &Executor, module: &Module) {
    const BATCH: u64 = 20_000;
    let noop = |index: u64| exe.submit::<()>(module, "noop", (index,));
    criterion.bench_function("sandbox start", |bencher| {
        bencher.iter_custom(|calls| {
            (0..calls).map(noop).collect::<Vec<_>>().iter().map(run_time).sum()
        });
    });
    criterion.bench_function("round trip", |bencher| bencher.iter(|| noop(0).wait().unwrap()));

    let mut group = criterion.benchmark_group("throughput");
    group.sample_size(10).throughput(Throughput::Elements(BATCH));
    group.bench_function("submit", |bencher| {
        bencher.iter(|| {
            (0..BATCH).map(noop).collect::<Vec<_>>().iter().for_each(|task| task.wait().unwrap())
        });
    });
    group.bench_function("map", |bencher| {
        bencher.iter(|| exe.map::<()>(module, "noop", 0..BATCH).wait().for_each(Result::unwrap));
    });
    let pair = exe.task(module, "noop").ranks(2);
    group.bench_function("2 ranks", |bencher| {
        bencher.iter(|| pair.map::<()>(0..BATCH).wait().for_each(Result::unwrap));
    });
    let bytes = Bytes(vec![1; 64 << 20]);
    group.throughput(Throughput::Bytes(bytes.len() as u64)).bench_function(
        "64 MiB there and back",
        |bencher| {
            bencher.iter(|| exe.submit::<Bytes>(module, "echo", (&bytes,)).wait().unwrap());
        },
    );
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// From `cancel()` until the rank has said that it is free.
fn cancellation(setup: &Setup, exe: &Executor, module: &Module) {
    println!("\n{:<16}{:>10}{:>10}", "cancel in", "median ms", "worst ms");
    for (how, ranks) in [("loop", 1), ("fill", 1), ("sleep", 1), ("barrier", 2)] {
        let once = |_| {
            let task = exe.task(module, "endless").ranks(ranks).submit::<()>((how,));
            std::thread::sleep(Duration::from_millis(50));
            let started = Instant::now();
            task.cancel();
            assert_eq!(task.wait(), Err(wasmpi::Error::Cancelled));
            started.elapsed().as_secs_f64() * 1e3
        };
        let times: Vec<f64> = (0..if setup.measuring { 21 } else { 1 }).map(once).collect();
        let worst = times.iter().copied().fold(0.0, f64::max);
        println!("{how:<16}{:>10.2}{worst:>10.2}", median(times));
    }
}

/// The two take turns, so that a change in the machine's speed cancels out of each ratio.
fn against_native(setup: &Setup, exe: &Executor, module: &Module) {
    println!("\n{:<16}{:>10}{:>10}{:>8}", "kernel", "native ms", "wasm ms", "ratio");
    let ratios = KERNELS.map(|kernel| {
        let pair = |_| {
            let started = Instant::now();
            let expected = (kernel.native)(black_box(kernel.size));
            let native = started.elapsed();
            let task = exe.submit::<f64>(module, kernel.name, (kernel.size,));
            assert!(
                (task.wait().unwrap() / expected - 1.0).abs() < 1e-9,
                "{} differs",
                kernel.name
            );
            (native.as_secs_f64() * 1e3, run_time(&task).as_secs_f64() * 1e3)
        };
        let (native, wasm): (Vec<f64>, Vec<f64>) =
            (0..if setup.measuring { 21 } else { 1 }).map(pair).unzip();
        let ratio = median(wasm.iter().zip(&native).map(|(wasm, native)| wasm / native).collect());
        println!("{:<16}{:>10.1}{:>10.1}{ratio:>8.2}", kernel.name, median(native), median(wasm));
        ratio
    });
    println!(
        "{:<36}{:>8.2}",
        "geometric mean",
        ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64)
    );
}

/// The command is timed from its start to its exit, and Python only once its pool is warm.
fn against_python(setup: &Setup) {
    let (rows, python_rows, rounds) =
        if setup.measuring { (500_000, "20000", 3) } else { (100, "100", 1) };
    let pair = |_| {
        let mut map = Command::new(&setup.command);
        map.args([
            "map",
            &setup.module,
            "noop",
            "--range",
            &format!("0..{rows}"),
            "--workers=2",
            "--oversubscribe",
        ]);
        let started = Instant::now();
        let results = stdout(map.arg(format!("--launcher={}", setup.launcher)));
        let ours = rows as f64 / started.elapsed().as_secs_f64();
        assert_eq!(results.lines().count(), rows);
        let theirs = stdout(Command::new("python3").args(["benches/process_pool.py", python_rows]));
        (ours, theirs.parse::<f64>().unwrap())
    };
    let (ours, theirs) = (0..rounds).map(pair).unzip();
    let (ours, theirs) = (median(ours), median(theirs));
    println!(
        "\nno-op tasks a second: wasmpi map {ours:.0}, ProcessPoolExecutor {theirs:.0}, ratio {:.1}",
        ours / theirs
    );
}

fn main() {
    let setup = Setup::build();
    let module = Module::load(&setup.module).unwrap();
    let exe = Executor::builder().launcher(setup.launcher).max_workers(2).oversubscribe(true);
    let exe = exe.start_blocking().unwrap();
    let criterion = Criterion::default().warm_up_time(Duration::from_secs(1));
    pool(
        &mut criterion.measurement_time(Duration::from_secs(4)).configure_from_args(),
        &exe,
        &module,
    );
    cancellation(&setup, &exe, &module);
    against_native(&setup, &exe, &module);
    drop(exe);
    against_python(&setup);
}
