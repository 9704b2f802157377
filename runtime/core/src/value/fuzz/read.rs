//! Reads a [`Value`] with the calls that a derived type would make.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeSeed, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer};
use wasmpi_abi::{Bytes, Number, RAW_MARKER, Type, TypeRef};

use super::model::{NAMES, Value, array_marker};
use crate::value::{Schema, decode_result};

thread_local! {
    /// The signature to read by. It is kept here since `decode_result` takes a type, and so no
    /// seed.
    static SCHEMA: RefCell<Option<Arc<Schema>>> = const { RefCell::new(None) };
}

struct Whole(Value);

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let schema = SCHEMA.take().unwrap();
        Typed(&schema, schema.signature().result).deserialize(from).map(Self)
    }
}

pub(super) fn by_wasmpi(schema: &Arc<Schema>, bytes: &[u8]) -> Result<Value, String> {
    SCHEMA.set(Some(schema.clone()));
    decode_result(schema, bytes).map(|Whole(value)| value)
}

pub(super) fn by_postcard(schema: &Arc<Schema>, bytes: &[u8]) -> Option<Value> {
    SCHEMA.set(Some(schema.clone()));
    let (Whole(value), rest) = postcard::take_from_bytes(bytes).ok()?;
    rest.is_empty().then_some(value)
}

#[derive(Clone, Copy)]
struct Typed<'a>(&'a Schema, TypeRef);

#[derive(Deserialize)]
#[serde(variant_identifier, rename_all = "lowercase")]
enum Tag {
    A,
    B,
    C,
}

impl<'de> DeserializeSeed<'de> for Typed<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        match self.0.declared(self.1) {
            Type::Unit => <()>::deserialize(from).map(|()| Value::Unit),
            Type::Bool => bool::deserialize(from).map(Value::Bool),
            Type::Number(number) => bits(*number, from).map(|bits| Value::Number(*number, bits)),
            Type::Char => char::deserialize(from).map(Value::Char),
            Type::String => String::deserialize(from).map(Value::String),
            Type::Bytes => Bytes::deserialize(from).map(|bytes| Value::Block(None, bytes)),
            Type::Raw => from.deserialize_newtype_struct(RAW_MARKER, self),
            Type::Array(number) => from.deserialize_newtype_struct(array_marker(*number), self),
            Type::Defaulted(inner, _) => Self(self.0, *inner).deserialize(from),
            Type::Named(..) => from.deserialize_newtype_struct("N", self),
            Type::Option(_) => from.deserialize_option(self),
            Type::Seq(_) => from.deserialize_seq(self),
            Type::Map(..) => from.deserialize_map(self),
            Type::Tuple(items) => from.deserialize_tuple(items.len(), self),
            Type::Struct(_, fields) => from.deserialize_struct("S", &NAMES[..fields.len()], self),
            Type::Enum(_, variants) => from.deserialize_enum("E", &NAMES[..variants.len()], self),
        }
    }
}

fn bits<'de, D: Deserializer<'de>>(number: Number, from: D) -> Result<u128, D::Error> {
    Ok(match number {
        Number::U8 => u8::deserialize(from)?.into(),
        Number::U16 => u16::deserialize(from)?.into(),
        Number::U32 | Number::Usize => u32::deserialize(from)?.into(),
        Number::U64 => u64::deserialize(from)?.into(),
        Number::U128 => u128::deserialize(from)?,
        Number::I8 => i8::deserialize(from)? as u128,
        Number::I16 => i16::deserialize(from)? as u128,
        Number::I32 | Number::Isize => i32::deserialize(from)? as u128,
        Number::I64 => i64::deserialize(from)? as u128,
        Number::I128 => i128::deserialize(from)? as u128,
        Number::F32 => f32::deserialize(from)?.to_bits().into(),
        Number::F64 => f64::deserialize(from)?.to_bits().into(),
    })
}

impl<'de> Visitor<'de> for Typed<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.spell_ref(self.1))
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Option(None))
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        let Type::Option(inner) = self.0.declared(self.1) else { unreachable!() };
        Self(self.0, *inner).deserialize(from).map(|value| Value::Option(Some(value.into())))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        let marker = match self.0.declared(self.1) {
            Type::Named(_, inner) => {
                return Self(self.0, *inner)
                    .deserialize(from)
                    .map(|value| Value::Named(value.into()));
            }
            Type::Array(number) => array_marker(*number),
            _ => RAW_MARKER,
        };
        Bytes::deserialize(from).map(|bytes| Value::Block(Some(marker), bytes))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut next = |ty: TypeRef| items.next_element_seed(Self(self.0, ty)).transpose();
        match self.0.declared(self.1) {
            Type::Seq(item) => {
                std::iter::from_fn(|| next(*item)).collect::<Result<_, _>>().map(Value::Seq)
            }
            Type::Tuple(types) => {
                types.iter().map_while(|ty| next(*ty)).collect::<Result<_, _>>().map(Value::Tuple)
            }
            Type::Struct(_, fields) => {
                let values = NAMES.into_iter().zip(fields.iter().map_while(|field| next(field.ty)));
                values
                    .map(|(name, value)| Ok((name, value?)))
                    .collect::<Result<_, _>>()
                    .map(Value::Struct)
            }
            _ => unreachable!(),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let Type::Map(key, value) = self.0.declared(self.1) else { unreachable!() };
        let next = || entries.next_entry_seed(Self(self.0, *key), Self(self.0, *value)).transpose();
        std::iter::from_fn(next).collect::<Result<_, _>>().map(Value::Map)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, from: A) -> Result<Value, A::Error> {
        let Type::Enum(_, variants) = self.0.declared(self.1) else { unreachable!() };
        let (chosen, rest) = from.variant::<Tag>().map(|(tag, rest)| (tag as usize, rest))?;
        let payload =
            match variants.get(chosen).ok_or_else(|| Error::custom("no such variant"))?.payload {
                Some(ty) => Some(rest.newtype_variant_seed(Self(self.0, ty))?.into()),
                None => rest.unit_variant().map(|()| None)?,
            };
        Ok(Value::Variant(chosen, payload))
    }
}
