//! An array in a caller's memory, as whatever type a task has for it.

use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};
use wasmpi_abi::{Number, RAW_MARKER, Type};

use super::number::{NumberLayout, Scalar};
use super::{ArrayForm, ArrayKind, Loose, Schema};

/// The version that the ndarray crate writes before an array, and asks of one.
const NDARRAY_FORMAT: u8 = 1;

/// Numbers in row-major order, and their shape.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    /// The type of each number.
    pub element: Number,
    /// The length of each axis.
    pub shape: &'a [usize],
    /// The numbers, which fill the shape.
    pub bytes: &'a [u8],
    /// True if a number may be rounded to the float that is wanted.
    pub may_round: bool,
}

impl<'a> Block<'a> {
    /// The block as a [`Dynamic`](super::Dynamic) value of this type.
    pub fn as_type(self, schema: &'a Schema, ty: &'a Type) -> impl Serialize {
        Typed { block: self, schema, ty }
    }

    fn row(self, index: usize) -> Self {
        let len = self.bytes.len() / self.shape[0];
        Self { shape: &self.shape[1..], bytes: &self.bytes[index * len..][..len], ..self }
    }
}

struct Typed<'a> {
    block: Block<'a>,
    schema: &'a Schema,
    ty: &'a Type,
}

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { block, schema, ty } = *self;
        if let Some(form) = schema.array_form(ty) {
            return self.write_shaped(form, serializer);
        }
        match (ty, block.shape) {
            (Type::Number(wanted), []) => {
                let scalar =
                    Scalar::read(block.element, NumberLayout::Packed, &mut { block.bytes });
                let exact = |scalar: Scalar| match wanted.is_float() && !block.may_round {
                    true => scalar.convert(*wanted),
                    false => Ok(scalar),
                };
                Loose::new(scalar.and_then(exact).map_err(S::Error::custom)?, *wanted)
                    .serialize(serializer)
            }
            (Type::Bool, []) if let [truth @ (0 | 1)] = block.bytes => {
                serializer.serialize_bool(*truth == 1)
            }
            (Type::Option(inner), _) if self.is_nan() && !schema.is_float(*inner) => {
                serializer.serialize_none()
            }
            (Type::Option(inner), _) => {
                serializer.serialize_some(&block.as_type(schema, schema.get(*inner)))
            }
            (Type::Raw, [_]) if block.element == Number::U8 => {
                serializer.serialize_newtype_struct(RAW_MARKER, &AsBytes(block.bytes))
            }
            (Type::Bytes, [_]) if !block.element.is_float() => {
                self.write_numbers(Number::U8, serializer)
            }
            (Type::Array(wanted), [_]) => self.write_numbers(*wanted, serializer),
            (Type::Seq(item), [_]) if let Type::Number(wanted) = schema.get(*item) => {
                self.write_numbers(*wanted, serializer)
            }
            (Type::Seq(item), [rows, ..]) if !matches!(schema.get(*item), Type::Number(_)) => {
                self.write_rows(std::iter::repeat_n(schema.get(*item), *rows), serializer)
            }
            (Type::Tuple(items), [rows, ..]) if items.len() == *rows => {
                self.write_rows(items.iter().map(|item| schema.get(*item)), serializer)
            }
            (Type::Struct(_, fields), [rows, ..]) if fields.len() == *rows => {
                self.write_rows(fields.iter().map(|field| schema.get(field.ty)), serializer)
            }
            _ => Err(self.mismatch("")),
        }
    }
}

impl<'a> Typed<'a> {
    fn is_nan(&self) -> bool {
        let Block { element, shape, mut bytes, .. } = self.block;
        shape.is_empty()
            && match Scalar::read(element, NumberLayout::Packed, &mut bytes) {
                Ok(Scalar::F32(value)) => value.is_nan(),
                Ok(Scalar::F64(value)) => value.is_nan(),
                _ => false,
            }
    }

    fn write_numbers<S: Serializer>(
        &self,
        wanted: Number,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        match wanted.array_marker().filter(|_| wanted == self.block.element) {
            Some(marker) => serializer.serialize_newtype_struct(marker, &AsBytes(self.block.bytes)),
            None => self.write_rows(
                std::iter::repeat_n(&Type::Number(wanted), self.block.shape[0]),
                serializer,
            ),
        }
    }

    fn write_rows<'t, S: Serializer>(
        &self,
        types: impl Iterator<Item = &'t Type>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let row = |(index, ty)| Typed { block: self.block.row(index), schema: self.schema, ty };
        serializer.collect_seq(types.enumerate().map(row))
    }

    fn write_shaped<S: Serializer>(
        &self,
        form: ArrayForm,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let Block { element, shape, bytes, .. } = self.block;
        if let Some(axes) = form.axes.filter(|axes| *axes != shape.len()) {
            return Err(self.mismatch(&format!(" of {axes} dimensions")));
        }
        let Type::Struct(_, fields) = self.ty else { return Err(self.mismatch("")) };
        let data = &fields[fields.len() - 1];
        let flat = Block { shape: &[bytes.len() / element.width()], ..self.block };
        let mut map = serializer.serialize_map(None)?;
        match form.kind {
            ArrayKind::Ours => map.serialize_entry("shape", shape)?,
            ArrayKind::Ndarray => {
                map.serialize_entry("v", &NDARRAY_FORMAT)?;
                map.serialize_entry("dim", shape)?;
            }
        }
        map.serialize_entry("data", &flat.as_type(self.schema, self.schema.get(data.ty)))?;
        map.end()
    }

    fn mismatch<E: Error>(&self, more: &str) -> E {
        let wanted = self.schema.spell(self.ty);
        let element = self.block.element.name();
        match self.block.shape {
            [] => E::custom(format_args!("expected {wanted}{more}, found one {element}")),
            shape => E::custom(format_args!(
                "expected {wanted}{more}, found an array of {element} with the shape {shape:?}"
            )),
        }
    }
}

pub(super) struct AsBytes<'a>(pub(super) &'a [u8]);

impl Serialize for AsBytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}
