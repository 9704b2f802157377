//! What the sections share: the built programs, pools, and child processes.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use wasmpi::{Executor, Launcher, Module};

use crate::{pool, scale, sharing};

const CHILD: &str = "WASMPI_BENCH_CHILD";
pub const NO_SCAN: (&str, &str) = ("WASMPI_PAGEMAP_SCAN", "off");

/// What wasmpi itself tells Open MPI on one node. Whatever it is compared with gets the same.
pub const MPI_SETTINGS: [(&str, &str); 7] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
];

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Setup {
    pub command: PathBuf,
    pub launcher: Launcher,
    pub module_path: String,
    /// True under `cargo bench`, and false under `cargo test`.
    pub measuring: bool,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn stdout(command: &mut Command) -> String {
    let output = command.current_dir(root()).stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // Some build scripts run again if they see the variables that cargo gives to a benchmark.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

pub fn resident_bytes(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS")).unwrap();
    1024.0 * line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap()
}

/// A measurement that needs an environment or a heap of its own.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum Child {
    Noops,
    Queue { tasks: u64 },
    Simulated { ranks: u32, tasks: u64, is_encrypted: bool },
    Snapshot { mebibytes: u32 },
}

pub fn be_child_if_asked() -> bool {
    let Ok(order) = std::env::var(CHILD) else { return false };
    let (setup, child): (Setup, Child) = serde_json::from_str(&order).unwrap();
    let figures = match child {
        Child::Noops => pool::start_and_rate(&setup),
        Child::Queue { tasks } => scale::queue(&setup, tasks),
        Child::Simulated { ranks, tasks, is_encrypted } => {
            scale::simulated(ranks, tasks, is_encrypted)
        }
        Child::Snapshot { mebibytes } => sharing::memory_with_snapshot(&setup, mebibytes),
    };
    println!("{figures:?}");
    true
}

impl Setup {
    pub fn build() -> Self {
        let has_mpi = Command::new("mpicc").arg("-show").output().is_ok();
        if !has_mpi {
            println!("MPI is not installed, so these figures are for the embedded launcher");
        }
        let mut cargo = cargo();
        cargo
            .args(["build", "--package=wasmpi"])
            .args(has_mpi.then_some("--package=wasmpi-worker"));
        stdout(cargo.args((!cfg!(debug_assertions)).then_some("--release")));
        // The library looks for the worker beside the running program.
        let own = std::env::current_exe().unwrap();
        let _ = std::os::unix::fs::symlink("../wasmpi-worker", own.with_file_name("wasmpi-worker"));
        let command = own.ancestors().nth(2).unwrap().join("wasmpi");
        Self {
            module_path: stdout(Command::new(&command).args(["build", "benches/kernels"])),
            command,
            launcher: if has_mpi { Launcher::Mpiexec } else { Launcher::Embedded },
            measuring: std::env::args().any(|argument| argument == "--bench"),
        }
    }

    /// Picks `full` when measuring, and `token` under `cargo test`.
    pub fn size<T>(&self, full: T, token: T) -> T {
        if self.measuring { full } else { token }
    }

    /// Starts a pool in which every rank has compiled the module.
    pub fn pool(&self, workers: u32) -> (Executor, Module) {
        let exe =
            Executor::builder().launcher(self.launcher).max_workers(workers).oversubscribe(true);
        let exe = exe.start_blocking().unwrap();
        let module = Module::load(&self.module_path).unwrap();
        exe.task(&module, "noop").ranks(workers).submit::<()>((0,)).wait().unwrap();
        (exe, module)
    }

    pub fn child(&self, child: &Child, env: &[(&str, impl AsRef<OsStr>)]) -> [f64; 2] {
        let mut own = Command::new(std::env::current_exe().unwrap());
        own.env(CHILD, serde_json::to_string(&(self, child)).unwrap());
        serde_json::from_str(&stdout(own.envs(env.iter().map(|(name, value)| (name, value)))))
            .unwrap()
    }

    /// `wasmpi VERB` for the task `noop`, on 2 workers.
    pub fn noop_command(&self, verb: &str, launcher: Launcher) -> Command {
        let mut command = Command::new(&self.command);
        command.args([
            verb,
            &self.module_path,
            "noop",
            "--workers=2",
            "--oversubscribe",
            &format!("--launcher={launcher}"),
        ]);
        command
    }

    /// No-ops a second through `wasmpi map`, from the command's start to its exit.
    pub fn map_rate(&self, env: &[(&str, &str)]) -> f64 {
        let rows = self.size(500_000, 100);
        let mut lines = String::new();
        let mut map = self.noop_command("map", self.launcher);
        let time = seconds(|| {
            lines = stdout(map.arg(format!("--range=0..{rows}")).envs(env.iter().copied()))
        });
        assert_eq!(lines.lines().count(), rows);
        rows as f64 / time
    }

    /// `mpiexec` for a native build of a C source on 2 ranks, unless there is no MPI.
    pub fn native_mpi(&self, source: &str) -> Option<impl Fn() -> Command + use<>> {
        if self.launcher != Launcher::Mpiexec {
            println!("skipped: it needs MPI");
            return None;
        }
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(Path::new(source).file_stem()?);
        stdout(Command::new("mpicc").args(["-O3", "-Wall", "-Werror", source, "-o"]).arg(&program));
        Some(move || {
            let mut mpiexec = Command::new("mpiexec");
            mpiexec.args(["-n", "2"]).arg(&program).envs(MPI_SETTINGS);
            mpiexec
        })
    }
}
