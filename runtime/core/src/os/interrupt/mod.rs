//! Stops a running guest with a signal, so that its code needs no checks.
//!
//! wasmtime's own way, epochs, tests a counter in every loop and doubles the time of numeric
//! code. Here the guest's thread is sent `SIGURG`. If it was inside one of the module's
//! functions, the handler moves its program counter to the trap instruction of a tiny module of
//! ours, and wasmtime unwinds as for any trap. Anywhere else the handler does nothing, and the
//! sender tries again.
//!
//! This is sound because:
//!
//! - Only wasm frames are abandoned. A trap resumes at the entry trampoline's handler, which
//!   restores the registers that it saved itself, and the instance is never used again.
//! - wasmtime's stack walk needs only an intact chain of frame pointers. In a prologue or an
//!   epilogue the chain starts at the caller, which is still a chain. A tail call rewrites it,
//!   so that proposal is off.
//! - The handler adds to that chain, below the stack pointer, what a call would have left, so that
//!   the backtrace starts where the guest was. The thread's stack goes on far past the guest's limit.
//! - Trampolines, libcalls and host calls are not in the [`CodeMap`]. A throw finds its handler in a
//!   libcall, and is complete when it resumes in a function. No wasm handler can catch a trap.
//!
//! It is used on Linux, on x86-64 and on 64-bit Arm (see `signals/aarch64.rs`), after a self-test. Everywhere
//! else, or with `WASMPI_INTERRUPT=epoch`, epochs are.

#![cfg_attr(
    not(target_os = "linux"),
    expect(dead_code, reason = "only the handler reads a code map")
)]

mod sample;
#[cfg(target_os = "linux")]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod signals;

use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use wasmtime::{Engine, Module, ModuleFunction};

pub(crate) use sample::{Sample, Stack};

/// The way of stopping by signal, which some platforms have.
struct Signals {
    pass_self_test: fn() -> bool,
    of_this_thread: fn() -> Interrupt,
}

const SIGNALS: Option<Signals> = cfg_select! {
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")) => Some(Signals {
        pass_self_test: signals::pass_self_test,
        of_this_thread: signals::of_this_thread,
    }),
    _ => None,
};

/// Where a module's own functions lie in memory, in address order, each with its index.
pub(crate) struct CodeMap(Vec<(Range<usize>, u32)>);

impl CodeMap {
    pub(crate) fn of(module: &Module) -> Self {
        let text = module.text().as_ptr() as usize;
        // wasmtime expects an instruction for each address in a backtrace.
        let mapped = module.address_map().and_then(|mut map| map.next()).map_or(0, |(at, _)| at);
        let place = |f: ModuleFunction| {
            (text + f.offset.max(mapped)..text + f.offset + f.len, f.index.as_u32())
        };
        let mut functions: Vec<_> = module.functions().map(place).collect();
        functions.sort_unstable_by_key(|(code, _)| code.start);
        Self(functions)
    }

    /// The function in which an address lies.
    fn find(&self, address: usize) -> Option<&(Range<usize>, u32)> {
        let next = self.0.get(self.0.partition_point(|(code, _)| code.end <= address));
        next.filter(|(code, _)| code.contains(&address))
    }
}

/// What the handler knows of the guest on its thread. It lies on the stack above the guest's frames.
struct Stoppable<'a> {
    code: &'a CodeMap,
    requested: &'a AtomicBool,
    sample: Option<&'a Sample>,
}

thread_local! {
    /// The guest that runs on this thread, or null. It is one word, constant and without a
    /// destructor, so that a signal handler may read it.
    static RUNNING: AtomicPtr<Stoppable<'static>> = const { AtomicPtr::new(ptr::null_mut()) };
}

/// Runs `guest` so that a signal stops it once `requested` is set. Before that, a signal fills
/// `sample` if it is wanted.
pub(crate) fn while_stoppable<R>(
    code: &CodeMap,
    requested: &AtomicBool,
    sample: Option<&Sample>,
    guest: impl FnOnce() -> R,
) -> R {
    struct Disarm;
    impl Drop for Disarm {
        fn drop(&mut self) {
            RUNNING.with(|running| running.store(ptr::null_mut(), Ordering::SeqCst));
        }
    }
    let this = Stoppable { code, requested, sample };
    RUNNING.with(|running| running.store(ptr::from_ref(&this).cast_mut().cast(), Ordering::SeqCst));
    let _disarm = Disarm;
    guest()
}

/// What makes a guest notice a request to stop.
type Interrupt = Box<dyn Fn() + Send + Sync>;

/// The interrupt for guests on this thread.
pub(crate) fn of_this_thread(engine: &Engine, by_signal: bool) -> Interrupt {
    match SIGNALS.filter(|_| by_signal) {
        Some(signals) => (signals.of_this_thread)(),
        None => {
            let engine = engine.clone();
            Box::new(move || engine.increment_epoch())
        }
    }
}

/// Whether signals are to be used in this process.
pub(crate) fn choose_signals() -> Result<bool, String> {
    let signals_work = || SIGNALS.is_some_and(|signals| (signals.pass_self_test)());
    match std::env::var("WASMPI_INTERRUPT").as_deref() {
        Ok("epoch") => Ok(false),
        Ok("signal") if !signals_work() => Err("WASMPI_INTERRUPT=signal does not work here".into()),
        Ok("signal" | "") | Err(_) => Ok(signals_work()),
        Ok(other) => Err(format!("WASMPI_INTERRUPT is `{other}`: use `signal` or `epoch`")),
    }
}
