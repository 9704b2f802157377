//! Rows of JSON: an object names the arguments, an array lists them, and anything else is the
//! only one.

use std::fmt;
use std::io::{self, BufRead, Read};
use std::ops::ControlFlow;

use serde::Deserializer;
use serde::de::{Error, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;
use wasmpi_abi::{Field, Type};
use wasmpi_core::value::{Schema, Text, TextArguments};

use super::grid::Grid;
use super::row::{Emit, Row, RowPosition, cell_of_json};
use super::source::{Meter, Source};
use crate::columns::{Columns, sole_struct};
use crate::normalize::quoted_non_finite;

/// The parameters or fields that stand for the input's columns.
pub(crate) fn columns<'a>(schema: &'a Schema, grid: &Grid) -> Vec<&'a Field> {
    let fields = sole_struct(schema).map_or(schema.params(), |(_, fields)| fields);
    fields.iter().filter(|field| !grid.gives(field)).collect()
}

pub(crate) struct Rows<'a, 'e> {
    schema: &'a Schema,
    grid: &'a Grid,
    emit: &'a mut Emit<'e>,
    meter: Meter,
    count: u64,
    /// True once no more rows are wanted, which serde can be told only by an error.
    was_stopped: bool,
}

impl<'a, 'e> Rows<'a, 'e> {
    pub(crate) fn new(
        schema: &'a Schema,
        grid: &'a Grid,
        source: &Source,
        emit: &'a mut Emit<'e>,
    ) -> Self {
        Self { schema, grid, emit, meter: source.meter.clone(), count: 0, was_stopped: false }
    }

    pub(crate) fn of_lines(&mut self, source: Source) -> io::Result<()> {
        let mut input = source.rewound();
        let mut bytes = Vec::new();
        for line in 1.. {
            bytes.clear();
            if input.read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
            self.meter.note_row();
            if bytes.trim_ascii().is_empty() {
                continue;
            }
            let mut json = as_json(&bytes);
            let mut quoted = Vec::new();
            if json.is_err() {
                quoted_non_finite(&bytes[..]).read_to_end(&mut quoted)?;
                json = as_json(&quoted);
            }
            let json = json
                .map_err(|error| format!("not JSON: {error}").replace("line 1 column", "column"));
            if self.emit_row(json, RowPosition::Line(line)).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Reads one array of rows, or rows one after another, as a stream.
    pub(crate) fn of_values(&mut self, source: Source) -> io::Result<()> {
        let is_array = source.head.trim_ascii().starts_with(b"[");
        let mut json = serde_json::Deserializer::from_reader(quoted_non_finite(source.rewound()));
        let read = if is_array {
            json.deserialize_seq(&mut *self).and_then(|()| json.end())
        } else {
            json.into_iter::<Box<RawValue>>().try_for_each(|row| self.emit_item(&row?))
        };
        if self.was_stopped {
            return Ok(());
        }
        read.map_err(|error| {
            if error.is_io() {
                error.into()
            } else {
                io::Error::other(format!("not JSON: {error}"))
            }
        })
    }

    fn emit_item<E: Error>(&mut self, row: &RawValue) -> Result<(), E> {
        self.meter.note_row();
        self.count += 1;
        let flow = self.emit_row(Ok(row.get()), RowPosition::Item(self.count));
        self.was_stopped = flow.is_break();
        flow.continue_value().ok_or_else(|| E::custom("reading was stopped"))
    }

    fn emit_row(&mut self, json: Result<&str, String>, place: RowPosition) -> ControlFlow<()> {
        let schema = self.schema;
        let grid = self.grid;
        let mut unused = Vec::new();
        let split = json.and_then(|json| split(json, schema, grid, &mut unused));
        let arguments =
            split.as_ref().map_err(String::clone).map(|(fields_of_sole_struct, values)| {
                TextArguments { schema, fields_of_sole_struct: *fields_of_sole_struct, values }
            });
        let echo = || {
            let values = split.as_ref().map_or(&[][..], |(_, values)| values);
            let cell = |column: &&Field| match values
                .iter()
                .find(|(field, _)| field.name == column.name)
            {
                Some((_, Text::Json(json))) => cell_of_json(json),
                _ => String::new(),
            };
            columns(schema, grid).iter().map(cell).collect()
        };
        (self.emit)(Row {
            place: Some(place),
            arguments,
            unused: &unused,
            echo: &echo,
            stored: &[],
        })
    }
}

impl<'de> Visitor<'de> for &mut Rows<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some(row) = rows.next_element::<Box<RawValue>>()? {
            self.emit_item(&row)?;
        }
        Ok(())
    }
}

/// Whether an array makes a good call, and its first item does not.
pub(crate) fn is_only_one_row(array: &[u8], schema: &Schema, grid: &Grid) -> bool {
    let is_call = |json: &str| {
        let split = split(json, schema, grid, &mut Vec::new());
        split.is_ok_and(|(_, values)| {
            !values.is_empty()
                && values.iter().all(|(field, text)| text.check(schema, field).is_ok())
        })
    };
    let Ok(array) = io::read_to_string(quoted_non_finite(array)) else { return false };
    let first = serde_json::Deserializer::from_str(&array[1..]).into_iter::<&RawValue>().next();
    first.is_some_and(|first| first.is_ok_and(|first| !is_call(first.get()))) && is_call(&array)
}

fn as_json(line: &[u8]) -> serde_json::Result<&str> {
    serde_json::from_slice(line.trim_ascii_end()).map(RawValue::get)
}

type Values<'a> = Vec<(&'a Field, Text<'a>)>;

/// Splits a row into the text of each argument. The `bool` is true if those are the fields of a
/// sole struct parameter. Names that match nothing go to `unused`.
fn split<'a>(
    json: &'a str,
    schema: &'a Schema,
    grid: &Grid,
    unused: &mut Vec<String>,
) -> Result<(bool, Values<'a>), String> {
    let params = grid.fields_left(schema);
    let are_fields = grid.gives_fields_of_sole_struct();
    let whole = || match params[..] {
        [param] => Ok((are_fields, vec![(param, Text::Json(json))])),
        _ => Err(format!(
            "{schema}: a row must be an object, or an array of {} arguments",
            params.len()
        )),
    };
    if let Ok(members) = Text::members(json) {
        let columns =
            Columns::of(schema, &members.iter().map(|(name, _)| name).collect::<Vec<_>>())?;
        grid.check_columns(schema, &columns)?;
        let fields = columns.fields(schema);
        let values = columns
            .matched
            .iter()
            .map(|(field, member)| (&fields[*field], Text::Json(members[*member].1)));
        let is_value =
            |param: &Field| matches!(schema.get(param.ty), Type::Map(..) | Type::Enum(..));
        if columns.matched.is_empty() && matches!(params[..], [param] if is_value(param)) {
            return whole();
        }
        let values = values.collect();
        let is_unused =
            |(member, _): &(usize, _)| columns.matched.iter().all(|(_, used)| used != member);
        unused.extend(members.into_iter().enumerate().filter(is_unused).map(|(_, (name, _))| name));
        return Ok((columns.fields_of_sole_struct, values));
    }
    // Counted first, since the sole argument may be a long list.
    let has_one_each = serde_json::from_str::<Vec<IgnoredAny>>(json)
        .is_ok_and(|items| items.len() == params.len());
    let items = has_one_each.then(|| serde_json::from_str::<Vec<&RawValue>>(json).ok()).flatten();
    let Some(items) = items else { return whole() };
    let values: Values = params
        .iter()
        .copied()
        .zip(items)
        .map(|(param, item)| (param, Text::Json(item.get())))
        .collect();
    // `[5]` may be the arguments of `f(u64)` or the one argument of `g(Vec<u64>)`.
    match values[..] {
        [(param, item)] if item.check(schema, param).is_err() => whole(),
        _ => Ok((are_fields, values)),
    }
}
