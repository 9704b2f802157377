//! A safe form of the import `fft`.

use crate::fft::Float;

// SAFETY: the types are those of `docs/guest-abi.md`.
#[link(wasm_import_module = "wasmpi_v1")]
unsafe extern "C" {
    fn fft(kind: u32, signal: *mut u8, points: usize, is_inverse: u32);
}

pub(crate) fn transform<T: Float>(signal: &mut [[T; 2]], is_inverse: bool) {
    let kind = if size_of::<T>() == 4 { 2 } else { 3 };
    // SAFETY: the host writes so many points of that kind.
    unsafe { fft(kind, signal.as_mut_ptr().cast(), signal.len(), is_inverse.into()) }
}
