//! Runs one call in an instance that no other has left a trace in. Nothing outside this module touches guest memory.

mod backtrace;
pub(crate) mod compile;
mod diagnostics;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod guest;
mod imports;
mod limiter;
mod live_output;
mod memory_reset;
mod profiler;
mod program;
mod recycling;
mod run_in_process;
mod wasi;

use std::cell::RefCell;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use wasmtime::{
    CallHook, Engine, GcHeapOutOfMemory, Instance, Linker, ResourceLimiter, Store, StoreContextMut,
    Trap, UpdateDeadline,
};

use crate::comm::Session;
use crate::gpu::Helper;
use crate::os::{interrupt, perf_map};
use crate::task::{Fault, Lack, Output, Profile, Stop};
use crate::text::message::{Mention, message};
use crate::text::units;
use compile::code_cache::CodeCache;
use compile::engine;
use guest::Guest;
use imports::{checkpoint_calls, comm_calls, host_calls, native_calls, numeric_calls};
use profiler::Profiler;
use program::{Stopped, function};
use recycling::{Recycler, Recycling};

pub use compile::code_cache::folder as code_cache_folder;
pub(crate) use compile::compiler::LoadError;
pub(crate) use compile::engine::{FEATURES, NodeShare};
pub(crate) use compile::node_code::{CodeKind, NodeCode};
pub use compile::rewrite::intrinsics::{SECTION as INTRINSICS_SECTION, list_intrinsics};
pub use diagnostics::diagnostics;
pub use guest::PlainCommand;
pub(crate) use guest::{GuestCall, Placement};
pub(crate) use live_output::LiveOutput;
pub(crate) use program::Program;
pub(crate) use run_in_process::run_in_process;
pub use wasi::input::{Source, Stdin};
pub use wasi::output::Sink;
pub(crate) use wasi::{WASI_MODULE, stoppably};

/// The export at which a plain WASI program starts.
pub(crate) const COMMAND_EXPORT: &str = "_start";
/// The export that runs the constructors of a module that is a library.
pub(crate) const REACTOR_EXPORT: &str = "_initialize";

/// The stack of a thread that runs guests: theirs, and room for the host calls below it.
pub(crate) const THREAD_STACK_BYTES: usize = engine::GUEST_STACK_BYTES + 4 * units::MIB;

/// A wasmtime engine that runs guests on the thread that made it, one at a time.
pub(crate) struct Sandbox {
    engine: Engine,
    linker: Linker<Guest>,
    cache: Option<CodeCache>,
    stop: Arc<Stop>,
    target: engine::Target,
    default_memory: usize,
    writes_perf_map: bool,
    recycling: RefCell<Recycling>,
}

pub(crate) struct GuestOutcome {
    pub(crate) result: Result<Vec<u8>, Fault>,
    pub(crate) peak_memory: u64,
    pub(crate) output: Output,
    /// What it gave to `exit`, if it called that.
    pub(crate) exit_status: Option<i32>,
    pub(crate) stopped: Option<Stopped>,
    pub(crate) profile: Option<Box<Profile>>,
    /// The call's session, which is given back, as its helper is.
    pub(crate) session: Option<Box<Session>>,
    pub(crate) helper: Option<Box<Helper>>,
}

impl GuestOutcome {
    /// The outcome of a call that never started.
    pub(crate) fn refused(call: GuestCall, fault: Fault) -> Self {
        Self {
            result: Err(fault),
            peak_memory: 0,
            output: Output::default(),
            exit_status: None,
            stopped: None,
            profile: None,
            session: call.session,
            helper: call.helper,
        }
    }
}

impl Sandbox {
    /// Makes a sandbox for the calling thread, which needs a stack of [`THREAD_STACK_BYTES`].
    pub(crate) fn new(share: NodeShare) -> Result<Self, String> {
        let by_signal = interrupt::choose_signals()?;
        let (engine, target) = engine::create(share, by_signal)?;
        let mut linker = Linker::new(&engine);
        wasi::link(&mut linker)
            .and_then(|()| host_calls::link(&mut linker))
            .and_then(|()| comm_calls::link(&mut linker))
            .and_then(|()| checkpoint_calls::link(&mut linker))
            .and_then(|()| native_calls::link(&mut linker))
            .and_then(|()| numeric_calls::link(&mut linker))
            .map_err(|error| format!("cannot define the host calls: {error:#}"))?;
        Ok(Self {
            stop: Arc::new(Stop::for_this_thread(interrupt::of_this_thread(&engine, by_signal))),
            cache: CodeCache::open(),
            default_memory: share.default_memory().min(target.reservation),
            writes_perf_map: perf_map::is_wanted()?,
            recycling: RefCell::default(),
            engine,
            linker,
            target,
        })
    }

    /// The handle with which another thread stops the running guest.
    pub(crate) fn stop(&self) -> &Arc<Stop> {
        &self.stop
    }

    pub(crate) fn memory_cap(&self, call: &GuestCall) -> usize {
        call.memory.map_or(self.default_memory, |cap| cap as usize)
    }

    pub(crate) fn run(&self, program: &Program, entry: usize, call: GuestCall) -> GuestOutcome {
        let len = call.arguments.size() as u32;
        let is_command = call.command.is_some();
        self.run_with(program, call, |store, instance| {
            let function = function(store, instance, &program.entries[entry])?;
            if is_command {
                store.data_mut().result = Some(Vec::new());
                return function.typed::<(), ()>(&*store)?.call(store, ());
            }
            function.typed::<u32, ()>(&*store)?.call(store, len)
        })
    }

    fn run_with(
        &self,
        program: &Program,
        call: GuestCall,
        body: impl FnOnce(&mut Store<Guest>, Instance) -> wasmtime::Result<()>,
    ) -> GuestOutcome {
        let memory_cap = self.memory_cap(&call);
        if memory_cap > self.target.reservation {
            let why = message![
                format_args!(
                    "a memory cap of {} is more than the {} that `ulimit -v` leaves for a task: ",
                    units::size(memory_cap),
                    units::size(self.target.reservation),
                ),
                "lower ",
                Mention::Memory(None),
                " or raise the limit"
            ];
            return GuestOutcome::refused(call, Fault::Unfit(Lack::AddressSpace, why));
        }
        let profiler =
            call.is_profiled.then(|| Arc::new(Profiler::new(self.target.stops_by_signal)));
        let mut guest = Guest::new(call, memory_cap, program.memory, self.stop.clone());
        if let Err(fault) = guest.open_dirs() {
            return guest.finish(Err(fault));
        }
        let mut recycling = self.recycling.borrow_mut();
        // A profiler is part of its store.
        let (mut store, mut recycler) =
            match recycling.take_spare(program).filter(|_| profiler.is_none()) {
                Some((mut store, recycler)) => {
                    *store.data_mut() = guest;
                    (store, Some(recycler))
                }
                None => (self.store(guest, profiler.as_ref()), None),
            };
        let mut first_memory = 0;
        let sample = profiler.as_ref().map(|profiler| &profiler.sample);
        let run = || {
            interrupt::while_stoppable(&program.code, self.stop.flag(), sample, || {
                let instance = match &recycler {
                    Some(recycler) => {
                        let bytes = recycler.memory_bytes(&store);
                        store.data_mut().memory_growing(0, bytes, None)?;
                        recycler.instance
                    }
                    None => program.instantiate(&mut store, self.target.reservation)?,
                };
                if recycler.is_none() && profiler.is_none() && recycling.starts_now() {
                    recycler = Recycler::of(&mut store, instance, program);
                }
                first_memory = store.data().peak_memory;
                program.run_constructors(&mut store, instance)?;
                body(&mut store, instance)
            })
        };
        let ran = catch_unwind(AssertUnwindSafe(|| match &profiler {
            Some(profiler) => profiler.watch(&self.stop, run)?,
            None => run(),
        }));
        let ran = ran.unwrap_or_else(|_| {
            Err(Fault::trap("a host call panicked, which is a bug in wasmpi").into())
        });
        let ended = ran.as_ref().map_err(|error| self.fault(error, program, memory_cap)).copied();
        let stopped = ran.err().filter(|_| ended == Err(Fault::Cancelled)).map(Stopped);
        let profile = profiler.map(|profiler| Box::new(profiler.profile(program.module())));
        let was_light = ended.is_ok() && store.data().peak_memory == first_memory;
        let (guest, spare) =
            match recycler.filter(|_| was_light).and_then(|one| one.reset(&mut store)) {
                Some(recycler) => {
                    let nobody =
                        Guest::new(GuestCall::default(), 0, program.memory, self.stop.clone());
                    (mem::replace(store.data_mut(), nobody), Some((store, recycler)))
                }
                None => (store.into_data(), None),
            };
        recycling.note_call(was_light, spare);
        GuestOutcome { stopped, profile, ..guest.finish(ended) }
    }

    /// Makes a store whose guest can be stopped, and sampled.
    fn store(&self, guest: Guest, profiler: Option<&Arc<Profiler>>) -> Store<Guest> {
        let mut store = Store::new(&self.engine, guest);
        store.limiter(|guest| guest);
        match profiler.cloned() {
            None => store.call_hook(stop_at_call),
            Some(profiler) => store.call_hook(move |store, hook| {
                profiler.note_call(&store, hook);
                stop_at_call(store, hook)
            }),
        }
        if !self.target.stops_by_signal {
            let profiler = profiler.cloned();
            store.set_epoch_deadline(1);
            store.epoch_deadline_callback(move |store| {
                store.data().stop.check()?;
                if let Some(profiler) = &profiler {
                    profiler.note_epoch(&store);
                }
                Ok(UpdateDeadline::Continue(1))
            });
        }
        store
    }

    fn fault(&self, error: &wasmtime::Error, program: &Program, memory_cap: usize) -> Fault {
        // A signal stops a guest by making it trap.
        if error.downcast_ref() == Some(&Trap::UnreachableCodeReached) && self.stop.check().is_err()
        {
            return Fault::Cancelled;
        }
        // The limiter's own error is lost when it keeps the heap of exceptions from growing.
        if error.is::<GcHeapOutOfMemory<()>>() {
            return Fault::OutOfMemory { limit: memory_cap as u64 };
        }
        backtrace::explain(error, program.lines.as_ref(), &self.stop)
    }
}

/// Stops a guest that lives in host calls, which a signal seldom finds in its own code. On the way out
/// of a call, a stop would hide the call's own error.
fn stop_at_call(store: StoreContextMut<Guest>, hook: CallHook) -> wasmtime::Result<()> {
    match hook {
        CallHook::CallingHost | CallHook::CallingWasm => Ok(store.data().stop.check()?),
        _ => Ok(()),
    }
}
