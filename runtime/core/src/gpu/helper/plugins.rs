//! Calls into the shared libraries that the caller named. `runtime/include/wasmpi_plugin.h` is the ABI.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::task::limits;

#[repr(C)]
struct PluginCall {
    size: usize,
    input: *const u8,
    input_len: usize,
    gpu_ids: *const *const c_char,
    gpu_count: usize,
    output: unsafe extern "C" fn(*const PluginCall, usize) -> *mut c_void,
    host: *mut Vec<u8>,
}

pub(super) struct Plugins {
    paths: Vec<PathBuf>,
    loaded: Vec<Library>,
}

impl Plugins {
    pub(super) fn new(paths: Vec<PathBuf>) -> Self {
        Self { paths, loaded: Vec::new() }
    }

    /// Loads the libraries, unless that has been done.
    pub(super) fn load(&mut self) -> Result<(), String> {
        for path in &self.paths[self.loaded.len()..] {
            // Bound now, since a missing symbol would otherwise end the process in mid-call.
            // SAFETY: the caller named it as code to trust, and it can harm only this process.
            let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) };
            self.loaded.push(
                library.map_err(|error| {
                    format!("cannot load the plug-in {}: {error}", path.display())
                })?,
            );
        }
        Ok(())
    }

    pub(super) fn call(
        &self,
        name: &str,
        gpu_ids: &[String],
        input: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<(), String> {
        // The prefix keeps a guest from everything else that a library links, such as `system`.
        let symbol = format!("wasmpi_plugin_{name}");
        // SAFETY: the header gives every function of that prefix this type.
        let find = |library: &Library| unsafe {
            library
                .get::<unsafe extern "C" fn(*const PluginCall) -> c_int>(symbol.as_bytes())
                .ok()
                .map(|f| *f)
        };
        let function = self
            .loaded
            .iter()
            .find_map(find)
            .ok_or_else(|| format!("no plug-in has the function `{symbol}`"))?;
        let ids: Vec<CString> =
            gpu_ids.iter().filter_map(|id| CString::new(id.as_str()).ok()).collect();
        let ids: Vec<_> = ids.iter().map(|id| id.as_ptr()).collect();
        let aligned: Vec<u64> = bytemuck::pod_collect_to_vec(input);
        let call = PluginCall {
            size: size_of::<PluginCall>(),
            input: aligned.as_ptr().cast(),
            input_len: input.len(),
            gpu_ids: ids.as_ptr(),
            gpu_count: ids.len(),
            output: make_output,
            host: output,
        };
        // SAFETY: all that `call` points to outlives the call.
        match unsafe { function(&call) } {
            0 => Ok(()),
            status => {
                let said =
                    String::from_utf8_lossy(&output[..output.len().min(limits::MESSAGE_BYTES)])
                        .into_owned();
                output.clear();
                Err(format!("the plug-in function `{name}` returned {status}. {said}")
                    .trim_end()
                    .to_owned())
            }
        }
    }
}

/// Gives a plug-in room for its output.
///
/// # Safety
///
/// `call` is the one that is running, and one thread at a time uses it, as the header asks.
unsafe extern "C" fn make_output(call: *const PluginCall, len: usize) -> *mut c_void {
    // SAFETY: its output is alive, and nothing else refers to it.
    let output = unsafe { &mut *(*call).host };
    // At least 16 bytes, so that the allocator aligns it for any number.
    if len > limits::VALUE_BYTES
        || output.try_reserve(len.max(16).saturating_sub(output.len())).is_err()
    {
        return std::ptr::null_mut();
    }
    output.resize(len, 0);
    output.as_mut_ptr().cast()
}
