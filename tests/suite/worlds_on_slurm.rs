//! Worlds that come and go, in a job of real Slurm.
//!
//! Only the library can mix wide and narrow calls in one pool. So each test starts this program
//! again in a job on the testbed, where the same test is then the driver.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::Signal;
use wasmpi::{Executor, Module, TaskFuture};

use crate::support::command::Invocation;
use crate::support::testbed::Cluster;
use crate::support::*;

const IN_JOB: &str = "WASMPI_TEST_IN_JOB";
const RANKS_PER_NODE: u32 = 2;

/// A pool on three nodes, from inside its job.
struct Job {
    exe: Executor,
    module: Module,
    /// A folder that every node has.
    shared: PathBuf,
}

/// A row that runs until it is told to end.
struct LongRow {
    future: TaskFuture<()>,
    log: PathBuf,
}

impl LongRow {
    /// The ranks that have run it so far, in the order in which they wrote.
    fn writers(&self) -> Vec<u32> {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let mut ranks: Vec<_> = log.lines().map(|line| line.parse().unwrap()).collect();
        ranks.dedup();
        ranks
    }
}

impl Job {
    fn start() -> Self {
        let builder = Executor::builder().heartbeat_timeout(Duration::from_secs(4));
        let shared = PathBuf::from(std::env::var("SLURM_TESTBED_DIR").unwrap()).join("rows");
        fs::create_dir(&shared).unwrap();
        Self {
            exe: builder.start_timeout(Duration::from_secs(20)).start_blocking().unwrap(),
            module: Module::load("guest.wasm").unwrap(),
            shared,
        }
    }

    /// Starts so many long rows, and waits until each runs.
    fn start_rows(&self, phase: &str, count: u32) -> Vec<LongRow> {
        let task = self.exe.task(&self.module, "log_until").dir_writable(&self.shared, "/t");
        let start = |row| LongRow {
            future: task.submit((format!("/t/{phase}-{row}"), format!("/t/{phase}-go"))),
            log: self.shared.join(format!("{phase}-{row}")),
        };
        let rows: Vec<_> = (0..count).map(start).collect();
        wait_until("the rows run", || rows.iter().all(|row| !row.writers().is_empty()));
        rows
    }

    /// Lets the rows end, and checks that just those which began on one node were interrupted.
    fn finish_rows(&self, phase: &str, rows: &[LongRow], harmed_node: u32) {
        fs::write(self.shared.join(format!("{phase}-go")), "").unwrap();
        let mut interrupted = 0;
        for row in rows {
            row.future.wait().unwrap();
            let writers = row.writers();
            let was_there = writers[0] / RANKS_PER_NODE == harmed_node;
            assert_eq!(row.future.report().unwrap().attempts, 1 + u32::from(was_there));
            assert!(writers.len() <= 2, "two attempts ran at once: {writers:?}");
            interrupted += u32::from(was_there);
        }
        assert_eq!(interrupted, RANKS_PER_NODE);
    }

    fn ranks(&self) -> Vec<u32> {
        self.exe.info().ranks.iter().map(|rank| rank.rank).collect()
    }

    fn wait_for_new_process(&self, rank: usize, old: u32) {
        wait_until("the world is replaced", || self.exe.info().ranks[rank].pid != old);
    }

    fn set_link(&self, host: &str, state: &str) {
        let words = ["on", host, "ip", "link", "set", "eth0", state];
        Invocation::of("slurm-testbed", &words).run().ok();
    }

    fn submit_wide(&self) -> TaskFuture<Vec<[u32; 4]>> {
        self.exe.task(&self.module, "place").ranks(3 * RANKS_PER_NODE).submit_gather(())
    }

    fn run_narrow(&self) {
        let squares = self.exe.map::<u64>(&self.module, "slow_square", 0..50).wait();
        assert!(squares.eq((0..50).map(|i| Ok(i * i))));
    }
}

fn check_wide(wide: &TaskFuture<Vec<[u32; 4]>>) {
    let expected = (0..6).map(|rank| [rank, 6, rank % RANKS_PER_NODE, rank]);
    assert_eq!(wide.wait(), Ok(expected.collect()));
}

fn drive(has_worker: bool) {
    let job = Job::start();
    job.run_narrow();
    match has_worker {
        true => check_wide(&job.submit_wide()),
        false => assert_fails(job.submit_wide().wait(), "bad_input", &["install wasmpi-worker"]),
    }

    let rows = job.start_rows("kill", 6);
    let victim = job.exe.info().ranks[2].pid;
    signal(victim, Signal::KILL);
    job.wait_for_new_process(2, victim);
    job.finish_rows("kill", &rows, 1);

    let rows = job.start_rows("cut", 6);
    // The other nodes are then idle, so the retries would start at once.
    let (cut_off, others): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|row| row.writers()[0] >= 4);
    let (kept, cancelled) = others.split_at(2);
    cancelled.iter().for_each(|row| row.future.cancel());
    job.set_link("node03", "down");
    wait_until("its rows run elsewhere", || cut_off.iter().all(|row| row.writers().len() > 1));
    wait_until("the node is dropped", || job.ranks() == [0, 1, 2, 3]);
    job.finish_rows("cut", &cut_off, 2);
    for row in kept {
        assert_eq!((row.future.wait(), row.future.report().unwrap().attempts), (Ok(()), 1));
    }

    let wide = has_worker.then(|| job.submit_wide());
    job.run_narrow();
    job.set_link("node03", "up");
    wait_until("the node is back", || job.ranks() == [0, 1, 2, 3, 4, 5]);
    wide.iter().for_each(check_wide);
    job.run_narrow();
    job.exe.shutdown_blocking().unwrap();
}

/// Runs the test with this name in a job.
fn run_in_job(name: &str, has_worker: bool) {
    let cluster = Cluster::up();
    cluster.install(&std::env::current_exe().unwrap(), "suite");
    if !has_worker {
        cluster.uninstall("wasmpi-worker");
    }
    let flags = format!("-p all -N3 --ntasks-per-node={RANKS_PER_NODE} --no-kill");
    let job = cluster.submit(&flags, &format!("{IN_JOB}=1 suite --exact worlds_on_slurm::{name}"));
    // Longer than one wait may take.
    cluster.login(&format!("while squeue -h -j {job} | grep -q .; do sleep 0.2; done")).ok();
    let ran = cluster.outcome();
    assert!(
        ran.status == Some(0) && ran.stdout.contains("1 passed"),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
}

#[test]
fn a_lost_node_costs_only_its_own_rows() {
    match std::env::var_os(IN_JOB) {
        Some(_) => drive(true),
        None => within_deadline(|| run_in_job("a_lost_node_costs_only_its_own_rows", true)),
    }
}

#[test]
fn and_so_it_does_without_a_worker() {
    match std::env::var_os(IN_JOB) {
        Some(_) => drive(false),
        None => within_deadline(|| run_in_job("and_so_it_does_without_a_worker", false)),
    }
}
