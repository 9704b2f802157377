//! From WebAssembly to a program that can be run, by way of the cache or the compiler.

#![expect(unsafe_code, reason = "it loads native code")]

use bytes::Bytes;
use wasmtime::Module;

use super::{compiler, engine, rewrite};
use crate::sandbox::backtrace::source_lines::SourceLines;
use crate::sandbox::{LoadError, Program, Sandbox};
use crate::task::Digest;

impl Sandbox {
    /// Compiles and links a module, or takes it from the cache. `entries` are the exports that
    /// [`run`](Self::run) may call. A stop makes it fail.
    pub(crate) fn load(
        &self,
        wasm: &[u8],
        digest: Digest,
        entries: impl IntoIterator<Item = String>,
    ) -> Result<Program, LoadError> {
        let module = self.compile(wasm, digest)?;
        self.link(&module, SourceLines::of(wasm), entries)
    }

    pub(super) fn link(
        &self,
        module: &Module,
        lines: Option<SourceLines>,
        entries: impl IntoIterator<Item = String>,
    ) -> Result<Program, LoadError> {
        let program = Program::link(&self.linker, module, lines, entries)?;
        if self.writes_perf_map {
            program
                .add_to_perf_map()
                .map_err(|error| format!("cannot write the map for perf: {error}"))?;
        }
        Ok(program)
    }

    pub(super) fn compile(&self, wasm: &[u8], digest: Digest) -> Result<Module, LoadError> {
        let code = self.machine_code(wasm, digest)?;
        // SAFETY: `machine_code` has given these bytes.
        Ok(unsafe { Module::deserialize(&self.engine, code) }.map_err(cannot_compile)?)
    }

    /// Compiles a module to bytes that are safe to deserialize: an engine with this fingerprint made
    /// them, just now or before they were cached. Only this user could have written the entry, and
    /// its checksum rules out damage.
    pub(super) fn machine_code(&self, wasm: &[u8], digest: Digest) -> Result<Bytes, LoadError> {
        self.cached(Digest::of(&[&digest.0, &self.code_settings()]), || {
            let rewritten = rewrite::rewrite(wasm).map_err(cannot_compile)?;
            let code = compiler::compile(&self.engine, self.target, rewritten.into(), &self.stop);
            code.map_err(|error| match error {
                LoadError::Refused(why) => cannot_compile(why).into(),
                died => died,
            })
        })
    }

    /// Bytes that are equal for sandboxes that can run each other's code.
    pub(super) fn code_settings(&self) -> Vec<u8> {
        [&engine::fingerprint(&self.engine)[..], &rewrite::VERSION.to_le_bytes()].concat()
    }

    pub(super) fn cached<E>(
        &self,
        key: Digest,
        make: impl FnOnce() -> Result<Bytes, E>,
    ) -> Result<Bytes, E> {
        match &self.cache {
            Some(cache) => cache.get_or_insert(key, make),
            None => make(),
        }
    }
}

pub(super) fn cannot_compile(why: impl std::fmt::Display) -> String {
    format!("cannot compile the module: {why:#}")
}
