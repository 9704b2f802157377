//! The deserializer that one pass of the tracer hands to a type.

use std::any::{TypeId, type_name};
use std::fmt;

use serde::de::value::{BorrowedBytesDeserializer, BorrowedStrDeserializer, U32Deserializer};
use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};
use wasmpi_abi::{Number, RAW_MARKER, Type};

use super::{Names, Place, STALLS_BEFORE_BY_NAME, Shape, Slot, Tracer, untraceable};

/// Deeper than this, a sample is taken to recurse without end.
const MAX_DEPTH: usize = 256;
const ALIASES: &str = "it has more names than members, as with `#[serde(alias)]`";

/// Made-up answers. Types validate them: a `NonZero` wants 1, and a matrix wants as many
/// elements as its dimensions say.
struct Sample {
    number: u8,
    elements: usize,
    text: &'static str,
    bytes: usize,
}

const SAMPLES: [Sample; 4] = [
    Sample { number: 1, elements: 0, text: "", bytes: 0 },
    Sample { number: 1, elements: 1, text: "1", bytes: 16 },
    Sample { number: 0, elements: 0, text: "a", bytes: 32 },
    Sample { number: 0, elements: 1, text: "1970-01-01T00:00:00Z", bytes: 1 },
];
static ZEROS: [u8; 64] = [0; 64];

#[derive(Debug)]
pub(super) enum Halt {
    /// A type did not like its sample.
    Rejected,
    /// The same, once that type has been given another sample for the next pass.
    Retry,
    /// No pass can succeed.
    Refused(String),
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Halt {}

impl de::Error for Halt {
    fn custom<T: fmt::Display>(_message: T) -> Self {
        Self::Rejected
    }
}

pub(super) struct Probe<'a> {
    tracer: &'a mut Tracer,
    place: Place,
    /// The slots still to follow. Empty off the route.
    route: &'a [usize],
    sample: usize,
    depth: usize,
    /// The Rust type being built, for messages.
    owner: &'static str,
}

/// A probe inside a node, which hands out probes for its slots.
struct Inside<'a> {
    probe: Probe<'a>,
    node: usize,
}

impl Drop for Inside<'_> {
    fn drop(&mut self) {
        self.probe.tracer.nodes[self.node].active -= 1;
    }
}

impl<'a> Probe<'a> {
    pub(super) fn root(tracer: &'a mut Tracer, route: &'a [usize]) -> Self {
        Self { tracer, place: None, route, sample: 0, depth: 0, owner: "" }
    }

    pub(super) fn build<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Halt> {
        let (id, owner) = (typeid::of::<S::Value>(), type_name::<S::Value>());
        let Self { tracer, place, route, depth, .. } = self;
        let sample = tracer.samples.get(&id).copied().unwrap_or(self.sample);
        match seed.deserialize(Probe { tracer, place, route, sample, depth, owner }) {
            Err(Halt::Rejected) => {
                tracer.samples.insert(id, (sample + 1) % SAMPLES.len());
                tracer.obstacle = owner;
                Err(Halt::Retry)
            }
            other => other,
        }
    }

    fn sample(&self) -> &'static Sample {
        &SAMPLES[self.sample]
    }

    fn fill(&mut self, with: Slot) -> Result<(), Halt> {
        if self.tracer.fill(self.place, with) {
            return Ok(());
        }
        Err(Halt::Refused(untraceable(self.owner, "it depends on the value")))
    }

    fn leaf(mut self, leaf: Type) -> Result<&'static Sample, Halt> {
        let node = self.tracer.node(TypeId::of::<()>(), Shape::Leaf(leaf), 0, self.place);
        self.fill(Slot::Node(node))?;
        Ok(self.sample())
    }

    /// serde asks for a `usize` as a `u64`, but a guest's has 32 bits.
    fn number<T>(self, number: Number) -> Result<u8, Halt> {
        let number = match typeid::of::<T>() {
            id if id == TypeId::of::<usize>() => Number::Usize,
            id if id == TypeId::of::<std::num::NonZeroUsize>() => Number::Usize,
            id if id == TypeId::of::<isize>() => Number::Isize,
            _ => number,
        };
        Ok(self.leaf(Type::Number(number))?.number)
    }

    fn enter<V>(mut self, shape: Shape, slots: usize) -> Result<Inside<'a>, Halt> {
        let node = self.tracer.node(typeid::of::<V>(), shape, slots, self.place);
        self.fill(Slot::Node(node))?;
        if self.depth > MAX_DEPTH {
            return Err(Halt::Rejected);
        }
        self.tracer.nodes[node].active += 1;
        Ok(Inside { probe: self, node })
    }

    fn needs_self_description<T>(self) -> Result<T, Halt> {
        Err(Halt::Refused(format!(
            "postcard cannot carry {}: it needs a self-describing format, as serde's `untagged`, \
             `tag` and `flatten` do. Use a plain struct or enum",
            self.owner
        )))
    }
}

impl Inside<'_> {
    fn slot(&mut self, slot: usize) -> Probe<'_> {
        let Probe { ref mut tracer, route, sample, depth, owner, .. } = self.probe;
        let route = route.strip_prefix(&[slot]).unwrap_or_default();
        Probe { tracer, place: Some((self.node, slot)), route, sample, depth: depth + 1, owner }
    }

    /// How many elements to give an option, a list or a map.
    fn elements(&self) -> usize {
        match self.probe.route {
            [] if self.probe.tracer.nodes[self.node].active > 1 => 0,
            [] => self.probe.sample().elements,
            _ => 1,
        }
    }

    fn visit_slots<'de, V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Halt> {
        let mut slots = Slots { inside: self, left: 0..len, key: None };
        let value = visitor.visit_seq(&mut slots)?;
        if slots.left.is_empty() {
            Ok(value)
        } else {
            Err(Halt::Refused(untraceable(slots.inside.probe.owner, ALIASES)))
        }
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $rust:ident $number:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Halt> {
            visitor.$visit(self.number::<V::Value>(Number::$number)? as $rust)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Halt;

    fn is_human_readable(&self) -> bool {
        false
    }

    numbers! {
        deserialize_u8 visit_u8 u8 U8,
        deserialize_u16 visit_u16 u16 U16,
        deserialize_u32 visit_u32 u32 U32,
        deserialize_u64 visit_u64 u64 U64,
        deserialize_u128 visit_u128 u128 U128,
        deserialize_i8 visit_i8 i8 I8,
        deserialize_i16 visit_i16 i16 I16,
        deserialize_i32 visit_i32 i32 I32,
        deserialize_i64 visit_i64 i64 I64,
        deserialize_i128 visit_i128 i128 I128,
        deserialize_f32 visit_f32 f32 F32,
        deserialize_f64 visit_f64 f64 F64,
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Halt> {
        self.needs_self_description()
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Halt> {
        self.leaf(Type::Unit)?;
        visitor.visit_unit()
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Halt> {
        visitor.visit_bool(self.leaf(Type::Bool)?.number == 0)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Halt> {
        self.leaf(Type::Char)?;
        visitor.visit_char('a')
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Halt> {
        visitor.visit_borrowed_str(self.leaf(Type::String)?.text)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Halt> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Halt> {
        visitor.visit_borrowed_bytes(&ZEROS[..self.leaf(Type::Bytes)?.bytes])
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Halt> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Halt> {
        let mut inside = self.enter::<V>(Shape::Option, 1)?;
        match inside.elements() {
            0 => visitor.visit_none(),
            _ => visitor.visit_some(inside.slot(0)),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Halt> {
        let inside = self.enter::<V>(Shape::Seq, 1)?;
        visitor.visit_seq(Slots { left: 0..inside.elements(), inside, key: None })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Halt> {
        let inside = self.enter::<V>(Shape::Map, 2)?;
        visitor.visit_map(Slots { left: 0..2 * inside.elements(), inside, key: None })
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Halt> {
        self.enter::<V>(Shape::Tuple, len)?.visit_slots(len, visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Halt> {
        self.enter::<V>(Shape::Named(name), 1)?.slot(0).deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Halt> {
        let (leaf, block) = match Number::of_array_marker(name) {
            Some(number) => (Type::Array(number), self.sample().elements * number.width()),
            None if name == RAW_MARKER => (Type::Raw, ZEROS.len()),
            None => {
                let mut inside = self.enter::<V>(Shape::Named(name), 1)?;
                return visitor.visit_newtype_struct(inside.slot(0));
            }
        };
        self.leaf(leaf)?;
        visitor.visit_newtype_struct(BorrowedBytesDeserializer::new(&ZEROS[..block]))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Halt> {
        self.enter::<V>(Shape::Named(name), 1)?.slot(0).deserialize_tuple(len, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, Halt> {
        let inside = self.enter::<V>(Shape::Struct(name, fields), fields.len())?;
        match inside.probe.route {
            &[field, ..] if inside.probe.tracer.stalls >= STALLS_BEFORE_BY_NAME => {
                let only = Slots { inside, left: field..field + 1, key: Some(fields[field]) };
                visitor.visit_map(only).map_err(|halt| match halt {
                    // The other fields are missing, which is not the struct's fault.
                    Halt::Rejected => Halt::Retry,
                    halt => halt,
                })
            }
            _ => inside.visit_slots(fields.len(), visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value, Halt> {
        let mut inside = self.enter::<V>(Shape::Enum(name, variants), variants.len())?;
        let node = &inside.probe.tracer.nodes[inside.node];
        let index = match inside.probe.route.first().copied().or(node.exit) {
            Some(index) => index,
            // Each level of recursion tries the next variant.
            None if node.active <= variants.len() => {
                (node.failures + node.active - 1) % variants.len()
            }
            None => return Err(Halt::Rejected),
        };
        let built = visitor.visit_enum(Chosen { probe: inside.slot(index), index, variants });
        let node = &mut inside.probe.tracer.nodes[inside.node];
        match built {
            Ok(_) => node.exit = node.exit.or(Some(index)),
            Err(_) if node.active == 1 => node.failures += 1,
            Err(_) => {}
        }
        built
    }
}

/// Hands out a run of a node's slots: as elements, as a key and a value, or as one named field.
struct Slots<'a> {
    inside: Inside<'a>,
    left: std::ops::Range<usize>,
    key: Option<&'static str>,
}

impl<'de> SeqAccess<'de> for Slots<'_> {
    type Error = Halt;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Halt> {
        self.left.next().map(|slot| self.inside.slot(slot).build(seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for Slots<'_> {
    type Error = Halt;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Halt> {
        match self.key.take() {
            Some(name) => seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some),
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
struct Chosen<'a> {
    probe: Probe<'a>,
    index: usize,
    variants: Names,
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
