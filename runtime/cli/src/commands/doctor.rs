//! `wasmpi doctor`.

use std::process::Command;

use rustix::process::{Resource, getrlimit};
use wasmpi_core::cluster::{self, Allocation, Launcher, PoolConfig, run_for_output};
use wasmpi_core::error::Result;
use wasmpi_core::os::machine;
use wasmpi_core::task::{GpuDevice, Vendor};
use wasmpi_core::text::units::{GIB, size};
use wasmpi_core::{gpu, sandbox};

use crate::Failure;
use crate::c::Compiler;
use crate::spelling::error_text;
use crate::terminal::print;

/// Says what is found and what is missing here, and how to mend it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmpi doctor")]
pub(crate) struct Doctor;

impl Doctor {
    /// Prints the findings. It fails only if no pool starts, since all the rest is optional.
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let show = |topic: &str, diagnosis: Result<String, String>| match diagnosis {
            Ok(text) => print(format_args!("ok       {topic:<14}{text}")),
            Err(text) => print(format_args!("missing  {topic:<14}{text}")),
        };
        show("Rust", rust())?;
        let compiler = Compiler::find().map(|compiler| compiler.describe());
        show("C compiler", compiler.map_err(|error| error_text(&error)))?;
        show("mpiexec", mpiexec())?;
        show("worker", worker().map_err(|error| error_text(&error)))?;
        show("scheduler", scheduler().map_err(|error| error_text(&error)))?;
        show("GPUs", gpus())?;
        show("address space", address_space())?;
        show("limits", Ok(limits()))?;
        for (topic, diagnosis) in sandbox::diagnostics() {
            show(topic, diagnosis)?;
        }
        let info = crate::signals::start_pool(PoolConfig::default())?.info();
        Ok(show("pool", Ok(format!("{} ranks started under {}", info.ranks.len(), info.launcher)))?)
    }
}

fn rust() -> Result<String, String> {
    let version = run_for_output(Command::new("rustc").arg("--version"));
    version.map_err(|_| "no rustc, which only `wasmpi build` needs: install Rust, or build elsewhere and copy the .wasm".into())
}

fn mpiexec() -> Result<String, String> {
    let path = cluster::find_launcher(Launcher::Mpiexec).map_err(|error| error_text(&error))?;
    let version = run_for_output(Command::new(&path).arg("--version"))?;
    Ok(format!("{} ({})", path.display(), version.lines().next().unwrap_or_default()))
}

fn worker() -> Result<String> {
    let (path, mpi) = (cluster::find_worker()?, cluster::mpi_of_worker()?);
    // Open MPI goes on to say who has built it.
    Ok(format!("{}, built with {:.60}", path.display(), mpi.split(',').next().unwrap_or_default()))
}

fn scheduler() -> Result<String> {
    let Allocation { scheduler, nodes, .. } = Allocation::discover()?;
    Ok(format!(
        "{scheduler}: {} CPUs on {} node(s)",
        nodes.iter().map(|node| u64::from(node.cpus)).sum::<u64>(),
        nodes.len()
    ))
}

fn gpus() -> Result<String, String> {
    let name = |device: &GpuDevice| {
        format!(
            "{} ({})",
            device.id,
            match (&device.details, device.vendor) {
                (Some(gpu), _) => &gpu.name,
                (None, Vendor::Nvidia) => "unknown to NVML",
                (None, Vendor::Amd) => "AMD",
            }
        )
    };
    match gpu::devices() {
        [] => Err("none on this node. For GPU tasks, ask the scheduler for some, or \
                   install NVIDIA's driver and check CUDA_VISIBLE_DEVICES, or list AMD's cards in \
                   ROCR_VISIBLE_DEVICES"
            .into()),
        devices => Ok(devices.iter().map(name).collect::<Vec<_>>().join(", ")),
    }
}

fn address_space() -> Result<String, String> {
    match machine::free_address_space() {
        None => Ok("unlimited".into()),
        Some(bytes) if bytes >= 6 * GIB => Ok(format!("{} for each process", size(bytes))),
        Some(bytes) => Err(format!(
            "{}, so tasks get less memory and run slower: raise `ulimit -v`",
            size(bytes)
        )),
    }
}

fn limits() -> String {
    let files =
        getrlimit(Resource::Nofile).maximum.map_or("unlimited".into(), |files| files.to_string());
    format!(
        "{} of memory; {files} open files, of which the driver needs one for each rank",
        size(machine::memory())
    )
}
