//! Safe forms of the imports in `docs/guest-abi.md`.

pub(crate) mod checkpoint;
pub(crate) mod comm;
pub(crate) mod fft;
pub(crate) mod native_calls;

use std::io::Write;

use serde::de::DeserializeOwned;
use wasmpi_abi::Gpu;

mod imports {
    // SAFETY: the types are those of `docs/guest-abi.md`. A call is `safe` if it writes no memory of
    // ours, since the host checks each range that it reads.
    #[link(wasm_import_module = "wasmpi_v1")]
    unsafe extern "C" {
        pub(super) fn read_arguments(to: *mut u8, len: usize);
        pub(super) safe fn append_result(from: *const u8, len: usize);
        pub(super) safe fn set_result(from: *const u8, len: usize);
        pub(super) safe fn fail(message: *const u8, len: usize) -> !;
        pub(super) safe fn reject(message: *const u8, len: usize) -> !;
        pub(super) safe fn panic(message: *const u8, len: usize, at: *const u8, at_len: usize)
        -> !;
        pub(crate) safe fn rank() -> u32;
        pub(crate) safe fn size() -> u32;
        pub(crate) safe fn local_rank() -> u32;
        pub(crate) safe fn pool_rank() -> u32;
        pub(super) fn processor_name(to: *mut u8, capacity: usize) -> usize;
        pub(super) fn gpu_ids(to: *mut u8, capacity: usize) -> usize;
        pub(super) fn gpus(to: *mut u8, capacity: usize) -> usize;
    }
}
pub(crate) use imports::{local_rank, pool_rank, rank, size};

pub(crate) fn arguments(len: u32) -> Vec<u8> {
    let len = len as usize;
    let mut bytes = Vec::with_capacity(len);
    // SAFETY: there is room for `len` bytes, and the host writes exactly that many or traps.
    unsafe {
        imports::read_arguments(bytes.as_mut_ptr(), len);
        bytes.set_len(len);
    }
    bytes
}

pub(crate) fn append_result(bytes: &[u8]) {
    imports::append_result(bytes.as_ptr(), bytes.len());
}

pub(crate) fn set_result(bytes: &[u8]) {
    flush();
    imports::set_result(bytes.as_ptr(), bytes.len());
}

pub(crate) fn fail(message: &str) -> ! {
    flush();
    imports::fail(message.as_ptr(), message.len())
}

pub(crate) fn reject(message: &str) -> ! {
    imports::reject(message.as_ptr(), message.len())
}

pub(crate) fn report_panics() {
    std::panic::set_hook(Box::new(|info| {
        let message = info.payload_as_str().unwrap_or("a panic whose payload is not text");
        let at = info.location().map(ToString::to_string).unwrap_or_default();
        flush();
        imports::panic(message.as_ptr(), message.len(), at.as_ptr(), at.len())
    }));
}

/// Makes libc forget the environment and the granted folders. It asks for them only once, and each
/// task has its own.
pub(crate) fn prepare_for_snapshot() {
    // SAFETY: wasi-libc defines both with this type.
    unsafe extern "C" {
        fn __wasilibc_deinitialize_environ();
        fn __wasilibc_reset_preopens();
    }
    flush();
    // SAFETY: std copies what it reads from either, and libc asks again on their next use.
    unsafe {
        __wasilibc_deinitialize_environ();
        __wasilibc_reset_preopens();
    }
}

/// Writes out an unfinished line, which would be lost when the instance is thrown away without its
/// exit handlers.
fn flush() {
    let _ = std::io::stdout().flush();
}

pub(crate) fn processor_name() -> String {
    String::from_utf8_lossy(&fetch(imports::processor_name)).into_owned()
}

pub(crate) fn gpu_ids() -> Vec<String> {
    fetch_value(imports::gpu_ids)
}

pub(crate) fn gpus() -> Vec<Gpu> {
    fetch_value(imports::gpus)
}

type Getter = unsafe extern "C" fn(*mut u8, usize) -> usize;

fn fetch(getter: Getter) -> Vec<u8> {
    // SAFETY: a getter returns the length it needs and never writes past the capacity given.
    unsafe {
        let mut bytes = vec![0; getter(std::ptr::null_mut(), 0)];
        getter(bytes.as_mut_ptr(), bytes.len());
        bytes
    }
}

fn fetch_value<T: DeserializeOwned>(getter: Getter) -> T {
    postcard::from_bytes(&fetch(getter)).expect("the host follows the ABI")
}
