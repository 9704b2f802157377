//! What the driver pays for each task, as tasks and ranks grow in number.

use std::time::Duration;

use wasmpi::{Executor, Launcher, Module};

use crate::pool::submit_all;
use crate::setup::{Child, Setup, median, resident_bytes, seconds};
use crate::simulated_ranks::RUN_TIME;

/// The CPU time so far of the thread that owns this process's one pool.
fn driver_seconds() -> f64 {
    let mut threads =
        std::fs::read_dir("/proc/self/task").unwrap().map(|thread| thread.unwrap().path());
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let driver = threads.find(|thread| read(thread.join("comm")) == "wasmpi-driver\n").unwrap();
    read(driver.join("schedstat")).split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
}

/// Measures the bytes that a queued task takes, its future included, and the driver's seconds for
/// each.
pub fn queue(setup: &Setup, tasks: u64) -> [f64; 2] {
    let (exe, module) = setup.pool(2);
    let blocker = exe.task(&module, "endless").ranks(2).submit::<()>(("sleep",));
    let memory = resident_bytes(std::process::id());
    let cpu = driver_seconds();
    let futures: Vec<_> =
        (0..tasks).map(|index| exe.submit::<()>(&module, "noop", (index,))).collect();
    // Once this has been cancelled, the driver has taken in all that came before it.
    let last = exe.submit::<()>(&module, "noop", (0,));
    last.cancel();
    last.wait().unwrap_err();
    let memory = resident_bytes(std::process::id()) - memory;
    blocker.cancel();
    futures.iter().for_each(|future| future.wait().unwrap());
    [memory, driver_seconds() - cpu].map(|total| total / tasks as f64)
}

/// Measures the driver's seconds for each task, and tasks a second, on simulated ranks.
pub fn simulated(ranks: u32, tasks: u64, is_encrypted: bool) -> [f64; 2] {
    let exe = Executor::builder().launcher(Launcher::Mpiexec).max_workers(ranks);
    let exe = if is_encrypted { exe.listen("127.0.0.1") } else { exe };
    // One thread shakes hands for all of them.
    let hour = Duration::from_secs(3600);
    let exe = exe.start_timeout(hour).heartbeat_timeout(hour).start_blocking().unwrap();
    let noop = exe.task(Module::from_bytes(crate::soak::tiny_module(0)).unwrap(), "t");
    let run = |tasks| {
        let futures: Vec<_> = (0..tasks).map(|_| noop.submit::<()>(())).collect();
        futures.iter().for_each(|future| future.wait().unwrap());
    };
    // Once unmeasured, so that each rank is known to have short tasks, if it has.
    run(tasks);
    let cpu = driver_seconds();
    let time = seconds(|| run(tasks));
    [(driver_seconds() - cpu) / tasks as f64, tasks as f64 / time]
}

pub fn driver(setup: &Setup) {
    println!("{:<14}{:>14}{:>20}", "queued tasks", "bytes each", "driver µs a task");
    for tasks in setup.size([100_000, 1_000_000], [100, 1000]) {
        let [bytes, cpu] = setup.child(&Child::Queue { tasks }, &[("", ""); 0]);
        println!("{tasks:<14}{bytes:>14.0}{:>20.2}", cpu * 1e6);
    }
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(std::env::current_exe().unwrap(), folder.path().join("mpiexec"))
        .unwrap();
    let cost = |ranks, micros, is_encrypted| {
        // A job of one large node, which the pool is then allowed to fill.
        let env = [
            ("SLURM_JOB_ID", "1"),
            ("SLURM_JOB_NODELIST", "here"),
            ("SLURMD_NODENAME", "here"),
            ("SLURM_JOB_CPUS_PER_NODE", "10000"),
            ("PATH", folder.path().to_str().unwrap()),
            ("WASMPI_WORKER", "/bin/true"),
            (RUN_TIME, micros),
        ];
        let tasks = setup.size(300_000, 100);
        setup.child(&Child::Simulated { ranks, tasks, is_encrypted }, &env)[0] * 1e6
    };
    let sizes = setup.size([10, 100, 1000, 10_000], [1, 2, 3, 10]);
    let columns = |cells: [String; 4]| cells.map(|cell| format!("{cell:>8}")).concat();
    let heading = columns(sizes.map(|ranks| ranks.to_string()));
    println!("{:<36}{heading}   ratio", "driver µs a task, on simulated ranks");
    for (title, micros, is_encrypted) in [
        ("10 µs tasks", "10", false),
        ("1 s tasks", "1000000", false),
        ("10 µs tasks over TLS", "10", true),
        ("1 s tasks over TLS", "1000000", true),
    ] {
        let turn = |_| sizes.map(|ranks| cost(ranks, micros, is_encrypted));
        let turns: Vec<_> = (0..setup.size(3, 1)).map(turn).collect();
        let costs = [0, 1, 2, 3].map(|size| median(turns.iter().map(|turn| turn[size])));
        let cells = columns(costs.map(|cost| format!("{cost:.2}")));
        println!("{title:<36}{cells}{:>8.2}", costs[3] / costs[0]);
    }
}

pub fn real_ranks(setup: &Setup) {
    let ranks = setup.size(64, 3);
    let tasks = setup.size(300_000, 100);
    let mut pool = None;
    let start = seconds(|| pool = Some(setup.pool(ranks)));
    let (exe, module) = pool.unwrap();
    let cpu = driver_seconds();
    let mut futures = Vec::new();
    let time = seconds(|| futures = submit_all(&exe.task(&module, "noop"), tasks));
    let cpu = (driver_seconds() - cpu) / tasks as f64;
    let used: std::collections::HashSet<_> =
        futures.iter().map(|future| future.report().unwrap().ranks[0]).collect();
    let reduce =
        exe.task(&module, "all_reduce").ranks(ranks).submit::<f64>((1, 10)).wait().unwrap();
    println!(
        "{ranks} ranks start in {start:.1} s. {} of them run {:.0} no-ops a second, at {:.2} µs of the driver's each. An all-reduce on all takes {:.1} ms",
        used.len(),
        tasks as f64 / time,
        cpu * 1e6,
        reduce * 1e3,
    );
}
