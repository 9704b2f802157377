//! `wasmpi run`: one call.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use serde::de::IgnoredAny;
use wasmpi_abi::{Field, Number, Type};

use super::flags::{PoolFlags, TaskFlags};
use super::{Failure, build, terminal};
use crate::error::{Error, Result};
use crate::limits;
use crate::value::{Schema, Text, TextArguments, encode_arguments, write_json};

/// Makes one call and prints its result as a line of JSON
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  wasmpi run examples/calc calc 21\n  wasmpi run examples/calc divide a=1 b=8"
)]
pub(super) struct Run {
    /// A .wasm file, or a crate's folder
    module: PathBuf,
    /// The task's name
    task: String,
    /// JSON, bare text for a string, NAME=VALUE or @FILE
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    options: TaskFlags,
    #[command(flatten)]
    pool: PoolFlags,
}

impl Run {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let module = build::open(&self.module)?;
        let schema = &module.tasks()[module.find(&self.task)?];
        let words = assign(schema, &self.arguments)?;
        let read = |(param, word): &(&Field, &str)| {
            word.strip_prefix('@').map(|path| read(schema, param, path)).transpose()
        };
        let files = words.iter().map(read).collect::<Result<Vec<_>>>()?;
        let values = words.iter().zip(&files).map(|((param, word), file)| match file {
            Some(Contents::Bytes(bytes)) => (*param, Text::Bytes(bytes)),
            Some(Contents::Text(text)) => (*param, Text::Cell(text)),
            Some(Contents::Json(json)) => (*param, Text::Word(json)),
            None => (*param, Text::Word(word)),
        });
        let values: Vec<_> = values.collect();
        let arguments = TextArguments { schema, fields_of_sole_struct: false, values: &values };
        // A mistake is reported before the pool is paid for.
        encode_arguments(schema, &arguments, &[]).map_err(Error::bad_input)?;

        let executor = self.pool.start()?;
        let task = self.options.apply(&executor, &module, &self.task)?;
        let (future, _) = task.submit_weighed::<IgnoredAny, ()>(&arguments, self.options.gather);
        let result = future.slot.wait().clone();
        terminal::printed_by(&future.slot).for_each(terminal::note);
        let (value, mut json) = (result?, Vec::new());
        write_json(&value.schema, &value.bytes, &mut json).map_err(Error::bad_input)?;
        Ok(terminal::print_json_line(json)?)
    }
}

/// Words that name a parameter take it, and the others take the rest in order.
fn assign<'a>(schema: &'a Schema, words: &'a [String]) -> Result<Vec<(&'a Field, &'a str)>> {
    let params = schema.params();
    let named = |word: &'a String| {
        let (name, value) = word.split_once('=')?;
        Some((params.iter().find(|param| param.name == name)?, value))
    };
    let taken: Vec<_> = words.iter().filter_map(named).map(|(param, _)| &param.name).collect();
    let mut free = params.iter().filter(|param| !taken.contains(&&param.name));
    let assigned =
        words.iter().map(|word| named(word).or_else(|| Some((free.next()?, word.as_str()))));
    assigned.collect::<Option<_>>().ok_or_else(|| {
        let (wanted, plural) = (params.len(), if params.len() == 1 { "" } else { "s" });
        Error::bad_input(format_args!(
            "{schema}: expected {wanted} argument{plural}, found {}",
            words.len()
        ))
    })
}

enum Contents {
    Bytes(Vec<u8>),
    Text(String),
    Json(String),
}

/// A file is its bytes for `Bytes` and `Vec<u8>`, its text for a string, and otherwise JSON.
fn read(schema: &Schema, param: &Field, path: &str) -> Result<Contents> {
    let read = || {
        let (mut file, mut bytes, mut text) =
            (File::open(path)?.take(limits::VALUE_BYTES as u64 + 1), Vec::new(), String::new());
        let ty = match schema.get(param.ty) {
            Type::Option(inner) => schema.get(*inner),
            ty => ty,
        };
        if *ty == Type::Bytes
            || matches!(ty, Type::Seq(item) if *schema.get(*item) == Type::Number(Number::U8))
        {
            return file.read_to_end(&mut bytes).map(|_| Contents::Bytes(bytes));
        }
        super::map::decode_text(file).read_to_string(&mut text)?;
        Ok(if *ty == Type::String { Contents::Text(text) } else { Contents::Json(text) })
    };
    read().map_err(|error| {
        Error::bad_input(format_args!("argument `{}`: cannot read {path}: {error}", param.name))
    })
}
