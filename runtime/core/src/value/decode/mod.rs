//! Reads a guest's postcard, by its signature, as any serde type or as JSON.
//!
//! The bytes are untrusted: depth is bounded, and so is the number of values, since a few bytes
//! can stand for any number of empty ones.

mod deserializer;
mod items;

use serde::de::{
    Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, Visitor,
};
use wasmpi_abi::{Field, Number, Type, TypeRef, Variant};

use super::Schema;
use super::mismatch::Mismatch;
use super::number::{NumberLayout, Scalar, take};
use crate::task::limits;
use items::Items;

const NAN: &str = "it is NaN";

pub(crate) fn decode_result<T: DeserializeOwned>(
    schema: &Schema,
    bytes: &[u8],
) -> Result<T, String> {
    decode_seeded(schema, schema.result(), bytes, std::marker::PhantomData)
}

/// Reads a value of this type as `seed` directs.
pub fn decode_seeded<'de, S: DeserializeSeed<'de>>(
    schema: &Schema,
    ty: &Type,
    bytes: &'de [u8],
    seed: S,
) -> Result<S::Value, String> {
    read(schema, ty, bytes, Mode::Plain, |decoder| seed.deserialize(decoder))
        .map_err(|m| explain(schema, &m))
}

/// Finds a `T` of the wrong kind before the task has run, by decoding until bytes are needed.
pub(crate) fn check_result_type<T: DeserializeOwned>(schema: &Schema) -> Result<(), String> {
    match read(schema, schema.result(), &[], Mode::Plain, |decoder| T::deserialize(decoder)) {
        Ok(_) | Err(Mismatch::Truncated) => Ok(()),
        Err(mismatch) => Err(explain(schema, &mismatch)),
    }
}

/// The path to the first NaN in a result, such as `.field.data[3]`, if it has one.
pub(crate) fn find_nan(schema: &Schema, bytes: &[u8]) -> Option<String> {
    let read = read(schema, schema.result(), bytes, Mode::UpToNan, |decoder| {
        IgnoredAny::deserialize(decoder)
    });
    read.err().filter(|mismatch| mismatch.to_string() == NAN).map(|mismatch| mismatch.path())
}

/// Says what is wrong with a result's bytes.
pub fn check_result(schema: &Schema, bytes: &[u8]) -> Result<(), String> {
    decode_result::<IgnoredAny>(schema, bytes).map(drop)
}

/// Checks that a signature's defaults can be decoded. They share one allowance of values, so that
/// many of them cannot add up to a long wait.
pub(super) fn check_defaults(schema: &Schema) -> Result<(), Mismatch> {
    let mut input = Cursor { bytes: &[], values_left: limits::VALUE_DEPTH, mode: Mode::Plain };
    for ty in &schema.signature().types {
        let Type::Defaulted(ty, Some(value)) = ty else { continue };
        input.bytes = value;
        input.values_left += limits::VALUES_PER_BYTE * value.len();
        input.read(schema, schema.get(*ty), |decoder| IgnoredAny::deserialize(decoder))?;
    }
    Ok(())
}

/// The bytes of each of these fields, which follow each other in `bytes`.
pub fn split_fields<'de>(
    schema: &Schema,
    fields: &[Field],
    bytes: &'de [u8],
) -> Option<Vec<&'de [u8]>> {
    let mut input =
        Cursor { bytes, values_left: limits::values_in(bytes.len()), mode: Mode::Plain };
    let next = |field: &Field| {
        let before = input.bytes;
        let ty = schema.get(field.ty);
        let decoder =
            Decoder { schema, ty, input: &mut input, depth: 0, layout: NumberLayout::Postcard };
        IgnoredAny::deserialize(decoder).ok()?;
        Some(&before[..before.len() - input.bytes.len()])
    };
    fields.iter().map(next).collect()
}

pub(super) fn transcode(
    schema: &Schema,
    ty: &Type,
    bytes: &[u8],
    as_json: bool,
    to: impl serde::Serializer,
) -> Result<(), Mismatch> {
    read(schema, ty, bytes, if as_json { Mode::Json } else { Mode::Plain }, |decoder| {
        serde_transcode::transcode(decoder, to).map(drop).map_err(Mismatch::new)
    })
}

fn read<'de, T>(
    schema: &Schema,
    ty: &Type,
    bytes: &'de [u8],
    mode: Mode,
    consume: impl FnOnce(Decoder<'_, 'de>) -> Result<T, Mismatch>,
) -> Result<T, Mismatch> {
    Cursor { bytes, values_left: limits::values_in(bytes.len()), mode }.read(schema, ty, consume)
}

pub(super) fn explain(schema: &Schema, mismatch: &Mismatch) -> String {
    format!("{schema}: result{}: {mismatch}", mismatch.path())
}

struct Cursor<'de> {
    bytes: &'de [u8],
    values_left: usize,
    mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Plain,
    /// What JSON cannot hold is given in a form that it can.
    Json,
    /// The value is ignored, and reading fails at its first NaN.
    UpToNan,
}

impl<'de> Cursor<'de> {
    fn read<T>(
        &mut self,
        schema: &Schema,
        ty: &Type,
        consume: impl FnOnce(Decoder<'_, 'de>) -> Result<T, Mismatch>,
    ) -> Result<T, Mismatch> {
        let value =
            consume(Decoder { schema, ty, input: self, depth: 0, layout: NumberLayout::Postcard })?;
        match self.bytes.len() {
            0 => Ok(value),
            extra => Err(Mismatch::new(format_args!("{extra} bytes follow the end of the value"))),
        }
    }
}

struct Decoder<'a, 'de> {
    schema: &'a Schema,
    ty: &'a Type,
    input: &'a mut Cursor<'de>,
    depth: usize,
    layout: NumberLayout,
}

impl<'de> Decoder<'_, 'de> {
    fn child<'b>(&'b mut self, ty: &'b Type) -> Result<Decoder<'b, 'de>, Mismatch> {
        if self.depth >= limits::VALUE_DEPTH {
            return Err(Mismatch::too_deep());
        }
        self.input.values_left = self.input.values_left.checked_sub(1).ok_or_else(|| {
            Mismatch::new("it holds too many values that take no bytes, such as ()")
        })?;
        Ok(Decoder {
            schema: self.schema,
            ty,
            input: self.input,
            depth: self.depth + 1,
            layout: NumberLayout::Postcard,
        })
    }

    fn take<T: Deserialize<'de>>(&mut self) -> Result<T, Mismatch> {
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

    fn is_block_of(&self, element: Number) -> bool {
        self.schema.is_block_of(self.ty, element)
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
        let index = self.take::<u32>()? as usize;
        variants
            .get(index)
            .ok_or_else(|| Mismatch::new(format_args!("there is no variant {index}")))
    }

    /// Whether a map's key can be one of JSON's, which are strings. A map with any other key is a
    /// list of pairs.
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
