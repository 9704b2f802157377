//! Turns an instance, after its `#[init]`, into a module that starts in that state.

use std::collections::HashSet;

use bytes::Bytes;
use wasmpi_abi::{IMPORT_MODULE, INIT_EXPORT};
use wasmtime::{Instance, Store, Val};
use wasmtime_wizer::{InstanceState, SnapshotVal, ValType, Wizer};

use crate::sandbox::backtrace::source_lines::SourceLines;
use crate::sandbox::guest::Guest;
use crate::sandbox::{GuestCall, GuestOutcome, Sandbox};
use crate::task::{Digest, Fault, limits};
use crate::text::units::KIB;

/// The imports of ours that `#[init]` may call, which are those that say nothing of a caller.
const ALLOWED: [&str; 5] = ["fail", "reject", "panic", "matrix_product", "fft"];
const PAGE: usize = 4 * KIB;

impl Sandbox {
    /// Runs a module's `#[init]`. The call's result is the module that starts where that ended.
    pub(crate) fn snapshot(
        &self,
        wasm: &[u8],
        call: GuestCall,
        on_start: &dyn Fn(),
    ) -> Result<GuestOutcome, String> {
        let refuse = |error| format!("a module with #[init] cannot be snapshotted: {error:#}");
        let mut wizer = Wizer::new();
        wizer.init_func(INIT_EXPORT);
        let (context, instrumented) = wizer.instrument(wasm).map_err(refuse)?;
        let module = self.compile(&instrumented, Digest::of(&[&instrumented]));
        let module = module.map_err(|error| error.to_string())?;

        let mut linker = self.linker.clone();
        for import in module.imports().filter(|import| import.module() == IMPORT_MODULE) {
            let name = import.name();
            let ty = import.ty();
            if let Some(ty) = ty.func().filter(|_| !ALLOWED.contains(&name)) {
                let why = format!("it called `{name}`, but it runs before any task or rank exists");
                let barred = move |_: wasmtime::Caller<Guest>, _: &[Val], _: &mut [Val]| {
                    Err(Fault::trap(&why).into())
                };
                linker.func_new(IMPORT_MODULE, name, ty.clone(), barred).map_err(refuse)?;
            }
        }
        let program =
            crate::sandbox::Program::link(&linker, &module, SourceLines::of(&instrumented), [])?;
        // Taking the snapshot makes three more copies.
        let memory = Some((self.default_memory / 4).min(limits::SNAPSHOT_BYTES) as u64);
        on_start();
        Ok(self.run_with(&program, GuestCall { memory, ..call }, |store, instance| {
            instance.get_typed_func::<(), ()>(&mut *store, INIT_EXPORT)?.call(&mut *store, ())?;
            let mut state = InstanceCopy { store, instance, scanned: HashSet::new() };
            let snapshot = futures::executor::block_on(wizer.snapshot(&context, &mut state))?;
            store.data_mut().result = Some(snapshot);
            Ok(())
        }))
    }

    /// Keeps a snapshot on disk, under the digest of the module or bundle that it is made from.
    pub(crate) fn cached_snapshot<E>(
        &self,
        source: Digest,
        make: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Bytes, E> {
        let key = Digest::of(&[b"snapshot", env!("CARGO_PKG_VERSION").as_bytes(), &source.0]);
        self.cached(key, || make().map(Into::into))
    }
}

struct InstanceCopy<'a> {
    store: &'a mut Store<Guest>,
    instance: Instance,
    scanned: HashSet<String>,
}

impl InstanceState for InstanceCopy<'_> {
    async fn global_get(&mut self, name: &str, _: ValType) -> SnapshotVal {
        let global = self.instance.get_global(&mut *self.store, name);
        match global.expect("wizer has exported it").get(&mut *self.store) {
            Val::I32(value) => SnapshotVal::I32(value),
            Val::I64(value) => SnapshotVal::I64(value),
            Val::F32(bits) => SnapshotVal::F32(bits),
            Val::F64(bits) => SnapshotVal::F64(bits),
            Val::V128(value) => SnapshotVal::V128(value.as_u128()),
            _ => unreachable!("wizer refuses mutable references"),
        }
    }

    /// Shows Wizer the memory. It looks twice: for runs of bytes that are not zero, and then to
    /// copy them. It keeps 24 bytes for each run, many times the size of a table of small integers,
    /// so the first look is shown only which pages are in use.
    async fn memory_contents(&mut self, name: &str, look: impl FnOnce(&[u8]) + Send) {
        let memory = self.instance.get_memory(&mut *self.store, name);
        let memory = memory.expect("wizer has exported it").data(&*self.store);
        if !self.scanned.insert(name.to_owned()) {
            return look(memory);
        }
        let mut in_use = vec![0; memory.len()];
        for (mark, page) in in_use.chunks_mut(PAGE).zip(memory.chunks(PAGE)) {
            if page != [0; PAGE] {
                mark.fill(1);
            }
        }
        look(&in_use);
    }
}
