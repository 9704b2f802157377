//! The `wasmpi` command.

#![forbid(unsafe_code)]

/// The allocator. A seventh of a short task's time is otherwise spent in glibc's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    wasmpi_cli::main()
}
