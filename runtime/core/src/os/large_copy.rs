//! Copies of many megabytes. One core gets a fraction of the memory's speed, and less on fresh pages.

#![expect(unsafe_code, reason = "it fills a vector's spare room")]

use std::thread;

use parking_lot::Mutex;

use crate::text::units::MIB;

/// The size of the pieces that threads take in turn. Copying one takes far longer than starting a thread.
const PIECE_BYTES: usize = 4 * MIB;
const MAX_THREADS: usize = 4;

/// Does what `copy_from_slice` does, on several threads if it is large.
pub fn fill(to: &mut [u8], from: &[u8]) {
    in_pieces(to, from, <[u8]>::copy_from_slice);
}

/// Does what `extend_from_slice` does, on several threads if it is large.
pub(crate) fn extend(buffer: &mut Vec<u8>, more: &[u8]) {
    buffer.reserve(more.len());
    in_pieces(&mut buffer.spare_capacity_mut()[..more.len()], more, |to, from| {
        _ = to.write_copy_of_slice(from)
    });
    // SAFETY: so many bytes after its end have just been written.
    unsafe { buffer.set_len(buffer.len() + more.len()) };
}

fn in_pieces<T: Send>(to: &mut [T], from: &[u8], copy: impl Fn(&mut [T], &[u8]) + Sync) {
    assert_eq!(to.len(), from.len());
    if from.len() < 2 * PIECE_BYTES {
        return copy(to, from);
    }
    let pieces = Mutex::new(to.chunks_mut(PIECE_BYTES).zip(from.chunks(PIECE_BYTES)));
    let next = || pieces.lock().next();
    let work = || std::iter::from_fn(next).for_each(|(to, from)| copy(to, from));
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) {
            // A thread that cannot start leaves its share to the others.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}

#[test]
fn every_piece_lands_in_its_place() {
    let bytes: Vec<u8> = (0..2 * PIECE_BYTES + 5).map(|at| (at % 251) as u8).collect();
    let mut buffer = vec![9];
    extend(&mut buffer, &bytes);
    assert!(buffer[0] == 9 && buffer[1..] == bytes);
    fill(&mut buffer[..bytes.len()], &bytes);
    assert!(buffer.starts_with(&bytes));
}
