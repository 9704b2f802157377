//! Where `run` puts its result: on stdout or in a file, as JSON or as an array.

use std::path::Path;

use wasmpi_core::driver::Value;
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::value::{Dense, Element, Schema, write_json};

use crate::{Failure, files, npy, terminal};

pub(crate) enum ResultFile<'a> {
    Stdout,
    Json(&'a Path),
    Npy(&'a Path, Element),
}

impl<'a> ResultFile<'a> {
    /// The output at a path. It refuses one that could not take this task's result.
    pub(crate) fn at(path: &'a Path, schema: &Schema) -> Result<Self> {
        let file = match files::ending(path).as_str() {
            _ if path == Path::new("-") => return Ok(Self::Stdout),
            "npy" => Self::Npy(path, Element::of_result(schema).ok_or_else(|| {
                bad_input(format_args!(
                    "{schema}: {} can hold only numbers or bools of one kind, in lists or an array: name a .json file",
                    path.display()
                ))
            })?),
            ending if matches!(ending, "csv" | "tsv") || files::promises_other_format(path) => {
                return Err(bad_input(format_args!(
                    "`run` does not write .{ending}: name an .npy or .json file, or have `map` write a table"
                )));
            }
            _ => Self::Json(path),
        };
        files::check_replaceable(path).map(|()| file)
    }

    /// Writes a result. If a file cannot take it, it is printed, so that it is not lost.
    pub(crate) fn write(&self, value: &Value) -> Result<(), Failure> {
        let json = || {
            let mut json = Vec::new();
            write_json(&value.schema, &value.bytes, &mut json).map(|()| json).map_err(bad_input)
        };
        let written = match self {
            Self::Stdout => return Ok(terminal::print_json_line(json()?)?),
            Self::Json(path) => files::replace(path, &terminal::json_line(json()?)?),
            Self::Npy(path, element) => {
                match Dense::of_result(&value.schema, *element, &value.bytes) {
                    Ok(Dense { shape, bytes }) => {
                        files::replace_with_parts(path, &[&npy::header(*element, &shape), &bytes])
                    }
                    Err(why) => {
                        Err(bad_input(format_args!("cannot write {}: {why}", path.display())))
                    }
                }
            }
        };
        written.or_else(|error| {
            Self::Stdout.write(value)?;
            Err(bad_input(format_args!("{error}. The result has gone to stdout")).into())
        })
    }
}
