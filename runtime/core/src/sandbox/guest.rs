//! What the host keeps for one call: its inputs, its limits and what it has produced.

use std::sync::Arc;

use bytes::Bytes;
use chacha20::ChaCha20Rng;
use wasmtime::ModuleExport;

use super::imports::checkpoint_calls::CheckpointUse;
use super::wasi::Wasi;
use super::{GuestOutcome, LiveOutput, Sink, Stdin};
use crate::comm::Session;
use crate::gpu::{Helper, HelperRequest};
use crate::task::options::Grants;
use crate::task::{Arguments, Digest, Fault, GpuDevice, Sharing, Stop, checkpoint};

#[derive(Default)]
pub(crate) struct GuestCall {
    pub(crate) arguments: Arguments,
    /// The cap in bytes, if not the default.
    pub(crate) memory: Option<u64>,
    /// The key of its random numbers, if they are to repeat.
    pub(crate) seed: Option<Digest>,
    pub(crate) grants: Grants,
    pub(crate) is_profiled: bool,
    pub(crate) command: Option<Box<PlainCommand>>,
    pub(crate) live_output: Option<Arc<LiveOutput>>,
    pub(crate) checkpoints: Option<checkpoint::Access>,
    pub(crate) place: Placement,
    /// Its communication with its team. A rank that is alone gets one when it first communicates.
    pub(crate) session: Option<Box<Session>>,
    /// The helper that an earlier task with the same GPUs has left.
    pub(crate) helper: Option<Box<Helper>>,
}

/// A plain WASI program, and its streams.
pub struct PlainCommand {
    /// Its command line, starting with its name.
    pub arguments: Vec<String>,
    /// What it reads.
    pub stdin: Stdin,
    /// Where its standard output goes, if not where a task's does.
    pub stdout: Option<Sink>,
    /// The same for its standard error.
    pub stderr: Option<Sink>,
}

/// What a guest is told about where it runs. The default, of size 0, is nowhere.
#[derive(Default)]
pub(crate) struct Placement {
    pub(crate) rank: u32,
    pub(crate) size: u32,
    pub(crate) local_rank: u32,
    pub(crate) pool_rank: u32,
    pub(crate) processor_name: Arc<str>,
    pub(crate) devices: Vec<GpuDevice>,
    /// The CPUs that are set aside for the rank, which a plug-in may fill.
    pub(crate) cpus: u32,
}

pub(super) struct Guest {
    pub(super) call: GuestCall,
    pub(super) result_so_far: Vec<u8>,
    pub(super) result: Option<Vec<u8>>,
    pub(super) memory: ModuleExport,
    pub(super) memory_cap: usize,
    pub(super) peak_memory: usize,
    pub(super) stop: Arc<Stop>,
    pub(super) used_helper: bool,
    pub(super) plugin_output: Bytes,
    pub(super) exit_status: Option<i32>,
    pub(super) random: Option<Box<ChaCha20Rng>>,
    pub(super) checkpoint_use: Option<Box<CheckpointUse>>,
    pub(super) fft_scratch: Vec<f64>,
    /// Its WASI state, which is made on first use, since most short tasks never call WASI.
    wasi: Option<Box<Wasi>>,
}

impl Guest {
    pub(super) fn new(
        call: GuestCall,
        memory_cap: usize,
        memory: ModuleExport,
        stop: Arc<Stop>,
    ) -> Self {
        Self {
            call,
            result_so_far: Vec::new(),
            result: None,
            memory,
            memory_cap,
            peak_memory: 0,
            stop,
            used_helper: false,
            plugin_output: Bytes::new(),
            exit_status: None,
            random: None,
            checkpoint_use: None,
            fft_scratch: Vec::new(),
            wasi: None,
        }
    }

    pub(super) fn open_dirs(&mut self) -> Result<(), Fault> {
        if !self.call.grants.dirs.is_empty() {
            self.wasi = Some(Box::new(Wasi::with_dirs(&self.call, &self.stop)?));
        }
        Ok(())
    }

    pub(super) fn wasi(&mut self) -> &mut Wasi {
        self.wasi.get_or_insert_with(|| Box::new(Wasi::new(&self.call, &self.stop)))
    }

    pub(super) fn finish(mut self, mut ended: Result<(), Fault>) -> GuestOutcome {
        // Kernels that are still running are part of the task, and so are their faults.
        if self.used_helper {
            ended = ended.and_then(|()| self.ask_helper(&HelperRequest::Finish, &[]).map(drop));
            let blocks_others =
                self.call.place.devices.iter().any(|device| device.sharing == Sharing::One);
            self.call.helper.take_if(|_| ended.is_err() || blocks_others);
        }
        let missing = || Fault::trap("the task returned without calling `set_result`");
        GuestOutcome {
            result: ended.and_then(|()| self.result.ok_or_else(missing)),
            peak_memory: self.peak_memory as u64,
            output: self.wasi.map(|wasi| wasi.into_output()).unwrap_or_default(),
            exit_status: self.exit_status,
            stopped: None,
            profile: None,
            session: self.call.session,
            helper: self.call.helper,
        }
    }
}
