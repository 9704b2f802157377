//! Real Slurm, on a cluster of three nodes in namespaces. It needs root.

use std::fs;
use std::path::Path;

use super::command::Invocation;
use super::*;

/// Each test has a cluster of its own.
pub struct Cluster {
    pub state: tempfile::TempDir,
    /// In /tmp, which node03 does not share.
    pub work: Folder,
}

impl Cluster {
    pub fn up() -> Self {
        Self::up_with(&[])
    }

    /// With some of the variables that the testbed's header lists.
    pub fn up_with(settings: &[(&str, &str)]) -> Self {
        let cluster =
            Self { state: tempfile::tempdir_in("/var/tmp").unwrap(), work: Folder::new() };
        let mut up = cluster.testbed(&["up"]);
        up.0.envs(settings.iter().copied());
        up.run().ok();
        for name in ["wasmpi", "wasmpi-worker"] {
            cluster.install(&program(name), name);
        }
        fs::copy(guest_path(), cluster.work.join("guest.wasm")).unwrap();
        cluster
    }

    /// Puts a program where every node finds it.
    pub fn install(&self, program: &Path, name: &str) {
        let installed = self.state.path().join("bin").join(name);
        fs::hard_link(program, &installed)
            .or_else(|_| fs::copy(program, &installed).map(drop))
            .unwrap();
    }

    pub fn uninstall(&self, name: &str) {
        fs::remove_file(self.state.path().join("bin").join(name)).unwrap();
    }

    pub fn testbed(&self, arguments: &[&str]) -> Invocation {
        let mut command = Invocation::of(root().join("tests/slurm-testbed"), arguments);
        command.0.current_dir(self.work.path());
        command.env("SLURM_TESTBED_DIR", self.state.path()).env("MARK", self.work.path())
    }

    pub fn login(&self, script: &str) -> Ran {
        self.testbed(&["run", "sh", "-c", script]).run()
    }

    /// The ids of the jobs that are queued, running or ending, in this state or in any.
    pub fn jobs(&self, state: &str) -> Vec<String> {
        let filter = if state.is_empty() { String::new() } else { format!("-t {state}") };
        self.login(&format!("squeue -h -o %i {filter}")).ok().lines().map(Into::into).collect()
    }

    /// How many jobs have ever been given nodes.
    pub fn jobs_started(&self) -> usize {
        self.login("squeue -h -t all -o %N").ok().split_whitespace().count()
    }

    #[track_caller]
    pub fn wait_for_empty_queue(&self) {
        wait_until("the queue is empty", || self.jobs("").is_empty());
    }

    /// The command on the login host.
    pub fn wasmpi(&self, arguments: &[&str]) -> Invocation {
        self.testbed(&["run", "wasmpi"]).args(arguments)
    }

    /// Gives the job's id.
    pub fn submit(&self, flags: &str, script: &str) -> String {
        let _ = fs::remove_file(self.work.join("status"));
        self.work.write(
            "job",
            format!("#!/bin/sh\n({script}) >out 2>err\necho $? >next; mv next status\n"),
        );
        self.login(&format!("sbatch --parsable {flags} job")).ok().to_owned()
    }

    pub fn outcome(&self) -> Ran {
        self.work.wait_for("status");
        let [status, stdout, stderr] =
            ["status", "out", "err"].map(|name| fs::read_to_string(self.work.join(name)).unwrap());
        Ran { status: status.trim().parse().ok(), stdout, stderr }
    }

    pub fn batch(&self, flags: &str, script: &str) -> Ran {
        self.submit(flags, script);
        self.outcome()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.testbed(&["down"]).run();
    }
}

/// A pool's ranks on each host, as `a:2 b:1`.
pub fn hosts(info: &serde_json::Value) -> String {
    let ranks = info["ranks"].as_array().unwrap();
    let nodes = ranks.chunk_by(|a, b| a["host"] == b["host"]);
    nodes
        .map(|ranks| format!("{}:{}", ranks[0]["host"].as_str().unwrap(), ranks.len()))
        .collect::<Vec<_>>()
        .join(" ")
}
