//! Jobs that wasmpi queues itself, against the stand-in for `flux batch`.

use rustix::process::Signal;

use crate::support::flux::Instance;
use crate::support::*;

fn jobs(flux: &Instance, filter: &str) -> Vec<String> {
    let listed =
        flux.call(&["jobs", &format!("--filter={filter}"), "--no-header", "--format={id.dec}"]);
    listed.lines().map(Into::into).collect()
}

fn wait_for_empty_queue(flux: &Instance) {
    wait_until("the queue is empty", || jobs(flux, "pending,run").is_empty());
}

fn a_detached_sweep_goes_on_in_the_next_job() {
    let flux = Instance::new(&[("0-1", "")]);
    let course = Course::up_to(2);
    let folder = course.0.join("sweep");
    let sweep = ["--grid=i=0..4", "--set=weights=[1]", "--seed=1"];
    let detach = [
        "map",
        guest_path(),
        "weigh",
        "--job-time=1h",
        "--detach",
        &folder,
        "--dir",
        &course.0.grant(),
    ];
    flux.pool(&detach).args(&sweep).run().ok();
    let status = || flux.wasmpi(&["status", &folder, "--json"]).run().json();
    wait_until("two rows are done", || status()["done"] == 2);
    assert_eq!(status()["jobs"].as_array().unwrap().len(), 2);
    let first = jobs(&flux, "run");
    flux.call(&["cancel", &first[0]]);
    wait_until("the next job runs", || {
        jobs(&flux, "run").first().is_some_and(|job| *job != first[0])
    });
    course.open();
    assert_eq!(
        flux.wasmpi(&["results", &folder, "--wait"]).run().ok(),
        map("weigh", &sweep).run().ok()
    );
    assert_eq!(course.weighed(), [0, 1, 2, 3]);
    wait_for_empty_queue(&flux);
}

fn a_pool_queues_a_job_which_goes_with_its_driver() {
    let flux = Instance::new(&[("0-1", "")]);
    let course = Course::up_to(0);
    let run = |flags: &[&str]| {
        flux.pool(&["run", guest_path(), "walk", "1", "--job-time=1h"])
            .args(flags)
            .in_folder(course.0.path())
    };
    assert!(run(&["--job-arg=--nslots=2", "--ranks=2"]).run().json().is_u64());
    run(&["--job-arg=--nslots=3"]).run().fails(3, &["unsatisfiable", "--job-arg"]);
    run(&["--job-arg=--absent"]).run().fails(3, &["refused", "--absent"]);
    let driver = run(&["--dir", &course.0.grant()]).spawn();
    course.wait_for("held 0", 1);
    signal(driver.id(), Signal::KILL);
    Ran::of(driver);
    wait_for_empty_queue(&flux);
}

tests!(a_detached_sweep_goes_on_in_the_next_job, a_pool_queues_a_job_which_goes_with_its_driver);
