//! The decoder inside a list, a map, a struct or a variant.

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};
use wasmpi_abi::{Number, Type};

use super::Decoder;
use crate::value::mismatch::Mismatch;
use crate::value::number::NumberLayout;

pub(super) struct Items<'a, 'de> {
    pub(super) decoder: Decoder<'a, 'de>,
    pub(super) next: usize,
    pub(super) len: usize,
}

impl<'de> Items<'_, 'de> {
    fn item<S: DeserializeSeed<'de>>(
        &mut self,
        keyed: bool,
        seed: S,
    ) -> Result<S::Value, Mismatch> {
        let schema = self.decoder.schema;
        let index = self.next;
        if index >= self.len {
            return Err(Mismatch::new("a value is read past the end"));
        }
        self.next += 1;
        let (ty, layout) = match self.decoder.ty {
            Type::Struct(_, fields) => {
                let decoder = self.decoder.child(schema.get(fields[index].ty))?;
                return seed.deserialize(decoder).map_err(|m| m.in_field(&fields[index].name));
            }
            Type::Seq(item) => (schema.get(*item), NumberLayout::Postcard),
            Type::Tuple(items) => (schema.get(items[index]), NumberLayout::Postcard),
            Type::Map(_, value) if keyed => (schema.get(*value), NumberLayout::Postcard),
            Type::Map(key, value) => (&Type::Tuple(vec![*key, *value]), NumberLayout::Postcard),
            Type::Array(number) => (&Type::Number(*number), NumberLayout::Packed),
            _ => (&Type::Number(Number::U8), NumberLayout::Packed),
        };
        seed.deserialize(Decoder { layout, ..self.decoder.child(ty)? })
            .map_err(|m| m.at_index(index))
    }

    /// How many items a reader may reserve room for. A length is only a claim, so this is no more
    /// than the bytes that back it.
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
pub(super) struct Payload<'a, 'de>(pub(super) &'a str, pub(super) Decoder<'a, 'de>);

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
