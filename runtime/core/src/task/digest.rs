//! The identity of a module, a file or a call.

use std::fs::File;
use std::path::Path;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// A SHA-256 digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The digest of these parts, one after another.
    pub fn of(parts: &[&[u8]]) -> Self {
        Self(parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize().into())
    }

    /// The digests of `start`, and of `start` followed by `rest`, in one pass.
    pub(crate) fn of_start_and_whole(start: &[u8], rest: &[u8]) -> [Self; 2] {
        let hasher = Sha256::new_with_prefix(start);
        [hasher.clone(), hasher.chain_update(rest)].map(|hasher| Self(hasher.finalize().into()))
    }

    /// The digest of a value as postcard, followed by `rest`.
    pub(crate) fn of_value(value: &impl Serialize, rest: &[&[u8]]) -> Self {
        let value = postcard::to_stdvec(value).expect("plain values serialise");
        Self::of(&[&[&value[..]], rest].concat())
    }

    /// The digest of a regular file's contents.
    pub fn of_file(path: &Path) -> io::Result<Self> {
        // Reading a pipe or a device might never end.
        if !path.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut hasher = Sha256::new();
        io::copy(&mut File::open(path)?, &mut hasher).map(|_| Self(hasher.finalize().into()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}
