//! What a task knows about where it runs.

use serde::{Deserialize, Serialize};
use wasmpi_guest::{host, task};

#[derive(Serialize, Deserialize)]
struct Location {
    rank: u32,
    size: u32,
    local_rank: u32,
    pool_rank: u32,
    host: String,
    gpu_ids: Vec<String>,
    gpus: Vec<host::Gpu>,
}

/// Reports this rank, its node and its GPUs.
#[task]
fn whereami() -> Location {
    Location {
        rank: host::rank(),
        size: host::size(),
        local_rank: host::local_rank(),
        pool_rank: host::pool_rank(),
        host: host::processor_name(),
        gpu_ids: host::gpu_ids(),
        gpus: host::gpus(),
    }
}
