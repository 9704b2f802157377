//! An instance that is reset for the next call, which takes less than making one.
//!
//! A call can change only an instance's memory and globals, or its module has no function to reset
//! them. The host's part of a call is never kept. An instance is recycled only after a call that has
//! returned, so no frame was abandoned in it.

use wasmtime::{Extern, Instance, Memory, Module, Store, TypedFunc};

use super::compile::rewrite::reset;
use super::guest::Guest;
use super::memory_reset::MemoryReset;
use super::program::Program;

/// The calls in a row, of one module, after which recycling is worth its start. After a start that
/// has not paid, it takes twice as many.
const FIRST_STREAK: u64 = 256;

/// The means to reset one instance.
pub(super) struct Recycler {
    pub(super) instance: Instance,
    memory: Memory,
    memory_reset: MemoryReset,
    reset_globals: TypedFunc<(), ()>,
}

impl Recycler {
    /// Takes an instance in which nothing has run.
    pub(super) fn of(
        store: &mut Store<Guest>,
        instance: Instance,
        program: &Program,
    ) -> Option<Self> {
        let reset_globals = instance.get_typed_func(&mut *store, reset::EXPORT).ok()?;
        let memory = instance
            .get_module_export(&mut *store, &program.memory)
            .and_then(Extern::into_memory)?;
        let memory_reset = MemoryReset::of(memory.data_mut(store))?;
        log::debug!("an instance is recycled from now on");
        Some(Self { instance, memory, memory_reset, reset_globals })
    }

    pub(super) fn memory_bytes(&self, store: &Store<Guest>) -> usize {
        self.memory.data_size(store)
    }

    /// Resets the instance. After `None`, it must not be used again.
    pub(super) fn reset(mut self, store: &mut Store<Guest>) -> Option<Self> {
        self.reset_globals.call(&mut *store, ()).ok()?;
        self.memory_reset.apply(self.memory.data_mut(store))?;
        Some(self)
    }
}

/// What a sandbox remembers of its last calls.
#[derive(Default)]
pub(super) struct Recycling {
    module: Option<Module>,
    /// The calls of it in a row that have returned without growing its memory.
    streak: u64,
    starts: u32,
    /// An instance of it that has been reset.
    spare: Option<(Store<Guest>, Recycler)>,
}

impl Recycling {
    /// Gives the spare instance if it is this program's. Otherwise that is dropped, to free its slot.
    pub(super) fn take_spare(&mut self, program: &Program) -> Option<(Store<Guest>, Recycler)> {
        if !self.module.as_ref().is_some_and(|last| Module::same(last, program.module())) {
            *self = Self { module: Some(program.module().clone()), ..Self::default() };
        }
        self.spare.take()
    }

    /// Whether the instance that is being made is to be recycled.
    pub(super) fn starts_now(&mut self) -> bool {
        let is_due = self.streak >> self.starts >= FIRST_STREAK;
        if is_due {
            (self.streak, self.starts) = (0, self.starts + 1);
        }
        is_due
    }

    pub(super) fn note_call(&mut self, was_light: bool, spare: Option<(Store<Guest>, Recycler)>) {
        // An instance that has served so long has paid for its start.
        if spare.is_some() && self.streak >= FIRST_STREAK {
            self.starts = 0;
        }
        self.streak = if was_light { self.streak + 1 } else { 0 };
        self.spare = spare;
    }
}
