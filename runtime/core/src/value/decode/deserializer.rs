//! Which of a signature's types can be read as which of serde's.

use serde::de::value::BorrowedBytesDeserializer;
use serde::de::{Deserializer, Visitor};
use wasmpi_abi::{Field, Number, RAW_MARKER, Type, Variant};

use super::items::Payload;
use super::{Decoder, Mode, NAN, visit_scalar};
use crate::os::{huge_pages, large_copy};
use crate::value::mismatch::{Mismatch, listed};
use crate::value::number::Scalar;

fn non_finite_name(scalar: Scalar) -> Option<&'static str> {
    let value = match scalar {
        Scalar::F32(value) => f64::from(value),
        Scalar::F64(value) => value,
        _ => return None,
    };
    match value {
        f64::INFINITY => Some("inf"),
        f64::NEG_INFINITY => Some("-inf"),
        _ => value.is_nan().then_some("NaN"),
    }
}

macro_rules! numbers {
    ($($method:ident $number:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            self.number(Number::$number, visitor)
        }
    )*};
}

macro_rules! kinds {
    ($($method:ident $wanted:literal $kind:pat,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            let fits = matches!(self.ty, $kind);
            self.any_if(fits, $wanted, visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Decoder<'_, 'de> {
    type Error = Mismatch;

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Mismatch> {
        let schema = self.schema;
        match self.ty {
            Type::Unit => visitor.visit_unit(),
            Type::Bool => visitor.visit_bool(self.take()?),
            Type::Number(number) => {
                let scalar = self.scalar(*number)?;
                match (self.input.mode, non_finite_name(scalar)) {
                    (Mode::Json, Some(name)) => visitor.visit_str(name),
                    (Mode::UpToNan, Some("NaN")) => Err(Mismatch::new(NAN)),
                    _ => visit_scalar(scalar, visitor),
                }
            }
            Type::Char => match self.take::<&str>()?.parse() {
                Ok(character) => visitor.visit_char(character),
                Err(_) => Err(Mismatch::new("a char is not one character")),
            },
            Type::String => visitor.visit_borrowed_str(self.take()?),
            Type::Option(inner) => match self.take()? {
                false => visitor.visit_none(),
                true => visitor.visit_some(self.child(schema.get(*inner))?),
            },
            Type::Named(_, inner) | Type::Defaulted(inner, _) => {
                self.child(schema.get(*inner))?.deserialize_any(visitor)
            }
            Type::Bytes | Type::Raw | Type::Array(_) | Type::Seq(_) | Type::Tuple(_) => {
                self.visit_items(false, visitor)
            }
            Type::Struct(..) => self.visit_items(true, visitor),
            Type::Map(key, _) => {
                let keyed = self.input.mode != Mode::Json || self.is_json_key(*key);
                self.visit_items(keyed, visitor)
            }
            Type::Enum(_, variants) => match self.variant(variants)? {
                Variant { name, payload: None } => visitor.visit_str(name),
                Variant { name, payload: Some(ty) } => {
                    let only = vec![Field { name: name.clone(), ty: *ty }];
                    Decoder { ty: &Type::Struct(String::new(), only), ..self }
                        .visit_items(true, visitor)
                }
            },
        }
    }

    serde::forward_to_deserialize_any!(identifier);

    fn deserialize_ignored_any<V: Visitor<'de>>(
        mut self,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let Some(element) = self.schema.packed_element(self.ty) else {
            return self.deserialize_any(visitor);
        };
        let bytes = self.len()?.saturating_mul(element.width());
        let block = self.input.bytes.split_off(..bytes).ok_or(Mismatch::Truncated)?;
        let nan = match (self.input.mode, element) {
            (Mode::UpToNan, Number::F32) => {
                block.as_chunks().0.iter().position(|bits| f32::from_le_bytes(*bits).is_nan())
            }
            (Mode::UpToNan, Number::F64) => {
                block.as_chunks().0.iter().position(|bits| f64::from_le_bytes(*bits).is_nan())
            }
            _ => None,
        };
        nan.map_or_else(|| visitor.visit_unit(), |index| Err(Mismatch::new(NAN).at_index(index)))
    }

    numbers! {
        deserialize_u8 U8, deserialize_u16 U16, deserialize_u32 U32, deserialize_u64 U64,
        deserialize_i8 I8, deserialize_i16 I16, deserialize_i32 I32, deserialize_i64 I64,
        deserialize_u128 U128, deserialize_i128 I128, deserialize_f32 F32, deserialize_f64 F64,
    }

    kinds! {
        deserialize_unit "()" Type::Unit,
        deserialize_bool "bool" Type::Bool,
        deserialize_char "char" Type::Char,
        deserialize_str "a string" Type::String,
        deserialize_string "a string" Type::String,
        deserialize_option "an Option" Type::Option(_),
        deserialize_map "a map" Type::Map(..) | Type::Struct(..),
    }

    fn deserialize_bytes<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.is_block_of(Number::U8) {
            true => visitor.visit_borrowed_bytes(self.take()?),
            false => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Mismatch> {
        if !self.is_block_of(Number::U8) {
            return self.deserialize_seq(visitor);
        }
        let block: &[u8] = self.take()?;
        let mut copy = Vec::new();
        huge_pages::reserve(&mut copy, block.len()).map_err(Mismatch::new)?;
        large_copy::extend(&mut copy, block);
        visitor.visit_byte_buf(copy)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match Number::of_array_marker(name) {
            Some(element) if self.is_block_of(element) => {}
            Some(_) => return self.deserialize_seq(visitor),
            None if name != RAW_MARKER => {
                let ty = self.ty;
                return visitor
                    .visit_newtype_struct(Decoder { layout: self.layout, ..self.child(ty)? });
            }
            None if *self.ty == Type::Raw => {}
            None => return Err(self.not_a("Raw")),
        }
        visitor.visit_newtype_struct(BorrowedBytesDeserializer::new(self.take()?))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let fits = self.is_list();
        self.any_if(fits, "a list", visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        if !self.is_list() || matches!(self.ty, Type::Tuple(items) if items.len() != len) {
            return Err(self.not_a(&format!("a tuple of {len}")));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        wanted: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let Type::Struct(_, fields) = self.ty else { return Err(self.not_a(name)) };
        let mut names = fields.iter().map(|field| field.name.as_str());
        let in_order = names.clone().eq(wanted.iter().copied());
        match names.find(|name| !in_order && !wanted.contains(name)) {
            Some(extra) => Err(Mismatch::new(format_args!(
                "the task gives the field `{extra}`, but {name} has only {}",
                listed(wanted.iter().copied())
            ))),
            None => self.visit_items(!in_order, visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let Type::Enum(_, variants) = self.ty else { return Err(self.not_a(name)) };
        let schema = self.schema;
        let variant = self.variant(variants)?;
        let payload = self.child(variant.payload.map_or(&Type::Unit, |ty| schema.get(ty)))?;
        visitor.visit_enum(Payload(&variant.name, payload)).map_err(|m| m.in_field(&variant.name))
    }
}
