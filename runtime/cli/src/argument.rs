//! One argument as the command line gives it: a word, or `@FILE`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use wasmpi_abi::{Field, Number, Type};
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::task::limits;
use wasmpi_core::value::{Schema, Text};

use crate::normalize::{decode_text, quoted_non_finite};

pub(crate) enum Argument {
    Word(String),
    Bytes(Vec<u8>),
    Text(String),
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

impl Argument {
    pub(crate) fn read(schema: &Schema, param: &Field, word: &str) -> Result<Self> {
        let form = FileForm::of(schema, param);
        let Some(path) = file_named_by(word) else { return Ok(Self::of_word(word.into(), &form)) };
        Self::of_file(&path, &form).map_err(|error| {
            let name = &param.name;
            let path = path.display();
            bad_input(format_args!("argument `{name}`: cannot read {path}: {error}"))
        })
    }

    /// The argument that a word gives. Its JSON may have Python's bare `NaN`, as a row's may.
    fn of_word(word: String, form: &FileForm) -> Self {
        let may_have_one = matches!(form, FileForm::Json)
            && word.trim_start().starts_with(['[', '{'])
            && word.contains(['N', 'I']);
        let quoted =
            may_have_one.then(|| io::read_to_string(quoted_non_finite(word.as_bytes())).ok());
        Self::Word(quoted.flatten().unwrap_or(word))
    }

    fn of_file(path: &Path, form: &FileForm) -> io::Result<Self> {
        let too_large =
            || io::Error::other("an argument may be at most 2 GiB: grant its folder with --dir");
        let file = File::open(path)?;
        let limit = limits::VALUE_BYTES as u64;
        if file.metadata()?.len() > limit {
            return Err(too_large());
        }
        let mut file = file.take(limit + 1);
        let mut bytes = Vec::new();
        let mut text = String::new();
        match form {
            FileForm::Bytes => file.read_to_end(&mut bytes),
            _ => decode_text(&mut file).read_to_string(&mut text),
        }?;
        match form {
            _ if file.limit() == 0 => Err(too_large()),
            FileForm::Bytes => Ok(Self::Bytes(bytes)),
            FileForm::Text => Ok(Self::Text(text)),
            FileForm::Json => Ok(Self::of_word(text, form)),
        }
    }

    pub(crate) fn text(&self) -> Text<'_> {
        match self {
            Self::Word(word) => Text::Word(word),
            Self::Bytes(bytes) => Text::Bytes(bytes),
            Self::Text(text) => Text::Verbatim(text),
        }
    }
}
