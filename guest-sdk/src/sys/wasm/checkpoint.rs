//! Safe forms of the `checkpoint_*` imports.

use wasmpi_abi::ANY;

// SAFETY: the types are those of `docs/guest-abi.md`.
#[link(wasm_import_module = "wasmpi_v1")]
unsafe extern "C" {
    safe fn checkpoint_due() -> u32;
    safe fn checkpoint_put(label: *const u8, label_len: usize, from: *const u8, len: usize);
    safe fn checkpoint_find(label: *const u8, label_len: usize, len: u32) -> u32;
    fn checkpoint_take(to: *mut u8, len: usize);
}

pub(crate) fn due() -> bool {
    checkpoint_due() != 0
}

pub(crate) fn save(label: &str, state: &[u8]) {
    checkpoint_put(label.as_ptr(), label.len(), state.as_ptr(), state.len());
}

pub(crate) fn load(label: &str) -> Option<Vec<u8>> {
    let len = checkpoint_find(label.as_ptr(), label.len(), ANY);
    (len != ANY).then(|| {
        let mut state = vec![0; len as usize];
        // SAFETY: the host writes as many bytes as there are.
        unsafe { checkpoint_take(state.as_mut_ptr(), state.len()) };
        state
    })
}
