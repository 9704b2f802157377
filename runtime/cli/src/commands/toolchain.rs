//! `wasmpi toolchain`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use wasmpi_core::error::{Result, bad_input};
use wasmpi_core::text::shell::shell_words;

use crate::c::Compiler;
use crate::{Failure, files, terminal};

const CMAKE_FILE: &str = "wasmpi.cmake";
/// The toolchain file. FindMPI takes a compiler that needs no flags for MPI as it is.
const CMAKE: &str = r#"# Has CMake build modules for wasmpi: give it as --toolchain.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm32)
set(CMAKE_C_COMPILER "${CMAKE_CURRENT_LIST_DIR}/mpicc")
set(CMAKE_CXX_COMPILER "${CMAKE_CURRENT_LIST_DIR}/mpicxx")
set(MPI_C_COMPILER "${CMAKE_C_COMPILER}" CACHE FILEPATH "")
set(MPI_CXX_COMPILER "${CMAKE_CXX_COMPILER}" CACHE FILEPATH "")
set(CMAKE_AR "${CMAKE_CURRENT_LIST_DIR}/wasmpi-ar" CACHE FILEPATH "")
set(CMAKE_RANLIB "${CMAKE_CURRENT_LIST_DIR}/wasmpi-ranlib" CACHE FILEPATH "")
set(CMAKE_CROSSCOMPILING_EMULATOR "${CMAKE_CURRENT_LIST_DIR}/wasmpi-exec")
set(MPIEXEC_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}/wasmpi-exec" CACHE FILEPATH "")
list(APPEND CMAKE_LIBRARY_PATH "${CMAKE_CURRENT_LIST_DIR}/wasmpi-lib")
"#;

/// Writes mpicc, mpicxx and a CMake toolchain file, with which a project builds unchanged
#[derive(clap::Args)]
#[command(after_help = "Example:\n  wasmpi toolchain tools && PATH=$PWD/tools:$PATH make\n  \
                        cmake --toolchain $PWD/tools/wasmpi.cmake -B build")]
pub(crate) struct Toolchain {
    /// Where to write them
    dir: PathBuf,
}

impl Toolchain {
    pub(crate) fn execute(self) -> Result<(), Failure> {
        let archiver = Compiler::find()?.archiver()?;
        let archiver = [archiver.get_program()].into_iter().chain(archiver.get_args());
        let archiver =
            shell_words(&archiver.map(|word| word.display().to_string()).collect::<Vec<_>>());
        let own = std::env::current_exe().map_err(bad_input_of_own_path)?;
        let own = shell_words(&[own.display().to_string()]);
        // It is not named mpiexec, which wasmpi would find on PATH and take for the site's.
        let exec = format!(
            "ranks=\ncase $1 in -n | -np) ranks=\"--ranks=$2 --oversubscribe\" && shift 2 ;; esac\n\
             module=$1 && shift\n# A name with a colon cannot be granted.\nwhole=${{PWD##*:*}}\n\
             exec {own} exec $ranks --dir .:rw ${{whole:+--dir \"$whole:rw\"}} \"$module\" --"
        );
        for (name, command) in [
            ("mpicc", format!("exec {own} cc")),
            ("mpicxx", format!("exec {own} c++")),
            ("mpic++", format!("exec {own} c++")),
            ("wasmpi-ar", format!("exec {archiver}")),
            ("wasmpi-ranlib", format!("exec {archiver} s")),
            ("wasmpi-exec", exec),
        ] {
            write_script(&self.dir.join(name), &command)?;
        }
        files::replace(&self.dir.join(CMAKE_FILE), CMAKE.as_bytes())?;
        // Projects look for these, and the C library has all that is in them.
        for name in ["libdl.a", "libm.a", "libpthread.a", "librt.a"] {
            files::replace(&self.dir.join("wasmpi-lib").join(name), b"!<arch>\n")?;
        }
        let folder = std::path::absolute(&self.dir).unwrap_or(self.dir);
        let [folder, file] = [folder.clone(), folder.join(CMAKE_FILE)]
            .map(|path| shell_words(&[path.display().to_string()]));
        terminal::note(format_args!(
            "Put {folder} first on PATH, or give CMake --toolchain {file}"
        ));
        Ok(())
    }
}

fn bad_input_of_own_path(error: std::io::Error) -> wasmpi_core::error::Error {
    bad_input(format_args!("cannot find this program's own file: {error}"))
}

/// Writes a script that passes its arguments to a command. It replaces only one of its own kind.
fn write_script(path: &Path, command: &str) -> Result<()> {
    const START: &str = "#!/bin/sh\n# Written by `wasmpi toolchain`.\n";
    let shown = path.display();
    if fs::read(path).is_ok_and(|existing| !existing.starts_with(START.as_bytes())) {
        return Err(bad_input(format_args!("{shown} is another program: name another folder")));
    }
    files::replace(path, format!("{START}{command} \"$@\"\n").as_bytes())?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))
        .map_err(|error| bad_input(format_args!("cannot make {shown} executable: {error}")))
}
