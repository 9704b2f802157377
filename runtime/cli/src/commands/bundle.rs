//! `wasmpi bundle`.

use std::path::{Path, PathBuf};

use wasmpi_core::error::bad_input;
use wasmpi_core::module::Package;
use wasmpi_core::module::bundle::{self, Manifest, read_folder};
use wasmpi_core::task::options::Options;

use super::build;
use crate::flags::TaskFlags;
use crate::{Failure, files};

/// Packs a module, its data and its options into one file, which is accepted wherever a module is
///
/// Its defaults are --ranks, --timeout, --retries and --seed. Any other task flag becomes a
/// request, which whoever runs the bundle must grant with the same flag.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  wasmpi bundle examples/decay --data examples/decay/data --seed 1 -o decay.bundle"
)]
pub(crate) struct Bundle {
    /// A .wasm file, a bundle to start from, or a crate's folder
    module: PathBuf,
    /// A folder that tasks will find at /data, read-only
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to write the bundle
    #[arg(short, long, value_name = "FILE", value_parser = files::named())]
    output: PathBuf,
    #[command(flatten)]
    flags: TaskFlags,
}

impl Bundle {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        files::protect([&self.output], [&self.module])?;
        if let Some(data) = self.data.as_ref().filter(|data| files::is_inside(&self.output, data)) {
            return Err(bad_input(format_args!(
                "the bundle would be among its own data: write it outside {}",
                data.display()
            ))
            .into());
        }
        let package = build::package(&self.module, build::Kind::Tasks)?;
        let data = self.data.as_deref().map_or_else(|| Ok(package.data.clone()), read_folder);
        let data = data.map_err(|error| bad_input(format_args!("--data: {error}")))?;
        if self.data.is_some() && data.is_empty() {
            return Err(bad_input("--data: the folder is empty").into());
        }
        let manifest = self.manifest(&package, !data.is_empty()).map_err(bad_input)?;
        let bundle = bundle::Bundle { manifest, wasm: package.stamped().into(), data };
        files::replace(&self.output, &bundle.to_bytes().map_err(bad_input)?)?;
        Ok(files::announce(&self.output)?)
    }

    /// The manifest that the flags give. It refuses one that nobody could run.
    fn manifest(&self, package: &Package, has_data: bool) -> Result<Manifest, String> {
        let mut manifest = package.manifest.clone().unwrap_or_default();
        let mut options = Options { gpus: manifest.requests.gpus, ..Options::default() };
        self.flags.apply(&mut options, Path::new(""));
        options.check()?;
        manifest.record(&options, has_data)?;
        match manifest.defaults.ranks {
            Some(0) => Err("--ranks must be at least 1".into()),
            _ => Ok(manifest),
        }
    }
}
