//! A result as one array with a shape, whatever type the task has for it.

use std::borrow::Cow;

use wasmpi_abi::{Number, Type};

use super::decode::explain;
use super::mismatch::Mismatch;
use super::number::{NumberLayout, Scalar, take};
use super::{ArrayKind, Schema};

/// The most lists around one another, which is the most axes that numpy 1 allows.
const MOST_AXES: usize = 32;

/// What an array holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    /// Bytes that are 0 or 1.
    Bool,
    /// Numbers of up to 64 bits.
    Number(Number),
}

impl Element {
    /// What a task's result holds, if it is a number or bool, or lists or arrays of one kind of them.
    pub fn of_result(schema: &Schema) -> Option<Self> {
        let mut ty = schema.result();
        for _ in 0..MOST_AXES {
            ty = match ty {
                Type::Bool => return Some(Self::Bool),
                Type::Bytes => return Some(Self::Number(Number::U8)),
                Type::Number(number) | Type::Array(number) => {
                    return (number.width() <= 8).then_some(Self::Number(*number));
                }
                Type::Seq(item) => schema.get(*item),
                Type::Tuple(items) => {
                    let first = schema.get(*items.first()?);
                    items.iter().all(|item| schema.get(*item) == first).then_some(first)?
                }
                Type::Struct(_, fields) if schema.array_form(ty).is_some() => {
                    schema.get(fields.last()?.ty)
                }
                _ => return None,
            };
        }
        None
    }

    /// Its size in bytes.
    pub fn width(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Number(number) => number.width(),
        }
    }
}

/// Elements in row-major order, and their shape.
pub struct Dense<'a> {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The elements, little-endian.
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> Dense<'a> {
    /// Reads a result that has an [`Element`]. It fails if its lists differ in length.
    pub fn of_result(
        schema: &Schema,
        element: Element,
        mut bytes: &'a [u8],
    ) -> Result<Self, String> {
        let mut dense = Self { shape: Vec::new(), bytes: Cow::Borrowed(&[]) };
        dense
            .add(schema, schema.result(), Some(0), &mut bytes)
            .map_err(|why| explain(schema, &why))?;
        let size = dense.shape.iter().try_fold(element.width(), |size, len| size.checked_mul(*len));
        if size != Some(dense.bytes.len()) || !bytes.is_empty() || dense.shape.len() > MOST_AXES {
            let why = format_args!(
                "its numbers are no array with the shape {:.200}",
                format!("{:?}", dense.shape)
            );
            return Err(explain(schema, &Mismatch::new(why)));
        }
        Ok(dense)
    }

    /// Adds a value that lies inside `axis` lists. There is no axis inside an array that has given its shape.
    fn add(
        &mut self,
        schema: &Schema,
        ty: &Type,
        axis: Option<usize>,
        input: &mut &'a [u8],
    ) -> Result<(), Mismatch> {
        let (item, len) = match ty {
            Type::Bool => {
                return take::<bool>(input).map(|truth| self.bytes.to_mut().push(truth.into()));
            }
            Type::Number(number) => {
                let scalar = Scalar::read(*number, NumberLayout::Postcard, input)?;
                return scalar.write(*number, NumberLayout::Packed, self.bytes.to_mut());
            }
            _ if let Some(element) = schema.packed_element(ty) => {
                let unit = Schema::packed_length_unit(ty, element);
                let size = take::<usize>(input)?.saturating_mul(unit);
                let block = input.split_off(..size).ok_or(Mismatch::Truncated)?;
                match self.bytes.is_empty() {
                    true => self.bytes = block.into(),
                    false => self.bytes.to_mut().extend_from_slice(block),
                }
                return self.note_len(axis, size / element.width());
            }
            Type::Seq(item) => (*item, take(input)?),
            Type::Tuple(items) => (items[0], items.len()),
            Type::Struct(_, fields) if let Some(form) = schema.array_form(ty) => {
                if form.kind == ArrayKind::Ndarray {
                    take::<u8>(input)?;
                }
                for inner in 0..form.axes.map_or_else(|| take(input), Ok)? {
                    self.note_len(axis.map(|axis| axis + inner), take(input)?)?;
                }
                return self.add(schema, schema.get(fields[fields.len() - 1].ty), None, input);
            }
            _ => return Err(Mismatch::new("it is no array")),
        };
        self.note_len(axis, len)?;
        (0..len).try_for_each(|index| {
            let added = self.add(schema, schema.get(item), axis.map(|axis| axis + 1), input);
            added.map_err(|why| why.at_index(index))
        })
    }

    fn note_len(&mut self, axis: Option<usize>, len: usize) -> Result<(), Mismatch> {
        match axis.map(|axis| self.shape.get(axis)) {
            Some(Some(before)) if *before != len => Err(Mismatch::new(format_args!(
                "it has {len} elements, and those before it have {before}"
            ))),
            Some(None) if self.shape.len() <= MOST_AXES => {
                self.shape.push(len);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
