//! A rank's handle on its helper.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::process::Command;

use bytes::Bytes;

use super::{GpuHandle, HelperRequest, MODE, Reply};
use crate::gpu::{self, amd};
use crate::task::console::OutputKind;
use crate::task::{Fault, GpuDevice, Stop, Vendor};
use crate::text::units::{KIB, MIB};
use crate::wire::subprocess::Child;

pub(crate) const THREADS_VARIABLE: &str = "OMP_NUM_THREADS";
/// The most of one stream that is passed on between two looks for a reply. No pipe holds more.
const PRINTED_AT_ONCE: usize = MIB;

/// A rank's helper process. Dropping this kills it, which frees all that it held on the GPUs.
pub(crate) struct Helper {
    child: Child,
    /// The list of the GPUs that it sees.
    visible: String,
    /// Its stdout and its stderr.
    printed: [PipeReader; 2],
}

/// Whether the user has set a plug-in's threads. PBS itself sets the variable, to a whole chunk's CPUs.
pub(crate) fn is_thread_count_chosen() -> bool {
    let count = std::env::var_os(THREADS_VARIABLE);
    count.is_some() && count != std::env::var_os("NCPUS")
}

fn visible_list(devices: &[GpuDevice]) -> String {
    devices.iter().map(GpuDevice::identity).collect::<Vec<_>>().join(",")
}

fn show_only(devices: &[GpuDevice], command: &mut Command) {
    let visible = visible_list(devices);
    if devices.iter().any(|device| device.vendor == Vendor::Amd) {
        // HIP would apply the others to what is left.
        gpu::LISTS.iter().for_each(|name| _ = command.env_remove(name));
        command.env(amd::LIST, visible);
    } else {
        command.env(gpu::LISTS[0], visible).env(amd::LIST, "");
        command.envs(gpu::is_in_pci_order().then_some(gpu::SCHEDULERS_ORDER));
    }
}

impl Helper {
    pub(crate) fn start(
        devices: &[GpuDevice],
        cpus: u32,
        plugins: &[OsString],
    ) -> io::Result<Self> {
        let [(stdout, its_stdout), (stderr, its_stderr)] = [io::pipe()?, io::pipe()?];
        let printed = [stdout, stderr];
        printed.iter().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
        let child = Child::start(MODE, |command| {
            show_only(devices, command.args(plugins).stdout(its_stdout).stderr(its_stderr));
            if !is_thread_count_chosen() {
                command.env(THREADS_VARIABLE, cpus.max(1).to_string());
            }
        })?;
        Ok(Self { child, visible: visible_list(devices), printed })
    }

    pub(crate) fn sees(&self, devices: &[GpuDevice]) -> bool {
        self.visible == visible_list(devices)
    }

    /// Sends a request and waits for the reply, and gives `print` what native code prints meanwhile.
    /// After an error the helper must be dropped.
    pub(crate) fn ask(
        &mut self,
        request: &HelperRequest,
        payload: &Bytes,
        stop: &Stop,
        mut print: impl FnMut(OutputKind, &[u8]),
    ) -> Result<(GpuHandle, Bytes), Fault> {
        let mut pass_on = || pass_on(&self.printed, &mut print);
        let answer = self.child.ask_while::<Reply>(request, payload, stop, &mut pass_on);
        pass_on();
        match answer {
            Ok((reply, output)) => reply.map(|handle| (handle, output)),
            Err(_) => {
                stop.check()?;
                let how =
                    self.child.kill().map(|status| format!(" ({status})")).unwrap_or_default();
                Err(match request {
                    HelperRequest::Call { name, .. } => {
                        Fault::trap(format_args!("the plug-in function `{name}` crashed{how}"))
                    }
                    _ => Fault::Gpu(
                        format!("the process that ran the task's CUDA calls died{how}").into(),
                    ),
                })
            }
        }
    }
}

/// Passes on what the pipes hold, and waits for no more.
fn pass_on(pipes: &[PipeReader; 2], print: &mut impl FnMut(OutputKind, &[u8])) {
    const PIECE: usize = 16 * KIB;
    let mut buffer = [std::mem::MaybeUninit::uninit(); PIECE];
    for (stream, pipe) in [OutputKind::Stdout, OutputKind::Stderr].into_iter().zip(pipes) {
        for _ in 0..PRINTED_AT_ONCE / PIECE {
            match rustix::io::read(pipe, &mut buffer) {
                Ok((bytes, _)) if !bytes.is_empty() => print(stream, bytes),
                _ => break,
            }
        }
    }
}
