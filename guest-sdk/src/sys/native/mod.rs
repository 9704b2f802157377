//! A task under `cargo test`: rank 0 of 1, with no GPUs.

pub(crate) mod checkpoint;
pub(crate) mod comm;
pub(crate) mod fft;
pub(crate) mod native_calls;

use wasmpi_abi::Gpu;

const NOT_EXPORTED: &str = "a task's entry points are exported only from WebAssembly";

pub(crate) fn arguments(_len: u32) -> Vec<u8> {
    unreachable!("{NOT_EXPORTED}")
}

pub(crate) fn set_result(_bytes: &[u8]) {
    unreachable!("{NOT_EXPORTED}")
}

pub(crate) fn fail(message: &str) -> ! {
    panic!("{message}")
}

pub(crate) fn report_panics() {}

pub(crate) fn prepare_for_snapshot() {}

pub(crate) fn rank() -> u32 {
    0
}

pub(crate) fn size() -> u32 {
    1
}

pub(crate) use {
    fail as reject, rank as local_rank, rank as pool_rank, set_result as append_result,
};

pub(crate) fn processor_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
    name.map_or_else(|_| "localhost".to_owned(), |name| name.trim().to_owned())
}

pub(crate) fn gpu_ids() -> Vec<String> {
    Vec::new()
}

pub(crate) fn gpus() -> Vec<Gpu> {
    Vec::new()
}
