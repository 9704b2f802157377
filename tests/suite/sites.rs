//! The ways in which real sites differ, on one machine.

use wasmpi::Launcher::Mpiexec;

use crate::support::command::Invocation;
use crate::support::libraries::compile;
use crate::support::*;

/// `wasmpi info` with a worker that is started by a script. That calls it `worker`.
fn info_with_script(folder: &Folder, script: &str) -> Invocation {
    let body = format!("worker() {{ '{}' \"$@\"; }}\n{script}", worker().display());
    let info = wasmpi(&["info", "--workers", "1"]).on(Mpiexec).in_folder(folder.path());
    info.env("WASMPI_WORKER", folder.script("worker", &body))
}

fn crays_settings_reach_the_worker_as_it_needs_them() {
    let folder = Folder::new();
    let info = info_with_script(&folder, "env >variables; worker");
    let info = info.env("MPICH_GPU_SUPPORT_ENABLED", "1").env("PMI_NO_FORK", "1");
    info.env("PMI_MMAP_SYNC_WAIT_TIME", "900").run().ok();
    let kept = ["MPICH_GPU_SUPPORT_ENABLED=0", "PMI_NO_FORK=1", "PMI_MMAP_SYNC_WAIT_TIME=900"];
    assert_has(&folder.read("variables"), &kept);
}

fn a_worker_whose_mpi_is_slow_to_end_has_not_failed() {
    let folder = Folder::new();
    let slow = compile("tests/guest/slow_finalize.c", "libslow.so");
    // It outlasts the driver's patience with the launcher, on a busy machine too.
    let script = format!("trap '' TERM; LD_PRELOAD='{slow}' worker; echo $? >next; mv next status");
    info_with_script(&folder, &script).run().ok();
    folder.wait_for("status");
    assert_eq!(folder.read("status"), "0\n");
}

fn the_worker_remembers_where_its_mpi_is() {
    let flags = Invocation::of("mpicc", &["-show"]).run();
    let folder = flags.ok().split(' ').find_map(|flag| flag.strip_prefix("-L")).unwrap();
    let headers = Invocation::of("objdump", &["-p", worker().to_str().unwrap()]).run();
    assert_has(headers.ok().lines().find(|line| line.contains("RUNPATH")).unwrap(), &[folder]);
}

fn a_driver_that_a_launcher_has_bound_says_so() {
    let under = |binding| {
        let command = program("wasmpi");
        let launch = ["--allow-run-as-root", "-n", "1", "--bind-to", binding];
        let launch = Invocation::of("mpiexec", &launch).env("OMPI_MCA_oob_tcp_if_include", "lo");
        launch.args(&[command.to_str().unwrap(), "info", "--launcher", "embedded"]).run()
    };
    assert_has(&under("hwthread").stderr, &["bound this driver to 1 CPU", "--bind-to none"]);
    assert_eq!(under("none").stderr, "");
}

fn it_runs_under_an_emulator() {
    let command = program("wasmpi");
    let emulator = format!("qemu-{}", std::env::consts::ARCH);
    let info = Invocation::of(emulator, &[command.to_str().unwrap(), "info", "--workers", "1"]);
    assert_has(info.embedded().run().ok(), &["embedded"]);
}

fn doctor_warns_where_a_scheduler_has_turned_huge_pages_off() {
    let without = "import ctypes, os, sys; ctypes.CDLL(None).prctl(41, 1, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])";
    let command = program("wasmpi");
    let doctor = Invocation::of("python3", &["-c", without, command.to_str().unwrap(), "doctor"]);
    assert_has(doctor.run().ok(), &["missing  huge pages", "transparent_hugepage"]);
}

tests!(
    crays_settings_reach_the_worker_as_it_needs_them,
    a_worker_whose_mpi_is_slow_to_end_has_not_failed,
    the_worker_remembers_where_its_mpi_is,
    a_driver_that_a_launcher_has_bound_says_so,
    it_runs_under_an_emulator,
    doctor_warns_where_a_scheduler_has_turned_huge_pages_off
);
