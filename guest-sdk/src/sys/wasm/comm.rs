//! Safe forms of the `comm_*` imports.

use wasmpi_abi::{Element, Op, Pattern};

// SAFETY: the types are those of `docs/guest-abi.md`. A call is `safe` if it writes no memory of
// ours, since the host checks each range that it reads.
#[link(wasm_import_module = "wasmpi_v1")]
unsafe extern "C" {
    safe fn comm_barrier();
    safe fn comm_fail(message: *const u8, len: usize) -> !;
    safe fn comm_send(
        to: u32,
        tag: u32,
        label: *const u8,
        label_len: usize,
        from: *const u8,
        len: usize,
    );
    fn comm_receive(
        from: u32,
        tag: u32,
        label: *const u8,
        label_len: usize,
        capacity: usize,
        status: *mut [u32; 3],
    );
    fn comm_try_receive(
        from: u32,
        tag: u32,
        label: *const u8,
        label_len: usize,
        capacity: usize,
        status: *mut [u32; 3],
    ) -> u32;
    safe fn comm_among(ranks: *const u32, count: usize, context: u64);
    fn comm_take(to: *mut u8, len: usize);
    fn comm_broadcast(root: u32, label: *const u8, label_len: usize, data: *mut u8, len: usize);
    fn comm_reduce(root: u32, op: u32, kind: u32, data: *mut u8, len: usize);
    fn comm_exchange(
        pattern: u32,
        root: u32,
        label: *const u8,
        label_len: usize,
        parts: *const u8,
        lens: *mut u32,
    ) -> u32;
}

pub(crate) fn barrier() {
    comm_barrier();
}

pub(crate) fn fail(message: &str) -> ! {
    comm_fail(message.as_ptr(), message.len())
}

pub(crate) fn send(to: u32, tag: u32, label: &str, bytes: &[u8]) {
    comm_send(to, tag, label.as_ptr(), label.len(), bytes.as_ptr(), bytes.len());
}

/// Waits for a message, and gives its sender, tag and length.
pub(crate) fn receive(from: u32, tag: u32, label: &str, capacity: usize) -> [u32; 3] {
    let mut status = [0; 3];
    // SAFETY: the host writes the three numbers and nothing else.
    unsafe { comm_receive(from, tag, label.as_ptr(), label.len(), capacity, &mut status) };
    status
}

/// Gives the sender, tag and length of a message, if one has arrived.
pub(crate) fn try_receive(from: u32, tag: u32, label: &str) -> Option<[u32; 3]> {
    let mut status = [0; 3];
    // SAFETY: as in `receive`.
    let found = unsafe {
        comm_try_receive(from, tag, label.as_ptr(), label.len(), usize::MAX, &mut status)
    };
    (found != 0).then_some(status)
}

pub(crate) fn among(ranks: &[u32], context: u64) {
    comm_among(ranks.as_ptr(), ranks.len(), context);
}

pub(crate) fn take(bytes: &mut [u8]) {
    // SAFETY: the host writes only within the range that it is given.
    unsafe { comm_take(bytes.as_mut_ptr(), bytes.len()) }
}

pub(crate) fn broadcast(root: u32, label: &str, bytes: &mut [u8]) {
    // SAFETY: as in `take`.
    unsafe { comm_broadcast(root, label.as_ptr(), label.len(), bytes.as_mut_ptr(), bytes.len()) }
}

pub(crate) fn reduce<T: Element>(root: u32, op: Op, numbers: &mut [T]) {
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(numbers);
    // SAFETY: as in `take`, and any bits are a valid `Element`.
    unsafe { comm_reduce(root, op as u32, T::NUMBER as u32, bytes.as_mut_ptr(), bytes.len()) }
}

pub(crate) fn exchange(
    pattern: Pattern,
    root: u32,
    label: &str,
    parts: &[u8],
    lens: &mut [u32],
) -> u32 {
    assert_eq!(lens.len(), super::size() as usize);
    // SAFETY: the host writes at most one length for each rank, and `lens` has that many.
    unsafe {
        comm_exchange(
            pattern as u32,
            root,
            label.as_ptr(),
            label.len(),
            parts.as_ptr(),
            lens.as_mut_ptr(),
        )
    }
}
