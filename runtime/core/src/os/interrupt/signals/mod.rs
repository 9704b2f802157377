//! The signal, its handler and their self-test, on Linux.

#![expect(unsafe_code, reason = "it handles signals")]

mod place;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod processor;

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;
use std::{mem, ptr, thread};

use wasmtime::{Config, Engine, Instance, Module, Store, Trap};

use super::{CodeMap, Interrupt, RUNNING, while_stoppable};

/// The signal that stops a guest. It is ignored by default and seldom used, so a stray one is
/// harmless.
const SIGNAL: c_int = libc::SIGURG;
/// The trap to land on, and a loop for the self-test that ends by itself in a second or two.
const LANDING: &str = r#"(module
    (func unreachable)
    (func (export "spin") (local i32)
        (loop (br_if 0 (local.tee 0 (i32.add (local.get 0) (i32.const 1)))))))"#;

struct Installed {
    trap: usize,
    previous: libc::sigaction,
    /// The module that holds `trap`, which keeps it mapped and known to wasmtime.
    module: Module,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

/// A thread to signal. It is named by kernel id, so signalling one that has ended is harmless.
struct GuestThread(rustix::thread::Pid);

impl GuestThread {
    fn this_thread() -> Self {
        // SAFETY: the set is initialised before use, and only this thread's mask changes.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            libc::sigaddset(&mut set, SIGNAL);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        }
        Self(rustix::thread::gettid())
    }

    fn signal(&self) {
        // SAFETY: tgkill takes no pointers, and reaches only threads of this process.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.0.as_raw_pid(), SIGNAL) };
    }
}

/// What signals this thread.
pub(super) fn of_this_thread() -> Interrupt {
    let target = GuestThread::this_thread();
    Box::new(move || target.signal())
}

pub(super) fn pass_self_test() -> bool {
    static WORK: LazyLock<bool> = LazyLock::new(|| install().and_then(self_test).is_some());
    *WORK
}

fn install() -> Option<&'static Module> {
    let engine = Engine::new(Config::new().parallel_compilation(false)).ok()?;
    let module = Module::new(&engine, LANDING).ok()?;
    let function = module.functions().next()?;
    let code = &module.text()[function.offset..][..function.len];
    let trap = code.as_ptr() as usize + code.strip_suffix(processor::TRAP)?.len();
    // SAFETY: zeroes are a valid sigaction. The handler is async-signal-safe, and what it
    // reads is published before it is installed.
    unsafe {
        let mut previous = mem::zeroed();
        libc::sigaction(SIGNAL, ptr::null(), &mut previous);
        let installed = INSTALLED.get_or_init(|| Installed { trap, previous, module });
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = processor::entry as *const () as usize;
        // On wasmtime's signal stack, since the guest's may be nearly full.
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        (libc::sigaction(SIGNAL, &action, ptr::null_mut()) == 0).then_some(&installed.module)
    }
}

fn self_test(module: &Module) -> Option<()> {
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, module, &[]).ok()?;
    let spin = instance.get_typed_func::<(), ()>(&mut store, "spin").ok()?;
    let target = GuestThread::this_thread();
    let spinning = AtomicBool::new(true);
    // One that a thread sends to itself arrives before the call returns.
    while_stoppable(&CodeMap::of(module), &spinning, None, || target.signal());
    processor::is_entry_sound().then_some(())?;
    let stopped = thread::scope(|scope| {
        let signaller = thread::Builder::new().spawn_scoped(scope, || {
            while spinning.load(Ordering::SeqCst) {
                target.signal();
                thread::sleep(Duration::from_micros(50));
            }
        });
        signaller.ok()?;
        let ended = while_stoppable(&CodeMap::of(module), &spinning, None, || spin.call(store, ()));
        spinning.store(false, Ordering::SeqCst);
        ended.err()
    });
    (stopped?.downcast_ref() == Some(&Trap::UnreachableCodeReached)).then_some(())
}

pub(super) extern "C" fn on_signal(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    let Some(installed) = INSTALLED.get() else { return };
    let running = RUNNING.with(|running| running.load(Ordering::SeqCst));
    // SAFETY: it is null, or `while_stoppable` is on this thread's stack and holds it.
    let Some(guest) = (unsafe { running.as_ref() }) else {
        return pass_on(&installed.previous, signal, info, context);
    };
    // SAFETY: with SA_SIGINFO the kernel passes the interrupted context, which nothing else
    // uses meanwhile.
    let context = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext };
    let function = guest.code.find(processor::instruction_of(context)).map(|(code, _)| code);
    let place = processor::place_of(context, function);
    if !guest.requested.load(Ordering::SeqCst) {
        guest.sample.inspect(|sample| sample.fill(place.functions(guest)));
    } else if function.is_some() {
        processor::resume_at(context, installed.trap, place.add_frames());
    }
}

/// Calls the handler that was there before ours, since the program that embeds us may use the
/// signal too.
fn pass_on(to: &libc::sigaction, signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Plain = extern "C" fn(c_int);
    type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: the handler was installed for this signal, with the type that its flags name.
    unsafe {
        match to.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {}
            handler if to.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, WithInfo>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, Plain>(handler)(signal),
        }
    }
}
