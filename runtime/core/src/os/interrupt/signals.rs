//! The signal, its handler and their self-test, on x86-64 Linux.

#![expect(unsafe_code, reason = "it handles signals")]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;
use std::{iter, mem, ptr, thread};

use wasmtime::{Config, Engine, Instance, Module, Store, Trap};

use super::{CodeMap, RUNNING, Sample, Stoppable, while_stoppable};
use crate::text::units::MIB;

/// The signal that stops a guest. It is ignored by default and seldom used, so a stray one is
/// harmless.
const SIGNAL: c_int = libc::SIGURG;
const UD2: [u8; 2] = [0x0f, 0x0b];
/// The first bytes of `ret`, without and with a count of bytes to pop.
const RETURNS: [u8; 2] = [0xc3, 0xc2];
/// How much of the stack below a [`Stoppable`] is known to be there. It is more than a guest may use.
const KNOWN_STACK_BYTES: usize = 9 * MIB;
/// The most frames that a sample looks at, and the most of the runtime's own at its inner end.
const SAMPLED_FRAMES: usize = 2048;
const RUNTIME_FRAMES: usize = 8;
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
pub(crate) struct GuestThread(rustix::thread::Pid);

impl GuestThread {
    pub(crate) fn this_thread() -> Self {
        // SAFETY: the set is initialised before use, and only this thread's mask changes.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            libc::sigaddset(&mut set, SIGNAL);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        }
        Self(rustix::thread::gettid())
    }

    pub(crate) fn signal(&self) {
        // SAFETY: tgkill takes no pointers, and reaches only threads of this process.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.0.as_raw_pid(), SIGNAL) };
    }
}

pub(crate) fn signals_work() -> bool {
    static WORK: LazyLock<bool> = LazyLock::new(|| install().and_then(self_test).is_some());
    *WORK
}

fn install() -> Option<&'static Module> {
    let engine = Engine::new(Config::new().parallel_compilation(false)).ok()?;
    let module = Module::new(&engine, LANDING).ok()?;
    let function = module.functions().next()?;
    let code = &module.text()[function.offset..][..function.len];
    let trap = code.as_ptr() as usize + code.strip_suffix(&UD2)?.len();
    // SAFETY: zeroes are a valid sigaction. The handler is async-signal-safe, and what it
    // reads is published before it is installed.
    unsafe {
        let mut previous = mem::zeroed();
        libc::sigaction(SIGNAL, ptr::null(), &mut previous);
        let installed = INSTALLED.get_or_init(|| Installed { trap, previous, module });
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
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

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(installed) = INSTALLED.get() else { return };
    let running = RUNNING.with(|running| running.load(Ordering::SeqCst));
    // SAFETY: it is null, or `while_stoppable` is on this thread's stack and holds it.
    let Some(guest) = (unsafe { running.as_ref() }) else {
        return pass_on(&installed.previous, signal, info, context);
    };
    // SAFETY: with SA_SIGINFO the kernel passes the interrupted context, which nothing else
    // uses meanwhile.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let [at, stack, frame] = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP]
        .map(|register| registers[register as usize] as usize);
    let place = Place { at, stack, frame };
    if !guest.requested.load(Ordering::SeqCst) {
        guest.sample.inspect(|sample| sample.fill(place.functions(guest)));
    } else if let Some((function, _)) = guest.code.find(at) {
        let frame = place.add_frames(function) as i64;
        registers[libc::REG_RSP as usize] = frame;
        registers[libc::REG_RBP as usize] = frame;
        registers[libc::REG_RIP as usize] = installed.trap as i64;
    }
}

/// Where a thread was interrupted: its program counter, its stack pointer and its frame pointer.
#[derive(Clone, Copy)]
struct Place {
    at: usize,
    stack: usize,
    frame: usize,
}

impl Place {
    /// The return address of the guest's function that it is in, if that has no frame of its own: it
    /// has yet to set the frame pointer, or is about to return.
    fn caller_of_frameless(self, function: &Range<usize>) -> Option<usize> {
        // SAFETY: the address is that of an instruction, in code that can be read.
        let is_return = RETURNS.contains(&unsafe { *(self.at as *const u8) });
        let pushed = if is_return { 0 } else { self.at - function.start };
        // SAFETY: these are the two words at the top of a guest's stack, which has a caller's frame.
        (pushed <= 1).then(|| unsafe { *(self.stack as *const usize).add(pushed) })
    }

    /// Makes the stack look as if the guest's function had called another from here, and gives the
    /// frame pointer of that.
    fn add_frames(self, function: &Range<usize>) -> usize {
        let returns = self.caller_of_frameless(function).into_iter().chain([self.at + 1]);
        let mut frame = self.frame;
        let mut next = self.stack - self.stack % size_of::<[usize; 2]>();
        for address in returns {
            next -= size_of::<[usize; 2]>();
            // SAFETY: it is aligned and below the stack pointer, in a function that will not go on.
            unsafe { (next as *mut [usize; 2]).write([frame, address]) };
            frame = next;
        }
        frame
    }

    /// The guest's functions on the stack, innermost first. The runtime's own code may keep anything in
    /// the frame pointer, so nothing is read outside the stack.
    fn functions(self, guest: &Stoppable) -> impl Iterator<Item = u32> {
        let top = ptr::from_ref(guest).addr();
        let mut floor =
            if (top - KNOWN_STACK_BYTES..top).contains(&self.stack) { self.stack } else { top };
        let mut frame = self.frame;
        let returns = iter::from_fn(move || {
            let is_sound = (floor..top - size_of::<[usize; 2]>()).contains(&frame)
                && frame.is_multiple_of(align_of::<usize>());
            // SAFETY: both words are aligned, and in the part of this thread's stack that is in use.
            let [older, address] =
                is_sound.then(|| unsafe { (frame as *const [usize; 2]).read_volatile() })?;
            (floor, frame) = (frame + 1, older);
            Some(address)
        });
        let own = guest.code.find(self.at);
        let caller = own.and_then(|(function, _)| self.caller_of_frameless(function));
        let callers = caller.into_iter().chain(returns).take(SAMPLED_FRAMES);
        let callers = callers.map(|address| guest.code.find(address).map(|(_, index)| *index));
        let is_runtime =
            |(depth, index): &(usize, Option<u32>)| *depth < RUNTIME_FRAMES && index.is_none();
        let callers = callers.enumerate().skip_while(is_runtime).map_while(|(_, index)| index);
        iter::once(own.map_or(Sample::RUNTIME, |(_, index)| *index)).chain(callers)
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
