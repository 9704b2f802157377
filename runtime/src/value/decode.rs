//! Reads a guest's postcard, by its signature, as any serde type or as JSON.
//!
//! The bytes are untrusted: depth is bounded, and so is the number of values, since a few bytes
//! can stand for any number of empty ones.

use serde::de::value::{BorrowedBytesDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};
use wasmpi_abi::{Field, Number, RAW_MARKER, Type, TypeRef, Variant};

use super::Schema;
use super::mismatch::{Mismatch, listed};
use super::number::{Layout, Scalar, take};
use crate::{huge_pages, limits};

const FREE_VALUES: usize = 1 << 20;
const VALUES_PER_BYTE: usize = 16;

pub(crate) fn decode_result<T: DeserializeOwned>(
    schema: &Schema,
    bytes: &[u8],
) -> Result<T, String> {
    read(schema, schema.result(), bytes, false, |decoder| T::deserialize(decoder))
        .map_err(|m| explain(schema, &m))
}

/// Finds a `T` of the wrong kind before the task has run, by decoding until bytes are needed.
pub(crate) fn check_result_type<T: DeserializeOwned>(schema: &Schema) -> Result<(), String> {
    match read(schema, schema.result(), &[], false, |decoder| T::deserialize(decoder)) {
        Ok(_) | Err(Mismatch::Truncated) => Ok(()),
        Err(mismatch) => Err(explain(schema, &mismatch)),
    }
}

pub(super) fn transcode(
    schema: &Schema,
    ty: &Type,
    bytes: &[u8],
    json: bool,
    to: impl serde::Serializer,
) -> Result<(), Mismatch> {
    read(schema, ty, bytes, json, |decoder| {
        serde_transcode::transcode(decoder, to).map(drop).map_err(Mismatch::new)
    })
}

fn read<'de, T>(
    schema: &Schema,
    ty: &Type,
    bytes: &'de [u8],
    json: bool,
    consume: impl FnOnce(Decoder<'_, 'de>) -> Result<T, Mismatch>,
) -> Result<T, Mismatch> {
    let mut input = Input { bytes, values_left: FREE_VALUES + VALUES_PER_BYTE * bytes.len(), json };
    let value =
        consume(Decoder { schema, ty, input: &mut input, depth: 0, layout: Layout::Postcard })?;
    match input.bytes.len() {
        0 => Ok(value),
        extra => Err(Mismatch::new(format_args!("{extra} bytes follow the end of the value"))),
    }
}

pub(super) fn explain(schema: &Schema, mismatch: &Mismatch) -> String {
    format!("{schema}: result{}: {mismatch}", mismatch.path())
}

struct Input<'de> {
    bytes: &'de [u8],
    values_left: usize,
    /// Gives what JSON cannot hold in a form that it can.
    json: bool,
}

struct Decoder<'a, 'de> {
    schema: &'a Schema,
    ty: &'a Type,
    input: &'a mut Input<'de>,
    depth: usize,
    layout: Layout,
}

impl<'de> Decoder<'_, 'de> {
    fn child<'b>(&'b mut self, ty: &'b Type) -> Result<Decoder<'b, 'de>, Mismatch> {
        if self.depth >= limits::VALUE_DEPTH {
            return Err(Mismatch::too_deep());
        }
        self.input.values_left = self.input.values_left.checked_sub(1).ok_or_else(|| {
            Mismatch::new("it holds too many values that take no bytes, such as ()")
        })?;
        let (schema, depth, layout) = (self.schema, self.depth + 1, Layout::Postcard);
        Ok(Decoder { schema, ty, input: self.input, depth, layout })
    }

    fn take<T: de::Deserialize<'de>>(&mut self) -> Result<T, Mismatch> {
        take(&mut self.input.bytes)
    }

    fn scalar(&mut self, number: Number) -> Result<Scalar, Mismatch> {
        Scalar::read(number, self.layout, &mut self.input.bytes)
    }

    fn not_a(&self, wanted: &str) -> Mismatch {
        let returned = self.schema.spell(self.ty);
        Mismatch::new(format_args!("the task gives {returned}, which cannot be read as {wanted}"))
    }

    fn any_if<V: Visitor<'de>>(
        self,
        fits: bool,
        wanted: &str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        if fits { self.deserialize_any(visitor) } else { Err(self.not_a(wanted)) }
    }

    fn number<V: Visitor<'de>>(mut self, wanted: Number, visitor: V) -> Result<V::Value, Mismatch> {
        match *self.ty {
            // Whether a float narrows exactly depends on the value, so it never may.
            Type::Number(own) if !own.is_float() || own == wanted || wanted == Number::F64 => {
                visit_scalar(self.scalar(own)?.convert(wanted)?, visitor)
            }
            _ => Err(self.not_a(wanted.name())),
        }
    }

    fn is_list(&self) -> bool {
        matches!(self.ty, Type::Seq(_) | Type::Tuple(_) | Type::Array(_) | Type::Bytes)
    }

    /// Whether the value is a length and then packed numbers of this kind.
    fn is_block_of(&self, element: Number) -> bool {
        match self.ty {
            Type::Array(own) => *own == element,
            Type::Bytes => element == Number::U8,
            Type::Seq(item) => {
                element == Number::U8 && *self.schema.get(*item) == Type::Number(element)
            }
            _ => false,
        }
    }

    fn len(&mut self) -> Result<usize, Mismatch> {
        Ok(match self.ty {
            Type::Tuple(items) => items.len(),
            Type::Struct(_, fields) => fields.len(),
            Type::Array(number) => match self.take::<usize>()? {
                bytes if bytes.is_multiple_of(number.width()) => bytes / number.width(),
                _ => return Err(Mismatch::new("an array ends inside an element")),
            },
            _ => self.take()?,
        })
    }

    fn visit_items<V: Visitor<'de>>(
        mut self,
        keyed: bool,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let mut items = Items { len: self.len()?, next: 0, decoder: self };
        let value =
            if keyed { visitor.visit_map(&mut items) } else { visitor.visit_seq(&mut items) }?;
        match items.next == items.len {
            true => Ok(value),
            false => Err(Mismatch::new(format_args!(
                "expected {} elements, found {}",
                items.next, items.len
            ))),
        }
    }

    fn variant<'v>(&mut self, variants: &'v [Variant]) -> Result<&'v Variant, Mismatch> {
        let index: usize = self.take()?;
        variants
            .get(index)
            .ok_or_else(|| Mismatch::new(format_args!("there is no variant {index}")))
    }

    /// JSON's keys are strings, so a map with any other key is a list of pairs.
    fn is_json_key(&self, key: TypeRef) -> bool {
        match self.schema.get(key) {
            Type::Bool | Type::Number(_) | Type::Char | Type::String => true,
            Type::Enum(_, variants) => variants.iter().all(|variant| variant.payload.is_none()),
            _ => false,
        }
    }
}

fn visit_scalar<'de, V: Visitor<'de>>(scalar: Scalar, visitor: V) -> Result<V::Value, Mismatch> {
    match scalar {
        Scalar::Natural(n) if n <= u64::MAX.into() => visitor.visit_u64(n as u64),
        Scalar::Natural(n) => visitor.visit_u128(n),
        Scalar::Negative(n) if n >= i64::MIN.into() => visitor.visit_i64(n as i64),
        Scalar::Negative(n) => visitor.visit_i128(n),
        Scalar::F32(value) => visitor.visit_f32(value),
        Scalar::F64(value) => visitor.visit_f64(value),
    }
}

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
                match non_finite_name(scalar).filter(|_| self.input.json) {
                    Some(name) => visitor.visit_str(name),
                    None => visit_scalar(scalar, visitor),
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
            Type::Named(_, inner) => self.child(schema.get(*inner))?.deserialize_any(visitor),
            Type::Bytes | Type::Raw | Type::Array(_) | Type::Seq(_) | Type::Tuple(_) => {
                self.visit_items(false, visitor)
            }
            Type::Struct(..) => self.visit_items(true, visitor),
            Type::Map(key, _) => {
                let keyed = !self.input.json || self.is_json_key(*key);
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
        let width = match self.ty {
            Type::Bytes | Type::Raw => 1,
            Type::Array(number) => number.width(),
            _ => return self.deserialize_any(visitor),
        };
        let bytes = self.len()? * width;
        self.input.bytes.split_off(..bytes).ok_or(Mismatch::Truncated)?;
        visitor.visit_unit()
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
        let (block, mut copy): (&[u8], _) = (self.take()?, Vec::new());
        huge_pages::reserve(&mut copy, block.len()).map_err(Mismatch::new)?;
        copy.extend_from_slice(block);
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
        let (schema, variant) = (self.schema, self.variant(variants)?);
        let payload = self.child(variant.payload.map_or(&Type::Unit, |ty| schema.get(ty)))?;
        visitor.visit_enum(Payload(&variant.name, payload)).map_err(|m| m.in_field(&variant.name))
    }
}

struct Items<'a, 'de> {
    decoder: Decoder<'a, 'de>,
    next: usize,
    len: usize,
}

impl<'de> Items<'_, 'de> {
    fn item<S: DeserializeSeed<'de>>(
        &mut self,
        keyed: bool,
        seed: S,
    ) -> Result<S::Value, Mismatch> {
        let (schema, index) = (self.decoder.schema, self.next);
        if index >= self.len {
            return Err(Mismatch::new("a value is read past the end"));
        }
        self.next += 1;
        let (ty, layout) = match self.decoder.ty {
            Type::Struct(_, fields) => {
                let decoder = self.decoder.child(schema.get(fields[index].ty))?;
                return seed.deserialize(decoder).map_err(|m| m.in_field(&fields[index].name));
            }
            Type::Seq(item) => (schema.get(*item), Layout::Postcard),
            Type::Tuple(items) => (schema.get(items[index]), Layout::Postcard),
            Type::Map(_, value) if keyed => (schema.get(*value), Layout::Postcard),
            Type::Map(key, value) => (&Type::Tuple(vec![*key, *value]), Layout::Postcard),
            Type::Array(number) => (&Type::Number(*number), Layout::Packed),
            _ => (&Type::Number(Number::U8), Layout::Packed),
        };
        seed.deserialize(Decoder { layout, ..self.decoder.child(ty)? })
            .map_err(|m| m.at_index(index))
    }

    /// A length is only a claim, so it may not reserve more than the bytes that back it.
    fn remaining(&self) -> Option<usize> {
        Some(self.len - self.next).filter(|left| *left <= self.decoder.input.bytes.len())
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        (self.next < self.len).then(|| self.item(false, seed)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        self.remaining()
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mismatch> {
        let schema = self.decoder.schema;
        match self.decoder.ty {
            Type::Struct(_, fields) if self.next < self.len => {
                seed.deserialize(StrDeserializer::new(&fields[self.next].name)).map(Some)
            }
            Type::Map(key, _) if self.next < self.len => {
                seed.deserialize(self.decoder.child(schema.get(*key))?).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        self.item(true, seed)
    }

    fn size_hint(&self) -> Option<usize> {
        self.remaining()
    }
}

/// A variant's name and what it holds.
struct Payload<'a, 'de>(&'a str, Decoder<'a, 'de>);

impl<'a, 'de> de::EnumAccess<'de> for Payload<'a, 'de> {
    type Error = Mismatch;
    type Variant = Decoder<'a, 'de>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), Mismatch> {
        Ok((seed.deserialize(StrDeserializer::<Mismatch>::new(self.0))?, self.1))
    }
}

impl<'de> de::VariantAccess<'de> for Decoder<'_, 'de> {
    type Error = Mismatch;

    fn unit_variant(self) -> Result<(), Mismatch> {
        de::Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Mismatch> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        self.deserialize_struct("the variant", fields, visitor)
    }
}
