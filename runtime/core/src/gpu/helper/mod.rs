//! The helper: the child process in which CUDA and plug-ins run.
//!
//! A kernel cannot be stopped, an illegal address spoils CUDA until its process ends, and a plug-in
//! can crash. So a rank runs them in a child that sees only the task's GPUs, keeps it from one task
//! to the next, and kills it after a fault or a stop.

#![expect(unsafe_code, reason = "the helper calls into C")]

mod client;
mod cuda;
mod cuda_api;
mod plugins;

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::os::c_stdout;
use crate::task::{Fault, Lack};
use crate::wire::subprocess::Parent;
use cuda::Cuda;
use plugins::Plugins;

pub(crate) use client::{Helper, THREADS_VARIABLE, is_thread_count_chosen};

/// The first argument of a program that is to be the helper. The plug-ins' paths follow.
pub(crate) const MODE: &str = "--native-helper";

/// A buffer or a loaded module. Numbers start again with each task.
pub(crate) type GpuHandle = u32;

#[derive(Serialize, Deserialize)]
pub(crate) enum HelperRequest {
    Allocate {
        device: u32,
        bytes: u64,
    },
    Free(GpuHandle),
    /// Copies the payload into a buffer.
    Write {
        buffer: GpuHandle,
        offset: u64,
    },
    Read {
        buffer: GpuHandle,
        offset: u64,
        len: u32,
    },
    /// Loads the payload, which is PTX or a cubin.
    Load {
        device: u32,
    },
    KernelLaunch(KernelLaunch),
    Synchronize {
        device: u32,
    },
    /// Calls a plug-in's function, with the payload as its input.
    Call {
        name: String,
        gpu_ids: Vec<String>,
    },
    /// The task has ended: wait for its kernels, and free what it had.
    Finish,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct KernelLaunch {
    pub(crate) module: GpuHandle,
    pub(crate) kernel: String,
    /// The grid, the block, and the bytes of shared memory.
    pub(crate) shape: [u32; 7],
    pub(crate) arguments: Vec<KernelArgument>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum KernelArgument {
    Buffer(GpuHandle),
    /// A number, of which the kernel reads as many low bytes as its parameter has.
    Value(u64),
    /// An integer, extended by its sign, which has to fit in the parameter.
    Integer(u64),
    /// The bits of a float, whose width has to be the parameter's.
    Float {
        bits: u64,
        bytes: usize,
    },
}

/// The answer to a request, with a new handle where there is one. The payload is what was read or
/// returned.
type Reply = Result<GpuHandle, Fault>;

pub(crate) fn serve(mut parent: Parent, plugins: Vec<PathBuf>) -> io::Result<()> {
    c_stdout::buffer_by_lines();
    let mut plugins = Plugins::new(plugins);
    let mut cuda = Cuda::default();
    while let Some((request, payload)) = parent.request()? {
        let mut output = Vec::new();
        let reply = answer(request, &payload, &mut plugins, &mut cuda, &mut output);
        c_stdout::flush();
        parent.reply(&reply, &output.into())?;
    }
    Ok(())
}

fn answer(
    request: HelperRequest,
    payload: &[u8],
    plugins: &mut Plugins,
    cuda: &mut Cuda,
    output: &mut Vec<u8>,
) -> Reply {
    match request {
        HelperRequest::Call { name, gpu_ids } => {
            plugins.load().map_err(|why| Fault::Unfit(Lack::Plugin, why.into()))?;
            if !gpu_ids.is_empty() {
                cuda.lend_to_plugin().map_err(Fault::Task)?;
            }
            plugins.call(&name, &gpu_ids, payload, output).map_err(Fault::Task)?;
            return Ok(0);
        }
        HelperRequest::Allocate { device, .. }
        | HelperRequest::Load { device }
        | HelperRequest::Synchronize { device } => {
            cuda.open(device).map_err(|why| Fault::Unfit(Lack::Gpu, why.into()))?
        }
        _ => {}
    }
    cuda.serve(request, payload, output).map_err(|why| Fault::Gpu(why.into()))
}
