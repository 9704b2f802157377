//! How wasmtime is configured: the proposals allowed, the instance pool and its address space.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, WasmFeatures};

use crate::os::machine;
use crate::task::limits;
use crate::text::units::{GIB, KIB, MIB};

/// The WebAssembly proposals that are allowed, as an explicit list, so that a new wasmtime enables
/// nothing by itself. Tail calls must stay off (see `interrupt`), and relaxed SIMD would make
/// results differ between CPUs.
pub(crate) const FEATURES: WasmFeatures = WasmFeatures::WASM2
    .union(WasmFeatures::EXCEPTIONS)
    .union(WasmFeatures::EXTENDED_CONST)
    .union(WasmFeatures::WIDE_ARITHMETIC);
/// Those, and the fused product that a module's `fma` becomes. It is exact on every CPU.
pub(in crate::sandbox) const FEATURES_AFTER_REWRITE: WasmFeatures =
    FEATURES.union(WasmFeatures::RELAXED_SIMD);

pub(in crate::sandbox) const GUEST_STACK_BYTES: usize = 8 * MIB;

/// The slots in the pool of instances. One instance runs at a time, and the other slots keep recent
/// modules' images mapped.
const SLOTS: u32 = 4;
/// The memory that is wiped between calls and not given back. Huge pages start above it.
pub(in crate::sandbox) const RESIDENT_BYTES: usize = 4 * MIB;
const TABLES: u32 = 4;
const SMALLEST_RESERVATION: usize = 16 * MIB;

/// A sandbox's share of the node's memory and of the process's address space.
#[derive(Clone, Copy)]
pub(crate) struct NodeShare {
    pub(crate) ranks_on_node: u32,
    /// This sandbox's part of what `ulimit -v` leaves, if that is set.
    pub(crate) address_space: Option<usize>,
    /// Its part of its job's memory, if the driver knows that.
    pub(crate) memory: Option<usize>,
}

impl NodeShare {
    /// The default memory cap. A quarter of the node stays free for arguments, results and the
    /// system.
    pub(in crate::sandbox) fn default_memory(self) -> usize {
        let ranks = self.ranks_on_node.max(1) as usize;
        let of_job = self.memory.or_else(|| Some(machine::memory_of_job()? / ranks));
        let part = (machine::memory() / ranks).min(of_job.unwrap_or(usize::MAX));
        (part / 4 * 3 / MIB * MIB).max(MIB)
    }

    /// The slots and bytes per slot to ask for. Less than 4 GiB costs a bounds check on each
    /// access, and sizes are powers of two because compiled code depends on them.
    fn reservation(self) -> (u32, usize) {
        match self.address_space {
            None => (SLOTS, limits::MEMORY_BYTES),
            Some(bytes) if bytes >= 6 * GIB => (1, limits::MEMORY_BYTES),
            Some(bytes) => (1, 1 << (bytes / 2).max(SMALLEST_RESERVATION).ilog2()),
        }
    }
}

pub(in crate::sandbox) fn uses_pagemap_scan() -> Result<bool, String> {
    match std::env::var("WASMPI_PAGEMAP_SCAN").as_deref() {
        Ok("off") => Ok(false),
        Ok("auto" | "") | Err(_) => Ok(PoolingAllocationConfig::is_pagemap_scan_available()),
        Ok(other) => Err(format!("WASMPI_PAGEMAP_SCAN is `{other}`: use `auto` or `off`")),
    }
}

/// What compiled code depends on, besides the CPU.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::sandbox) struct Target {
    /// The most that a guest's memory can grow to.
    pub(in crate::sandbox) reservation: usize,
    /// True if guests are stopped by a signal, false if by epoch checks.
    pub(in crate::sandbox) stops_by_signal: bool,
}

pub(in crate::sandbox) fn create(
    share: NodeShare,
    stops_by_signal: bool,
) -> Result<(Engine, Target), String> {
    let (mut slots, mut reservation) = share.reservation();
    let scan = uses_pagemap_scan()?;
    loop {
        let target = Target { reservation, stops_by_signal };
        match Engine::new(config(target).allocation_strategy(pool(slots, reservation, scan))) {
            Ok(engine) => return Ok((engine, target)),
            Err(_) if slots > 1 => slots = 1,
            Err(_) if reservation > SMALLEST_RESERVATION => reservation /= 2,
            Err(error) => {
                return Err(format!("cannot make a sandbox; raise `ulimit -v`: {error:#}"));
            }
        }
    }
}

/// The settings of the pool of instances. With `scan` only dirty pages are reset, and without it
/// all that is kept is rewritten.
fn pool(slots: u32, reservation: usize, scan: bool) -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_core_instances(slots)
        .total_memories(slots)
        .total_tables(slots * TABLES)
        .total_stacks(0)
        // Thrown values live in a heap, which takes a memory's slot only if a module throws.
        .total_gc_heaps(slots)
        .max_tables_per_module(TABLES)
        .table_elements(limits::TABLE_ELEMENTS)
        .max_core_instance_size(64 * MIB)
        .max_memory_size(reservation)
        .pagemap_scan(if scan { Enabled::Auto } else { Enabled::No })
        .linear_memory_keep_resident(if scan { RESIDENT_BYTES } else { 0 })
        .table_keep_resident(64 * KIB);
    pool
}

pub(in crate::sandbox) fn config(Target { reservation, stops_by_signal }: Target) -> Config {
    let mut config = Config::new();
    config
        .wasm_features(WasmFeatures::all(), false)
        .wasm_features(FEATURES_AFTER_REWRITE, true)
        .relaxed_simd_deterministic(true)
        .memory_reservation(reservation as u64)
        .memory_may_move(false)
        // Otherwise a snapshot with gaps in it would be copied for each call.
        .memory_guaranteed_dense_image_size(limits::SNAPSHOT_BYTES as u64)
        .max_wasm_stack(GUEST_STACK_BYTES)
        .async_stack_size(crate::sandbox::THREAD_STACK_BYTES)
        .wasm_backtrace_max_frames(std::num::NonZero::new(64))
        .epoch_interruption(!stops_by_signal);

    if reservation < limits::MEMORY_BYTES {
        config.memory_guard_size(64 * KIB as u64);
    }
    config
}

/// Bytes that are equal for engines that can run each other's code. They cover wasmtime's version
/// and the CPU's features.
pub(in crate::sandbox) fn fingerprint(engine: &Engine) -> Vec<u8> {
    let mut recorder = Recorder(Vec::new());
    engine.precompile_compatibility_hash().hash(&mut recorder);
    recorder.0
}

/// A hasher that keeps what is hashed, for a digest that is the same in every process.
struct Recorder(Vec<u8>);

impl Hasher for Recorder {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}
