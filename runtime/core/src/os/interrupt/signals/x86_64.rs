//! An interrupted thread's registers, and the frames of Cranelift's code, on x86-64.

#![expect(unsafe_code, reason = "it reads a guest's code and stack")]

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::on_signal;
use super::place::Place;

/// The instruction that `unreachable` becomes: `ud2`.
pub(super) const TRAP: &[u8] = &[0x0f, 0x0b];
/// The first bytes of `ret`, without and with a count of bytes to pop.
const RETURNS: [u8; 2] = [0xc3, 0xc2];

/// Where the signal arrives. Older versions of qemu leave the stack misaligned there, which compiled
/// code does not survive, so the signal is then only noted.
#[unsafe(naked)]
pub(super) extern "C" fn entry() {
    std::arch::naked_asm!(
        "lea rax, [rsp + 8]",
        "test al, 15",
        "jz {handler}",
        "mov byte ptr [rip + {flag}], 1",
        "ret",
        handler = sym on_signal,
        flag = sym IS_ENTRY_BROKEN,
    )
}

static IS_ENTRY_BROKEN: AtomicBool = AtomicBool::new(false);

/// Whether the signals so far have reached the handler.
pub(super) fn is_entry_sound() -> bool {
    !IS_ENTRY_BROKEN.load(Ordering::SeqCst)
}

pub(super) fn place_of(context: &libc::mcontext_t, function: Option<&Range<usize>>) -> Place {
    let at = instruction_of(context);
    let [stack, frame] =
        [libc::REG_RSP, libc::REG_RBP].map(|register| context.gregs[register as usize] as usize);
    let caller_of_frameless = function.and_then(|function| {
        // SAFETY: the address is that of an instruction, in code that can be read.
        let is_return = RETURNS.contains(&unsafe { *(at as *const u8) });
        // A function starts with `push rbp`, which has one byte, and then sets the frame pointer.
        let pushed = if is_return { 0 } else { at - function.start };
        // SAFETY: these are the two words at the top of a guest's stack, which has a caller's frame.
        (pushed <= 1).then(|| unsafe { *(stack as *const usize).add(pushed) })
    });
    Place { at, stack, frame, caller_of_frameless }
}

pub(super) fn instruction_of(context: &libc::mcontext_t) -> usize {
    context.gregs[libc::REG_RIP as usize] as usize
}

/// Has the thread go on at an instruction, with a frame as the top of its stack.
pub(super) fn resume_at(context: &mut libc::mcontext_t, instruction: usize, frame: usize) {
    context.gregs[libc::REG_RSP as usize] = frame as i64;
    context.gregs[libc::REG_RBP as usize] = frame as i64;
    context.gregs[libc::REG_RIP as usize] = instruction as i64;
}

/// The address that a saved return address stands for.
pub(super) fn plain(address: usize) -> usize {
    address
}
