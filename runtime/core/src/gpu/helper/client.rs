//! A rank's handle on its helper.

use std::ffi::OsString;
use std::io;

use bytes::Bytes;

use super::{GpuHandle, HelperRequest, MODE, Reply};
use crate::gpu;
use crate::task::{Fault, GpuDevice, Stop};
use crate::wire::subprocess::Child;

/// A rank's helper process. Dropping this kills it, which frees all that it held on the GPUs.
pub(crate) struct Helper {
    child: Child,
    /// Its `CUDA_VISIBLE_DEVICES`.
    visible: String,
}

fn visible_list(devices: &[GpuDevice]) -> String {
    devices.iter().map(GpuDevice::identity).collect::<Vec<_>>().join(",")
}

impl Helper {
    pub(crate) fn start(devices: &[GpuDevice], plugins: &[OsString]) -> io::Result<Self> {
        let visible = visible_list(devices);
        let child = Child::start(MODE, |command| {
            command.args(plugins).env("CUDA_VISIBLE_DEVICES", &visible);
            command.envs(gpu::is_in_pci_order().then_some(gpu::SCHEDULERS_ORDER));
        })?;
        Ok(Self { child, visible })
    }

    pub(crate) fn sees(&self, devices: &[GpuDevice]) -> bool {
        self.visible == visible_list(devices)
    }

    /// Sends a request and waits for the reply. After an error the helper must be dropped.
    pub(crate) fn ask(
        &mut self,
        request: &HelperRequest,
        payload: &Bytes,
        stop: &Stop,
    ) -> Result<(GpuHandle, Bytes), Fault> {
        match self.child.ask::<Reply>(request, payload, stop) {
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
