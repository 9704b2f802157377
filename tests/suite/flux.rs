//! The Flux launcher, against a stand-in for the `flux` command that starts real MPI ranks.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::command::Invocation;
use crate::support::*;

struct Instance(Folder);

impl Instance {
    /// From each node's sets of cores and GPUs.
    fn new(nodes: &[(&str, &str)]) -> Self {
        let entries = nodes.iter().enumerate().map(|(rank, (core, gpu))| {
            json!({"rank": rank.to_string(), "children": {"core": core, "gpu": gpu}})
        });
        let hosts: Vec<_> = (0..nodes.len()).map(|node| format!("n{node}")).collect();
        let execution = json!({"R_lite": entries.collect::<Value>(), "nodelist": hosts});
        let folder = Folder::new();
        folder.write("R.json", json!({"version": 1, "execution": execution}).to_string());
        Self(folder)
    }

    fn wasmpi(&self, arguments: &[&str]) -> Invocation {
        let path =
            format!("{}/tests/stand-ins:{}", root().display(), std::env::var("PATH").unwrap());
        wasmpi(arguments)
            .env("PATH", path)
            .env("FLUX_URI", format!("local://{}", self.0.path()))
            .env("MARK", self.0.path())
    }

    fn pool(&self, arguments: &[&str]) -> Invocation {
        self.wasmpi(arguments).args(&["--listen", "127.0.0.1"])
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.0.join("log")).unwrap_or_default()
    }
}

fn the_pool_fills_what_is_free() {
    for (nodes, ranks, request) in [
        (
            &[("0-1", "2-3"), ("0-1", "0-1")][..],
            "4",
            "--nodes=2 --tasks-per-node=2 --cores=4 --gpus-per-node=2 ",
        ),
        (&[("0-1", ""), ("5", "")], "3", "--ntasks=3 --cores-per-task=1 "),
        (
            &[("0-1", "0"), ("5", "")],
            "3",
            "--nodes=2 --ntasks=3 --exclusive --taskmap=manual:0-1;2 ",
        ),
    ] {
        let flux = Instance::new(nodes);
        let info = flux.pool(&["info", "--json"]).env("SLURM_JOB_ID", "1").run().json();
        assert_eq!(
            (&info["launcher"], info["workers"].to_string()),
            (&json!("flux"), ranks.into())
        );
        assert_has(&flux.log(), &["-o exit-on-error", request]);
        flux.pool(&["run", guest_path(), "collectives", "1000", "--ranks", ranks]).run().ok();
    }
    let allocation =
        Instance::new(&[("0-3", "1,3")]).wasmpi(&["allocation", "--json"]).run().json();
    assert_eq!(
        allocation,
        json!({"scheduler": "flux", "nodes": [{"host": "n0", "cpus": 4, "tasks": 4, "gpu_ids": ["1", "3"]}]})
    );
}

fn a_job_is_cancelled_however_the_driver_ends() {
    for how in [Signal::TERM, Signal::KILL] {
        let flux = Instance::new(&[("0", "")]);
        flux.0.write("pending", "");
        let mut driver = flux.pool(&["info"]).spawn();
        wait_until("the job is followed", || flux.log().contains("job attach"));
        signal(driver.id(), how);
        driver.wait().unwrap();
        wait_until("nothing is left", || processes::marked(flux.0.path()).is_empty());
        assert_has(&flux.log(), &["cancel ƒXYeCm5"]);
    }
}

fn a_driver_under_flux_run_cannot_take_the_whole_machine() {
    let flux = Instance::new(&[("0", "")]);
    let in_job = |size, level| {
        flux.pool(&["info"])
            .env("FLUX_JOB_ID", "f1")
            .env("FLUX_JOB_SIZE", size)
            .env("STAND_IN_LEVEL", level)
            .run()
    };
    in_job("4", "1").fails(2, &["4 copies of this driver", "flux run -n1"]);
    in_job("1", "0").fails(2, &["outermost", "flux batch"]);
    in_job("1", "1").ok();
}

fn trouble_with_flux_is_explained() {
    Instance::new(&[]).pool(&["info"]).run().fails(3, &["nothing free"]);
    Instance::new(&[("0-2000000000", "")])
        .pool(&["info"])
        .run()
        .fails(2, &["core: it stands for more than"]);
    Instance::new(&[])
        .wasmpi(&["info"])
        .env("FLUX_URI", "local:///gone")
        .run()
        .fails(3, &["Unable to connect to Flux"]);
    Instance::new(&[("0", "")])
        .pool(&["info", "--launcher-arg=--bogus"])
        .run()
        .fails(3, &["unrecognized argument --bogus"]);
}

tests!(
    the_pool_fills_what_is_free,
    a_job_is_cancelled_however_the_driver_ends,
    a_driver_under_flux_run_cannot_take_the_whole_machine,
    trouble_with_flux_is_explained
);
