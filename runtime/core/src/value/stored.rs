//! A value that a file has typed in its own way, as the type that a task has for it.

use std::borrow::Cow;
use std::cell::Cell;

use serde::ser::{Error, SerializeMap};
use serde::{Deserialize, Serialize, Serializer};
use wasmpi_abi::{Field, Number, RAW_MARKER, Type};

use super::block::AsBytes;
use super::number::{NumberLayout, Scalar, take};
use super::text::Typed;
use super::{Loose, Schema, Text};

/// A value from a file with types, such as Parquet. It converts as its text in a table would.
#[derive(Clone, Copy, Debug)]
pub struct Stored<'a> {
    /// The file's types. They have no enum and no cycle.
    pub schema: &'a Schema,
    /// The value's among them.
    pub ty: &'a Type,
    /// The value in postcard.
    pub bytes: &'a [u8],
}

impl Stored<'_> {
    pub(super) fn serialize_as<S: Serializer>(
        self,
        schema: &Schema,
        ty: &Type,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let input = Cell::new(self.bytes);
        let conversion = Conversion { file: self.schema, task: schema, input: &input };
        conversion.of(self.ty, ty).serialize(serializer)
    }
}

#[derive(Clone, Copy)]
struct Conversion<'a, 'de> {
    file: &'a Schema,
    task: &'a Schema,
    /// What has yet to be converted.
    input: &'a Cell<&'de [u8]>,
}

impl<'a, 'de> Conversion<'a, 'de> {
    fn of(self, from: &'a Type, to: &'a Type) -> Next<'a, 'de> {
        Next { conversion: self, from, to: Cow::Borrowed(to), is_item: false }
    }

    fn take<T: Deserialize<'de>, E: Error>(self) -> Result<T, E> {
        let mut input = self.input.get();
        take(&mut input).inspect(|_| self.input.set(input)).map_err(E::custom)
    }

    fn is_null(self, ty: &Type) -> bool {
        matches!(ty, Type::Option(_)) && self.input.get().first() == Some(&0)
    }

    /// An item of a list that is to become a `whole`.
    fn item(self, from: &'a Type, whole: &'a Type, index: usize) -> Next<'a, 'de> {
        let Self { file, task, .. } = self;
        let is_list = matches!(from, Type::Seq(_))
            || matches!(from, Type::Option(inner) if matches!(file.get(*inner), Type::Seq(_)));
        let to = match whole {
            _ if let Some(element) = task.element_of_our_array(whole) => match is_list {
                true => Cow::Borrowed(whole),
                false => Cow::Owned(Type::Number(element)),
            },
            Type::Seq(item) => Cow::Borrowed(task.get(*item)),
            Type::Tuple(items) if let Some(item) = items.get(index) => {
                Cow::Borrowed(task.get(*item))
            }
            Type::Struct(_, fields) if let Some(field) = fields.get(index) => {
                Cow::Borrowed(task.get(field.ty))
            }
            Type::Map(key, value) => Cow::Owned(Type::Tuple(vec![*key, *value])),
            Type::Array(element) => Cow::Owned(Type::Number(*element)),
            _ => Cow::Owned(Type::Number(Number::U8)),
        };
        Next { conversion: self, from, to, is_item: true }
    }

    fn write_fields<S: Serializer>(
        self,
        fields: &'a [Field],
        to: &'a Type,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for field in fields {
            let from = self.file.get(field.ty);
            let (wanted, may_be_absent) = match to {
                Type::Struct(_, own)
                    if let Some(own) = own.iter().find(|own| own.name == field.name) =>
                {
                    let wanted = self.task.get(own.ty);
                    (wanted, !self.task.is_required(own) && !matches!(wanted, Type::Option(_)))
                }
                // pandas makes a struct of a dict, with the keys of every row.
                Type::Map(_, value) => (self.task.get(*value), true),
                _ => (&Type::Unit, false),
            };
            match may_be_absent && self.is_null(from) {
                true => _ = self.take::<bool, _>()?,
                false => map.serialize_entry(&field.name, &self.of(from, wanted))?,
            }
        }
        map.end()
    }
}

/// The next value of the input, with the type that it has and the one that is wanted.
struct Next<'a, 'de> {
    conversion: Conversion<'a, 'de>,
    from: &'a Type,
    to: Cow<'a, Type>,
    is_item: bool,
}

impl Serialize for Next<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { conversion, from, is_item, .. } = *self;
        let Conversion { file, task, input } = conversion;
        let to = &*self.to;
        match (from, to) {
            (Type::Option(inner), _) => match (conversion.take()?, to) {
                (true, _) => conversion.of(file.get(*inner), to).serialize(serializer),
                // pandas writes the NaNs of an array so.
                (false, Type::Number(number)) if is_item && number.is_float() => {
                    serializer.serialize_f64(f64::NAN)
                }
                (false, _) => serializer.serialize_unit(),
            },
            (_, Type::Option(inner)) => {
                serializer.serialize_some(&conversion.of(from, task.get(*inner)))
            }
            (Type::String, _) => {
                Typed { schema: task, ty: to, text: Text::Cell(conversion.take()?) }
                    .serialize(serializer)
            }
            (Type::Bool, Type::String) => serializer.collect_str(&conversion.take::<bool, _>()?),
            (Type::Bool, _) => serializer.serialize_bool(conversion.take()?),
            (Type::Number(number), _) => {
                let mut bytes = input.get();
                let scalar = Scalar::read(*number, NumberLayout::Postcard, &mut bytes)
                    .map_err(S::Error::custom)?;
                input.set(bytes);
                match (scalar, to) {
                    (_, Type::Number(wanted)) => Loose::new(scalar, *wanted).serialize(serializer),
                    (Scalar::Natural(truth @ (0 | 1)), Type::Bool) => {
                        serializer.serialize_bool(truth == 1)
                    }
                    (_, Type::String) => serializer.collect_str(&scalar),
                    _ => Loose::new(scalar, *number).serialize(serializer),
                }
            }
            (Type::Bytes, Type::Raw) => {
                serializer.serialize_newtype_struct(RAW_MARKER, &AsBytes(conversion.take()?))
            }
            (Type::Bytes, Type::String) => serializer.serialize_str(conversion.take()?),
            (Type::Bytes, _) => serializer.serialize_bytes(conversion.take()?),
            (Type::Seq(item), _) => {
                let items = 0..conversion.take()?;
                serializer
                    .collect_seq(items.map(|index| conversion.item(file.get(*item), to, index)))
            }
            (Type::Struct(_, fields), Type::Tuple(_)) => {
                let items = fields.iter().enumerate();
                serializer.collect_seq(
                    items.map(|(index, field)| conversion.item(file.get(field.ty), to, index)),
                )
            }
            (Type::Struct(_, fields), _) => conversion.write_fields(fields, to, serializer),
            _ => serializer.serialize_unit(),
        }
    }
}
