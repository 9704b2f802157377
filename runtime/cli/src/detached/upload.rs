//! The files that go with a sweep to its folder, as a list and then their bytes one after another.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::module::Package;
use wasmpi_core::os::machine::temporary_folder;

use crate::commands::map::Map;

/// One file in the list. The module is the first.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Upload {
    /// Its name on the command line.
    pub(super) named: PathBuf,
    pub(super) bytes: u64,
    /// True if it decides what the rows are or give, as all do but the modules of `--reuse`.
    pub(super) is_essential: bool,
}

#[derive(Default)]
pub(super) struct Uploads(Vec<(Upload, Box<dyn Read + Send>)>);

impl Uploads {
    /// Finds the files of a sweep. The words of a plain command name none, even if they start with `@`.
    pub(super) fn of(map: &Map, package: &Package, is_command: bool) -> Result<Self> {
        let module = Upload {
            named: map.module.clone(),
            bytes: package.file.len() as u64,
            is_essential: true,
        };
        let mut uploads = Self(vec![(module, Box::new(Cursor::new(package.file.clone())))]);
        let arguments = if is_command { Vec::new() } else { map.argument_files() };
        let essential = map.input.iter().chain(&arguments).map(|named| (named, true));
        let old_modules = map.call.old_modules().iter().filter(|old| old.is_file());
        for (named, is_essential) in essential.chain(old_modules.map(|named| (named, false))) {
            let is_stdin = named == Path::new("-") && map.input.as_ref() == Some(named);
            let (bytes, contents) = open(named, is_stdin).map_err(|error| {
                bad_input(format_args!("cannot read {}: {error}", named.display()))
            })?;
            uploads.0.push((Upload { named: named.clone(), bytes, is_essential }, contents));
        }
        Ok(uploads)
    }

    pub(super) fn list(&self) -> Vec<Upload> {
        self.0.iter().map(|(upload, _)| upload.clone()).collect()
    }

    pub(super) fn into_reader(self) -> impl Read + Send {
        Joined(
            self.0
                .into_iter()
                .rev()
                .map(|(upload, contents)| contents.take(upload.bytes))
                .collect(),
        )
    }
}

/// A file's size and contents. A pipe is read now, to learn that size.
fn open(path: &Path, is_stdin: bool) -> io::Result<(u64, Box<dyn Read + Send>)> {
    let mut source: Box<dyn Read> =
        if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    if !is_stdin && path.is_file() {
        return Ok((path.metadata()?.len(), Box::new(Unopened(path.into(), None))));
    }
    let mut spool = tempfile::tempfile_in(temporary_folder())?;
    let bytes = io::copy(&mut source, &mut spool)?;
    spool.rewind()?;
    Ok((bytes, Box::new(spool)))
}

/// A file that is opened when it is first read, since a grid may name more than can be open at once.
struct Unopened(PathBuf, Option<File>);

impl Read for Unopened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.1 {
            Some(file) => file.read(buffer),
            unopened => unopened.insert(File::open(&self.0)?).read(buffer),
        }
    }
}

/// Files of known sizes as one stream. The next is the last of the list.
struct Joined(Vec<io::Take<Box<dyn Read + Send>>>);

impl Read for Joined {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.0.pop_if(|file| file.limit() == 0).is_some() {}
        // A file that has shrunk ends the stream early, which its receiver notices.
        self.0.last_mut().map_or(Ok(0), |file| file.read(buffer))
    }
}
