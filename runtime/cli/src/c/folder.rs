//! A folder of C or C++ sources, built as a crate is.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::os::machine::temporary_folder;

use super::{Language, Toolchain};

/// The sources in a folder and in its `src`, in order of name.
pub(crate) fn sources_in(folder: &Path) -> Vec<(PathBuf, Language)> {
    let entries = [folder.to_owned(), folder.join("src")].into_iter().flat_map(fs::read_dir);
    let with_language = |path: PathBuf| match path.extension()?.to_str()? {
        "c" => Some((path, Language::C)),
        "cc" | "cpp" | "cxx" => Some((path, Language::Cxx)),
        _ => None,
    };
    let paths = entries.flatten().flatten().map(|entry| entry.path());
    let mut sources: Vec<_> = paths.filter_map(with_language).collect();
    sources.sort_by(|(one, _), (other, _)| one.cmp(other));
    sources
}

/// Compiles and links all of a folder's sources, and gives the module.
pub(crate) fn build_folder(folder: &Path, debug: bool) -> Result<Vec<u8>> {
    let cannot = |why: &dyn std::fmt::Display| {
        bad_input(format_args!("cannot build {}: {why}", folder.display()))
    };
    // So that no name is taken for a flag.
    let folder = Path::new(".").join(folder);
    let sources = sources_in(&folder);
    let has_cxx = sources.iter().any(|(_, language)| *language == Language::Cxx);
    let scratch = tempfile::tempdir_in(temporary_folder()).map_err(|error| cannot(&error))?;
    let module = scratch.path().join("module.wasm");
    let flags = if debug { ["-O0", "-gline-tables-only"] } else { ["-O3", "-Wl,--strip-debug"] };
    let mut words: Vec<OsString> = flags.map(OsString::from).into();
    // So that the module, and with it the keys of its results, do not depend on how it was named.
    let mut unnamed = OsString::from("-ffile-prefix-map=");
    unnamed.extend([folder.as_os_str(), "=.".as_ref()]);
    words.extend([unnamed, "-I".into(), folder.join("include").into()]);
    for (source, language) in sources {
        words.extend([if language == Language::C { "-xc" } else { "-xc++" }.into(), source.into()]);
    }
    words.extend(["-o".into(), module.clone().into()]);
    match Toolchain::find()?.run(if has_cxx { Language::Cxx } else { Language::C }, words)? {
        0 => fs::read(module).map_err(|error| cannot(&error)),
        _ => Err(cannot(&"see above")),
    }
}
