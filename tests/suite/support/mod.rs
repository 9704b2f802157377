//! What the tests share: built programs and guests, pools, and deadlines.

pub mod c;
pub mod command;
pub mod course;
pub mod flux;
pub mod hand_written;
pub mod libraries;
pub mod processes;
pub mod sshd;
pub mod testbed;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use wasmpi::{Builder, Executor, Launcher, Module};

pub use fastrand::Rng;

pub use command::{Ran, json_lines, map, wasmpi};
pub use course::Course;
pub use processes::{is_alive, signal};

const DEADLINE: Duration = Duration::from_secs(180);

/// Makes each of these functions a test that has a deadline. One that is left out is dead code,
/// which the linter refuses.
macro_rules! tests {
    ($($name:ident),+ $(,)?) => {
        mod tests {$(
            #[test]
            fn $name() {
                $crate::support::within_deadline(super::$name);
            }
        )+}
    };
}

/// Makes two such tests of each of these functions: under `embedded` and under real `mpiexec`.
macro_rules! on_each_launcher {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn embedded() {
                $crate::support::within_deadline(|| super::$name(::wasmpi::Launcher::Embedded));
            }

            #[test]
            fn mpiexec() {
                $crate::support::within_deadline(|| super::$name(::wasmpi::Launcher::Mpiexec));
            }
        }
    )+};
}

pub fn within_deadline(test: fn()) {
    // Building is not part of any test's time.
    guest_path();
    let (running, ended) = mpsc::channel::<()>();
    let thread = std::thread::spawn(move || {
        let _running = running;
        test();
    });
    assert_ne!(ended.recv_timeout(DEADLINE), Err(RecvTimeoutError::Timeout), "the test hung");
    if let Err(panic) = thread.join() {
        std::panic::resume_unwind(panic);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + DEADLINE / 3;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A program of the workspace, built from the present source.
pub fn program(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        // Those for another processor, which scripts/test-arm has built.
        if let Some(folder) = std::env::var_os("WASMPI_TEST_PROGRAMS") {
            return link_beside_this_program(folder.into());
        }
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["build", "--quiet", "--workspace", "--exclude=wasmpi-python"])
            .args((!cfg!(debug_assertions)).then_some("--release"));
        // Some build scripts run again if they see the variables that cargo gives to a test.
        let is_per_crate = |name: &str| {
            ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|start| name.starts_with(start))
        };
        for (name, _) in std::env::vars().filter(|(name, _)| is_per_crate(name)) {
            cargo.env_remove(name);
        }
        assert!(cargo.current_dir(root()).status().unwrap().success());
        link_beside_this_program(
            std::env::current_exe().unwrap().ancestors().nth(2).unwrap().into(),
        )
    });
    FOLDER.join(name)
}

/// Links a folder's programs where the library looks for them, and gives the folder.
fn link_beside_this_program(folder: PathBuf) -> PathBuf {
    let own = std::env::current_exe().unwrap();
    for name in ["wasmpi", "wasmpi-worker"] {
        let _ = std::os::unix::fs::symlink(folder.join(name), own.with_file_name(name));
    }
    folder
}

/// The worker under test, which may be one for another MPI.
pub fn worker() -> PathBuf {
    std::env::var_os("WASMPI_WORKER").map_or_else(|| program("wasmpi-worker"), PathBuf::from)
}

/// Builds a crate of this repository and gives its module's path.
pub fn build(folder: &str) -> String {
    let built = Command::new(program("wasmpi"))
        .args(["build", folder])
        .current_dir(root())
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    String::from_utf8(built.stdout).unwrap().trim().to_owned()
}

pub fn guest_path() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| build("tests/guest"));
    &PATH
}

pub fn guest() -> &'static Module {
    static MODULE: OnceLock<Module> = OnceLock::new();
    MODULE.get_or_init(|| Module::load(guest_path()).unwrap())
}

pub fn builder(launcher: Launcher, workers: u32) -> Builder {
    Executor::builder().launcher(launcher).max_workers(workers).oversubscribe(true)
}

pub fn pool(launcher: Launcher, workers: u32) -> Executor {
    builder(launcher, workers).start_blocking().unwrap()
}

#[track_caller]
pub fn assert_works(exe: &Executor) {
    assert_eq!(exe.submit::<u64>(guest(), "echo_u64", (7,)).wait(), Ok(7));
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: wasmpi::Result<T>, kind: &str, parts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_has(&error.to_string(), parts);
}

/// A temporary folder.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn join(&self, name: &str) -> String {
        format!("{}/{name}", self.path())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.join(name), contents).unwrap();
        self.join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.join(name)).unwrap()
    }

    /// As `--dir` takes it, for a guest to have as `/t`.
    pub fn grant(&self) -> String {
        format!("{}::/t:rw", self.path())
    }

    /// Bundles a module with these files as its data, and gives the bundle's path.
    #[track_caller]
    pub fn bundle(&self, module: &str, files: &[(&str, &str)], flags: &[&str]) -> String {
        let data = Self::new();
        let output = self.join(&format!("{}.bundle", self.entries().len()));
        for (name, contents) in files {
            std::fs::create_dir_all(Path::new(&data.join(name)).parent().unwrap()).unwrap();
            data.write(name, contents);
        }
        let with_data = if files.is_empty() { &[][..] } else { &["--data", data.path()] };
        wasmpi(&["bundle", module, "-o", &output]).args(with_data).args(flags).run().ok().into()
    }

    pub fn script(&self, name: &str, body: &str) -> String {
        // Written by another process: a descriptor of ours could leak into a concurrent fork,
        // which would make the script busy when it is run.
        let source = self.write("script.txt", format!("#!/bin/sh\n{body}\n"));
        assert!(
            Command::new("install").args([&source, &self.join(name)]).status().unwrap().success()
        );
        self.join(name)
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str) {
        wait_until(&format!("{name} exists"), || self.0.path().join(name).exists());
    }

    pub fn entries(&self) -> Vec<PathBuf> {
        std::fs::read_dir(self.path()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// A task of the test guest that has this folder as `/t`.
    pub fn task<'a>(&self, exe: &'a Executor, name: &str) -> wasmpi::Task<'a> {
        exe.task(guest(), name).dir_writable(self.path(), "/t")
    }
}
