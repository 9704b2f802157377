//! Communication of a rank that is alone. Each thread is such a rank, as each test is.

use std::cell::RefCell;

use wasmpi_abi::{ANY, Op, Pattern};

pub(crate) use super::fail;

thread_local! {
    static SENT: RefCell<Vec<(u32, String, Vec<u8>)>> = RefCell::default();
    static HELD: RefCell<Vec<u8>> = RefCell::default();
}

fn check(rank: u32) {
    assert_eq!(rank, 0, "outside a sandbox there is only rank 0");
}

pub(crate) fn barrier() {}

pub(crate) fn send(to: u32, tag: u32, label: &str, bytes: &[u8]) {
    check(to);
    SENT.with_borrow_mut(|sent| sent.push((tag, label.to_owned(), bytes.to_vec())));
}

pub(crate) fn receive(from: u32, tag: u32, label: &str, capacity: usize) -> [u32; 3] {
    check(if from == ANY { 0 } else { from });
    let (tag, sent_as, bytes) = SENT.with_borrow_mut(|sent| {
        let found = sent.iter().position(|(own, ..)| tag == ANY || tag == *own);
        sent.remove(found.expect("no such message was sent, and there is no other rank to send it"))
    });
    assert_eq!(sent_as, label, "the message was sent as another type");
    assert!(bytes.len() <= capacity, "the message does not fit");
    [0, tag, hold(bytes)]
}

pub(crate) fn try_receive(from: u32, tag: u32, label: &str) -> Option<[u32; 3]> {
    check(if from == ANY { 0 } else { from });
    let has_arrived =
        SENT.with_borrow(|sent| sent.iter().any(|(own, ..)| tag == ANY || tag == *own));
    has_arrived.then(|| receive(from, tag, label, usize::MAX))
}

pub(crate) fn among(_ranks: &[u32], _context: u64) {}

fn hold(bytes: Vec<u8>) -> u32 {
    let len = bytes.len() as u32;
    HELD.set(bytes);
    len
}

pub(crate) fn take(bytes: &mut [u8]) {
    bytes.copy_from_slice(&HELD.take());
}

pub(crate) fn broadcast(root: u32, _label: &str, _bytes: &mut [u8]) {
    check(root);
}

pub(crate) fn reduce<T>(root: u32, _op: Op, _numbers: &mut [T]) {
    check(if root == ANY { 0 } else { root });
}

pub(crate) fn exchange(
    pattern: Pattern,
    root: u32,
    _label: &str,
    parts: &[u8],
    _lens: &mut [u32],
) -> u32 {
    check(root);
    hold(if pattern == Pattern::Broadcast { Vec::new() } else { parts.to_vec() })
}
