//! Learns a type's shape from its `Deserialize`, so that users need no second derive.
//!
//! Each pass deserialises the type from a [`Probe`], which notes what is asked of it and makes
//! up answers. What was asked forms a graph of nodes, each with a slot for every child. A pass
//! is steered to one empty slot (an enum's variant, a list's element) and builds the smallest
//! values it can everywhere else. Tracing ends when no slot is empty.

mod defaults;
mod probe;
#[cfg(test)]
mod tests;

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use wasmpi_abi::{Field, Type, TypeRef, Variant};

use defaults::Trial;
use probe::{Halt, Probe};

/// Passes that may learn nothing before structs are asked for one field by name, which gets
/// past an earlier field that no sample satisfies.
const STALLS_BEFORE_BY_NAME: usize = 32;
const STALLS_BEFORE_GIVING_UP: usize = 128;

type Names = &'static [&'static str];

#[derive(Clone, PartialEq)]
enum Shape {
    Leaf(Type),
    Option,
    Seq,
    Map,
    Tuple,
    Named(&'static str),
    Struct(&'static str, Names),
    Enum(&'static str, Names),
}

/// Where a value goes: a child of a node, or the root of the trace.
type Place = Option<(usize, usize)>;

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Empty,
    /// A variant that holds nothing.
    NoPayload,
    Node(usize),
}

#[derive(Clone)]
struct Node {
    /// The visitor that asked for it, which tells two uses of one generic apart.
    visitor: TypeId,
    shape: Shape,
    slots: Vec<Slot>,
    found_at: Place,
    /// How many values of it are being built, one inside another.
    active: usize,
    /// For an enum, a variant that has been built, and so leads out of any recursion.
    exit: Option<usize>,
    failures: usize,
    /// Whether its fields have been searched for defaults.
    is_searched: bool,
}

#[derive(Default)]
pub(crate) struct Tracer {
    nodes: Vec<Node>,
    root: Option<usize>,
    /// The sample to try next for each type that has rejected one.
    samples: BTreeMap<TypeId, usize>,
    /// The last type to reject a sample.
    obstacle: &'static str,
    stalls: usize,
    trial: Option<Trial>,
    /// The defaults that were found, each with its struct's node and its field's position.
    defaults: Vec<(usize, usize, Option<Vec<u8>>)>,
}

impl Tracer {
    pub(crate) fn trace<T: Deserialize<'static>>(&mut self) -> Result<TypeRef, String> {
        self.trace_checking::<T>(|_| true)
    }

    /// Traces a result's type. A result is written by `Serialize`, which must agree with the
    /// `Deserialize` traced.
    pub(crate) fn trace_result<T>(&mut self) -> Result<TypeRef, String>
    where
        T: Serialize + Deserialize<'static>,
    {
        self.trace_checking::<T>(|sample| {
            let Ok(bytes) = postcard::to_stdvec(sample) else { return false };
            let bytes: &'static [u8] = bytes.leak();
            let again = postcard::from_bytes::<T>(bytes).and_then(|v| postcard::to_stdvec(&v));
            again.is_ok_and(|again| again == bytes)
        })
    }

    fn trace_checking<T: Deserialize<'static>>(
        &mut self,
        survives_the_wire: impl Fn(&T) -> bool,
    ) -> Result<TypeRef, String> {
        (self.root, self.stalls, self.obstacle) = (None, 0, type_name::<T>());
        let mut route = Vec::new();
        while self.stalls < STALLS_BEFORE_GIVING_UP {
            let known = self.filled_slots();
            match Probe::root(self, &route, 0).build(PhantomData::<T>) {
                Ok(sample) if !survives_the_wire(&sample) => {
                    return Err(format!(
                        "postcard cannot carry {}: it is not read as it is written. Remove \
                         serde attributes such as `skip_serializing_if`",
                        type_name::<T>()
                    ));
                }
                Err(Halt::Refused(why)) => return Err(why),
                _ => {}
            }
            self.stalls = if self.filled_slots() > known { 0 } else { self.stalls + 1 };
            match (self.route_to_an_empty_slot(), self.root) {
                (Some(next), _) => route = next,
                (None, Some(root)) => return Ok(root as TypeRef),
                (None, None) => {}
            }
        }
        Err(untraceable(self.obstacle, "no sample value satisfies it"))
    }

    fn filled_slots(&self) -> usize {
        self.nodes.iter().flat_map(|node| &node.slots).filter(|s| **s != Slot::Empty).count()
    }

    /// The slots to follow from the root.
    fn route_to_an_empty_slot(&self) -> Option<Vec<usize>> {
        let empty = self.nodes.iter().enumerate().find_map(|(index, node)| {
            Some((index, node.slots.iter().position(|slot| *slot == Slot::Empty)?))
        });
        let steps = std::iter::successors(Some(empty?), |(node, _)| self.nodes[*node].found_at);
        let mut route: Vec<usize> = steps.map(|(_, slot)| slot).collect();
        route.reverse();
        Some(route)
    }

    fn node(&mut self, visitor: TypeId, shape: Shape, slots: usize, found_at: Place) -> usize {
        let same = |n: &Node| n.visitor == visitor && n.shape == shape && n.slots.len() == slots;
        self.nodes.iter().position(same).unwrap_or_else(|| {
            let slots = vec![Slot::Empty; slots];
            self.nodes.push(Node {
                visitor,
                shape,
                slots,
                found_at,
                active: 0,
                exit: None,
                failures: 0,
                is_searched: false,
            });
            self.nodes.len() - 1
        })
    }

    /// Fills a slot, or gives false if it already holds something else.
    fn fill(&mut self, place: Place, with: Slot) -> bool {
        match (place, with) {
            (Some((node, slot)), _) => {
                let before = std::mem::replace(&mut self.nodes[node].slots[slot], with);
                before == Slot::Empty || before == with
            }
            (None, Slot::Node(node)) => *self.root.get_or_insert(node) == node,
            (None, _) => false,
        }
    }

    pub(crate) fn into_types(self) -> Vec<Type> {
        let mut types: Vec<_> = self.nodes.into_iter().map(Node::into_type).collect();
        for (node, field, value) in self.defaults {
            let wrapper = types.len() as TypeRef;
            let Type::Struct(_, fields) = &mut types[node] else { continue };
            let plain = std::mem::replace(&mut fields[field].ty, wrapper);
            types.push(Type::Defaulted(plain, value));
        }
        types
    }
}

impl Node {
    fn into_type(self) -> Type {
        let payloads = self.slots.iter().map(|slot| match slot {
            Slot::Node(node) => Some(*node as TypeRef),
            Slot::Empty | Slot::NoPayload => None,
        });
        let children: Vec<TypeRef> = payloads.clone().flatten().collect();
        match self.shape {
            Shape::Leaf(leaf) => leaf,
            Shape::Option => Type::Option(children[0]),
            Shape::Seq => Type::Seq(children[0]),
            Shape::Map => Type::Map(children[0], children[1]),
            Shape::Tuple => Type::Tuple(children),
            Shape::Named(name) => Type::Named(name.into(), children[0]),
            Shape::Struct(name, names) => {
                let field = |(name, ty): (&&str, _)| Field { name: (*name).into(), ty };
                Type::Struct(name.into(), names.iter().zip(children).map(field).collect())
            }
            Shape::Enum(name, names) => {
                let variant =
                    |(name, payload): (&&str, _)| Variant { name: (*name).into(), payload };
                Type::Enum(name.into(), names.iter().zip(payloads).map(variant).collect())
            }
        }
    }
}

fn untraceable(ty: &str, why: &str) -> String {
    format!("the shape of {ty} cannot be traced: {why}. Wrap it in `Raw<T>` to pass it unchecked")
}
