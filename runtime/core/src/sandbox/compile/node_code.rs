//! A module that the ranks of a node compile once between them, and whose pages they share.
//!
//! Whichever rank needs it first compiles it, while the others sleep on a lock. If that rank's task
//! is stopped, the next one takes over.

#![expect(unsafe_code, reason = "it loads native code")]

use std::{io, thread};

use futures::channel::oneshot;
use serde::{Deserialize, Serialize};
use wasmtime::Module;

use super::loading::cannot_compile;
use crate::os::memory_file::{Address, Lock, MemoryFile};
use crate::sandbox::backtrace::source_lines::SourceLines;
use crate::sandbox::{LoadError, Program, Sandbox};
use crate::task::Digest;

const SOURCE_LABEL: &str = "source";

pub(crate) struct NodeCode {
    /// The WebAssembly, until it has been compiled.
    source: MemoryFile,
    /// Once it is sealed: the machine code, a [`Verdict`], and the code's length in eight bytes.
    /// If it is sealed and empty, they did not fit, and each rank compiles for itself.
    compiled: MemoryFile,
}

#[derive(Serialize, Deserialize)]
enum Verdict {
    Compiled(Option<SourceLines>),
    Refused(String),
}

/// What ranks must have in common to share machine code.
#[derive(Clone, Copy)]
pub(crate) struct CodeKind(Digest);

impl CodeKind {
    fn label(self) -> String {
        format!("code-{}", self.0)
    }
}

impl NodeCode {
    pub(crate) fn new(wasm: &[u8], kind: CodeKind) -> io::Result<Self> {
        let source = MemoryFile::new(SOURCE_LABEL)?;
        source.write(&[wasm])?;
        Ok(Self { source, compiled: MemoryFile::new(&kind.label())? })
    }

    pub(crate) fn addresses(&self) -> [Address; 2] {
        [self.source.address(), self.compiled.address()]
    }

    pub(crate) fn open([source, compiled]: &[Address; 2], kind: CodeKind) -> io::Result<Self> {
        Ok(Self {
            source: MemoryFile::open(source, SOURCE_LABEL)?,
            compiled: MemoryFile::open(compiled, &kind.label())?,
        })
    }

    fn conclude(&self, code: &[u8], verdict: &Verdict) -> io::Result<()> {
        let verdict = postcard::to_stdvec(verdict).map_err(io::Error::other)?;
        let fits = self.compiled.write(&[code, &verdict, &code.len().to_le_bytes()]).is_ok();
        self.compiled.seal()?;
        if fits { self.source.write(&[]) } else { Ok(()) }
    }
}

impl Sandbox {
    pub(crate) fn code_kind(&self) -> CodeKind {
        CodeKind(Digest::of(&[&self.code_settings()]))
    }

    /// Does what [`load`](Self::load) does, for a module that the node's ranks share.
    pub(crate) fn load_from_node(
        &self,
        on_node: &NodeCode,
        digest: Digest,
        entries: impl IntoIterator<Item = String>,
    ) -> Result<Program, LoadError> {
        if !on_node.compiled.is_sealed() {
            self.compile_for_node(on_node, digest)?;
        }
        let contents = on_node.compiled.map()?;
        let Some((contents, code_length)) = contents.split_last_chunk() else {
            return self.load(&on_node.source.read()?, digest, entries);
        };
        let (code, verdict) = contents.split_at(usize::from_le_bytes(*code_length));
        let lines = match postcard::from_bytes(verdict).map_err(io::Error::other)? {
            Verdict::Compiled(lines) => lines,
            Verdict::Refused(why) => return Err(LoadError::Refused(why)),
        };
        let file = on_node.compiled.reopen()?;
        // SAFETY: a rank of this user, with code of this kind, got the bytes from `machine_code`
        // and sealed them.
        let module = unsafe {
            // `perf` reads a map only for code that is in no file. And a security policy may forbid
            // running code from such a one.
            let mapped =
                (!self.writes_perf_map).then(|| Module::deserialize_open_file(&self.engine, file));
            mapped.and_then(Result::ok).map_or_else(|| Module::deserialize(&self.engine, code), Ok)
        };
        self.link(&module.map_err(cannot_compile)?, lines, entries)
    }

    /// Returns once some rank has compiled the module, or has found that it cannot be.
    fn compile_for_node(&self, on_node: &NodeCode, digest: Digest) -> Result<(), LoadError> {
        let _lock = self.wait_for_lock(&on_node.compiled)?;
        if on_node.compiled.is_sealed() {
            return Ok(());
        }
        log::debug!("making the code of {digest} ready for this node");
        let wasm = on_node.source.read()?;
        let concluded = match self.machine_code(&wasm, digest) {
            Ok(code) => on_node.conclude(&code, &Verdict::Compiled(SourceLines::of(&wasm))),
            Err(LoadError::Refused(why)) if self.stop.check().is_ok() => {
                on_node.conclude(&[], &Verdict::Refused(why))
            }
            Err(error) => return Err(error),
        };
        Ok(concluded?)
    }

    /// Waits on another thread, since a stop cannot interrupt the system call.
    fn wait_for_lock(&self, file: &MemoryFile) -> io::Result<Lock> {
        let file = file.reopen()?;
        if file.try_lock().is_ok() {
            return Lock::wait(file);
        }
        let (sender, locked) = oneshot::channel();
        thread::Builder::new().spawn(move || drop(sender.send(Lock::wait(file))))?;
        self.stop.block_on(locked).map_err(io::Error::other)?.map_err(io::Error::other)?
    }
}
