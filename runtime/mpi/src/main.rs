//! One MPI rank of a wasmpi pool. The only program of the project that links MPI.

mod listener;
mod reduce;
mod transport;

use std::io::Write;
use std::process::ExitCode;

use mpi::Threading;
use mpi::traits::Communicator;
use wasmpi_core::wire::protocol::VERSION;
use wasmpi_core::worker::child_modes::run_child_mode;
use wasmpi_core::worker::{RankIdentity, serve_driver, spawn_rank};

/// The allocator. A seventh of a short task's time is otherwise spent in glibc's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

unsafe extern "C" {
    safe fn mi_collect(force: bool);
}

fn main() -> ExitCode {
    wasmpi_core::os::allocator::use_mimalloc(mi_collect);
    if let Some(status) = run_child_mode() {
        return status;
    }
    if std::env::args_os().nth(1).is_some_and(|argument| argument == "--version") {
        // Its reader may want only the first line.
        let _ = writeln!(
            std::io::stdout(),
            "wasmpi-worker {VERSION}\n{}",
            mpi::environment::library_version().unwrap_or_default().trim_end_matches('\0')
        );
        return ExitCode::SUCCESS;
    }
    let ended = match spawn_rank(rank) {
        Ok(thread) => thread.join().unwrap_or_else(|_| Err("the rank panicked".into())),
        Err(error) => Err(format!("cannot start a thread: {error}")),
    };
    match ended {
        Ok(()) => ExitCode::SUCCESS,
        Err(why) => {
            eprintln!("wasmpi-worker: {why}");
            ExitCode::FAILURE
        }
    }
}

/// Works as one rank until the driver hangs up. MPI starts before the sandbox, so that wasmtime's
/// signal handlers are installed last.
fn rank() -> Result<(), String> {
    let (universe, _) =
        mpi::initialize_with_threading(Threading::Funneled).ok_or("MPI is already initialised")?;
    // Finalising waits for every other rank, so only a clean end may do it.
    let universe = std::mem::ManuallyDrop::new(universe);
    let world = universe.world();
    let identity = RankIdentity {
        rank: world.rank() as u32,
        size: world.size() as u32,
        ranks_on_node: world.split_shared(0).size() as u32,
        host: mpi::environment::processor_name()
            .map_err(|_| "the processor's name is not UTF-8")?,
        transport: Box::new(transport::MpiTransport::new(world)),
    };
    serve_driver(identity)?;
    drop(std::mem::ManuallyDrop::into_inner(universe));
    Ok(())
}
