//! Ranks that cannot run a task, or are slow to get ready, while others can.

use std::time::Duration;

use rustix::process::Signal;
use wasmpi::Launcher::Mpiexec;

use crate::support::command::Invocation;
use crate::support::processes::{busy_compiler, marked};
use crate::support::*;

/// On two ranks, with a line of shell that runs before the worker of this one.
fn with_odd_rank(command: Invocation, folder: &Folder, rank: u32, line: &str) -> Invocation {
    let script = format!(
        "if [ \"${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}\" = {rank} ]; then {line}; fi\nexec {}",
        worker().display()
    );
    let command = command.args(&["--workers", "2"]).on(Mpiexec).env("MARK", folder.path());
    command.env("WASMPI_WORKER", folder.script("worker", &script))
}

fn a_team_s_clock_starts_when_its_last_rank_has_compiled() {
    let folder = Folder::new();
    let run =
        || wasmpi(&["run", guest_path(), "collectives", "1", "--ranks", "2", "--timeout", "3s"]);
    run().args(&["--workers", "2"]).on(Mpiexec).run().ok();
    // With epochs its code is of another kind, so it cannot take what its neighbour has made ready.
    let compiles_alone = "export WASMPI_CODE_CACHE=off WASMPI_INTERRUPT=epoch";
    let child = with_odd_rank(run(), &folder, 1, compiles_alone).spawn();
    let compiler = busy_compiler(|| marked(folder.path()));
    signal(compiler, Signal::STOP);
    // The time that passes is what is tested.
    std::thread::sleep(Duration::from_secs(4));
    assert!(is_alive(compiler), "the other rank's timeout has killed it");
    signal(compiler, Signal::CONT);
    Ran::of(child).ok();
}

fn a_rank_whose_compiler_dies_swallows_no_rows() {
    let folder = Folder::new();
    let sweep = wasmpi(&["map", guest_path(), "slow_square", "-"]);
    let mut child = with_odd_rank(sweep, &folder, 0, "export WASMPI_CODE_CACHE=off").spawn();
    let mut input = child.stdin.take().unwrap();
    std::io::Write::write_all(&mut input, b"i\n0\n").unwrap();
    for _ in 0..2 {
        let compiler = busy_compiler(|| marked(folder.path()));
        signal(compiler, Signal::KILL);
        wait_until("it has died", || !is_alive(compiler));
    }
    (1..200)
        .for_each(|i| std::io::Write::write_all(&mut input, format!("{i}\n").as_bytes()).unwrap());
    drop(input);
    assert_eq!(Ran::of(child).results(), (0..200).map(|i| i * i).collect::<serde_json::Value>());
}

fn a_rank_that_lacks_cuda_or_a_library_passes_its_rows_on() {
    let folder = Folder::new();
    let broken = Folder::new();
    broken.write("libcuda.so.1", "");
    let hide_cuda = format!("LD_LIBRARY_PATH={}:$LD_LIBRARY_PATH", broken.path());
    let sweep =
        wasmpi(&["map", guest_path(), "on_gpu", "--grid", "how=a,b,c,d,e,f", "--gpus", "1"])
            .with_gpus(2);
    assert_eq!(
        with_odd_rank(sweep, &folder, 0, &hide_cuda).run().results().as_array().unwrap().len(),
        6
    );

    // The stand-in for CUDA is what this plug-in's unbound symbol is found in.
    let source = folder
        .write("p.c", "int cuInit(unsigned); int wasmpi_plugin_f(void) { return cuInit(1) - 1; }");
    let sweep = wasmpi(&[
        "map",
        guest_path(),
        "call_plugin",
        "--grid",
        "name=f,f,f,f",
        "--plugin",
        &libraries::compile(&source, "libunbound.so"),
    ]);
    let sweep = with_odd_rank(sweep.with_gpus(0), &folder, 1, "export LD_PRELOAD=libcuda.so.1");
    assert_eq!(sweep.run().results(), serde_json::json!(["", "", "", ""]));
}

fn a_folder_that_no_rank_has_fails_its_own_calls_alone() {
    let exe = pool(Mpiexec, 3);
    let lacking = exe.task(guest(), "noop").dir("/no/such", "/t");
    for result in lacking.map::<()>([(); 50]).wait().chain([lacking.ranks(2).submit(()).wait()]) {
        assert_fails(result, "bad_input", &["cannot grant the folder /no/such"]);
    }
    assert_eq!(exe.task(guest(), "place").submit::<[u32; 4]>(()).wait(), Ok([0, 1, 0, 0]));
}

tests!(
    a_team_s_clock_starts_when_its_last_rank_has_compiled,
    a_rank_whose_compiler_dies_swallows_no_rows,
    a_rank_that_lacks_cuda_or_a_library_passes_its_rows_on,
    a_folder_that_no_rank_has_fails_its_own_calls_alone
);
