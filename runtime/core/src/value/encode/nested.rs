//! The shape of an `NdArray` that is given as nested lists, and the check of one that is not.

use wasmpi_abi::Number;

use crate::value::mismatch::Mismatch;
use crate::value::number::{put, take};

/// What has been seen of nested lists, for each axis.
#[derive(Default)]
pub(super) struct Nesting(Vec<Axis>);

#[derive(Clone, Copy, Default)]
struct Axis {
    len: usize,
    lists: usize,
}

impl Nesting {
    /// Notes a list of `len` elements that lies inside `axis` others.
    pub(super) fn note_list(&mut self, axis: usize, len: usize) -> Result<(), Mismatch> {
        self.0.resize(self.0.len().max(axis + 1), Axis::default());
        let seen = &mut self.0[axis];
        if seen.lists > 0 && seen.len != len {
            return Err(Mismatch::new(format_args!(
                "expected {} elements as in the rows before it, found {len}",
                seen.len
            )));
        }
        *seen = Axis { len, lists: seen.lists + 1 };
        Ok(())
    }

    /// The bytes that go before the numbers, once the outermost list has been noted.
    pub(super) fn header(self, element: Number) -> Result<Vec<u8>, Mismatch> {
        let mut len = 1;
        for axis in &self.0 {
            if axis.lists != len {
                return Err(Mismatch::new("its lists are not all nested to the same depth"));
            }
            len *= axis.len;
        }
        let mut header = Vec::new();
        put(&self.0.iter().map(|axis| axis.len).collect::<Vec<_>>(), &mut header);
        put(&(len * element.width()), &mut header);
        Ok(header)
    }
}

/// Refuses an encoded `NdArray` whose numbers do not fill its shape.
pub(super) fn check_filled(mut array: &[u8], element: Number) -> Result<(), Mismatch> {
    let shape: Vec<usize> = take(&mut array)?;
    let len = take::<usize>(&mut array)? / element.width();
    match shape.iter().try_fold(1usize, |len, axis| len.checked_mul(*axis)) == Some(len) {
        true => Ok(()),
        false => Err(Mismatch::new(format_args!("{len} numbers do not fill the shape {shape:?}"))),
    }
}
