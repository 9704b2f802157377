//! A module that is compiled and linked.

use std::sync::atomic::{AtomicUsize, Ordering};

use wasmtime::{Extern, Func, Instance, InstancePre, Linker, Module, ModuleExport, Store};

use super::backtrace::source_lines::SourceLines;
use super::compile::engine;
use super::guest::Guest;
use crate::os::huge_pages;
use crate::os::interrupt::CodeMap;
use crate::task::Fault;

pub(crate) struct Program {
    linked: InstancePre<Guest>,
    pub(super) code: CodeMap,
    pub(super) lines: Option<SourceLines>,
    pub(super) memory: ModuleExport,
    initialize: Option<ModuleExport>,
    pub(super) entries: Vec<ModuleExport>,
    /// The address of the last memory for which huge pages were asked.
    advised: AtomicUsize,
}

impl Program {
    pub(super) fn link(
        linker: &Linker<Guest>,
        module: &Module,
        lines: Option<SourceLines>,
        entries: impl IntoIterator<Item = String>,
    ) -> Result<Self, String> {
        let export = |name: &str| {
            module
                .get_export_index(name)
                .ok_or_else(|| format!("the module does not export `{name}`"))
        };
        Ok(Self {
            linked: linker.instantiate_pre(module).map_err(|error| format!("{error:#}"))?,
            code: CodeMap::of(module),
            lines,
            memory: export("memory")?,
            initialize: export(super::REACTOR_EXPORT).ok(),
            advised: AtomicUsize::new(0),
            entries: entries.into_iter().map(|name| export(&name)).collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn instantiate(
        &self,
        store: &mut Store<Guest>,
        reservation: usize,
    ) -> wasmtime::Result<Instance> {
        let instance = self.linked.instantiate(&mut *store)?;
        if let Some(memory) =
            instance.get_module_export(&mut *store, &self.memory).and_then(Extern::into_memory)
        {
            let start = memory.data_ptr(&*store).addr();
            // A slot keeps the advice, and a module usually gets the slot that it had.
            if self.advised.swap(start, Ordering::Relaxed) != start {
                let small = memory.data_size(&*store).max(engine::RESIDENT_BYTES);
                huge_pages::advise(start + small, reservation.saturating_sub(small));
            }
        }
        if let Some(initialize) = &self.initialize {
            function(store, instance, initialize)?.typed::<(), ()>(&*store)?.call(store, ())?;
        }
        Ok(instance)
    }
}

pub(super) fn function(
    store: &mut Store<Guest>,
    instance: Instance,
    export: &ModuleExport,
) -> Result<Func, Fault> {
    let function = instance.get_module_export(store, export).and_then(Extern::into_func);
    function.ok_or_else(|| Fault::trap("an entry point is not a function"))
}
