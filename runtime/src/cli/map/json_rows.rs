//! Rows of JSON: an object names the arguments, an array lists them, and anything else is the
//! only one.

use std::fmt;
use std::io::{self, BufRead};
use std::ops::ControlFlow;

use serde::Deserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde_json::value::RawValue;
use wasmpi_abi::{Field, Type};

use super::columns::{Columns, sole_struct};
use super::input::{Emit, Place, Row, Source};
use super::lenient::quoted_non_finite;
use super::output::cell_of_json;
use crate::value::{Schema, Text, TextArguments, encode_arguments};

pub(super) fn columns(schema: &Schema) -> Vec<String> {
    let fields = sole_struct(schema).map_or(schema.params(), |(_, fields)| fields);
    fields.iter().map(|field| field.name.clone()).collect()
}

pub(super) fn for_each_line(
    mut input: impl BufRead,
    schema: &Schema,
    emit: &mut Emit,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    for line in 1.. {
        bytes.clear();
        if input.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        if bytes.trim_ascii().is_empty() {
            continue;
        }
        let json = serde_json::from_slice::<&RawValue>(bytes.trim_ascii_end()).map(RawValue::get);
        let json =
            json.map_err(|error| format!("not JSON: {error}").replace("line 1 column", "column"));
        if emit_row(json, Place::Line(line), schema, emit).is_break() {
            break;
        }
    }
    Ok(())
}

/// One array of rows, or rows one after another, read as a stream.
pub(super) fn for_each_value(source: Source, schema: &Schema, emit: &mut Emit) -> io::Result<()> {
    let is_array = source.head.trim_ascii().starts_with(b"[");
    let mut json = serde_json::Deserializer::from_reader(quoted_non_finite(source.rewound()));
    let mut rows = Rows { schema, emit, count: 0 };
    let read = if is_array {
        json.deserialize_seq(&mut rows).and_then(|()| json.end())
    } else {
        json.into_iter::<Box<RawValue>>().try_for_each(|row| rows.emit(&row?))
    };
    read.map_err(|error| io::Error::other(format!("not JSON: {error}")))
}

struct Rows<'a, 'e> {
    schema: &'a Schema,
    emit: &'a mut Emit<'e>,
    count: u64,
}

impl Rows<'_, '_> {
    fn emit<E: Error>(&mut self, row: &RawValue) -> Result<(), E> {
        self.count += 1;
        let flow = emit_row(Ok(row.get()), Place::Item(self.count), self.schema, self.emit);
        flow.continue_value().ok_or_else(|| E::custom("reading was stopped"))
    }
}

impl<'de> Visitor<'de> for &mut Rows<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some(row) = rows.next_element::<Box<RawValue>>()? {
            self.emit(&row)?;
        }
        Ok(())
    }
}

type Values<'a> = Vec<(&'a Field, Text<'a>)>;

fn emit_row(
    json: Result<&str, String>,
    place: Place,
    schema: &Schema,
    emit: &mut Emit,
) -> ControlFlow<()> {
    let split = json.and_then(|json| split(json, schema));
    let arguments = split.as_ref().map_err(String::clone).map(|(fields_of_sole_struct, values)| {
        TextArguments { schema, fields_of_sole_struct: *fields_of_sole_struct, values }
    });
    let echo = || {
        let values = split.as_ref().map_or(&[][..], |(_, values)| values);
        let cell = |name: &String| match values.iter().find(|(field, _)| field.name == *name) {
            Some((_, Text::Json(json))) => cell_of_json(json),
            _ => String::new(),
        };
        columns(schema).iter().map(cell).collect()
    };
    emit(Row { place: Some(place), arguments, echo: &echo })
}

/// The flag says that the values are the fields of a sole struct parameter.
fn split<'a>(json: &'a str, schema: &'a Schema) -> Result<(bool, Values<'a>), String> {
    let params = schema.params();
    let whole = || match params {
        [param] => Ok((false, vec![(param, Text::Json(json))])),
        _ => Err(format!(
            "{schema}: a row must be an object, or an array of {} arguments",
            params.len()
        )),
    };
    if let Ok(members) = Text::members(json) {
        let columns =
            Columns::of(schema, &members.iter().map(|(name, _)| name).collect::<Vec<_>>())?;
        let fields = columns.fields(schema);
        let values = columns
            .matched
            .iter()
            .map(|(field, member)| (&fields[*field], Text::Json(members[*member].1)));
        let is_value =
            |param: &Field| matches!(schema.get(param.ty), Type::Map(..) | Type::Enum(..));
        return match params {
            [param] if columns.matched.is_empty() && is_value(param) => whole(),
            _ => Ok((columns.fields_of_sole_struct, values.collect())),
        };
    }
    let items = serde_json::from_str::<Vec<&RawValue>>(json)
        .ok()
        .filter(|items| items.len() == params.len());
    let Some(items) = items else { return whole() };
    let values: Values =
        params.iter().zip(items).map(|(param, item)| (param, Text::Json(item.get()))).collect();
    // `[5]` may be the arguments of `f(u64)` or the one argument of `g(Vec<u64>)`.
    let listed = TextArguments { schema, fields_of_sole_struct: false, values: &values };
    if params.len() == 1 && encode_arguments(schema, &listed, &[]).is_err() {
        whole()
    } else {
        Ok((false, values))
    }
}
