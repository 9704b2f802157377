//! The memory of arrays, through Python's buffer protocol.

#![expect(unsafe_code, reason = "a buffer is a pointer and a length")]

use std::ffi::CStr;

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};
use wasmpi_abi::Number;
use wasmpi_core::os::large_copy;
use wasmpi_core::text::units::MIB;
use wasmpi_core::value::Block;

/// An object's numbers, in row-major order.
pub(crate) struct Numbers<'py> {
    element: Number,
    buffer: PyUntypedBuffer,
    /// A copy without gaps, if the object has gaps or another order.
    packed: Option<Bound<'py, PyBytes>>,
}

impl<'py> Numbers<'py> {
    /// The numbers of an object, if it is a buffer of a kind that guests have.
    pub(crate) fn of(object: &Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        let py = object.py();
        let Ok(buffer) = PyUntypedBuffer::get(object) else { return Ok(None) };
        let Some(element) = element_of(buffer.format(), buffer.item_size()) else {
            return Ok(None);
        };
        // A masked array's buffer also has the values that are to be ignored.
        if object.hasattr(intern!(py, "mask"))? {
            return Ok(None);
        }
        let packed = match buffer.is_c_contiguous() {
            true => None,
            false => Some(PyMemoryView::from(object)?.call_method0("tobytes")?.cast_into()?),
        };
        Ok(Some(Self { element, buffer, packed }))
    }

    pub(crate) fn block(&self) -> Block<'_> {
        let bytes = match (&self.packed, self.buffer.len_bytes()) {
            (Some(packed), _) => packed.as_bytes(),
            (None, 0) => &[],
            // SAFETY: the buffer is contiguous, and its owner keeps it in place while it is held.
            // No Python code runs while a block is read, so only native code that has released the
            // GIL could write to it, and that races with any reader.
            (None, len) => unsafe { std::slice::from_raw_parts(self.buffer.buf_ptr().cast(), len) },
        };
        Block { element: self.element, shape: self.buffer.shape(), bytes, may_round: true }
    }
}

fn element_of(format: &CStr, width: usize) -> Option<Number> {
    let (&[code] | &[b'@' | b'=' | b'<', code]) = format.to_bytes() else { return None };
    let of_kind: &[Number] = match code {
        b'B' | b'H' | b'I' | b'L' | b'Q' | b'N' => {
            &[Number::U8, Number::U16, Number::U32, Number::U64]
        }
        b'b' | b'h' | b'i' | b'l' | b'q' | b'n' => {
            &[Number::I8, Number::I16, Number::I32, Number::I64]
        }
        b'f' | b'd' => &[Number::F32, Number::F64],
        _ => &[],
    };
    of_kind.iter().copied().find(|number| number.width() == width)
}

/// A new numpy array of one dimension, with a copy of these numbers.
pub(crate) fn new_array<'py>(
    py: Python<'py>,
    element: Number,
    bytes: &[u8],
) -> PyResult<Bound<'py, PyAny>> {
    let kind = if element.is_float() {
        'f'
    } else if element.is_signed() {
        'i'
    } else {
        'u'
    };
    let dtype = format!("{kind}{}", element.width());
    let numpy = py.import(intern!(py, "numpy"))?;
    let array = numpy.call_method1(intern!(py, "empty"), (bytes.len() / element.width(), dtype))?;
    if bytes.is_empty() {
        return Ok(array);
    }
    let buffer = PyUntypedBuffer::get(&array)?;
    if buffer.readonly() || !buffer.is_c_contiguous() || buffer.len_bytes() != bytes.len() {
        return Err(PyBufferError::new_err("its bytes do not fill an array"));
    }
    // SAFETY: the buffer is writable and of this length, and nothing else knows the array yet.
    let room =
        unsafe { std::slice::from_raw_parts_mut(buffer.buf_ptr().cast::<u8>(), bytes.len()) };
    if bytes.len() > MIB {
        py.detach(|| large_copy::fill(room, bytes));
    } else {
        room.copy_from_slice(bytes);
    }
    Ok(array)
}
