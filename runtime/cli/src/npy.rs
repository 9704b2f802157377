//! numpy's `.npy` files: a header in Python's notation, and then the numbers.

use std::borrow::Cow;

use serde::Deserialize;
use wasmpi_abi::Number;
use wasmpi_core::text::units::KIB;
use wasmpi_core::value::{Block, Element};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
const HEADER_BYTES: usize = 64 * KIB;
/// The numbers start at a multiple of this.
const ALIGNMENT: usize = 64;
const MOST_AXES: usize = 64;
/// The most lists in an array that has no numbers, since those take no room in its file.
const EMPTY_LISTS: usize = 1 << 20;
const CUT_SHORT: &str = "the file is cut short";

const CODES: [(&str, Number); 10] = [
    ("u1", Number::U8),
    ("u2", Number::U16),
    ("u4", Number::U32),
    ("u8", Number::U64),
    ("i1", Number::I8),
    ("i2", Number::I16),
    ("i4", Number::I32),
    ("i8", Number::I64),
    ("f4", Number::F32),
    ("f8", Number::F64),
];

#[derive(Deserialize)]
struct Header {
    descr: serde_json::Value,
    fortran_order: bool,
    shape: Vec<usize>,
}

/// A file's numbers, little-endian and in row-major order.
pub(crate) struct NpyArray<'a> {
    element: Number,
    shape: Vec<usize>,
    bytes: Cow<'a, [u8]>,
}

impl<'a> NpyArray<'a> {
    pub(crate) fn read(file: &'a [u8]) -> Result<Self, String> {
        let (Header { descr, fortran_order, shape }, data) = split(file)?;
        let descr =
            descr.as_str().ok_or("it has named fields: save one, or the table as Parquet")?;
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let (element, width) = element_of(code)?;
        let size = shape.iter().try_fold(width, |size, len| size.checked_mul(*len));
        if shape.len() > MOST_AXES {
            return Err(format!("an array may have at most {MOST_AXES} axes"));
        }
        if size != Some(data.len()) {
            let is_long = size.is_some_and(|size| size < data.len());
            let cause = if is_long { "save one array to a file" } else { CUT_SHORT };
            return Err(format!(
                "its header has the shape {shape:?} of {descr}, and {} bytes follow it: {cause}",
                data.len()
            ));
        }
        let lists = shape.iter().fold(1usize, |count, len| count.saturating_mul(*len.max(&1)));
        if data.is_empty() && lists > EMPTY_LISTS {
            return Err(format!(
                "it has no numbers, in the shape {shape:?}: at most {EMPTY_LISTS} lists may be empty"
            ));
        }
        let mut bytes = Cow::Borrowed(data);
        if fortran_order && shape.len() > 1 {
            bytes = in_row_major_order(data, &shape, width).into();
        }
        if descr.starts_with('>') {
            bytes.to_mut().chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        if code == "f2" {
            let widened = |bits: &[u8; 2]| half::f16::from_le_bytes(*bits).to_f32().to_le_bytes();
            bytes = bytes.as_chunks().0.iter().flat_map(widened).collect();
        }
        Ok(Self { element, shape, bytes })
    }

    pub(crate) fn block(&self) -> Block<'_> {
        Block { element: self.element, shape: &self.shape, bytes: &self.bytes, may_round: false }
    }
}

/// A file's header, and what follows it.
fn split(file: &[u8]) -> Result<(Header, &[u8]), String> {
    let (len, rest) = match file.get(MAGIC.len()..).unwrap_or_default() {
        [1, _, a, b, rest @ ..] => (u16::from_le_bytes([*a, *b]) as usize, rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        [] | [1..=3, ..] => return Err(CUT_SHORT.into()),
        [version, ..] => {
            return Err(format!("it is .npy of version {version}, and wasmpi reads 1 to 3"));
        }
    };
    let (header, data) = rest.split_at_checked(len).ok_or(CUT_SHORT)?;
    if len > HEADER_BYTES {
        return Err("its header is too long for an array of numbers".into());
    }
    // Python 2 wrote an `L` after a length.
    let mut json = String::from_utf8_lossy(header).replace([' ', 'L'], "");
    for (python, ours) in [
        ("'", "\""),
        ("(", "["),
        (")", "]"),
        (",]", "]"),
        (",}", "}"),
        ("True", "true"),
        ("False", "false"),
    ] {
        json = json.replace(python, ours);
    }
    Ok((serde_json::from_str(&json).map_err(|_| "its header is damaged")?, data))
}

/// The numbers that a type's code stands for, and their width in a file.
fn element_of(code: &str) -> Result<(Number, usize), String> {
    let known = CODES.iter().find(|(known, _)| *known == code);
    Err(match code {
        _ if let Some((_, number)) = known => return Ok((*number, number.width())),
        "b1" => return Ok((Number::U8, 1)),
        "f2" => return Ok((Number::F32, 2)),
        _ if code.starts_with('O') => {
            "it holds Python objects, which wasmpi does not unpickle: save numbers, as `a.astype(float)`".into()
        }
        _ if code.starts_with('c') => {
            "it holds complex numbers: save them as pairs, as `np.stack([a.real, a.imag], axis=-1)`".into()
        }
        _ => format!("it holds `{code:.20}`: save integers, floats of up to 64 bits, or bools"),
    })
}

fn in_row_major_order(column_major: &[u8], shape: &[usize], width: usize) -> Vec<u8> {
    let stride = |size: &mut usize, len: &usize| Some(std::mem::replace(size, *size * len));
    let strides: Vec<_> = shape.iter().scan(width, stride).collect();
    let mut position = vec![0; shape.len()];
    let mut offset = 0;
    let mut rows = Vec::with_capacity(column_major.len());
    while rows.len() < column_major.len() {
        rows.extend_from_slice(&column_major[offset..offset + width]);
        for axis in (0..shape.len()).rev() {
            position[axis] += 1;
            offset += strides[axis];
            if position[axis] < shape[axis] {
                break;
            }
            offset -= std::mem::take(&mut position[axis]) * strides[axis];
        }
    }
    rows
}

/// What comes before the elements of an array in its file.
pub(crate) fn header(element: Element, shape: &[usize]) -> Vec<u8> {
    let known = CODES.iter().find(|(_, number)| Element::Number(*number) == element);
    let code = match element {
        Element::Bool => "b1",
        Element::Number(Number::Usize) => "u4",
        Element::Number(_) => known.map_or("i4", |(code, _)| code),
    };
    let order = if element.width() == 1 { '|' } else { '<' };
    let shape: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape})}}");
    let before = MAGIC.len() + 4;
    let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), format!("{text:0$}\n", len - 1).as_bytes()]
        .concat()
}

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz {
    use arbitrary::{Result, Unstructured};

    use super::*;
    use crate::testing::{damage, some};

    /// An array is read as it was written, and no damage makes the reader panic or give numbers that
    /// do not fill their shape.
    pub(crate) fn arrays(u: &mut Unstructured) -> Result<()> {
        let (_, element) = *u.choose(&CODES)?;
        let shape = some(u, 4, |u| u.int_in_range(0..=3usize))?;
        let bytes: Vec<_> =
            (0..shape.iter().product::<usize>() * element.width()).map(|at| at as u8).collect();
        let file = [header(Element::Number(element), &shape), bytes.clone()].concat();
        let read = NpyArray::read(&file).unwrap();
        assert_eq!((read.element, read.shape, &*read.bytes), (element, shape, &*bytes));
        if let Ok(read) = NpyArray::read(&damage(&file, u)?) {
            assert_eq!(
                read.shape.iter().product::<usize>() * read.element.width(),
                read.bytes.len()
            );
        }
        Ok(())
    }

    #[test]
    fn arrays_on_seeded_inputs() {
        crate::testing::check_seeded(arrays, 5000);
    }
}
