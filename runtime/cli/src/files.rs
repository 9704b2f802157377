//! The files that commands write, none of which may cost the user one that they gave.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use tempfile::{NamedTempFile, TempPath};
use wasmpi_core::error::{Error, Result, bad_input};
use wasmpi_core::os::cleanup_process::CleanupProcess;
use wasmpi_core::os::process::is_private_path;

/// Endings that promise a format other than text of JSON or of a table.
const OTHER_FORMATS: &[&str] = &[
    "7z", "arrow", "avro", "bson", "bz2", "cbor", "db", "dta", "duckdb", "feather", "fits", "gz",
    "h5", "hdf", "hdf5", "htm", "html", "jld2", "joblib", "lz4", "mat", "msgpack", "nc", "nc4",
    "npy", "npz", "ods", "orc", "parquet", "pdf", "pickle", "pkl", "png", "pq", "pt", "rda",
    "rdata", "rds", "sav", "sqlite", "sqlite3", "svg", "tar", "tgz", "toml", "xls", "xlsb", "xlsm",
    "xlsx", "xml", "xz", "yaml", "yml", "zarr", "zip", "zst",
];

/// A file's ending, in lower case and without its dot.
pub(crate) fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub(crate) fn promises_other_format(path: &Path) -> bool {
    OTHER_FORMATS.contains(&ending(path).as_str())
}

#[derive(PartialEq)]
enum Identity {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

/// What tells a file from every other. It is `None` for a pipe or a device, which holds nothing to
/// lose.
fn identity(path: &Path, dash: &dyn AsFd) -> Option<Identity> {
    let file = match path == Path::new("-") {
        true => File::from(dash.as_fd().try_clone_to_owned().ok()?).metadata(),
        false => path.metadata(),
    };
    match file {
        Ok(file) => {
            file.is_file().then(|| Identity::Existing { device: file.dev(), inode: file.ino() })
        }
        Err(_) => Some(Identity::New(folder_of(path).canonicalize().ok()?.join(path.file_name()?))),
    }
}

pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

pub(crate) fn is_inside(file: &Path, folder: &Path) -> bool {
    let parent = folder_of(file).canonicalize();
    let folder = folder.canonicalize();
    matches!((parent, folder), (Ok(parent), Ok(folder)) if parent.starts_with(&folder))
}

/// Refuses an output that is an input or another output, under any name. `-` is stdout or stdin.
pub(crate) fn protect<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let input = |path: &'a PathBuf| Some((identity(path, &io::stdin())?, "input", path));
    let mut taken: Vec<_> = inputs.into_iter().filter_map(input).collect();
    for output in outputs {
        let Some(own) = identity(output, &io::stdout()) else { continue };
        if let Some((_, role, path)) = taken.iter().find(|(other, ..)| *other == own) {
            return Err(bad_input(format_args!(
                "the output {} is the same file as the {role} {}: name another",
                output.display(),
                path.display()
            )));
        }
        taken.push((own, "output", output));
    }
    Ok(())
}

pub(crate) fn create(path: &Path) -> Result<File> {
    File::create(path).map_err(|error| cannot_write(path, &error))
}

/// Writes a file in one step, so that a running pool never reads half a module.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with_parts(path, &[bytes])
}

pub(crate) fn replace_with_parts(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let (mut file, replacement) = Replacement::begin(path)?;
    let written = parts.iter().try_for_each(|part| file.write_all(part));
    written.map_err(|error| cannot_write(path, &error)).and_then(|()| replacement.commit())
}

/// A file that takes the place of another once it is whole. If this is dropped first, the other stays.
pub(crate) struct Replacement<'a> {
    path: &'a Path,
    draft: Option<TempPath>,
}

impl<'a> Replacement<'a> {
    /// Gives the file to write to.
    pub(crate) fn begin(path: &'a Path) -> Result<(File, Self)> {
        let draft = draft_of(path).map_err(|error| cannot_write(path, &error))?;
        let (file, draft) = draft.map(NamedTempFile::into_parts).unzip();
        Ok((file.map_or_else(|| create(path), Ok)?, Self { path, draft }))
    }

    /// Has the draft removed even if this process is killed, for as long as the result is kept.
    pub(crate) fn guard(&self) -> CleanupProcess {
        CleanupProcess::watch(self.draft.as_deref())
    }

    pub(crate) fn commit(self) -> Result<()> {
        let persisted = self.draft.map_or(Ok(()), |draft| draft.persist(behind_links(self.path)));
        persisted.map_err(|error| cannot_write(self.path, &error.error))
    }
}

/// This process's standard output, unbuffered.
pub(crate) fn stdout() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// Fails now if [`replace`] would later, as far as that can be known.
pub(crate) fn check_replaceable(path: &Path) -> Result<()> {
    draft_of(path).map(drop).map_err(|error| cannot_write(path, &error))
}

/// A new file that can take the place of `path`, unless that is a pipe, a device or a name for one.
fn draft_of(path: &Path) -> io::Result<Option<NamedTempFile>> {
    match path.metadata() {
        Ok(existing) if existing.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        Ok(existing)
            if !existing.is_file() || path.starts_with("/dev/stdout") || is_private_path(path) =>
        {
            return Ok(None);
        }
        _ => fs::create_dir_all(folder_of(path))?,
    }
    let draft = draft_in(folder_of(&behind_links(path)))?;
    if let Ok(existing) = path.metadata() {
        // Some file systems have no permissions to set.
        let _ = draft.as_file().set_permissions(existing.permissions());
    }
    Ok(Some(draft))
}

/// The file that a path leads to, so that this is replaced and not a link to it.
fn behind_links(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// A temporary file with the permissions that any other would get.
pub(crate) fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Error {
    bad_input(format_args!("cannot write {}: {error}", path.display()))
}

/// Prints where a file was written, unless that was a pipe, which may be stdout itself.
pub(crate) fn announce(path: &Path) -> io::Result<()> {
    let is_stdout = identity(path, &io::stdout()) == identity(Path::new("-"), &io::stdout());
    if path.is_file() && !is_stdout { crate::terminal::print(path.display()) } else { Ok(()) }
}

/// The parser of a path that may not be `-`, for a flag that cannot write to stdout.
pub(crate) fn named() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new()
        .try_map(|path| if path == Path::new("-") { Err("name a file") } else { Ok(path) })
}
