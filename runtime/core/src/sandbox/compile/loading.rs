//! From WebAssembly to a program that can be run, by way of the cache or the compiler.

#![expect(unsafe_code, reason = "it loads native code")]

use bytes::Bytes;
use wasmtime::Module;

use super::{bulk_ops, compiler, engine};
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
        Ok(Program::link(&self.linker, &self.compile(wasm, digest)?, wasm, entries)?)
    }

    pub(in crate::sandbox) fn compile(
        &self,
        wasm: &[u8],
        digest: Digest,
    ) -> Result<Module, LoadError> {
        let explain = |error: wasmtime::Error| format!("{error:#}");
        let settings =
            [&engine::fingerprint(&self.engine)[..], &bulk_ops::VERSION.to_le_bytes()].concat();
        let code = self.cached(Digest::of(&[&digest.0, &settings]), || {
            let stoppable = bulk_ops::make_stoppable(wasm).map_err(explain)?;
            compiler::compile(&self.engine, self.target, stoppable.into(), &self.stop)
        });
        let module = code.and_then(|code| {
            // SAFETY: an engine with this fingerprint made these bytes, just now or before they
            // were cached. Only this user could have written the entry, and its checksum rules out
            // damage.
            Ok(unsafe { Module::deserialize(&self.engine, code) }.map_err(explain)?)
        });
        module.map_err(|error| match error {
            LoadError::Refused(why) => format!("cannot compile the module: {why}").into(),
            died => died,
        })
    }

    pub(in crate::sandbox) fn cached(
        &self,
        key: Digest,
        make: impl FnOnce() -> Result<Bytes, LoadError>,
    ) -> Result<Bytes, LoadError> {
        match &self.cache {
            Some(cache) => cache.get_or_insert(key, &self.stop, make),
            None => make(),
        }
    }
}
