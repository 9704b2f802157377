//! An instance of the stand-in for Flux.

use serde_json::{Value, json};

use super::command::Invocation;
use super::*;

pub struct Instance(pub Folder);

impl Instance {
    /// From each node's sets of cores and GPUs.
    pub fn new(nodes: &[(&str, &str)]) -> Self {
        let entries = nodes.iter().enumerate().map(|(rank, (core, gpu))| {
            json!({"rank": rank.to_string(), "children": {"core": core, "gpu": gpu}})
        });
        let hosts: Vec<_> = (0..nodes.len()).map(|node| format!("n{node}")).collect();
        let execution = json!({"R_lite": entries.collect::<Value>(), "nodelist": hosts});
        let folder = Folder::new();
        folder.write("R.json", json!({"version": 1, "execution": execution}).to_string());
        Self(folder)
    }

    /// An instance with a free core, whose queue is held up by a job for a node that is down.
    pub fn blocked() -> Self {
        let flux = Self::new(&[("0", ""), ("0", "")]);
        flux.call(&["stand-in", "kill-broker", "1"]);
        flux.occupy(&["--requires=rank:1"]);
        flux
    }

    pub fn enter(&self, command: Invocation) -> Invocation {
        let path =
            format!("{}/tests/stand-ins:{}", root().display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("FLUX_URI", format!("local://{}", self.0.path()))
    }

    pub fn call(&self, arguments: &[&str]) -> String {
        self.enter(Invocation::of(root().join("tests/stand-ins/flux"), arguments)).run().ok().into()
    }

    /// Submits a job that lasts as long as the instance.
    pub fn occupy(&self, request: &[&str]) {
        self.call(&[&["submit"], request, &["sleep", "600"]].concat());
    }

    pub fn wasmpi(&self, arguments: &[&str]) -> Invocation {
        self.enter(wasmpi(arguments)).env("MARK", self.0.path())
    }

    pub fn runs_a_task_as_wide_as(&self, ranks: usize, flags: &[&str]) {
        let run = ["run", guest_path(), "place", "--gather", "--ranks", &ranks.to_string()];
        let places = self.pool(&run).args(flags).run().json();
        let pool_ranks = places.as_array().unwrap().iter().map(|place| place[3].clone());
        assert_eq!(pool_ranks.collect::<Value>(), (0..ranks).collect::<Value>());
    }

    pub fn pool(&self, arguments: &[&str]) -> Invocation {
        self.wasmpi(arguments).args(&["--listen", "127.0.0.1"])
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.0.join("log")).unwrap_or_default()
    }
}
