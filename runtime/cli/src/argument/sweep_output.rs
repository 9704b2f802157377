//! A sweep's output as a list argument, with an item for each row.
//!
//! An item is the row's result. One that is a struct has its fields filled by name: from the result's
//! fields, and otherwise from the row's inputs.

use std::io;

use serde::Deserialize;
use serde_json::value::RawValue;
use wasmpi_abi::{Field, Type, TypeRef};
use wasmpi_core::task::limits;
use wasmpi_core::value::{Schema, Shared, Stored, Text, listed, put};

use crate::columnar::reader::ParquetFile;
use crate::columns::is_alike;
use crate::sweep::write::header::Header;
use crate::terminal;

/// The most rows, so that a file which only claims to have more is refused at once.
const MOST_ROWS: u64 = 100_000_000;

/// The fields of a list parameter's items, which are none unless those are structs. It is `None` for a
/// parameter that is no list.
fn item_fields<'a>(schema: &'a Schema, param: &Field) -> Option<&'a [Field]> {
    let item = match schema.without_option(param.ty) {
        Type::Seq(item) => item,
        Type::Tuple(items) => items.first()?,
        ty => {
            return (matches!(ty, Type::Array(_)) || schema.array_form(ty).is_some())
                .then_some(&[]);
        }
    };
    Some(if let Type::Struct(_, fields) = schema.without_option(*item) { fields } else { &[] })
}

fn failed_row(place: std::fmt::Arguments, error: &str) -> String {
    let error = error.lines().next().unwrap_or_default();
    format!(
        "{place} has failed ({error:.200}): run the sweep again until none does, or take that row out"
    )
}

#[derive(Deserialize)]
struct Line<'a> {
    index: u64,
    #[serde(borrow, default)]
    arguments: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    error: Option<serde_json::Value>,
}

fn even_if_null<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

/// The list that JSON Lines give, in the order of their indices, if they are a sweep's and a list is wanted.
pub(crate) fn of_json_lines(
    text: &str,
    schema: &Schema,
    param: &Field,
) -> Option<Result<Shared, String>> {
    let fields = item_fields(schema, param).filter(|_| text.trim_start().starts_with('{'))?;
    let mut lines = serde_json::Deserializer::from_str(text).into_iter::<Line>().peekable();
    lines.peek()?.as_ref().ok().filter(|first| first.result.is_some() || first.error.is_some())?;
    let list = lines
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| format!("it is cut short, or not all a sweep's output: {error}"));
    let list = list.and_then(|lines| json_list(lines, fields, &param.name));
    Some(list.and_then(|list| Text::Json(&list).encode(schema, param)))
}

fn json_list(mut lines: Vec<Line>, fields: &[Field], name: &str) -> Result<String, String> {
    let mut indices: Vec<_> = lines.iter().map(|line| line.index).collect();
    indices.sort_unstable();
    // Otherwise they are several sweeps, one after another.
    if indices.is_sorted_by(|a, b| a < b) {
        lines.sort_by_key(|line| line.index);
        if let Some((missing, _)) =
            (0u64..).zip(&indices).find(|(position, index)| position != *index)
        {
            terminal::note(format_args!(
                "note: argument `{name}`: the sweep has no row with index {missing}, so later ones move up"
            ));
        }
    }
    if let Some(first) = lines.first().filter(|first| first.arguments.is_none()) {
        let result =
            first.result.and_then(|result| Text::members(result.get()).ok()).unwrap_or_default();
        let known: Vec<_> = result
            .into_iter()
            .map(|(name, _)| name)
            .chain([Header::RESULT, "index"].map(String::from))
            .collect();
        let absent = fields
            .iter()
            .map(|field| field.name.as_str())
            .filter(|name| position_of(name, known.iter()).is_none());
        if let Some(absent) =
            Some(listed(absent)).filter(|names| !names.is_empty() && first.error.is_none())
        {
            terminal::note(format_args!(
                "note: argument `{name}`: the results have no {absent:.200}. If that is an input, sweep with --with-arguments"
            ));
        }
    }
    let item = |line: &Line| match (&line.error, line.result) {
        (None, Some(result)) if fields.is_empty() || result.get() == "null" => {
            Ok(result.get().to_owned())
        }
        (None, Some(result)) => Ok(json_struct(line, result.get(), fields)),
        (error, _) => {
            let message = error.as_ref().and_then(|error| error["message"].as_str());
            Err(failed_row(
                format_args!("the row with index {}", line.index),
                message.unwrap_or("it has no result"),
            ))
        }
    };
    Ok(format!("[{}]", lines.iter().map(item).collect::<Result<Vec<_>, _>>()?.join(",")))
}

fn json_struct(line: &Line, result: &str, fields: &[Field]) -> String {
    let index = line.index.to_string();
    let arguments =
        line.arguments.and_then(|all| Text::members(all.get()).ok()).unwrap_or_default();
    // A table has a column for each field of a task's only parameter.
    let inner = if let [(_, only)] = arguments[..] { Text::members(only).ok() } else { None };
    let own = [(Header::RESULT.to_owned(), result), ("index".to_owned(), &*index)];
    let known = [
        Text::members(result).unwrap_or_default(),
        inner.unwrap_or_default(),
        arguments,
        own.into(),
    ]
    .concat();
    let member = |field: &Field| {
        let (_, json) = &known[position_of(&field.name, known.iter().map(|(name, _)| name))?];
        Some(format!("{}:{json}", serde_json::Value::from(&*field.name)))
    };
    match fields.iter().filter_map(member).collect::<Vec<_>>() {
        members if members.is_empty() => result.to_owned(),
        members => format!("{{{}}}", members.join(",")),
    }
}

fn position_of<'a>(
    wanted: &str,
    mut names: impl Iterator<Item = &'a String> + Clone,
) -> Option<usize> {
    names
        .clone()
        .position(|name| name == wanted)
        .or_else(|| names.position(|name| is_alike(name, wanted)))
}

/// The list that a Parquet file gives, in the order of its rows.
pub(super) fn of_parquet(file: &ParquetFile, schema: &Schema, param: &Field) -> io::Result<Shared> {
    let fields = item_fields(schema, param).ok_or_else(|| {
        io::Error::other(format!(
            "a Parquet file is a list of rows, and {schema} takes no list there"
        ))
    })?;
    if file.rows > MOST_ROWS {
        return Err(io::Error::other(format!(
            "it has {} rows, and an argument may have {MOST_ROWS}",
            file.rows
        )));
    }
    let doubts = file.sweep.map(|sweep| {
        [
            (!sweep.complete, "has not finished, so rows are missing"),
            (!sweep.ordered, "was --unordered, so its rows are too"),
        ]
    });
    for (_, doubt) in doubts.into_iter().flatten().filter(|(is_so, _)| *is_so) {
        terminal::note(format_args!("note: argument `{}`: its sweep {doubt}", param.name));
    }
    let columns = file.schema.params();
    // A column of numbers with that name is the user's own.
    let errors = columns.iter().position(|column| {
        column.name == Header::ERROR && *file.schema.without_option(column.ty) == Type::String
    });
    let mut signature = file.schema.signature().clone();
    let (mut read, item) =
        choose_columns(file, errors, schema, fields).map_err(io::Error::other)?;
    signature.types.push(item);
    let list = Type::Seq(signature.types.len() as TypeRef - 1);
    let types = Schema::new(signature).map_err(io::Error::other)?;
    let item_cells = read.len();
    read.extend(errors);

    let mut rows = file.read(&read)?;
    let mut bytes = Vec::new();
    put(&file.rows, &mut bytes);
    let mut count = 0;
    while let Some(cells) = rows.next()? {
        count += 1;
        let (item, error) = cells.split_at(item_cells);
        let error = error.first().zip(errors).and_then(|(cell, column)| {
            match types.get(columns[column].ty) {
                Type::Option(_) => postcard::from_bytes::<Option<&str>>(cell).ok()?,
                _ => postcard::from_bytes(cell).ok(),
            }
        });
        if let Some(error) = error.filter(|error| has_kind(error)) {
            return Err(io::Error::other(failed_row(format_args!("row {count}"), error)));
        }
        for cell in item {
            if bytes.len() + cell.len() > limits::VALUE_BYTES {
                return Err(io::Error::other("an argument may be at most 2 GiB"));
            }
            bytes.try_reserve(cell.len())?;
            bytes.extend_from_slice(cell);
        }
    }
    Text::Stored(Stored { schema: &types, ty: &list, bytes: &bytes })
        .encode(schema, param)
        .map_err(io::Error::other)
}

/// Whether text starts as a sweep's errors do.
fn has_kind(error: &str) -> bool {
    error
        .split_once(": ")
        .is_some_and(|(kind, _)| kind.chars().all(|c| c.is_ascii_lowercase() || c == '_'))
}

/// The positions of the columns that make an item, and the type that they have one after another.
fn choose_columns(
    file: &ParquetFile,
    errors: Option<usize>,
    schema: &Schema,
    fields: &[Field],
) -> Result<(Vec<usize>, Type), String> {
    let has_result_column = file.sweep.is_none_or(|sweep| !sweep.result_is_struct);
    let file = &file.schema;
    let columns = file.params();
    let usable: Vec<_> = (0..columns.len()).filter(|column| Some(*column) != errors).collect();
    let names = || usable.iter().map(|column| &columns[*column].name);
    let column_of = |name: &str| {
        let is_results =
            |own: &String| own != name && own.trim_start_matches(Header::RESULT_PREFIX) == name;
        names()
            .rposition(is_results)
            .or_else(|| position_of(name, names()))
            .map(|position| usable[position])
    };
    let lacking = |name: &str| {
        format!("it has no column `{name}`, only {:.400}", listed(names().map(String::as_str)))
    };
    let whole =
        column_of(Header::RESULT).or(if let [only] = usable[..] { Some(only) } else { None });
    let is_item = |column: &usize| {
        let is_struct = matches!(file.without_option(columns[*column].ty), Type::Struct(..));
        fields.is_empty()
            || is_struct && fields.iter().all(|field| column_of(&field.name) != Some(*column))
    };
    if let Some(column) = whole.filter(|column| has_result_column && is_item(column)) {
        return Ok((vec![column], file.get(columns[column].ty).clone()));
    }
    let mut chosen = Vec::new();
    for field in fields {
        match column_of(&field.name) {
            Some(column) => {
                chosen.push((column, Field { name: field.name.clone(), ty: columns[column].ty }))
            }
            None if schema.is_required(field) => return Err(lacking(&field.name)),
            None => {}
        }
    }
    if chosen.is_empty() {
        let why = if has_result_column {
            lacking(Header::RESULT)
        } else {
            "its results are structs".into()
        };
        return Err(why + ". A list of structs takes the columns that its fields name");
    }
    let (positions, fields) = chosen.into_iter().unzip();
    Ok((positions, Type::Struct("a row".into(), fields)))
}
