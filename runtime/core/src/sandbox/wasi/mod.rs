//! WASI preview 1 from wasmtime-wasi, with every call that can block made stoppable.

mod files;
pub(super) mod input;
pub(super) mod output;
mod random;
mod readdir;

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;
use tokio::runtime::{Builder, EnterGuard, Runtime};
use wasmtime::{Linker, Result};
use wasmtime_wasi::p1::wasi_snapshot_preview1::{self as preview1, WasiSnapshotPreview1};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder, WasiView};

use super::guest::{Guest, GuestCall};
use super::imports::host_calls::{Host, split};
use crate::task::console::OutputKind;
use crate::task::{Fault, Lack, Output, Stop, limits};
use crate::text::units;
use files::{Direction, Transfer};
use output::Capture;
use readdir::FolderListing;

pub(crate) const WASI_MODULE: &str = "wasi_snapshot_preview1";

/// The bytes that one call may name, as a path or otherwise.
const CALL_BYTES: usize = units::MIB;
const NAME_TOO_LONG: i32 = 37;
/// The most threads for file operations. A call that was stopped on a pipe or a dead mount keeps
/// its thread, so tokio's 512 could run out.
const FILE_THREADS: usize = 1 << 20;

/// The runtime for timers and file operations. Without it wasmtime-wasi starts a thread per core in
/// every rank.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .max_blocking_threads(FILE_THREADS)
        .thread_name("wasmpi-wasi")
        .enable_time()
        .build()
});

pub(in crate::sandbox) fn enter_runtime() -> Result<EnterGuard<'static>, Fault> {
    RUNTIME.as_ref().map(Runtime::enter).map_err(Fault::trap)
}

/// Does a file operation on another thread, so that a stop need not wait for it.
pub(crate) fn stoppably<T: Send + 'static>(
    stop: &Arc<Stop>,
    operation: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Fault> {
    let _entered = enter_runtime()?;
    stop.block_on(tokio::task::spawn_blocking(operation))?.map_err(Fault::trap)
}

pub(in crate::sandbox) struct Wasi {
    pub(in crate::sandbox) context: WasiP1Ctx,
    /// The listings of the folders that are being read, by descriptor.
    pub(in crate::sandbox) listings: FxHashMap<i32, FolderListing>,
    stdout: Capture,
    stderr: Capture,
}

impl Wasi {
    pub(in crate::sandbox) fn new(call: &GuestCall, stop: &Arc<Stop>) -> Self {
        Self::build(WasiCtxBuilder::new(), call, stop)
    }

    pub(in crate::sandbox) fn with_dirs(call: &GuestCall, stop: &Arc<Stop>) -> Result<Self, Fault> {
        let mut builder = WasiCtxBuilder::new();
        for dir in &call.grants.dirs {
            let permissions = if dir.writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
            builder.preopened_dir(&dir.host, &dir.guest, permissions).map_err(|error| {
                let why = format!("cannot grant the folder {}: {error}", dir.host.display());
                Fault::Unfit(Lack::Folder, why.into())
            })?;
        }
        Ok(Self::build(builder, call, stop))
    }

    fn build(mut builder: WasiCtxBuilder, call: &GuestCall, stop: &Arc<Stop>) -> Self {
        match &call.command {
            Some(command) => command.stdin.attach(builder.args(&command.arguments)),
            // Some C libraries end a program that has no `argv[0]`.
            None => _ = builder.arg("task"),
        }
        let [stdout, stderr] =
            [OutputKind::Stdout, OutputKind::Stderr].map(|stream| Capture::new(stream, call, stop));
        for (name, value) in &call.grants.env {
            builder.env(name, value);
        }
        builder.stdout(stdout.clone()).stderr(stderr.clone());
        let mut context = builder.build_p1();
        // Descriptors belong to the whole process, which under `embedded` is the driver.
        context.ctx().table.set_max_capacity(limits::OPEN_FILES);
        Self { context, listings: FxHashMap::default(), stdout, stderr }
    }

    /// The WASI context, ready for one call that may name so many bytes.
    pub(in crate::sandbox) fn fuelled(&mut self, bytes: usize) -> &mut WasiP1Ctx {
        self.context.set_hostcall_fuel(bytes);
        &mut self.context
    }

    /// Adds what native code has printed to the guest's own output.
    pub(in crate::sandbox) fn print(&self, stream: OutputKind, bytes: &[u8]) {
        // What fails a sink also fails the guest's next write, and a stop is seen in any case.
        let _ = [&self.stdout, &self.stderr][stream as usize].keep(bytes);
    }

    pub(in crate::sandbox) fn into_output(self) -> Output {
        Output { stdout: self.stdout.text(), stderr: self.stderr.text() }
    }
}

/// Replaces calls with ones that wait on the guest's thread and give up when it is stopped. An
/// optional block runs first, and may answer in their place.
macro_rules! stoppable {
    ($linker:ident, $($name:ident($($arg:ident: $ty:ty),*) $(|$wasi:pat_param| $first:block)?)*) => {$(
        $linker.func_wrap(WASI_MODULE, stringify!($name), |mut host: Host, $($arg: $ty),*| -> Result<i32> {
            let _entered = enter_runtime()?;
            let (memory, guest) = split(&mut host)?;
            $(let $wasi = guest.wasi(); $first;)?
            let stop = guest.stop.clone();
            let mut memory = wiggle::GuestMemory::Unshared(memory.0);
            stop.block_on(preview1::$name(guest.wasi().fuelled(CALL_BYTES), &mut memory, $($arg),*))?
        })?;
    )*};
}

pub(in crate::sandbox) fn link(linker: &mut Linker<Guest>) -> Result<()> {
    p1::add_to_linker_sync(linker, |guest| &mut guest.wasi().context)?;
    linker.allow_shadowing(true);
    for (direction, name) in [(Direction::Read, "read"), (Direction::Write, "write")] {
        let here = move |host: Host, fd, buffers, count, done| {
            Transfer { direction, fd, offset: None }.run(host, buffers, count, done)
        };
        let at = move |host: Host, fd, buffers, count, offset, done| {
            Transfer { direction, fd, offset: Some(offset) }.run(host, buffers, count, done)
        };
        linker.func_wrap(WASI_MODULE, &format!("fd_{name}"), here)?;
        linker.func_wrap(WASI_MODULE, &format!("fd_p{name}"), at)?;
    }
    stoppable!(linker,
        poll_oneoff(subscriptions: i32, events: i32, count: i32, done: i32)
        fd_advise(fd: i32, offset: i64, len: i64, advice: i32)
        fd_close(fd: i32) |wasi| { wasi.listings.remove(&fd) }
        fd_datasync(fd: i32)
        fd_fdstat_get(fd: i32, stat: i32)
        fd_filestat_get(fd: i32, stat: i32)
        fd_filestat_set_size(fd: i32, size: i64)
        fd_filestat_set_times(fd: i32, accessed: i64, modified: i64, which: i32)
        fd_renumber(fd: i32, to: i32) |wasi| { wasi.listings.retain(|of, _| ![fd, to].contains(of)) }
        fd_seek(fd: i32, offset: i64, whence: i32, position: i32)
        fd_sync(fd: i32)
        path_create_directory(fd: i32, path: i32, len: i32)
        path_filestat_get(fd: i32, flags: i32, path: i32, len: i32, stat: i32)
        path_filestat_set_times(
            fd: i32, flags: i32, path: i32, len: i32, accessed: i64, modified: i64, which: i32
        )
        path_link(fd: i32, flags: i32, path: i32, len: i32, to_fd: i32, to: i32, to_len: i32)
        path_open(
            fd: i32, lookup: i32, path: i32, len: i32, open: i32, rights: i64, inherited: i64,
            flags: i32, opened: i32
        )
        path_readlink(fd: i32, path: i32, len: i32, buffer: i32, capacity: i32, done: i32)
        path_remove_directory(fd: i32, path: i32, len: i32)
        path_rename(fd: i32, path: i32, len: i32, to_fd: i32, to: i32, to_len: i32)
        path_symlink(target: i32, target_len: i32, fd: i32, path: i32, len: i32)
        // wasmtime-wasi copies this one path without charging for it.
        path_unlink_file(fd: i32, path: i32, len: i32) |_| {
            if len as u32 as usize > CALL_BYTES { return Ok(NAME_TOO_LONG) }
        }
    );
    linker.func_wrap(WASI_MODULE, "fd_readdir", readdir::fd_readdir)?;
    linker.func_wrap(WASI_MODULE, "random_get", random::random_get)?;
    linker.func_wrap(WASI_MODULE, "proc_exit", |mut host: Host, status: i32| -> Result<()> {
        host.data_mut().exit_status = Some(status);
        Err(Fault::trap(format_args!("the task called exit({status}) instead of returning")).into())
    })?;
    Ok(())
}
