//! The types that stand for arrays with a shape, and the numbers of such an array.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, SeqAccess, Visitor};
use wasmpi_abi::{Number, Type, TypeRef};

use super::Schema;

/// Whose type an array with a shape is.
#[derive(Clone, Copy, PartialEq)]
pub enum ArrayKind {
    /// `NdArray`, with the fields `shape` and `data`.
    Ours,
    /// The ndarray crate's, with the fields `v`, `dim` and `data`.
    Ndarray,
}

/// What a struct is as an array.
#[derive(Clone, Copy)]
pub struct ArrayForm {
    /// Whose type it is.
    pub kind: ArrayKind,
    /// Its elements' type, if they are numbers of up to 64 bits.
    pub element: Option<Number>,
    /// How many axes it has, if its type says.
    pub(super) axes: Option<usize>,
}

impl Schema {
    /// What a type is as an array with a shape, if it is one.
    pub fn array_form(&self, ty: &Type) -> Option<ArrayForm> {
        let Type::Struct(name, fields) = ty else { return None };
        let has_fields = |names: &[&str]| fields.iter().map(|field| &field.name).eq(names);
        let kind = match name.as_str() {
            "NdArray" if has_fields(&["shape", "data"]) => ArrayKind::Ours,
            "Array" if has_fields(&["v", "dim", "data"]) => ArrayKind::Ndarray,
            _ => return None,
        };
        let [.., shape, data] = &fields[..] else { return None };
        let is_length = |ty: &TypeRef| *self.get(*ty) == Type::Number(Number::Usize);
        let axes = match (kind, self.get(shape.ty)) {
            (_, Type::Seq(length)) if is_length(length) => None,
            (ArrayKind::Ndarray, Type::Tuple(lengths)) if lengths.iter().all(is_length) => {
                Some(lengths.len())
            }
            _ => return None,
        };
        let element = match (kind, self.get(data.ty)) {
            (ArrayKind::Ours, Type::Array(element)) if element.width() <= 8 => Some(*element),
            (ArrayKind::Ndarray, Type::Seq(item)) => match self.get(*item) {
                Type::Number(element) if element.width() <= 8 => Some(*element),
                _ => None,
            },
            _ => return None,
        };
        Some(ArrayForm { kind, element, axes })
    }

    /// The element of an `NdArray`, if the type is one.
    pub(super) fn element_of_our_array(&self, ty: &Type) -> Option<Number> {
        self.array_form(ty).filter(|form| form.kind == ArrayKind::Ours)?.element
    }

    /// Whether its result can hold an `Array`, or an array of numbers with a shape.
    pub fn returns_arrays(&self) -> bool {
        self.reached_from(self.signature().result).any(|ty| {
            matches!(ty, Type::Array(_))
                || self.array_form(ty).is_some_and(|form| form.element.is_some())
        })
    }

    /// Whether a type is `f32` or `f64`.
    pub fn is_float(&self, ty: TypeRef) -> bool {
        matches!(self.get(ty), Type::Number(number) if number.is_float())
    }
}

/// A reader of a list of this kind of number, which gives them as they lie in memory.
pub struct Packed(pub Number);

impl<'de> DeserializeSeed<'de> for Packed {
    type Value = Cow<'de, [u8]>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        match self.0.array_marker() {
            Some(marker) => from.deserialize_newtype_struct(marker, self),
            None => from.deserialize_seq(self),
        }
    }
}

impl<'de> Visitor<'de> for Packed {
    type Value = Cow<'de, [u8]>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "an array of {}", self.0.name())
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, block: D) -> Result<Self::Value, D::Error> {
        block.deserialize_bytes(self)
    }

    fn visit_borrowed_bytes<E: de::Error>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        match bytes.len().is_multiple_of(self.0.width()) {
            true => Ok(bytes.into()),
            false => Err(E::custom("an array ends inside an element")),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut next_bits = || {
            Ok(match self.0 {
                Number::F32 => items.next_element::<f32>()?.map(|value| value.to_bits().into()),
                Number::F64 => items.next_element::<f64>()?.map(f64::to_bits),
                number if number.is_signed() => {
                    items.next_element::<i64>()?.map(i64::cast_unsigned)
                }
                _ => items.next_element::<u64>()?,
            })
        };
        let mut bytes = Vec::new();
        while let Some(bits) = next_bits()? {
            bytes.extend_from_slice(&bits.to_le_bytes()[..self.0.width()]);
        }
        Ok(bytes.into())
    }
}
