//! `wasmpi new`.
//!
//! The guest SDK is in no registry, so the command carries its source and a new crate gets a copy.

use std::path::{Path, PathBuf};
use std::{fs, io};

use include_dir::{Dir, DirEntry, include_dir};
use wasmpi_core::error::bad_input;
use wasmpi_core::text::shell::shell_words;

use crate::{Failure, terminal};

/// The files of a new crate. One that cargo or git would act on in this repository has the ending
/// `.in`.
static TEMPLATE: Dir = include_dir!("$CARGO_MANIFEST_DIR/template");

static C_TASKS: &str = include_str!("../../c-template/tasks.c");
static CXX_TASKS: &str = include_str!("../../c-template/tasks.cpp");

#[derive(Clone, Copy, clap::ValueEnum)]
enum Lang {
    Rust,
    C,
    #[value(name = "c++")]
    Cxx,
}

/// Names that a crate's own code or its dependencies need.
const TAKEN: [&str; 12] = [
    "alloc",
    "bytemuck",
    "core",
    "crate",
    "postcard",
    "proc_macro",
    "self",
    "serde",
    "std",
    "super",
    "test",
    "typeid",
];

/// Makes a folder of tasks that builds as it is
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmpi new demo && wasmpi run demo calc 21")]
pub(crate) struct New {
    /// A folder that does not exist yet, or is empty
    dir: PathBuf,
    /// The language of the tasks
    #[arg(long, value_enum, default_value = "rust")]
    lang: Lang,
}

impl New {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let shown = self.dir.display().to_string();
        if fs::read_dir(&self.dir).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(bad_input(format_args!("{shown} is not empty: name a new folder")).into());
        }
        let (tasks, source) = match self.lang {
            Lang::Rust => ("src/lib.rs", None),
            Lang::C => ("tasks.c", Some(C_TASKS)),
            Lang::Cxx => ("tasks.cpp", Some(CXX_TASKS)),
        };
        let create = || {
            fs::create_dir_all(&self.dir)?;
            let Some(source) = source else {
                return write(&TEMPLATE, &self.dir, &crate_name(&self.dir.canonicalize()?));
            };
            fs::write(self.dir.join(".gitignore"), "/target\n")?;
            fs::write(self.dir.join(tasks), source)
        };
        create().map_err(|error| bad_input(format_args!("cannot make {shown}: {error}")))?;
        let folder = shell_words(&[shown]);
        terminal::note(format_args!(
            "The tasks are in {folder}/{tasks}. Try: wasmpi run {folder} calc 21"
        ));
        Ok(())
    }
}

fn crate_name(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let is_free = !TAKEN.contains(&name.as_str()) && !name.starts_with("wasmpi");
    if is_free && name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name
    } else {
        format!("tasks_{name}")
    }
}

fn write(folder: &Dir, root: &Path, name: &str) -> io::Result<()> {
    fs::create_dir_all(root.join(folder.path()))?;
    folder.entries().iter().try_for_each(|entry| match entry {
        DirEntry::Dir(inner) => write(inner, root, name),
        DirEntry::File(file) => match (file.path().to_str(), file.contents_utf8()) {
            (Some("gitignore.in"), _) => fs::write(root.join(".gitignore"), file.contents()),
            (Some(path), Some(text)) if path.ends_with(".in") => {
                let text =
                    text.replace("{name}", name).replace("{version}", env!("CARGO_PKG_VERSION"));
                fs::write(root.join(path).with_extension(""), text)
            }
            _ => fs::write(root.join(file.path()), file.contents()),
        },
    })
}
