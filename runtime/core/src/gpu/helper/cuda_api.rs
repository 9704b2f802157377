//! The functions of NVIDIA's driver that we call, as `cuda.h` declares them.
//!
//! They are declared here because cudarc prefers `libcuda.so`, which is often the toolkit's stub,
//! and returns a closed enum, to which each driver adds codes.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use libloading::Library;

pub(super) type DevicePointer = u64;
/// A context, a module, a function or a stream.
pub(super) type Opaque = *mut c_void;

pub(super) const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;
pub(super) const ERROR_LOG_BUFFER: c_int = 5;
pub(super) const ERROR_LOG_BUFFER_SIZE_BYTES: c_int = 6;
const DEVICE_UNAVAILABLE: c_int = 46;
const INVALID_DEVICE: c_int = 101;

macro_rules! cuda_api {
    ($($name:ident($($ty:ty),*))*) => {
        #[expect(non_snake_case, reason = "they are CUDA's names")]
        pub(super) struct CudaApi {
            $(pub(super) $name: unsafe extern "C" fn($($ty),*) -> c_int,)*
            /// The size of a kernel's parameter. Drivers have this function from CUDA 12.4 on.
            pub(super) cuFuncGetParamInfo: Option<unsafe extern "C" fn(Opaque, usize, *mut usize, *mut usize) -> c_int>,
            _library: Library,
        }

        fn load() -> Result<CudaApi, libloading::Error> {
            // SAFETY: this is the system's driver, the types are those of its header, and the
            // library stays loaded beside its functions.
            unsafe {
                let library = Library::new("libcuda.so.1")?;
                Ok(CudaApi {
                    $($name: *library.get(stringify!($name).as_bytes())?,)*
                    cuFuncGetParamInfo: library.get(b"cuFuncGetParamInfo").ok().map(|found| *found),
                    _library: library,
                })
            }
        }
    };
}

cuda_api! {
    cuInit(c_uint)
    cuGetErrorName(c_int, *mut *const c_char)
    cuDeviceGetCount(*mut c_int)
    cuDeviceGet(*mut c_int, c_int)
    cuDevicePrimaryCtxRetain(*mut Opaque, c_int)
    cuDevicePrimaryCtxGetState(c_int, *mut c_uint, *mut c_int)
    cuCtxSetCurrent(Opaque)
    cuCtxSynchronize()
    cuMemAlloc_v2(*mut DevicePointer, usize)
    cuMemFree_v2(DevicePointer)
    cuMemsetD8_v2(DevicePointer, u8, usize)
    cuMemcpyHtoD_v2(DevicePointer, *const c_void, usize)
    cuMemcpyDtoH_v2(*mut c_void, DevicePointer, usize)
    cuModuleLoadDataEx(*mut Opaque, *const c_void, c_uint, *mut c_int, *mut *mut c_void)
    cuModuleUnload(Opaque)
    cuModuleGetFunction(*mut Opaque, Opaque, *const c_char)
    cuFuncSetAttribute(Opaque, c_int, c_int)
    cuLaunchKernel(Opaque, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Opaque, *mut *mut c_void, *mut *mut c_void)
}

pub(super) fn get() -> Result<&'static CudaApi, String> {
    static DRIVER: LazyLock<Result<CudaApi, libloading::Error>> = LazyLock::new(load);
    DRIVER.as_ref().map_err(|error| format!("this node has no CUDA driver: {error}"))
}

/// Calls the driver, and names the call if it fails.
macro_rules! cuda {
    ($call:ident($($argument:expr),*)) => {
        match cuda_api::get() {
            Ok(cuda_api) => cuda_api.check(stringify!($call), (cuda_api.$call)($($argument),*)),
            Err(why) => Err(why),
        }
    };
}
pub(super) use cuda;

impl CudaApi {
    pub(super) fn check(&self, call: &str, code: c_int) -> Result<(), String> {
        let advice = match code {
            0 => return Ok(()),
            DEVICE_UNAVAILABLE => {
                ". The card may allow only one process: give it to one rank of one task"
            }
            INVALID_DEVICE => ". Under MIG a rank may be able to use only one slice",
            _ => "",
        };
        let mut name = std::ptr::null();
        // SAFETY: on success the driver points `name` at a constant C string.
        let name =
            unsafe { ((self.cuGetErrorName)(code, &mut name) == 0).then(|| CStr::from_ptr(name)) };
        let name =
            name.map_or_else(|| format!("error {code}"), |name| name.to_string_lossy().into());
        Err(format!("{call} failed: {name}{advice}"))
    }
}
