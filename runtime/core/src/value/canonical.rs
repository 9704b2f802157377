//! Arguments in a form that is the same for equal values, for cache keys and seeds.
//!
//! Both must stay the same in every release, and so must this.

use std::borrow::Cow;

use serde::Serialize;
use wasmpi_abi::Type;

use super::Schema;
use super::mismatch::Mismatch;
use super::number::{NumberLayout, Scalar, put, take};
use crate::task::{Arguments, Digest, limits};

/// A digest that is the same for equal calls in an equal `context`.
pub(crate) fn call_digest(
    context: &impl Serialize,
    task: &Schema,
    arguments: &Arguments,
) -> Digest {
    let call = (context, task.name());
    match task.signature().types.iter().any(|ty| matches!(ty, Type::Map(..))) {
        true => Digest::of_value(&call, &[&canonical(task, &arguments.joined())]),
        false => Digest::of_value(&call, &Vec::from_iter(arguments.parts())),
    }
}

/// Encoded arguments, with the entries of every map in the order of their keys' bytes.
fn canonical<'a>(schema: &Schema, arguments: &'a [u8]) -> Cow<'a, [u8]> {
    let mut sorted = Vec::with_capacity(arguments.len());
    let mut copier =
        Copier { schema, input: arguments, values_left: limits::values_in(arguments.len()) };
    match copier.copy(schema.arguments(), 0, &mut sorted) {
        Ok(()) => sorted.into(),
        Err(_) => arguments.into(),
    }
}

struct Copier<'a> {
    schema: &'a Schema,
    input: &'a [u8],
    values_left: usize,
}

impl Copier<'_> {
    fn count(&mut self, out: &mut Vec<u8>) -> Result<usize, Mismatch> {
        take(&mut self.input).inspect(|count| put(count, out))
    }

    fn copy(&mut self, ty: &Type, depth: usize, out: &mut Vec<u8>) -> Result<(), Mismatch> {
        if depth > 2 * limits::VALUE_DEPTH {
            return Err(Mismatch::too_deep());
        }
        self.values_left = self.values_left.checked_sub(1).ok_or(Mismatch::Truncated)?;
        let schema = self.schema;
        let child = |this: &mut Self, ty, out: &mut _| this.copy(schema.get(ty), depth + 1, out);
        match ty {
            Type::Unit => {}
            Type::Bool => _ = self.count(out)?,
            Type::Number(number) => {
                let before = self.input;
                Scalar::read(*number, NumberLayout::Postcard, &mut self.input)?;
                out.extend_from_slice(&before[..before.len() - self.input.len()]);
            }
            Type::Char | Type::String | Type::Bytes | Type::Raw | Type::Array(_) => {
                let len = self.count(out)?;
                out.extend_from_slice(self.input.split_off(..len).ok_or(Mismatch::Truncated)?);
            }
            Type::Option(item) | Type::Seq(item) => {
                (0..self.count(out)?).try_for_each(|_| child(self, *item, out))?
            }
            Type::Named(_, inner) | Type::Defaulted(inner, _) => child(self, *inner, out)?,
            Type::Tuple(items) => items.iter().try_for_each(|item| child(self, *item, out))?,
            Type::Struct(_, fields) => fields.iter().try_for_each(|f| child(self, f.ty, out))?,
            Type::Enum(_, variants) => {
                let variant = variants.get(self.count(out)?).ok_or(Mismatch::Truncated)?;
                variant.payload.map_or(Ok(()), |payload| child(self, payload, out))?;
            }
            Type::Map(key, value) => {
                let count = self.count(out)?;
                let start = out.len();
                let mut entries = Vec::new();
                for _ in 0..count {
                    let key_at = out.len() - start;
                    child(self, *key, out)?;
                    let value_at = out.len() - start;
                    child(self, *value, out)?;
                    entries.push((key_at, value_at, out.len() - start));
                }
                let given = out.split_off(start);
                // Stable, since of two entries with one key the later wins.
                entries.sort_by_key(|(key_at, value_at, _)| &given[*key_at..*value_at]);
                entries.iter().for_each(|(at, _, end)| out.extend_from_slice(&given[*at..*end]));
            }
        }
        Ok(())
    }
}
