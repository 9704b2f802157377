//! The `gpu_*` and `plugin_*` imports: they check a guest's grants and pass its calls to the helper.

use bytes::Bytes;
use wasmpi_abi::IMPORT_MODULE;
use wasmtime::{Linker, Result};

use super::host_calls::{Host, split};
use crate::gpu::{GpuHandle, Helper, HelperRequest, KernelArgument, KernelLaunch};
use crate::sandbox::guest::Guest;
use crate::task::{Fault, Lack, Vendor, limits};
use crate::text::message::{Mention, message};
use crate::text::units::{self, MIB};

/// The size of the pieces that copies go in, so that neither process holds a second whole buffer.
const PIECE: usize = 16 * MIB;
const MAX_ARGUMENTS: u32 = 512;

pub(in crate::sandbox) fn link(linker: &mut Linker<Guest>) -> Result<()> {
    linker
        .func_wrap(IMPORT_MODULE, "gpu_allocate", |host: Host, device, bytes| {
            plain(host, HelperRequest::Allocate { device, bytes })
        })?
        .func_wrap(IMPORT_MODULE, "gpu_free", |host: Host, handle| {
            plain(host, HelperRequest::Free(handle)).map(drop)
        })?
        .func_wrap(IMPORT_MODULE, "gpu_synchronize", |host: Host, device| {
            plain(host, HelperRequest::Synchronize { device }).map(drop)
        })?
        .func_wrap(IMPORT_MODULE, "gpu_write", write)?
        .func_wrap(IMPORT_MODULE, "gpu_read", read)?
        .func_wrap(IMPORT_MODULE, "gpu_load", load)?
        .func_wrap(IMPORT_MODULE, "gpu_launch", launch)?
        .func_wrap(IMPORT_MODULE, "plugin_call", plugin_call)?
        .func_wrap(IMPORT_MODULE, "plugin_take", plugin_take)?;
    Ok(())
}

impl Guest {
    pub(in crate::sandbox) fn ask_helper(
        &mut self,
        request: &HelperRequest,
        payload: &[u8],
    ) -> Result<(GpuHandle, Bytes), Fault> {
        self.check_grant(request)?;
        let devices = &self.call.place.devices;
        let plugins = &self.call.grants.plugins;
        let mut helper = match self.call.helper.take() {
            Some(helper) => helper,
            None => Helper::start(devices, self.call.place.cpus, plugins).map(Box::new).map_err(
                |error| {
                    Fault::Unfit(
                        Lack::Gpu,
                        format!("cannot start the process for native calls: {error}").into(),
                    )
                },
            )?,
        };
        self.used_helper = true;
        let stop = self.stop.clone();
        let print = |stream, bytes: &[u8]| self.wasi().print(stream, bytes);
        let reply = helper.ask(request, &Bytes::copy_from_slice(payload), &stop, print)?;
        self.call.helper = Some(helper);
        Ok(reply)
    }

    fn check_grant(&self, request: &HelperRequest) -> Result<(), Fault> {
        let gpus = self.call.place.devices.len();
        let grants = &self.call.grants;
        match request {
            HelperRequest::Finish => Ok(()),
            HelperRequest::Call { name, .. } if grants.plugins.is_empty() => {
                Err(Fault::BadInput(message![
                    format_args!(
                        "the task calls the plug-in function `{name}`: name its library with "
                    ),
                    Mention::Plugin
                ]))
            }
            HelperRequest::Call { .. } => Ok(()),
            _ if gpus == 0 => Err(Fault::Gpu(message![
                "the task has no GPU: ask for one with ",
                Mention::Gpus(None)
            ])),
            _ if self.call.place.devices[0].vendor == Vendor::Amd => Err(Fault::Gpu(message![
                "the task makes CUDA calls, and its GPU is AMD's: use that from a plug-in, with ",
                Mention::Plugin
            ])),
            HelperRequest::Allocate { device, .. }
            | HelperRequest::Load { device }
            | HelperRequest::Synchronize { device }
                if *device as usize >= gpus =>
            {
                Err(Fault::Gpu(
                    format!("the task uses GPU {device}, and this rank has {gpus}").into(),
                ))
            }
            HelperRequest::Load { .. } if !grants.gpu_kernels => Err(Fault::Gpu(message![
                "the task loads GPU kernels, which run outside the sandbox: pass ",
                Mention::AllowGpuKernels,
                " if you trust it"
            ])),
            _ => Ok(()),
        }
    }
}

fn plain(mut host: Host, request: HelperRequest) -> Result<GpuHandle> {
    Ok(host.data_mut().ask_helper(&request, &[])?.0)
}

fn write(mut host: Host, buffer: GpuHandle, offset: u64, from: u32, len: u32) -> Result<()> {
    let (mut memory, guest) = split(&mut host)?;
    for (start, piece) in (0..).step_by(PIECE).zip(memory.range(from, len)?.chunks(PIECE)) {
        guest.ask_helper(
            &HelperRequest::Write { buffer, offset: offset.saturating_add(start) },
            piece,
        )?;
    }
    Ok(())
}

fn read(mut host: Host, buffer: GpuHandle, offset: u64, to: u32, len: u32) -> Result<()> {
    let (mut memory, guest) = split(&mut host)?;
    for (start, piece) in (0..).step_by(PIECE).zip(memory.range(to, len)?.chunks_mut(PIECE)) {
        let request = HelperRequest::Read {
            buffer,
            offset: offset.saturating_add(start),
            len: piece.len() as u32,
        };
        piece.copy_from_slice(&guest.ask_helper(&request, &[])?.1);
    }
    Ok(())
}

fn bounded(bytes: &[u8]) -> Result<&[u8], Fault> {
    let too_large = || {
        Fault::trap(format_args!(
            "native code may be given at most {} at once",
            units::size(limits::NATIVE_BYTES)
        ))
    };
    Some(bytes).filter(|bytes| bytes.len() <= limits::NATIVE_BYTES).ok_or_else(too_large)
}

fn load(mut host: Host, device: u32, image: u32, len: u32) -> Result<GpuHandle> {
    let (mut memory, guest) = split(&mut host)?;
    Ok(guest.ask_helper(&HelperRequest::Load { device }, bounded(memory.range(image, len)?)?)?.0)
}

fn launch(
    mut host: Host,
    module: GpuHandle,
    name: u32,
    name_len: u32,
    shape: u32,
    arguments: u32,
    count: u32,
) -> Result<()> {
    let (mut memory, guest) = split(&mut host)?;
    if count > MAX_ARGUMENTS {
        return Err(Fault::trap(format_args!(
            "a kernel may be given at most {MAX_ARGUMENTS} arguments"
        ))
        .into());
    }
    let kernel = memory.text(name, name_len)?;
    let shape = bytemuck::pod_read_unaligned(memory.range(shape, 28)?);
    let pairs: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(memory.range(arguments, 16 * count)?);
    let arguments =
        pairs.into_iter().map(|[kind, value]| match (kind, GpuHandle::try_from(value)) {
            (0, _) => Ok(KernelArgument::Value(value)),
            (1, Ok(buffer)) => Ok(KernelArgument::Buffer(buffer)),
            (2, _) => Ok(KernelArgument::Integer(value)),
            (3, _) => Ok(KernelArgument::Float { bits: value, bytes: size_of::<f32>() }),
            (4, _) => Ok(KernelArgument::Float { bits: value, bytes: size_of::<f64>() }),
            _ => Err(Fault::trap("a kernel's argument is neither a value nor a buffer")),
        });
    let arguments = arguments.collect::<Result<_, _>>()?;
    guest.ask_helper(
        &HelperRequest::KernelLaunch(KernelLaunch { module, kernel, shape, arguments }),
        &[],
    )?;
    Ok(())
}

fn plugin_call(mut host: Host, name: u32, name_len: u32, input: u32, len: u32) -> Result<u32> {
    let (mut memory, guest) = split(&mut host)?;
    let gpu_ids = guest.call.place.devices.iter().map(|device| device.id.clone()).collect();
    let request = HelperRequest::Call { name: memory.text(name, name_len)?, gpu_ids };
    guest.plugin_output = guest.ask_helper(&request, bounded(memory.range(input, len)?)?)?.1;
    Ok(guest.plugin_output.len() as u32)
}

fn plugin_take(mut host: Host, to: u32, len: u32) -> Result<()> {
    let (mut memory, guest) = split(&mut host)?;
    let output = std::mem::take(&mut guest.plugin_output);
    if len as usize != output.len() {
        return Err(Fault::trap(format_args!(
            "`plugin_take` asked for {len} bytes of {}",
            output.len()
        ))
        .into());
    }
    memory.range(to, len)?.copy_from_slice(&output);
    Ok(())
}
