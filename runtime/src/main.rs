//! The `wasmpi` command.

fn main() -> std::process::ExitCode {
    wasmpi::__private::command()
}
