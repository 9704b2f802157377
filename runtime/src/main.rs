//! The `wasmpi` command.

#![forbid(unsafe_code)]

/// A seventh of a short task's time is otherwise spent in glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    wasmpi_cli::main()
}
