//! The flags that several commands share.

mod pool;
mod task;

use std::fmt::Display;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

pub(crate) use pool::PoolFlags;
pub(crate) use task::{CallFlags, TaskFlags};

/// The words that give a flag each of these values.
pub(crate) fn flag(name: &str, values: impl IntoIterator<Item: ToString>) -> Vec<String> {
    let words = |value: String| match value.starts_with('-') {
        true => vec![format!("{name}={value}")],
        false => vec![name.to_owned(), value],
    };
    values.into_iter().flat_map(|value| words(value.to_string())).collect()
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// A parser that takes one of these values by its name. Deriving that would make clap part of the
/// library's interface.
fn one_of<T: Copy + Display + Send + Sync>(
    choices: &'static [(T, &'static str)],
) -> impl TypedValueParser<Value = T> {
    let names = choices
        .iter()
        .map(|(value, help)| PossibleValue::new(&*value.to_string().leak()).help(help));
    PossibleValuesParser::new(names).try_map(|name| {
        choices
            .iter()
            .map(|(value, _)| *value)
            .find(|value| value.to_string() == name)
            .ok_or("it is none of them")
    })
}
