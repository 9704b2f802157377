//! `wasmpi bundle`.

use std::path::PathBuf;

use super::flags::TaskFlags;
use super::{Failure, build, files, terminal};
use crate::bundle::{self, read_folder};
use crate::error::Error;
use crate::options::Options;

/// Packs a module, its data and its options into one file, which is accepted wherever a module is
///
/// Its defaults are --ranks, --timeout, --retries and --seed. Any other task flag becomes a
/// request, which whoever runs the bundle must grant with the same flag.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  wasmpi bundle examples/decay --data examples/decay/data --seed 1 -o decay.bundle"
)]
pub(super) struct Bundle {
    /// A .wasm file, a bundle to start from, or a crate's folder
    module: PathBuf,
    /// A folder that tasks will find at /data, read-only
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to write the bundle
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    flags: TaskFlags,
}

impl Bundle {
    pub(super) fn execute(self) -> Result<(), Failure> {
        files::protect([&self.output], [&self.module])?;
        let mut options = Options::default();
        self.flags.apply(&mut options, &PathBuf::new());
        options.check().map_err(Error::bad_input)?;
        if options.ranks == Some(0) {
            return Err(Error::bad_input("--ranks must be at least 1").into());
        }
        if let Some(data) = self.data.as_ref().filter(|data| files::is_inside(&self.output, data)) {
            return Err(Error::bad_input(format_args!(
                "the bundle would be among its own data: write it outside {}",
                data.display()
            ))
            .into());
        }
        let package = build::package(&self.module, build::Kind::Tasks)?;
        let data = self.data.map_or_else(|| Ok(package.data.clone()), |data| read_folder(&data));
        let data = data.map_err(|error| Error::bad_input(format_args!("--data: {error}")))?;
        let mut manifest = package.manifest.clone().unwrap_or_default();
        options.record_in(&mut manifest);
        options.refuse_clash_with_data(!data.is_empty()).map_err(Error::bad_input)?;
        let bundle = bundle::Bundle { manifest, wasm: package.stamped().into(), data };
        files::replace(&self.output, &bundle.to_bytes().map_err(Error::bad_input)?)?;
        Ok(terminal::print(self.output.display())?)
    }
}
