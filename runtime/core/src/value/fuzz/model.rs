//! Any type, and a value of it that serialises as a derived type would.

use arbitrary::{Result, Unstructured};
use serde::ser::{SerializeStruct, SerializeTuple};
use serde::{Serialize, Serializer};
use wasmpi_abi::{Element, Field, Number, RAW_MARKER, Signature, Type, TypeRef, Variant};

use crate::testing::{some, text};
use crate::value::{INPUT_MARKER, Schema};

/// The names of fields and variants, by position.
pub(super) static NAMES: [&str; 3] = ["a", "b", "c"];
/// The depth beyond which a value takes the shortest way out.
const DEPTH: usize = 4;
const ARRAYS: [(Number, &str); 4] = [
    (Number::U8, u8::MARKER),
    (Number::I16, i16::MARKER),
    (Number::U64, u64::MARKER),
    (Number::F32, f32::MARKER),
];

pub(super) fn array_marker(element: Number) -> &'static str {
    ARRAYS.iter().find(|(number, _)| *number == element).unwrap().1
}

/// Draws the signature of a task that gives back its argument.
pub(super) fn signature(u: &mut Unstructured) -> Result<Signature> {
    let count = u.int_in_range(1..=7)?;
    let mut types = Vec::new();
    for own in 0..count {
        // Only what can be left out may be recursive, so that every type has a value.
        let any = |u: &mut Unstructured| u.int_in_range(0..=count - 1);
        let earlier = |u: &mut Unstructured| u.int_in_range(0..=own - 1);
        let is_leaf = own == 0 || u.ratio(1, 3)?;
        types.push(match u.int_in_range(if is_leaf { 0..=9 } else { 10..=16 })? {
            0 => u.choose(&[Type::Unit, Type::Bool, Type::Char])?.clone(),
            1 | 2 => u.choose(&[Type::String, Type::Bytes, Type::Raw])?.clone(),
            3 => Type::Array(u.choose(&ARRAYS)?.0),
            4..=9 => Type::Number(postcard::from_bytes(&[u.int_in_range(0..=13)?]).unwrap()),
            10 => Type::Option(any(u)?),
            11 => Type::Seq(any(u)?),
            12 => Type::Map(any(u)?, any(u)?),
            13 => Type::Tuple(some(u, 3, earlier)?),
            14 => Type::Named("N".into(), earlier(u)?),
            15 => {
                let fields = some(u, 3, earlier)?.into_iter().zip(NAMES);
                Type::Struct(
                    "S".into(),
                    fields.map(|(ty, name)| Field { name: name.into(), ty }).collect(),
                )
            }
            _ => {
                let payloads = some(u, 2, |u| u.arbitrary::<bool>()?.then(|| any(u)).transpose())?;
                let variants = [None].into_iter().chain(payloads).zip(NAMES);
                Type::Enum(
                    "E".into(),
                    variants
                        .map(|(payload, name)| Variant { name: name.into(), payload })
                        .collect(),
                )
            }
        });
    }
    let params = vec![Field { name: "x".into(), ty: count - 1 }];
    let signature =
        Signature { name: "t".into(), doc: String::new(), params, result: count - 1, types };
    with_defaults(signature, u)
}

fn with_defaults(mut signature: Signature, u: &mut Unstructured) -> Result<Signature> {
    let plain = Schema::new(signature.clone()).unwrap();
    let count = signature.types.len();
    let mut added = Vec::new();
    for ty in &mut signature.types {
        let Type::Struct(_, fields) = ty else { continue };
        for field in fields {
            if u.ratio(1, 4)? {
                let value = Value::arbitrary(&plain, field.ty, DEPTH - 1, u)?;
                let wrapper = (count + added.len()) as TypeRef;
                added.push(Type::Defaulted(
                    std::mem::replace(&mut field.ty, wrapper),
                    Some(super::postcard(&value)),
                ));
            }
        }
    }
    signature.types.extend(added);
    Ok(signature)
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Unit,
    Bool(bool),
    /// A number as its bits. Those that the type lacks are ignored.
    Number(Number, u128),
    Char(char),
    String(String),
    /// Bytes, under their marker if they are an `Array` or a `Raw`.
    Block(Option<&'static str>, wasmpi_abi::Bytes),
    Option(Option<Box<Value>>),
    Seq(Vec<Value>),
    Map(Vec<(Value, Value)>),
    Tuple(Vec<Value>),
    Named(Box<Value>),
    Struct(Vec<(&'static str, Value)>),
    Variant(usize, Option<Box<Value>>),
}

impl Value {
    pub(super) fn arbitrary(
        schema: &Schema,
        ty: TypeRef,
        depth: usize,
        u: &mut Unstructured,
    ) -> Result<Self> {
        let child = |ty: TypeRef, u: &mut Unstructured| Self::arbitrary(schema, ty, depth + 1, u);
        let most = if depth < DEPTH { 3 } else { 0 };
        let block = |marker, width, u: &mut Unstructured| {
            let len = width * u.int_in_range(0..=3)?;
            Ok(Self::Block(marker, (0..len).map(|_| u.arbitrary()).collect::<Result<_>>()?))
        };
        Ok(match schema.declared(ty) {
            Type::Unit => Self::Unit,
            Type::Bool => Self::Bool(u.arbitrary()?),
            Type::Number(number) => Self::Number(*number, bits(*number, u)?),
            Type::Char => Self::Char(u.arbitrary()?),
            Type::String => Self::String(text(u)?),
            Type::Bytes => block(None, 1, u)?,
            Type::Raw => block(Some(RAW_MARKER), 1, u)?,
            Type::Array(number) => block(Some(array_marker(*number)), number.width(), u)?,
            Type::Option(inner) => {
                Self::Option(some(u, most.min(1), |u| child(*inner, u))?.pop().map(Box::new))
            }
            Type::Seq(item) => Self::Seq(some(u, most, |u| child(*item, u))?),
            Type::Map(key, value) => {
                let mut entries = some(u, most, |u| Ok((child(*key, u)?, child(*value, u)?)))?;
                let mut seen = std::collections::HashSet::new();
                // Keys that differ only in the order of a map inside them are equal.
                let identity = |key: &Self| {
                    let mut bytes = super::postcard(key);
                    bytes.sort_unstable();
                    bytes
                };
                entries.retain(|(key, _)| seen.insert(identity(key)));
                Self::Map(entries)
            }
            Type::Tuple(items) => {
                Self::Tuple(items.iter().map(|item| child(*item, u)).collect::<Result<_>>()?)
            }
            Type::Defaulted(inner, _) => child(*inner, u)?,
            Type::Named(_, inner) => Self::Named(child(*inner, u)?.into()),
            Type::Struct(_, fields) => Self::Struct(
                NAMES
                    .into_iter()
                    .zip(fields)
                    .map(|(name, field)| Ok((name, child(field.ty, u)?)))
                    .collect::<Result<_>>()?,
            ),
            Type::Enum(_, variants) => {
                let chosen = u.int_in_range(0..=most.min(variants.len() - 1))?;
                Self::Variant(
                    chosen,
                    variants[chosen].payload.map(|ty| child(ty, u)).transpose()?.map(Box::new),
                )
            }
        })
    }

    /// The same value with every struct's fields and every map's entries in the other order.
    pub(super) fn reversed(&self) -> Self {
        let boxed = |value: &Self| Box::new(value.reversed());
        match self {
            Self::Option(inner) => Self::Option(inner.as_deref().map(boxed)),
            Self::Seq(items) => Self::Seq(items.iter().map(Self::reversed).collect()),
            Self::Tuple(items) => Self::Tuple(items.iter().map(Self::reversed).collect()),
            Self::Map(entries) => Self::Map(
                entries
                    .iter()
                    .rev()
                    .map(|(key, value)| (key.reversed(), value.reversed()))
                    .collect(),
            ),
            Self::Named(inner) => Self::Named(boxed(inner)),
            Self::Struct(fields) => Self::Struct(
                fields.iter().rev().map(|(name, value)| (*name, value.reversed())).collect(),
            ),
            Self::Variant(chosen, payload) => Self::Variant(*chosen, payload.as_deref().map(boxed)),
            leaf => leaf.clone(),
        }
    }

    /// Whether JSON keeps the value exactly. It has one NaN, and one `null` for `None`,
    /// `Some(None)` and `Some(())`.
    pub(super) fn is_exact_as_json(&self) -> bool {
        match self {
            Self::Number(Number::F32, bits) => !f32::from_bits(*bits as u32).is_nan(),
            Self::Number(Number::F64, bits) => !f64::from_bits(*bits as u64).is_nan(),
            Self::Block(Some(f32::MARKER), bytes) => {
                !bytes.as_chunks().0.iter().any(|bits| f32::from_le_bytes(*bits).is_nan())
            }
            Self::Option(Some(inner)) => !inner.is_null() && inner.is_exact_as_json(),
            Self::Named(inner) | Self::Variant(_, Some(inner)) => inner.is_exact_as_json(),
            Self::Seq(items) | Self::Tuple(items) => items.iter().all(Self::is_exact_as_json),
            Self::Map(entries) => entries
                .iter()
                .all(|(key, value)| key.is_exact_as_json() && value.is_exact_as_json()),
            Self::Struct(fields) => fields.iter().all(|(_, value)| value.is_exact_as_json()),
            _ => true,
        }
    }

    fn is_null(&self) -> bool {
        matches!(self, Self::Unit | Self::Option(None))
            || matches!(self, Self::Named(inner) if inner.is_null())
    }
}

/// Draws a number's bits: of every length, and often at an edge of the type.
fn bits(number: Number, u: &mut Unstructured) -> Result<u128> {
    let top = 1u128 << (8 * number.width() - 1);
    let any = u.arbitrary::<u128>()?;
    let infinite = if number == Number::F32 { 0xff << 23 } else { 0x7ff << 52 };
    let short = any >> u.int_in_range(0..=127)?;
    u.choose(&[any, any, short, short, !short, 0, top, top - 1, u128::MAX, infinite]).copied()
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Unit => to.serialize_unit(),
            Self::Bool(value) => value.serialize(to),
            Self::Number(number, bits) => match number {
                Number::U8 => to.serialize_u8(*bits as u8),
                Number::U16 => to.serialize_u16(*bits as u16),
                Number::U32 | Number::Usize => to.serialize_u32(*bits as u32),
                Number::U64 => to.serialize_u64(*bits as u64),
                Number::U128 => to.serialize_u128(*bits),
                Number::I8 => to.serialize_i8(*bits as i8),
                Number::I16 => to.serialize_i16(*bits as i16),
                Number::I32 | Number::Isize => to.serialize_i32(*bits as i32),
                Number::I64 => to.serialize_i64(*bits as i64),
                Number::I128 => to.serialize_i128(*bits as i128),
                Number::F32 => to.serialize_f32(f32::from_bits(*bits as u32)),
                Number::F64 => to.serialize_f64(f64::from_bits(*bits as u64)),
            },
            Self::Char(value) => value.serialize(to),
            Self::String(value) => value.serialize(to),
            Self::Block(None, bytes) => bytes.serialize(to),
            Self::Block(Some(marker), bytes) => to.serialize_newtype_struct(marker, bytes),
            Self::Option(value) => value.serialize(to),
            Self::Seq(items) => items.serialize(to),
            Self::Map(entries) => to.collect_map(entries.iter().map(|(key, value)| (key, value))),
            Self::Tuple(items) => {
                let mut tuple = to.serialize_tuple(items.len())?;
                items.iter().try_for_each(|item| tuple.serialize_element(item))?;
                tuple.end()
            }
            Self::Named(inner) => to.serialize_newtype_struct("N", inner),
            Self::Struct(fields) => {
                let mut all = to.serialize_struct("S", fields.len())?;
                fields.iter().try_for_each(|(name, value)| all.serialize_field(name, value))?;
                all.end()
            }
            Self::Variant(chosen, None) => {
                to.serialize_unit_variant("E", *chosen as u32, NAMES[*chosen])
            }
            Self::Variant(chosen, Some(payload)) => {
                to.serialize_newtype_variant("E", *chosen as u32, NAMES[*chosen], payload)
            }
        }
    }
}

/// A stand-in for a future among a call's arguments.
pub(super) struct FirstInput;

impl Serialize for FirstInput {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_newtype_struct(INPUT_MARKER, &0u64)
    }
}
