//! A rank's handle on its helper.

use std::ffi::OsString;
use std::io;

use bytes::Bytes;

use super::{Handle, ROLE, Reply, Request};
use crate::fault::Fault;
use crate::gpu::{self, Card};
use crate::stop::Stop;
use crate::subprocess::Child;

/// Dropping it kills the process, which frees all that it held on the GPUs.
pub(crate) struct Helper {
    child: Child,
    /// Its `CUDA_VISIBLE_DEVICES`.
    devices: String,
}

fn devices(cards: &[Card]) -> String {
    cards.iter().map(Card::identity).collect::<Vec<_>>().join(",")
}

impl Helper {
    pub(crate) fn start(cards: &[Card], plugins: &[OsString]) -> io::Result<Self> {
        let devices = devices(cards);
        let child = Child::start(ROLE, |command| {
            command.args(plugins).env("CUDA_VISIBLE_DEVICES", &devices);
            command.envs(gpu::is_in_pci_order().then_some(gpu::SCHEDULERS_ORDER));
        })?;
        Ok(Self { child, devices })
    }

    pub(crate) fn sees(&self, cards: &[Card]) -> bool {
        self.devices == devices(cards)
    }

    /// After an error the helper must be dropped.
    pub(crate) fn ask(
        &mut self,
        request: &Request,
        payload: &Bytes,
        stop: &Stop,
    ) -> Result<(Handle, Bytes), Fault> {
        match self.child.ask::<Reply>(request, payload, stop) {
            Ok((reply, output)) => reply.map(|handle| (handle, output)),
            Err(_) => {
                stop.check()?;
                let how =
                    self.child.kill().map(|status| format!(" ({status})")).unwrap_or_default();
                Err(match request {
                    Request::Call { name, .. } => {
                        Fault::trap(format_args!("the plug-in function `{name}` crashed{how}"))
                    }
                    _ => {
                        Fault::Gpu(format!("the process that ran the task's CUDA calls died{how}"))
                    }
                })
            }
        }
    }
}
