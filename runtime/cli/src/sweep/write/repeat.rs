//! The command line that makes one of a sweep's calls again.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmpi_abi::Field;
use wasmpi_core::error::Error;
use wasmpi_core::os::machine::temporary_folder;
use wasmpi_core::os::process::is_private_path;
use wasmpi_core::task::{Arguments, Digest};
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
    /// True if the task stands for a plain command.
    pub(crate) is_command: bool,
    /// What may help whatever the failure is.
    pub(crate) advice: Option<&'static str>,
}

/// A call that has failed.
pub(crate) struct Failed {
    pub(crate) arguments: Arguments,
    pub(crate) stdin: Option<PathBuf>,
    pub(crate) error: Error,
}

impl Repeat {
    pub(crate) fn command(&self, index: u64, failed: &Failed) -> io::Result<String> {
        let module = if self.module.starts_with('-') {
            format!("./{}", self.module)
        } else {
            self.module.clone()
        };
        let mut flags = self.flags.clone();
        // The default cap depends on the node and on how many ranks share it.
        if let Error::OutOfMemory { limit, .. } = failed.error
            && !flags.iter().any(|word| word == "--memory")
        {
            flags.extend(flag("--memory", [units::exact_size(limit)]));
        }
        let arguments = failed.arguments.joined();
        if !self.is_command {
            let start = vec!["wasmpi".into(), "run".into(), module, self.schema.name().into()];
            return Ok(shell_words(
                &[start, self.named_arguments(index, &arguments)?, flags].concat(),
            ));
        }
        flags.retain(|word| word != "--gather");
        if !flags.iter().any(|word| word == "--ranks") {
            flags.extend(flag("--ranks", [1]));
        }
        let words = postcard::from_bytes(&arguments).map_err(io::Error::other)?;
        let line = [vec!["wasmpi".into(), "exec".into(), module], flags, vec!["--".into()], words];
        let stdin = failed.stdin.as_deref().unwrap_or(Path::new("/dev/null")).display();
        Ok(format!("{} <{}", shell_words(&line.concat()), shell_words(&[stdin.to_string()])))
    }

    fn named_arguments(&self, index: u64, arguments: &[u8]) -> io::Result<Vec<String>> {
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
        let mut words = Vec::new();
        for (field, value) in fields.iter().zip(values) {
            let short = json_within(&self.schema, self.schema.get(field.ty), value, LONGEST_WORD);
            let word = match (short, files.iter().find(|(given, _)| *given == field)) {
                (Some(json), _) => harmless_json(&json)?,
                (None, Some((_, word))) => word.to_string(),
                (None, None) => self.save(field, value)?,
            };
            words.push(format!("{}={word}", field.name));
        }
        Ok(words)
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
        here.or_else(|_| save_in(&temporary_folder()))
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
