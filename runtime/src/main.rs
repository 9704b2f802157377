//! The `wasmpi` command.

/// The allocator. A seventh of a short task's time is otherwise spent in glibc's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

unsafe extern "C" {
    safe fn mi_collect(force: bool);
}

fn main() -> std::process::ExitCode {
    wasmpi_core::os::allocator::use_mimalloc(mi_collect);
    wasmpi_cli::main()
}
