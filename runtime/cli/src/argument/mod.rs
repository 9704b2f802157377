//! One argument as the command line gives it: a word, or `@FILE`.

pub(crate) mod sweep_output;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use wasmpi_abi::{Field, Number, Type};
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::os::huge_pages;
use wasmpi_core::task::limits;
use wasmpi_core::value::{Schema, Shared, Text};

use crate::columnar::{self, reader::ParquetFile};
use crate::files;
use crate::normalize::{decode_text, quoted_non_finite};
use crate::npy::{self, NpyArray};

pub(crate) enum Argument {
    Word(String),
    Bytes(Vec<u8>),
    Text(String),
    /// The contents of a file that is no text, converted already so that an error could name it.
    Encoded(Shared),
}

/// How a file is read for a parameter.
pub(crate) enum FileForm {
    Bytes,
    Text,
    Json,
}

impl FileForm {
    pub(crate) fn of(schema: &Schema, param: &Field) -> Self {
        match schema.without_option(param.ty) {
            Type::Bytes => Self::Bytes,
            Type::Seq(item) if *schema.get(*item) == Type::Number(Number::U8) => Self::Bytes,
            Type::String => Self::Text,
            _ => Self::Json,
        }
    }
}

pub(crate) fn file_named_by(word: &str) -> Option<PathBuf> {
    word.strip_prefix('@').map(PathBuf::from)
}

/// Where a detached sweep keeps the files that its command line names, by those names.
#[derive(Default)]
pub(crate) struct Copies(pub(crate) HashMap<PathBuf, PathBuf>);

impl Copies {
    pub(crate) fn path<'a>(&'a self, named: &'a Path) -> &'a Path {
        self.0.get(named).map_or(named, PathBuf::as_path)
    }

    /// The word that gives the same value as this one.
    pub(crate) fn word<'a>(&self, word: &'a str) -> Cow<'a, str> {
        let copy = file_named_by(word).and_then(|named| self.0.get(&named));
        copy.map_or(word.into(), |copy| format!("@{}", copy.display()).into())
    }
}

/// A word with quotes around Python's bare `NaN`, which its JSON may have as a row's may.
fn as_json(word: String, form: &FileForm) -> String {
    let may_have_one = matches!(form, FileForm::Json)
        && word.trim_start().starts_with(['[', '{'])
        && word.contains(['N', 'I']);
    let quoted = may_have_one.then(|| io::read_to_string(quoted_non_finite(word.as_bytes())).ok());
    quoted.flatten().unwrap_or(word)
}

impl Argument {
    pub(crate) fn read(schema: &Schema, param: &Field, word: &str) -> Result<Self> {
        let form = FileForm::of(schema, param);
        let Some(path) = file_named_by(word) else {
            return Ok(Self::Word(as_json(word.into(), &form)));
        };
        Self::of_file(&path, &form, schema, param).map_err(|error| {
            let name = &param.name;
            let path = path.display();
            bad_input(format_args!("argument `{name}`: cannot read {path}: {error}"))
        })
    }

    fn of_file(path: &Path, form: &FileForm, schema: &Schema, param: &Field) -> io::Result<Self> {
        let is_typed = matches!(form, FileForm::Json);
        let mut file = File::open(path)?;
        let mut bytes = Vec::new();
        (&mut file).take(npy::MAGIC.len() as u64).read_to_end(&mut bytes)?;
        let is_parquet =
            columnar::starts(&bytes) || columnar::is_named(path) && bytes.starts_with(b"PAR");
        if is_typed && is_parquet {
            return sweep_output::of_parquet(&ParquetFile::open(path)?, schema, param)
                .map(Self::Encoded);
        }
        let limit = limits::VALUE_BYTES as u64;
        let size = file.metadata()?.len();
        if size <= limit {
            huge_pages::reserve(&mut bytes, size as usize)?;
            file.take(limit + 1 - bytes.len() as u64).read_to_end(&mut bytes)?;
        }
        if size.max(bytes.len() as u64) > limit {
            return Err(io::Error::other(
                "an argument may be at most 2 GiB: grant its folder with --dir",
            ));
        }
        match form {
            FileForm::Bytes => Ok(Self::Bytes(bytes)),
            FileForm::Text => io::read_to_string(decode_text(&bytes[..])).map(Self::Text),
            FileForm::Json
                if bytes.first() == npy::MAGIC.first()
                    && npy::MAGIC.starts_with(&bytes[..bytes.len().min(npy::MAGIC.len())]) =>
            {
                let array = NpyArray::read(&bytes).map_err(io::Error::other)?;
                Text::Block(&array.block())
                    .encode(schema, param)
                    .map(Self::Encoded)
                    .map_err(io::Error::other)
            }
            FileForm::Json if bytes.starts_with(b"PK\x03\x04") => Err(io::Error::other(
                "it is an archive, as .npz is: save the one array with `numpy.save`",
            )),
            FileForm::Json => {
                let text = io::read_to_string(decode_text(&bytes[..]))?;
                drop(bytes);
                Self::of_json_file(path, text, schema, param)
            }
        }
    }

    fn of_json_file(path: &Path, text: String, schema: &Schema, param: &Field) -> io::Result<Self> {
        let text = as_json(text, &FileForm::Json);
        if let Some(list) = sweep_output::of_json_lines(&text, schema, param) {
            return list.map(Self::Encoded).map_err(io::Error::other);
        }
        let advice = match files::ending(path).as_str() {
            "npy" => "it is empty or no .npy file: write it with `numpy.save`",
            "parquet" => "it is empty or no Parquet file",
            "jsonl" | "ndjson" => {
                "it is neither one value of that type, nor a sweep's output for a list"
            }
            "csv" | "tsv" => {
                "a table is no argument: give JSON, .npy or .parquet, or a sweep's .jsonl"
            }
            _ => return Ok(Self::Word(text)),
        };
        // Whatever its name, a file that is a value is that value.
        match Text::Word(&text).check(schema, param) {
            Ok(()) => Ok(Self::Word(text)),
            Err(_) => Err(io::Error::other(advice)),
        }
    }

    pub(crate) fn text(&self) -> Text<'_> {
        match self {
            Self::Word(word) => Text::Word(word),
            Self::Bytes(bytes) => Text::Bytes(bytes),
            Self::Text(text) => Text::Verbatim(text),
            Self::Encoded(value) => Text::Encoded(value),
        }
    }
}
