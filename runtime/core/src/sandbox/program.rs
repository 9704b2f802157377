//! A module that is compiled and linked.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use wasmtime::{Extern, Func, Instance, InstancePre, Linker, Module, ModuleExport, Store};

use super::backtrace::{self, source_lines::SourceLines};
use super::compile::engine;
use super::guest::Guest;
use crate::os::interrupt::CodeMap;
use crate::os::{huge_pages, perf_map};
use crate::task::Fault;

/// How long a stopped guest's rank looks for the lines of its backtrace.
const LINE_SEARCH_LIMIT: Duration = Duration::from_millis(300);

/// Where a guest was when it was stopped.
pub(crate) struct Stopped(pub(super) wasmtime::Error);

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

    pub(super) fn module(&self) -> &Module {
        self.linked.module()
    }

    /// The functions that one of its guests was in when it was stopped, innermost first.
    pub(crate) fn backtrace(&self, stopped: &Stopped, task: &str) -> Vec<String> {
        let began = Instant::now();
        let may_go_on = || began.elapsed() < LINE_SEARCH_LIMIT;
        let mut frames = backtrace::readable(&stopped.0, self.lines.as_ref(), &may_go_on);
        // The task's own function is often inlined into its entry point, which is not shown.
        if !frames.iter().any(|frame| frame.contains(task)) {
            frames.push(task.into());
        }
        frames
    }

    /// Tells `perf` the names of its functions.
    pub(super) fn add_to_perf_map(&self) -> io::Result<()> {
        let text = self.module().text().as_ptr().addr();
        perf_map::add(self.module().functions().map(|function| {
            let name = backtrace::function_name(function.index.as_u32(), function.name.as_deref());
            (text + function.offset..text + function.offset + function.len, name)
        }))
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
        Ok(instance)
    }

    pub(super) fn run_constructors(
        &self,
        store: &mut Store<Guest>,
        instance: Instance,
    ) -> wasmtime::Result<()> {
        let Some(initialize) = &self.initialize else { return Ok(()) };
        function(store, instance, initialize)?.typed::<(), ()>(&*store)?.call(store, ())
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
