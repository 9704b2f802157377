//! A task's CUDA calls, checked against what it holds. Runs in the helper.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, CString, c_void};
use std::ptr;

use super::cuda_api::{self, DevicePointer, Opaque, cuda};
use super::{GpuHandle, HelperRequest, KernelArgument, KernelLaunch};
use crate::task::limits;

/// The most that is shown of what the driver says about an image.
const LOG_BYTES: usize = 2048;
/// The length of the list of a kernel's arguments. CUDA reads one pointer for each parameter,
/// however many were given.
const ARGUMENT_SLOTS: usize = 4096;

#[derive(Clone, Copy)]
enum Thing {
    Buffer { address: DevicePointer, bytes: u64 },
    Module(Opaque),
}

#[derive(Default)]
pub(super) struct Cuda {
    /// Each device's primary context, which plug-ins that use the CUDA runtime share.
    contexts: BTreeMap<u32, Opaque>,
    /// What the task holds, by handle, with the device of each.
    things: HashMap<GpuHandle, (u32, Thing)>,
    last_handle: GpuHandle,
    /// True once a plug-in has been called, which may have launched kernels of its own.
    lent_to_plugins: bool,
}

impl Cuda {
    pub(super) fn serve(
        &mut self,
        request: HelperRequest,
        payload: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<GpuHandle, String> {
        // SAFETY: each host pointer is to a live buffer of the length given, and device ranges
        // have been checked against their allocations.
        unsafe {
            match request {
                HelperRequest::Allocate { device, bytes } => {
                    let mut address = 0;
                    self.select(device)?;
                    // CUDA refuses to allocate nothing.
                    cuda!(cuMemAlloc_v2(&mut address, bytes.max(1) as usize))?;
                    cuda!(cuMemsetD8_v2(address, 0, bytes.max(1) as usize))?;
                    return self.keep(device, Thing::Buffer { address, bytes });
                }
                HelperRequest::Load { device } => {
                    self.select(device)?;
                    return self.keep(device, Thing::Module(load(payload)?));
                }
                HelperRequest::Write { buffer, offset } => {
                    let to = self.range(buffer, offset, payload.len())?;
                    cuda!(cuMemcpyHtoD_v2(to, payload.as_ptr().cast(), payload.len()))?;
                }
                HelperRequest::Read { buffer, offset, len } => {
                    let from = self.range(buffer, offset, len as usize)?;
                    output.resize(len as usize, 0);
                    cuda!(cuMemcpyDtoH_v2(output.as_mut_ptr().cast(), from, output.len()))?;
                }
                HelperRequest::KernelLaunch(launch) => self.launch(launch)?,
                HelperRequest::Synchronize { device } => self.synchronize(device)?,
                HelperRequest::Free(handle) => self.free(handle)?,
                HelperRequest::Finish | HelperRequest::Call { .. } => {
                    self.devices_in_use()
                        .into_iter()
                        .try_for_each(|device| self.synchronize(device))?;
                    self.things.clone().into_keys().try_for_each(|handle| self.free(handle))?;
                    self.last_handle = 0;
                }
            }
        }
        Ok(0)
    }

    /// Gets ready for a plug-in's call, which starts on device 0 whichever was used last.
    pub(super) fn lend_to_plugin(&mut self) -> Result<(), String> {
        self.lent_to_plugins = true;
        if self.contexts.is_empty() { Ok(()) } else { self.select(0) }
    }

    fn devices_in_use(&self) -> Vec<u32> {
        let mut count = 0;
        let mut cu_device = 0;
        let mut flags = 0;
        let mut active = 0;
        // SAFETY: the driver writes only to the variables that it is given. Before `cuInit` these
        // calls fail, and then nothing is in use.
        unsafe {
            if !self.lent_to_plugins || cuda!(cuDeviceGetCount(&mut count)).is_err() {
                return self.contexts.keys().copied().collect();
            }
            let is_active = |device: &i32| {
                cuda!(cuDeviceGet(&mut cu_device, *device)).is_ok()
                    && cuda!(cuDevicePrimaryCtxGetState(cu_device, &mut flags, &mut active)).is_ok()
                    && active != 0
            };
            (0..count).filter(is_active).map(|device| device as u32).collect()
        }
    }

    /// Starts to use a device, unless it is in use already.
    pub(super) fn open(&mut self, device: u32) -> Result<(), String> {
        let Entry::Vacant(entry) = self.contexts.entry(device) else { return Ok(()) };
        let mut cu_device = 0;
        let mut context = ptr::null_mut();
        // SAFETY: the driver writes only to the variables that it is given.
        unsafe {
            cuda!(cuInit(0))?;
            cuda!(cuDeviceGet(&mut cu_device, device as i32))?;
            cuda!(cuDevicePrimaryCtxRetain(&mut context, cu_device))?;
        }
        entry.insert(context);
        Ok(())
    }

    fn select(&mut self, device: u32) -> Result<(), String> {
        self.open(device)?;
        // SAFETY: the context is one that the driver gave.
        unsafe { cuda!(cuCtxSetCurrent(self.contexts[&device])) }
    }

    fn synchronize(&mut self, device: u32) -> Result<(), String> {
        self.select(device)?;
        // SAFETY: it takes no arguments.
        unsafe { cuda!(cuCtxSynchronize()) }
    }

    fn keep(&mut self, device: u32, thing: Thing) -> Result<GpuHandle, String> {
        if self.things.len() >= limits::GPU_HANDLES || self.last_handle == GpuHandle::MAX {
            return Err(format!(
                "a task may hold at most {} GPU buffers and modules",
                limits::GPU_HANDLES
            ));
        }
        self.last_handle += 1;
        self.things.insert(self.last_handle, (device, thing));
        Ok(self.last_handle)
    }

    /// Finds what a handle stands for, and makes its device the current one.
    fn get(&mut self, handle: GpuHandle) -> Result<(u32, Thing), String> {
        let (device, thing) = *self
            .things
            .get(&handle)
            .ok_or_else(|| format!("the task holds no GPU handle {handle}"))?;
        self.select(device).map(|()| (device, thing))
    }

    fn range(
        &mut self,
        buffer: GpuHandle,
        offset: u64,
        len: usize,
    ) -> Result<DevicePointer, String> {
        match self.get(buffer)?.1 {
            Thing::Buffer { address, bytes } if offset.saturating_add(len as u64) <= bytes => {
                Ok(address + offset)
            }
            Thing::Buffer { bytes, .. } => {
                Err(format!("{len} bytes at {offset} are outside a GPU buffer of {bytes}"))
            }
            Thing::Module(_) => Err(format!("the GPU handle {buffer} is not a buffer")),
        }
    }

    fn free(&mut self, handle: GpuHandle) -> Result<(), String> {
        let (device, thing) = self.get(handle)?;
        // A kernel may still be using it.
        self.synchronize(device)?;
        self.things.remove(&handle);
        // SAFETY: the driver gave it to us, and it is freed once.
        unsafe {
            match thing {
                Thing::Buffer { address, .. } => cuda!(cuMemFree_v2(address)),
                Thing::Module(module) => cuda!(cuModuleUnload(module)),
            }
        }
    }

    fn launch(
        &mut self,
        KernelLaunch { module, kernel, shape, arguments }: KernelLaunch,
    ) -> Result<(), String> {
        let (device, Thing::Module(module)) = self.get(module)? else {
            return Err(format!("the GPU handle {module} is not a module"));
        };
        let mut values = vec![0u64; ARGUMENT_SLOTS];
        for (value, argument) in values.iter_mut().zip(arguments.iter().copied()) {
            *value = match argument {
                KernelArgument::Value(bits)
                | KernelArgument::Integer(bits)
                | KernelArgument::Float { bits, .. } => bits,
                KernelArgument::Buffer(buffer) if self.get(buffer)?.0 == device => {
                    self.range(buffer, 0, 0)?
                }
                KernelArgument::Buffer(_) => {
                    return Err(format!("a buffer given to `{kernel}` is on another GPU"));
                }
            };
        }
        let mut pointers: Vec<*mut c_void> =
            values.iter_mut().map(|value| ptr::from_mut(value).cast()).collect();
        let name = CString::new(kernel.as_str()).map_err(|_| "a kernel's name has a NUL")?;
        let [gx, gy, gz, bx, by, bz, shared] = shape;
        let mut launch = || {
            let mut function = ptr::null_mut();
            let stream = ptr::null_mut();
            let extra = ptr::null_mut();
            // SAFETY: the name and the parameters outlive the calls. Where the driver cannot say
            // that they are the kernel's, that rests on the caller's grant, as does what the
            // kernel does, and at worst ends this process.
            unsafe {
                cuda!(cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
                check_parameters(function, &arguments)?;
                // What a kernel gets without asking has to hold its static shared memory too.
                if shared > 0 {
                    let bytes = shared.try_into().unwrap_or(i32::MAX);
                    cuda!(cuFuncSetAttribute(
                        function,
                        cuda_api::MAX_DYNAMIC_SHARED_SIZE_BYTES,
                        bytes
                    ))?;
                }
                let parameters = pointers.as_mut_ptr();
                cuda!(cuLaunchKernel(
                    function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra
                ))
            }
        };
        launch().map_err(|why| format!("kernel `{kernel}`: {why}"))
    }
}

/// Loads PTX or a cubin on the current device. An error has the compiler's own account.
fn load(image: &[u8]) -> Result<Opaque, String> {
    // PTX has to end in a NUL, and a cubin has to be aligned.
    let image = bytemuck::pod_collect_to_vec::<u8, u64>(&[image, &[0]].concat());
    let mut log = [0u8; LOG_BYTES];
    let mut options = [cuda_api::ERROR_LOG_BUFFER, cuda_api::ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
    let mut module = ptr::null_mut();
    let (image, options, values) =
        (image.as_ptr().cast(), options.as_mut_ptr(), values.as_mut_ptr());
    // SAFETY: there are two options with a value each, and the log is as long as they say. An image is
    // trusted, by the caller's grant.
    let loaded = unsafe { cuda!(cuModuleLoadDataEx(&mut module, image, 2, options, values)) };
    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
    loaded.map(|()| module).map_err(|why| format!("{why}\n{log}").trim_end().into())
}

/// Refuses arguments that the driver knows to be wrong for a kernel.
///
/// # Safety
///
/// `function` is one that the driver gave.
unsafe fn check_parameters(function: Opaque, given: &[KernelArgument]) -> Result<(), String> {
    let Some(describe) = cuda_api::get()?.cuFuncGetParamInfo else { return Ok(()) };
    let size_of_parameter = |position| {
        let mut offset = 0;
        let mut size = 0;
        // SAFETY: the driver writes only to these two, and fails past the last parameter.
        (unsafe { describe(function, position, &mut offset, &mut size) } == 0).then_some(size)
    };
    let sizes: Vec<usize> = (0..ARGUMENT_SLOTS).map_while(size_of_parameter).collect();
    match sizes.iter().position(|size| *size > size_of::<u64>()) {
        Some(wide) => Err(format!("its parameter {wide} has over 8 bytes: pass that in a buffer")),
        // A driver that describes none may be unable to.
        None if sizes.len() != given.len() && !sizes.is_empty() => {
            Err(format!("it takes {} argument(s), and was given {}", sizes.len(), given.len()))
        }
        None => {
            sizes.into_iter().zip(given).enumerate().try_for_each(|(position, (size, given))| {
                let Some(what) = given.misfit(size) else { return Ok(()) };
                Err(format!("its parameter {position} has {size} bytes, and was given {what}"))
            })
        }
    }
}

impl KernelArgument {
    /// What it is, if a parameter of so many bytes, which is at most 8, would read another value.
    fn misfit(self, size: usize) -> Option<String> {
        let unused = 64 - 8 * size.max(1) as u32;
        match self {
            Self::Buffer(_) if unused > 0 => Some("a buffer".into()),
            Self::Float { bytes, .. } if bytes != size => Some(format!("an f{}", 8 * bytes)),
            // A negative one keeps its sign if a bit of that is left.
            Self::Integer(bits)
                if bits.leading_zeros() < unused && bits.leading_ones() <= unused =>
            {
                Some(format!("the integer {}", bits as i64))
            }
            _ => None,
        }
    }
}

#[test]
fn an_integer_fits_if_it_keeps_its_value() {
    for (number, size, fits) in [
        (u32::MAX.into(), 4, true),
        (1 << 32, 4, false),
        (i32::MIN.into(), 4, true),
        (i64::from(i32::MIN) - 1, 4, false),
        (i64::MIN, 8, true),
        (256, 1, false),
    ] {
        assert_eq!(KernelArgument::Integer(number as u64).misfit(size).is_none(), fits, "{number}");
    }
}
