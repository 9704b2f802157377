//! An interrupted thread's registers, and the frames of Cranelift's code, on 64-bit Arm.
//!
//! Two things differ from x86-64, and neither touches the argument in `interrupt`:
//!
//! - **The link register.** A call leaves its return address in `x30`, and not on the stack. Every
//!   function saves the pair `x29, x30` and points `x29` at it before it does anything else, and
//!   loads the pair again just before it returns. Between those two, the chain of frames is whole and
//!   `x30` is not needed. Outside them, `x29` is the caller's and `x30` is the return address, which
//!   is the one case in which it is read. It is never written, since nothing returns.
//! - **Pointer authentication.** A return address may be signed, and only `ret` checks that. No
//!   abandoned frame returns, and a trap reaches its handler by a plain branch, so the unsigned
//!   addresses in the frames that the handler adds are never checked. They are only looked up, as
//!   wasmtime and the sampler do with any return address, after stripping its signature.

#![expect(unsafe_code, reason = "it reads a guest's code")]

use std::ops::Range;

pub(super) use super::on_signal as entry;
use super::place::Place;

/// The instruction that `unreachable` becomes: `udf 0xc11f`.
pub(super) const TRAP: &[u8] = &0xc11f_u32.to_le_bytes();
const FRAME_POINTER: usize = 29;
const LINK_REGISTER: usize = 30;
/// The bits of the processor's state that say that an indirect branch has just been taken.
const BRANCH_TYPE: u64 = 0b11 << 10;

/// An instruction with some of its bits left open: those that are fixed, and their values.
type Pattern = (u32, u32);

/// What a function runs last without a frame: `mov x29, sp`, `ret`, and `retaa` or `retab`.
const LAST_WITHOUT_FRAME: [Pattern; 3] =
    [(!0, 0x9100_03fd), (!0, 0xd65f_03c0), (!0x400, 0xd65f_0bff)];
/// What can come before those without a frame.
const ALSO_WITHOUT_FRAME: [Pattern; 5] = [
    // A hint, such as `bti`, or one that signs or checks `x30`.
    (!0xfe0, 0xd503_201f),
    // `stp x29, x30, [sp, -16]!`
    (!0, 0xa9bf_7bfd),
    // Popping arguments: `add sp, sp, N`, or `movz` and `movk` of `x16` and then `add sp, sp, x16`.
    (0xff80_03ff, 0x9100_03ff),
    (0x5f80_001f, 0x5280_0010),
    (!0, 0x8b30_63ff),
];

/// Whether the signals so far have reached the handler, which here is their entry.
pub(super) fn is_entry_sound() -> bool {
    true
}

pub(super) fn place_of(context: &libc::mcontext_t, function: Option<&Range<usize>>) -> Place {
    let at = instruction_of(context);
    let is_frameless = function.is_some_and(|function| {
        // SAFETY: these are the rest of the function's instructions, which can be read.
        lacks_frame(unsafe {
            std::slice::from_raw_parts(at as *const u32, (function.end - at) / 4)
        })
    });
    Place {
        at,
        stack: context.sp as usize,
        frame: context.regs[FRAME_POINTER] as usize,
        caller_of_frameless: is_frameless.then(|| plain(context.regs[LINK_REGISTER] as usize)),
    }
}

/// Whether a function that is about to run these instructions has no frame of its own.
fn lacks_frame(next: &[u32]) -> bool {
    let is_among = |patterns: &[Pattern], instruction: u32| {
        patterns.iter().any(|(fixed, value)| instruction & fixed == *value)
    };
    let deciding = next.iter().find(|instruction| !is_among(&ALSO_WITHOUT_FRAME, **instruction));
    deciding.is_some_and(|instruction| is_among(&LAST_WITHOUT_FRAME, *instruction))
}

pub(super) fn instruction_of(context: &libc::mcontext_t) -> usize {
    context.pc as usize
}

/// Has the thread go on at an instruction, with a frame as the top of its stack.
pub(super) fn resume_at(context: &mut libc::mcontext_t, instruction: usize, frame: usize) {
    context.sp = frame as u64;
    context.regs[FRAME_POINTER] = frame as u64;
    context.pc = instruction as u64;
    context.pstate &= !BRANCH_TYPE;
}

/// The address that a saved return address stands for, which is that without its signature.
pub(super) fn plain(mut address: usize) -> usize {
    // SAFETY: this is `xpaclri`, which changes only `x30`, and does nothing on older processors.
    unsafe { std::arch::asm!("hint 7", inout("x30") address, options(pure, nomem, nostack)) };
    address
}

#[test]
fn only_the_two_ends_of_a_function_lack_a_frame() {
    let function = [
        (0xd503_231f, true),  // paciaz
        (0xa9bf_7bfd, true),  // stp x29, x30, [sp, -16]!
        (0x9100_03fd, true),  // mov x29, sp
        (0xd100_83ff, false), // sub sp, sp, 32
        (0x9400_0010, false), // bl
        (0x9100_83ff, false), // add sp, sp, 32
        (0xa8c1_7bfd, false), // ldp x29, x30, [sp], 16
        (0x5282_0210, true),  // movz w16, 4112
        (0x8b30_63ff, true),  // add sp, sp, x16
        (0x9104_03ff, true),  // add sp, sp, 256
        (0xd503_239f, true),  // autiaz
        (0xd65f_03c0, true),  // ret
        (0x0000_c11f, false), // udf
    ];
    let code = function.map(|(instruction, _)| instruction);
    for (at, (_, expected)) in function.into_iter().enumerate() {
        assert_eq!(lacks_frame(&code[at..]), expected, "instruction {at}");
    }
}
