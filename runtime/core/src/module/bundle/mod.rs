//! A module, its data and its options in one file. `docs/bundles.md` specifies the format.

mod folder;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod manifest;
mod requests;

use std::collections::BTreeMap;
use std::io::{self, Cursor};

use bytes::Bytes;
use tar::{EntryType, Header};

use crate::task::{Digest, limits};
use crate::text::units;

pub(crate) use folder::Unpacked;
pub use folder::read_folder;
pub use manifest::Defaults;
pub use manifest::Manifest;

/// The start of the first entry's name. A tar file starts with that name, so every release can tell
/// which version it has.
const MAGIC: &str = "wasmpi-bundle-v";
const VERSION: u32 = 1;
const MODULE: &str = "module.wasm";
const DATA: &str = "data/";
const SEAL: &str = "SHA256";
/// The size of the seal's one block, and of the two empty ones that end a tar file.
const TAIL_BYTES: usize = 3 * 512;

/// Files by their path under `/data`, and folders, which have no contents.
pub(crate) type Data = BTreeMap<String, Option<Bytes>>;

/// The contents of a bundle's file.
pub struct Bundle {
    /// Its options.
    pub manifest: Manifest,
    /// Its module.
    pub wasm: Bytes,
    /// Its files.
    pub data: Data,
}

impl Bundle {
    pub(crate) fn is_one(file: &[u8]) -> bool {
        file.starts_with(MAGIC.as_bytes())
    }

    /// Reads and checks a bundle's file, and also gives the file's digest.
    pub(crate) fn read(file: &Bytes) -> Result<(Self, Digest), String> {
        check_version(file)?;
        if file.len() > limits::BUNDLE_BYTES {
            return Err(too_large());
        }
        let (contents, tail) = file.split_at(file.len().saturating_sub(TAIL_BYTES));
        let [seal, whole] = Digest::of_start_and_whole(contents, tail);
        if tail != tail_for(seal) {
            return Err("the bundle is cut short or altered, as its digest does not match: copy \
                        it again, or make it again with `wasmpi bundle`"
                .into());
        }
        let bundle =
            Self::read_entries(file).map_err(|why| format!("the bundle is refused: {why}"));
        Ok((bundle?, whole))
    }

    fn read_entries(file: &Bytes) -> io::Result<Self> {
        let mut archive = tar::Archive::new(Cursor::new(file));
        let expected = [&manifest_name(), MODULE, SEAL];
        let mut named = Vec::new();
        let mut data = Data::new();
        for entry in archive.entries_with_seek()? {
            let entry = entry?;
            let name = String::from_utf8(entry.path_bytes().into_owned());
            let name = name.map_err(|_| io::Error::other("a name is not UTF-8"))?;
            let refuse = |why| io::Error::other(format!("{:.200} {why}", format!("{name:?}")));
            let start = entry.raw_file_position() as usize;
            let end = start.checked_add(entry.size() as usize).filter(|end| *end <= file.len());
            let contents = match (entry.header().entry_type(), end) {
                (_, None) => return Err(refuse("expands to more than the bundle holds")),
                (EntryType::Regular, Some(end)) => Some(file.slice(start..end)),
                (EntryType::Directory, _) => None,
                (EntryType::Link | EntryType::Symlink, _) => return Err(refuse("is a link")),
                _ => return Err(refuse("is not a plain file or folder")),
            };
            match (name.strip_prefix(DATA), contents) {
                (Some(path), contents) => add(&mut data, path, contents).map_err(refuse)?,
                (None, Some(contents)) if expected.get(named.len()) == Some(&name.as_str()) => {
                    named.push(contents)
                }
                _ => return Err(refuse("is outside the data folder")),
            }
        }
        let [manifest, wasm, _] = &named[..] else {
            return Err(io::Error::other(format!("beside its data it must hold {expected:?}")));
        };
        Ok(Self { manifest: Manifest::read(manifest)?, wasm: wasm.clone(), data })
    }

    /// Writes the bundle's file. Nothing of the time, the user or the machine goes in, so equal
    /// bundles have equal bytes.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        let mut append = |name: &str, contents: Option<&[u8]>| {
            let (kind, mode) = match contents {
                Some(_) => (EntryType::Regular, 0o644),
                None => (EntryType::Directory, 0o755),
            };
            let mut header = Header::new_gnu();
            let contents = contents.unwrap_or_default();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_size(contents.len() as u64);
            archive.append_data(&mut header, name, contents)
        };
        append(&manifest_name(), Some(&serde_json::to_vec_pretty(&self.manifest)?))?;
        append(MODULE, Some(&self.wasm))?;
        for (path, contents) in &self.data {
            append(&format!("{DATA}{path}"), contents.as_deref())?;
        }
        append(SEAL, Some(&[b'0'; 65]))?;
        let mut file = archive.into_inner()?;
        if file.len() > limits::BUNDLE_BYTES {
            return Err(too_large_to_write());
        }
        file.truncate(file.len() - TAIL_BYTES);
        file.extend(tail_for(Digest::of(&[&file])));
        Ok(file)
    }
}

fn too_large() -> String {
    format!("a bundle may be at most {}", units::size(limits::BUNDLE_BYTES))
}

/// The error of a bundle that would be too large. It names a flag, as only the command writes bundles.
fn too_large_to_write() -> io::Error {
    let remedy = "leave larger data where it is, and grant it with --dir";
    io::Error::other(format!("{}: {remedy}", too_large()))
}

fn manifest_name() -> String {
    format!("{MAGIC}{VERSION}.json")
}

fn check_version(file: &[u8]) -> Result<(), String> {
    let digits = file.iter().skip(MAGIC.len()).take(9).take_while(|byte| byte.is_ascii_digit());
    match digits.fold(0, |number, digit| 10 * number + u32::from(digit - b'0')) {
        ..=VERSION => Ok(()),
        newer => Err(format!(
            "the bundle has format version {newer}, and this wasmpi reads up to {VERSION}: upgrade wasmpi"
        )),
    }
}

fn tail_for(seal: Digest) -> Vec<u8> {
    let mut tail = format!("{seal}\n").into_bytes();
    tail.resize(TAIL_BYTES, 0);
    tail
}

/// Adds a file or a folder. It is the one way into [`Data`], so that every path stays inside and
/// unpacking cannot clash.
fn add(data: &mut Data, path: &str, contents: Option<Bytes>) -> Result<(), &'static str> {
    if path.split('/').any(|part| matches!(part, "" | "." | "..")) || path.contains('\0') {
        return Err("is not a plain path inside the data folder");
    }
    if path.len() > limits::DATA_PATH_BYTES {
        return Err("has a path of more than 1,024 bytes");
    }
    if path.rsplit_once('/').is_some_and(|(folder, _)| data.get(folder) != Some(&None)) {
        return Err("comes before its folder");
    }
    if data.len() >= limits::DATA_FILES {
        return Err("is one too many: a bundle holds up to 100,000 files and folders");
    }
    data.insert(path.to_owned(), contents).map_or(Ok(()), |_| Err("is there twice"))
}
