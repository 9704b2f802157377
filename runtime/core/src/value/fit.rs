//! Whether one signature's values can be another's.

use std::collections::HashSet;

use wasmpi_abi::{Number, Type, TypeRef};

use super::Schema;
use crate::task::limits;
use crate::text::units;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    SameBytes,
    Converts,
    Never,
}

/// How `from`'s result goes into the type `wanted` of `to`, by the rules for arguments from Rust.
pub(super) fn of_result(from: &Schema, to: &Schema, wanted: &Type) -> Fit {
    let mut comparison = Comparison { from, to, seen: HashSet::new(), same_bytes: true };
    match (comparison.fits(from.result(), wanted, 0), comparison.same_bytes) {
        (true, true) => Fit::SameBytes,
        (true, false) => Fit::Converts,
        (false, _) => Fit::Never,
    }
}

struct Comparison<'a> {
    from: &'a Schema,
    to: &'a Schema,
    /// Pairs that are being compared or have been, which ends recursion.
    seen: HashSet<(TypeRef, TypeRef)>,
    same_bytes: bool,
}

impl Comparison<'_> {
    fn refs_fit(&mut self, from: TypeRef, to: TypeRef, depth: usize) -> bool {
        !self.seen.insert((from, to))
            || (depth < limits::VALUE_DEPTH
                && self.seen.len() < units::MIB
                && self.fits(self.from.get(from), self.to.get(to), depth + 1))
    }

    fn fits(&mut self, from: &Type, to: &Type, depth: usize) -> bool {
        match (from, to) {
            (Type::Number(from), Type::Number(to)) | (Type::Array(from), Type::Array(to)) => {
                self.same_bytes &= from == to;
                !from.is_float() || from == to || *to == Number::F64
            }
            (Type::Option(from), Type::Option(to)) | (Type::Seq(from), Type::Seq(to)) => {
                self.refs_fit(*from, *to, depth)
            }
            (Type::Map(key, value), Type::Map(to_key, to_value)) => {
                self.refs_fit(*key, *to_key, depth) && self.refs_fit(*value, *to_value, depth)
            }
            (Type::Tuple(from), Type::Tuple(to)) => {
                from.len() == to.len()
                    && from.iter().zip(to).all(|(from, to)| self.refs_fit(*from, *to, depth))
            }
            (Type::Struct(_, from), Type::Struct(_, to)) => {
                self.same_bytes &= from.iter().map(|f| &f.name).eq(to.iter().map(|f| &f.name));
                from.iter().all(|given| to.iter().any(|field| field.name == given.name))
                    && to.iter().all(|field| {
                        match from.iter().find(|given| given.name == field.name) {
                            Some(given) => self.refs_fit(given.ty, field.ty, depth),
                            None => !self.to.is_required(field),
                        }
                    })
            }
            (Type::Enum(_, from), Type::Enum(_, to)) => {
                self.same_bytes &= from.iter().map(|v| &v.name).eq(to.iter().map(|v| &v.name));
                from.iter().all(|given| {
                    match to.iter().find(|variant| variant.name == given.name) {
                        Some(variant) => match (given.payload, variant.payload) {
                            (Some(from), Some(to)) => self.refs_fit(from, to, depth),
                            (from, to) => from == to,
                        },
                        None => false,
                    }
                })
            }
            _ if from == to => true,
            // Lists of different kinds. Their lengths are checked with the value.
            _ => {
                self.same_bytes = false;
                let (Some(from), Some(to)) = (elements(self.from, from), elements(self.to, to))
                else {
                    return false;
                };
                from.iter().all(|from| {
                    to.iter().all(|to| match (from, to) {
                        (Element::Ref(from), Element::Ref(to)) => self.refs_fit(*from, *to, depth),
                        (Element::Number(from), Element::Number(to)) => {
                            self.fits(&Type::Number(*from), &Type::Number(*to), depth)
                        }
                        _ => false,
                    })
                })
            }
        }
    }
}

#[derive(PartialEq)]
enum Element {
    Number(Number),
    Ref(TypeRef),
}

/// The types in a list, if it is one.
fn elements(schema: &Schema, list: &Type) -> Option<Vec<Element>> {
    let element = |ty: &TypeRef| match schema.get(*ty) {
        Type::Number(number) => Element::Number(*number),
        _ => Element::Ref(*ty),
    };
    let mut elements = match list {
        Type::Bytes => vec![Element::Number(Number::U8)],
        Type::Array(number) => vec![Element::Number(*number)],
        Type::Seq(item) => vec![element(item)],
        Type::Tuple(items) => items.iter().map(element).collect(),
        _ => return None,
    };
    elements.dedup();
    Some(elements)
}
