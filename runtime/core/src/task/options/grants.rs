//! What a caller lets a guest reach.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Where a guest finds a bundle's data.
pub const DATA_FOLDER: &str = "/data";

/// What a guest may reach beyond computing, printing, the clock and random numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grants {
    /// Its environment variables.
    pub env: BTreeMap<String, String>,
    /// The folders that it may open.
    pub dirs: Vec<DirGrant>,
    /// Whether it may load and launch GPU kernels.
    pub gpu_kernels: bool,
    /// The paths of the plug-ins that it may call.
    pub(crate) plugins: Vec<OsString>,
}

/// A folder that a guest may open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DirGrant {
    /// The folder's path on the worker's node.
    #[serde(with = "path_as_bytes")]
    pub host: PathBuf,
    /// The name that the guest knows it by.
    pub guest: String,
    /// Whether the guest may write there too.
    pub writable: bool,
}

impl Grants {
    /// Adds a bundle's unpacked data: first, so that it has the descriptor that it had in `#[init]`.
    pub(crate) fn add_data(&mut self, unpacked: Option<&Path>) {
        let grant = |host: &Path| DirGrant {
            host: host.into(),
            guest: DATA_FOLDER.into(),
            writable: false,
        };
        self.dirs.splice(..0, unpacked.map(grant));
    }
}

impl DirGrant {
    /// Parses `HOST::GUEST[:rw]`, or one path that is both.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (paths, writable) = match text.rsplit_once(':') {
            Some((paths, mode @ ("rw" | "ro"))) if !paths.ends_with(':') => (paths, mode == "rw"),
            _ => (text, false),
        };
        match paths.rsplit_once("::").unwrap_or((paths, paths)) {
            (host, guest) if !host.is_empty() && !guest.is_empty() && !guest.contains(':') => {
                Ok(Self { host: host.into(), guest: guest.into(), writable })
            }
            _ => Err("write HOST::GUEST, and :rw after it to allow writing".into()),
        }
    }

    pub(crate) fn is_named(&self, guest: &str) -> bool {
        Path::new(&self.guest) == Path::new(guest)
    }
}

/// Serialises a path as its bytes. serde refuses a path that is not UTF-8, but not an `OsString`.
mod path_as_bytes {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}
