//! Starting a pool, and every way that can fail.

use wasmpi::Launcher::{Embedded, Mpiexec};

use crate::support::*;

/// Starts a pool with a stand-in for `mpiexec` first on the path.
fn with_launcher(body: &str, flags: &[&str]) -> Ran {
    let folder = Folder::new();
    folder.script("mpiexec", body);
    let path = format!("{}:{}", folder.path(), std::env::var("PATH").unwrap());
    wasmpi(&["info", "--workers", "2"]).args(flags).on(Mpiexec).env("PATH", path).run()
}

fn an_impossible_pool_is_refused() {
    let refused = |flags: &[&str], why| {
        wasmpi(&["info"]).args(flags).run().fails(2, &["error[bad_input]", why])
    };
    refused(&["--workers", "0"], "--workers is 0");
    refused(&["--threads-per-core", "0"], "at least 1");
    let too_many = (std::thread::available_parallelism().unwrap().get() + 1).to_string();
    refused(&["--workers", &too_many], "--oversubscribe");
    refused(&["--workers", "4000000000", "--oversubscribe"], "lower --workers");
    refused(&["--cwd", "/no/such"], "/no/such");
    refused(&["--cwd", "Cargo.toml"], "Cargo.toml");
    refused(&["--launcher", "embedded", "--launcher-arg", "-x"], "takes no arguments");
    assert_fails(builder(Embedded, 0).start_blocking(), "bad_input", &["at least 1"]);
}

fn a_rank_that_cannot_connect_is_answered_with_the_option_in_the_callers_spelling() {
    let astray = ["env", "WASMPI_DRIVER=/no/such/socket"];
    let flags = astray.map(|word| format!("--launcher-arg={word}"));
    let ran = wasmpi(&["info", "--workers", "1", &flags[0], &flags[1]]).on(Mpiexec).run();
    ran.fails(3, &["cannot reach the driver", "See --listen"]);
    assert!(!ran.stderr.contains("Builder"), "{}", ran.stderr);

    let exe = builder(Mpiexec, 1).launcher_arg(astray[0]).launcher_arg(astray[1]);
    let error = exe.start_blocking().unwrap_err().to_string();
    assert!(error.ends_with("See `Builder::listen`") && !error.contains("--listen"), "{error}");
}

fn auto_uses_mpi_only_if_it_is_there() {
    let empty = Folder::new();
    let info = || wasmpi(&["info", "--json"]);
    assert_eq!(info().run().json()["launcher"], "mpiexec");
    assert_eq!(info().env("PATH", empty.path()).run().json()["launcher"], "embedded");
    info()
        .on(Mpiexec)
        .env("PATH", empty.path())
        .run()
        .fails(3, &["mpiexec is not on PATH", "--launcher embedded"]);
    info().env("WASMPI_WORKER", "/no/such").run().fails(3, &["WASMPI_WORKER is /no/such"]);
    let in_job = |hosts| {
        info()
            .env("SLURM_JOB_ID", "7")
            .env("SLURM_JOB_NODELIST", hosts)
            .env("SLURM_JOB_CPUS_PER_NODE", "1")
    };
    in_job("n1").env("PATH", empty.path()).run().fails(3, &["srun is not on PATH"]);
    in_job("a[0-60000]b[0-60000]").run().fails(2, &["SLURM_JOB_NODELIST is `a[0-60000]"]);
    info().on(wasmpi::Launcher::Srun).run().fails(3, &["SLURM_JOB_ID is not set"]);
}

fn a_launcher_that_exits_is_quoted() {
    with_launcher("echo 'no slots here' >&2; exit 9", &[])
        .fails(3, &["exit status: 9", "no slots here"]);
    wasmpi(&["info", "--launcher-arg", "--no-such-flag"])
        .on(Mpiexec)
        .run()
        .fails(3, &["no-such-flag"]);
}

fn a_launcher_that_never_connects_is_ended() {
    let folder = Folder::new();
    let body = format!("echo $$ > {}; echo waiting; exec sleep 600", folder.join("pid"));
    with_launcher(&body, &["--start-timeout", "2s"])
        .fails(3, &["0 of 2 ranks connected within 2s", "waiting"]);
    assert!(!is_alive(
        std::fs::read_to_string(folder.join("pid")).unwrap().trim().parse().unwrap()
    ));
}

fn a_launcher_of_another_mpi_is_found_out() {
    // That is what one does: each rank starts alone, as a world of one.
    with_launcher(r#"exec "$3""#, &[]).fails(3, &["world of 2 ranks, but got a world of 1"]);
}

fn a_worker_of_another_version_is_refused_by_name() {
    let folder = Folder::new();
    let hello = folder.write(
        "hello.py",
        "import os, socket\n\
         s = socket.socket(socket.AF_UNIX)\n\
         s.connect(os.environ['WASMPI_DRIVER'])\n\
         s.send(b'\\4\\0\\0\\0\\0\\0\\0\\0\\0039.9')\n\
         s.recv(1)",
    );
    with_launcher(&format!("exec python3 {hello}"), &[])
        .fails(3, &["wasmpi-worker is version 9.9 and this is"]);
}

fn one_node_opens_no_tcp_port_unless_asked() {
    let folder = Folder::new();
    let spy = folder.script(
        "worker",
        &format!(
            "echo \"$WASMPI_DRIVER\" > {}; exec {}",
            folder.join("address"),
            worker().display()
        ),
    );
    let address = |flags: &[&str]| {
        let command =
            wasmpi(&["run", guest_path(), "flood", "1", "--workers", "1"]).args(flags).on(Mpiexec);
        assert_eq!(command.env("WASMPI_WORKER", &spy).run().ok(), "null");
        std::fs::read_to_string(folder.join("address")).unwrap()
    };
    assert!(
        address(&[]).ends_with("/socket\n")
            && address(&["--listen", "127.0.0.1"]).starts_with("127.0.0.1:")
    );
}

fn doctor_says_what_is_there_and_what_is_not() {
    let found = wasmpi(&["doctor"]).with_gpus(1).run();
    assert_has(
        found.ok(),
        &["ok       worker", "built with", "0 (Stand-in)", "started under mpiexec"],
    );
    let bare = wasmpi(&["doctor"]).with_gpus(0).env("PATH", Folder::new().path()).run();
    assert_has(
        bare.ok(),
        &[
            "missing  mpiexec",
            "openmpi-bin",
            "missing  GPUs",
            "missing  Rust",
            "started under embedded",
        ],
    );
}

fn the_worker_explains_itself_when_run_by_hand() {
    command::Invocation::of(program("wasmpi-worker"), &[]).run().fails(1, &["started by wasmpi"]);
}

tests!(
    an_impossible_pool_is_refused,
    a_rank_that_cannot_connect_is_answered_with_the_option_in_the_callers_spelling,
    auto_uses_mpi_only_if_it_is_there,
    a_launcher_that_exits_is_quoted,
    a_launcher_that_never_connects_is_ended,
    a_launcher_of_another_mpi_is_found_out,
    a_worker_of_another_version_is_refused_by_name,
    one_node_opens_no_tcp_port_unless_asked,
    doctor_says_what_is_there_and_what_is_not,
    the_worker_explains_itself_when_run_by_hand
);
