//! Advice for a plain command on files that its sandbox does not show. Its C library refuses a path
//! outside every granted folder by itself, so the host cannot know whether that has happened.

use std::path::Path;

use wasmpi_core::module::Package;
use wasmpi_core::task::options::{DATA_FOLDER, DirGrant, Options};

use crate::terminal::note;

/// What to say if the command fails.
pub(crate) fn advice_on_failure(package: &Package, options: &Options) -> Option<&'static str> {
    let advice = "hint: if it could not open a file: a command sees only the folders that are \
                  granted, by the names given there, as the current one is by --dir .:rw";
    let mut dirs = options.sandbox.grants.dirs.iter();
    let has_current = dirs.any(|dir| dir.writable && name_of(&dir.guest).is_empty());
    (opens_files(package) && !has_current).then_some(advice)
}

/// Notes the first of a command's words that is a path here, and none in its sandbox. C that does not
/// check `fopen` goes on there with a null pointer, and gives a wrong answer with status 0.
pub(crate) fn note_first(package: &Package, options: &Options, words: &[String]) {
    if !opens_files(package) {
        return;
    }
    let is_unseen = |path: &&str| {
        let Some(part) = existing_part(path) else { return false };
        let is_data = !package.data.is_empty() && below(DATA_FOLDER, part).is_some();
        !is_data && !options.sandbox.grants.dirs.iter().any(|dir| shows(dir, part))
    };
    let mut paths = words.iter().filter_map(|word| word.rsplit('=').next());
    if let Some(path) = paths.find(is_unseen) {
        note(format_args!(
            "note: the command may not find {path:.200}. `--dir .` grants relative paths and \
             `--dir /FOLDER` those that start so, but no link or .. that leads out"
        ));
    }
}

fn opens_files(package: &Package) -> bool {
    package.imports.iter().any(|import| import.ends_with(".path_open"))
}

/// The file that a word names here, or the folder of one that is yet to be written. A bare word
/// that happens to be a folder's name is taken for no path.
fn existing_part(word: &str) -> Option<&str> {
    let folder = word.rsplit_once('/').map(|(folder, _)| folder).filter(|name| !name.is_empty());
    let path = Path::new(word);
    let exists = if folder.is_some() { path.exists() } else { path.is_file() };
    exists.then_some(word).or(folder.filter(|folder| Path::new(folder).is_dir()))
}

fn shows(dir: &DirGrant, path: &str) -> bool {
    let target = below(&dir.guest, path).and_then(|rest| dir.host.join(rest).canonicalize().ok());
    target.zip(dir.host.canonicalize().ok()).is_some_and(|(target, top)| target.starts_with(top))
}

/// The rest of a path after a granted folder's name. C libraries compare the two as text.
fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let name = name_of(folder);
    let rest = path.trim_start_matches('/').strip_prefix(name)?;
    (name.is_empty() || rest.is_empty() || rest.starts_with('/'))
        .then(|| rest.trim_start_matches('/'))
}

/// A granted folder's name from the guest's root, in which a guest starts.
fn name_of(folder: &str) -> &str {
    match folder.trim_start_matches("./").trim_matches('/') {
        "." => "",
        name => name,
    }
}
