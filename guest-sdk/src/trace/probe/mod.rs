//! The deserializer that one pass of the tracer hands to a type.

mod deserializer;
mod slots;

use std::any::{TypeId, type_name};
use std::fmt;

use serde::de::{self, DeserializeSeed, Visitor};
use wasmpi_abi::{Number, Type};

use super::{Place, Shape, Slot, Tracer, untraceable};
use slots::Slots;

/// The depth beyond which a sample is taken to recurse without end.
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
/// Two samples that have no number or text in common, and keep lists empty.
pub(super) const UNLIKE_SAMPLES: [usize; 2] = [0, 2];
static ZEROS: [u8; 64] = [0; 64];

#[derive(Debug)]
pub(super) enum Halt {
    /// A type did not like its sample.
    Rejected,
    /// A type did not like its sample, and has been given another for the next pass.
    Retry,
    /// A field that was left out has no default, which is no sample's fault.
    Missing,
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

    fn missing_field(_name: &'static str) -> Self {
        Self::Missing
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
    pub(super) fn root(tracer: &'a mut Tracer, route: &'a [usize], sample: usize) -> Self {
        Self { tracer, place: None, route, sample, depth: 0, owner: "" }
    }

    pub(super) fn build<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Halt> {
        let id = typeid::of::<S::Value>();
        let owner = type_name::<S::Value>();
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

    /// Notes that a number was asked for, and gives the sample. serde asks for a `usize` as a
    /// `u64`, but a guest's has 32 bits.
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
        let mut slots = Slots::new(self, 0..len);
        let value = visitor.visit_seq(&mut slots)?;
        if slots.left.is_empty() {
            Ok(value)
        } else {
            Err(Halt::Refused(untraceable(slots.inside.probe.owner, ALIASES)))
        }
    }
}
