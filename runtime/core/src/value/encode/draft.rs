//! Arguments while they are written. Bytes are moved only here, so that shared values move along.

use std::ops::Range;
use std::sync::Arc;

use super::nested::Nesting;
use crate::task::{Arguments, SharedBytes, Splice, limits};
use crate::text::units::KIB;
use crate::value::mismatch::Mismatch;

/// The size up to which a shared value costs less to copy into each call than to send apart.
const COPIED_BYTES: usize = 16 * KIB;

#[derive(Default)]
pub(in crate::value) struct Draft {
    /// The call's own bytes, which others may add to.
    pub(super) bytes: Vec<u8>,
    splices: Vec<Splice>,
    /// How much longer the shared values make them.
    spliced_bytes: usize,
    /// The nested lists of the `NdArray` that is being written.
    pub(super) nesting: Nesting,
    /// How many futures have been left out, for want of their values.
    pub(super) gaps: usize,
}

/// The end of a draft, cut off to be put back in another order.
pub(super) struct Tail {
    start: usize,
    bytes: Vec<u8>,
    splices: Vec<Splice>,
}

impl Draft {
    /// Refuses arguments that would grow too large. It is called before each value and each large
    /// copy, so before they are held.
    pub(super) fn check_room(&self, more: usize) -> Result<(), Mismatch> {
        if (self.bytes.len() + self.spliced_bytes).saturating_add(more) > limits::VALUE_BYTES {
            return Err(Mismatch::new(
                "the arguments take more than 2 GiB: put the data in a file, and grant its folder",
            ));
        }
        Ok(())
    }

    /// Makes sure of memory for the next small value, so that a lack of it is an error.
    pub(super) fn make_room(&mut self) -> Result<(), Mismatch> {
        self.check_room(0)?;
        let is_large = self.bytes.len() > COPIED_BYTES;
        if is_large { self.bytes.try_reserve(KIB).map_err(Mismatch::new) } else { Ok(()) }
    }

    pub(super) fn add_shared(&mut self, value: Arc<SharedBytes>) -> Result<(), Mismatch> {
        self.check_room(value.bytes.len())?;
        if value.bytes.len() <= COPIED_BYTES {
            self.bytes.extend_from_slice(&value.bytes);
        } else {
            self.spliced_bytes += value.bytes.len() - 1;
            self.splices.push(Splice { at: self.bytes.len(), value });
            self.bytes.push(0);
        }
        Ok(())
    }

    /// Whether the bytes from `start` on are all there, with no shared value or future apart.
    pub(super) fn is_whole_from(&self, start: usize) -> bool {
        self.gaps == 0 && count_before(&self.splices, start) == self.splices.len()
    }

    /// Replaces a length that was guessed wrong.
    pub(super) fn replace(&mut self, old: Range<usize>, new: Vec<u8>) {
        let later = count_before(&self.splices, old.end);
        for splice in &mut self.splices[later..] {
            splice.at = splice.at - old.len() + new.len();
        }
        self.bytes.splice(old, new);
    }

    pub(super) fn cut_at(&mut self, start: usize) -> Tail {
        let splices = self.splices.split_off(count_before(&self.splices, start));
        Tail { start, bytes: self.bytes.split_off(start), splices }
    }

    /// Adds what lay in `span` before the tail was cut off.
    pub(super) fn put_back(&mut self, tail: &Tail, span: &Range<usize>) {
        let [first, end] = [span.start, span.end].map(|at| count_before(&tail.splices, at));
        for Splice { at, value } in &tail.splices[first..end] {
            let at = self.bytes.len() + (at - span.start);
            self.splices.push(Splice { at, value: value.clone() });
        }
        self.bytes.extend_from_slice(&tail.bytes[span.start - tail.start..span.end - tail.start]);
    }

    pub(in crate::value) fn finish(self) -> Result<Arguments, Mismatch> {
        self.check_room(0).map(|()| Arguments::new(self.bytes.into(), self.splices))
    }
}

fn count_before(splices: &[Splice], position: usize) -> usize {
    splices.partition_point(|splice| splice.at < position)
}
