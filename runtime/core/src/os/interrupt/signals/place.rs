//! The stack of an interrupted thread, which is a chain of frames on every processor.

#![expect(unsafe_code, reason = "it reads and extends a guest's stack")]

use std::{iter, ptr};

use super::processor;
use crate::os::interrupt::{Sample, Stoppable};
use crate::text::units::MIB;

/// How much of the stack below a [`Stoppable`] is known to be there. It is more than a guest may use.
const KNOWN_STACK_BYTES: usize = 9 * MIB;
/// The most frames that a sample looks at, and the most of the runtime's own at its inner end.
const SAMPLED_FRAMES: usize = 2048;
const RUNTIME_FRAMES: usize = 8;

/// Where a thread was interrupted: its program counter, its stack pointer and its frame pointer.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) at: usize,
    pub(super) stack: usize,
    pub(super) frame: usize,
    /// The return address of the guest's function that it is in, if that has no frame of its own: it
    /// has yet to set the frame pointer, or is about to return.
    pub(super) caller_of_frameless: Option<usize>,
}

impl Place {
    /// Makes the stack look as if the guest's function had called another from here, and gives the
    /// frame pointer of that.
    pub(super) fn add_frames(self) -> usize {
        let returns = self.caller_of_frameless.into_iter().chain([self.at + 1]);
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
    pub(super) fn functions(self, guest: &Stoppable) -> impl Iterator<Item = u32> {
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
            Some(processor::plain(address))
        });
        let own = guest.code.find(self.at);
        let callers = self.caller_of_frameless.into_iter().chain(returns).take(SAMPLED_FRAMES);
        let callers = callers.map(|address| guest.code.find(address).map(|(_, index)| *index));
        let is_runtime =
            |(depth, index): &(usize, Option<u32>)| *depth < RUNTIME_FRAMES && index.is_none();
        let callers = callers.enumerate().skip_while(is_runtime).map_while(|(_, index)| index);
        iter::once(own.map_or(Sample::RUNTIME, |(_, index)| *index)).chain(callers)
    }
}
