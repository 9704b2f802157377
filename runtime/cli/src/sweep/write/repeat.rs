//! The `wasmpi run` command that makes one of a sweep's calls again.

use std::io;
use std::path::Path;
use std::sync::Arc;

use wasmpi_abi::Field;
use wasmpi_core::error::Error;
use wasmpi_core::os::process::is_private_path;
use wasmpi_core::task::Digest;
use wasmpi_core::text::shell::shell_words;
use wasmpi_core::text::units::{self, KIB};
use wasmpi_core::value::{Schema, json_of, json_within, split_fields};

use crate::argument::{FileForm, file_named_by};
use crate::columns::sole_struct;
use crate::flags::flag;
use crate::sweep::read::grid::Grid;
use crate::{files, terminal};

/// The longest word that is printed. Linux allows 128 KiB, and nobody wants that much in a log.
const LONGEST_WORD: usize = 4 * KIB;

pub(crate) struct Repeat {
    pub(crate) module: String,
    pub(crate) schema: Arc<Schema>,
    pub(crate) grid: Arc<Grid>,
    pub(crate) flags: Vec<String>,
}

impl Repeat {
    pub(crate) fn command(
        &self,
        index: u64,
        arguments: &[u8],
        error: &Error,
    ) -> io::Result<String> {
        let files: Vec<_> =
            self.grid.words_at(index).filter(|(_, word)| names_lasting_file(word)).collect();
        let fields = match sole_struct(&self.schema) {
            Some((_, fields)) if self.grid.gives_fields_of_sole_struct() && !files.is_empty() => {
                fields
            }
            _ => self.schema.params(),
        };
        let values = split_fields(&self.schema, fields, arguments);
        let values = values.ok_or_else(|| io::Error::other("its arguments cannot be read"))?;
        let module = if self.module.starts_with('-') {
            format!("./{}", self.module)
        } else {
            self.module.clone()
        };
        let mut words = vec!["wasmpi".into(), "run".into(), module, self.schema.name().into()];
        for (field, value) in fields.iter().zip(values) {
            let short = json_within(&self.schema, self.schema.get(field.ty), value, LONGEST_WORD);
            let word = match (short, files.iter().find(|(given, _)| *given == field)) {
                (Some(json), _) => harmless_json(&json)?,
                (None, Some((_, word))) => word.to_string(),
                (None, None) => self.save(field, value)?,
            };
            words.push(format!("{}={word}", field.name));
        }
        words.extend_from_slice(&self.flags);
        // The default cap depends on the node and on how many ranks share it.
        if let Error::OutOfMemory { limit, .. } = error
            && !self.flags.iter().any(|word| word == "--memory")
        {
            words.extend(flag("--memory", [units::exact_size(*limit)]));
        }
        Ok(shell_words(&words))
    }

    /// Writes a value to a file, and gives the word that names it.
    fn save(&self, field: &Field, value: &[u8]) -> io::Result<String> {
        let json = json_of(&self.schema, self.schema.get(field.ty), value);
        let json = json.ok_or_else(|| io::Error::other("its arguments are too large as JSON"))?;
        let contents = match FileForm::of(&self.schema, field) {
            FileForm::Bytes => serde_json::from_str(&json)?,
            // With a byte order mark, in case the text itself starts with one.
            FileForm::Text => {
                format!("\u{feff}{}", serde_json::from_str::<String>(&json)?).into_bytes()
            }
            FileForm::Json => json.into(),
        };
        // Named by its contents, so that running the sweep again leaves no second copy.
        let name =
            format!("wasmpi-failed-argument-{}", hex::encode(&Digest::of(&[&contents]).0[..6]));
        let save_in = |folder: &Path| {
            let path = folder.join(&name);
            files::replace(&path, &contents).map_err(io::Error::other)?;
            Ok(format!("@{}", path.display()))
        };
        let here = std::env::current_dir().and_then(|folder| save_in(&folder));
        here.or_else(|_| save_in(&std::env::temp_dir()))
    }
}

fn harmless_json(json: &str) -> io::Result<String> {
    let mut word = Vec::new();
    terminal::write_json(json.as_bytes(), &mut word)?;
    String::from_utf8(word).map_err(io::Error::other)
}

/// Whether a word is `@FILE`, for a file that another process could read by that name.
fn names_lasting_file(word: &str) -> bool {
    file_named_by(word).is_some_and(|path| path.is_file() && !is_private_path(&path))
}
