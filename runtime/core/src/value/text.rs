//! Arguments that arrive as text: JSON, a cell of a table, a word on the command line.

use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::ser::{Error, SerializeMap, SerializeSeq};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use wasmpi_abi::{Field, Type};

use super::encode::{DIGITS_MARKER, Draft, Dynamic, Encoder, Shared};
use super::mismatch::quoted;
use super::{Block, Schema, Stored};
use crate::task::Arguments;

/// An argument as a person or a file gives it.
#[derive(Clone, Copy, Debug)]
pub enum Text<'a> {
    /// A JSON value.
    Json(&'a str),
    /// A table's cell. A string is the cell as it stands, and an empty cell is `None` or else the
    /// default.
    Cell(&'a str),
    /// A word of the command line: JSON, or bare text for a string.
    Word(&'a str),
    /// A string, even if it is empty or looks like JSON.
    Verbatim(&'a str),
    /// The contents of a file, for a byte buffer.
    Bytes(&'a [u8]),
    /// The contents of a file that holds an array.
    Block(&'a Block<'a>),
    /// A value from a file that has types.
    Stored(Stored<'a>),
    /// What [`Text::encode`] has made for the same parameter.
    Encoded(&'a Shared),
}

impl<'a> Text<'a> {
    /// Encodes the text once, for any number of calls to give to this parameter or field.
    pub fn encode(self, schema: &Schema, field: &Field) -> Result<Shared, String> {
        self.draft(schema, field).map(Shared::encoded)
    }

    /// The text as postcard of the type of this parameter or field.
    pub fn bytes(self, schema: &Schema, field: &Field) -> Option<Arguments> {
        self.draft(schema, field).ok()?.finish().ok()
    }

    fn draft(self, schema: &Schema, field: &Field) -> Result<Draft, String> {
        let ty = schema.get(field.ty);
        let typed = Typed { schema, ty, text: self };
        let mut draft = Draft::default();
        let written = Dynamic(typed).serialize(Encoder::new(schema, ty, &mut draft));
        written.map_err(|mismatch| format!("`{}{}`: {mismatch}", field.name, mismatch.path()))?;
        Ok(draft)
    }

    /// Says what is wrong with the text as a value of this parameter or field.
    pub fn check(self, schema: &Schema, field: &Field) -> Result<(), String> {
        self.encode(schema, field).map(drop)
    }

    /// The members of a JSON object in their order, repeats included.
    pub fn members(json: &'a str) -> serde_json::Result<Vec<(String, &'a str)>> {
        serde_json::from_str::<Members>(json).map(|members| members.0)
    }
}

/// Text for each parameter by name, or for each field of a task's sole struct parameter.
#[derive(Clone, Copy)]
pub struct TextArguments<'a> {
    /// The task's signature.
    pub schema: &'a Schema,
    /// Whether `values` are for the fields of its one parameter, and not for parameters.
    pub fields_of_sole_struct: bool,
    /// The text for each parameter or field that is given.
    pub values: &'a [(&'a Field, Text<'a>)],
}

impl Serialize for TextArguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.fields_of_sole_struct {
            true => Dynamic((ByName(self),)).serialize(serializer),
            false => Dynamic(ByName(self)).serialize(serializer),
        }
    }
}

struct ByName<'a>(&'a TextArguments<'a>);

impl Serialize for ByName<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let TextArguments { schema, values, .. } = *self.0;
        let mut map = serializer.serialize_map(None)?;
        for &(field, text) in values {
            let ty = schema.get(field.ty);
            let is_blank = matches!(text, Text::Cell(cell) if cell.trim().is_empty());
            let can_be_blank = matches!(ty, Type::Option(_) | Type::String)
                || matches!((ty, text), (Type::Char, Text::Cell(cell)) if !cell.is_empty());
            if !is_blank || can_be_blank || schema.is_required(field) {
                map.serialize_entry(&field.name, &Typed { schema, ty, text })?;
            }
        }
        map.end()
    }
}

/// Text with the type that says how to read it.
pub(super) struct Typed<'a> {
    pub(super) schema: &'a Schema,
    pub(super) ty: &'a Type,
    pub(super) text: Text<'a>,
}

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (text, is_cell) = match self.text {
            Text::Json(json) => return Json(json).serialize(serializer),
            Text::Bytes(bytes) => return serializer.serialize_bytes(bytes),
            Text::Block(block) => return block.as_type(self.schema, self.ty).serialize(serializer),
            Text::Stored(stored) => return stored.serialize_as(self.schema, self.ty, serializer),
            Text::Encoded(shared) => return shared.serialize(serializer),
            Text::Verbatim(text) => return serializer.serialize_str(text),
            Text::Cell(text) => (text, true),
            Text::Word(text) => (text, false),
        };
        let bare = text.trim();
        let ty = match self.ty {
            Type::Option(_) if bare == if is_cell { "" } else { "null" } => {
                return serializer.serialize_none();
            }
            Type::Option(inner) => self.schema.get(*inner),
            ty => ty,
        };
        let json = || serde_json::from_str::<&RawValue>(bare).map(|raw| Json(raw.get()));
        match ty {
            Type::String | Type::Char if is_cell || !bare.starts_with('"') || json().is_err() => {
                serializer.serialize_str(text)
            }
            Type::Unit if bare.is_empty() => serializer.serialize_unit(),
            _ if bare.is_empty() => Err(S::Error::custom(format_args!(
                "expected {}, but it is empty",
                self.schema.spell(ty)
            ))),
            Type::Number(_) if !bare.starts_with('"') => {
                serializer.serialize_newtype_struct(DIGITS_MARKER, bare)
            }
            Type::Bool => match bare.to_ascii_lowercase().as_str() {
                "true" | "1" => serializer.serialize_bool(true),
                "false" | "0" => serializer.serialize_bool(false),
                _ => serializer.serialize_str(bare),
            },
            Type::Enum(..) if !bare.starts_with(['"', '{']) => serializer.serialize_str(bare),
            _ => match json() {
                Ok(json) => json.serialize(serializer),
                Err(error) => Err(S::Error::custom(format_args!(
                    "expected {} as JSON, found {} ({error})",
                    self.schema.spell(ty),
                    quoted(bare)
                ))),
            },
        }
    }
}

/// One well-formed JSON value. Numbers stay text until their type is known, which keeps
/// 128-bit integers exact and rounds an `f32` once.
struct Json<'a>(&'a str);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_bytes().first() {
            Some(b'{') => {
                let members = Text::members(self.0).map_err(S::Error::custom)?;
                serializer.collect_map(members.iter().map(|(key, json)| (key, Json(json))))
            }
            Some(b'[') => {
                let mut list = serializer.serialize_seq(None)?;
                let mut failure = None;
                let each = JsonItems(|item| {
                    list.serialize_element(&Json(item)).map_err(|error| failure = Some(error))
                });
                let read = serde_json::Deserializer::from_str(self.0).deserialize_seq(each);
                failure.map_or_else(|| read.map_err(S::Error::custom), Err)?;
                list.end()
            }
            Some(b'"') => {
                let text: String = serde_json::from_str(self.0).map_err(S::Error::custom)?;
                serializer.serialize_str(&text)
            }
            Some(b'n') => serializer.serialize_unit(),
            Some(first @ (b't' | b'f')) => serializer.serialize_bool(*first == b't'),
            _ => serializer.serialize_newtype_struct(DIGITS_MARKER, self.0),
        }
    }
}

/// A visitor of an array's items one by one. Collecting them first would take eight times the
/// memory of the text, for an array of zeroes.
struct JsonItems<F>(F);

impl<'de, F: FnMut(&'de str) -> Result<(), ()>> Visitor<'de> for JsonItems<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            (self.0)(item.get()).map_err(|()| serde::de::Error::custom("an item is refused"))?;
        }
        Ok(())
    }
}

struct Members<'a>(Vec<(String, &'a str)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            self.0.push((key, value.get()));
        }
        Ok(self)
    }
}
