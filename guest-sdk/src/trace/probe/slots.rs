//! A probe inside a list, a map, a struct or a variant.

use std::any::type_name;
use std::ops::Range;

use serde::de::value::{BorrowedStrDeserializer, U32Deserializer};
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::{ALIASES, Halt, Inside, Probe};
use crate::trace::defaults::Trial;
use crate::trace::{Names, Slot, untraceable};

/// A run of a node's slots, which it hands out as elements, as a key and a value, or as named
/// fields.
pub(super) struct Slots<'a> {
    pub(super) inside: Inside<'a>,
    pub(super) left: Range<usize>,
    names: Option<Names>,
    omitted: Option<usize>,
}

impl<'a> Slots<'a> {
    pub(super) fn new(inside: Inside<'a>, left: Range<usize>) -> Self {
        Self { inside, left, names: None, omitted: None }
    }

    pub(super) fn by_name(self, names: Names, omitted: Option<usize>) -> Self {
        Self { names: Some(names), omitted, ..self }
    }
}

impl<'de> SeqAccess<'de> for Slots<'_> {
    type Error = Halt;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Halt> {
        let Some(slot) = self.left.next() else { return Ok(None) };
        match self.inside.probe.tracer.trial {
            Some(Trial::Pass(bytes)) if self.inside.probe.route == [slot] => {
                let mut passed = postcard::Deserializer::from_bytes(bytes);
                let value = seed.deserialize(&mut passed).map_err(|_| Halt::Rejected)?;
                if passed.finalize() == Ok(&[]) { Ok(Some(value)) } else { Err(Halt::Rejected) }
            }
            _ => self.inside.slot(slot).build(seed).map(Some),
        }
    }
}

impl<'de> MapAccess<'de> for Slots<'_> {
    type Error = Halt;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Halt> {
        match self.names {
            Some(names) => {
                self.left.start += usize::from(self.omitted == Some(self.left.start));
                let name = self.left.clone().next().map(|field| names[field]);
                name.map(|name| seed.deserialize(BorrowedStrDeserializer::new(name))).transpose()
            }
            None => self.next_element_seed(seed).map_err(|halt| match halt {
                // A flattened struct asks for its keys as a private type of serde's.
                Halt::Refused(why) => {
                    Halt::Refused(why.replace(type_name::<S::Value>(), self.inside.probe.owner))
                }
                halt => halt,
            }),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Halt> {
        self.next_element_seed(seed)?.ok_or(Halt::Rejected)
    }
}

/// The variant that this pass builds.
pub(super) struct Chosen<'a> {
    pub(super) probe: Probe<'a>,
    pub(super) index: usize,
    pub(super) variants: Names,
}

impl<'de> EnumAccess<'de> for Chosen<'_> {
    type Error = Halt;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Halt> {
        match seed.deserialize(U32Deserializer::<Halt>::new(self.index as u32)) {
            Ok(tag) => Ok((tag, self)),
            Err(_) => Err(Halt::Refused(untraceable(self.probe.owner, ALIASES))),
        }
    }
}

impl<'de> VariantAccess<'de> for Chosen<'_> {
    type Error = Halt;

    fn unit_variant(mut self) -> Result<(), Halt> {
        self.probe.fill(Slot::NoPayload)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Halt> {
        self.probe.build(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Halt> {
        self.probe.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, Halt> {
        self.probe.deserialize_struct(self.variants[self.index], fields, visitor)
    }
}
