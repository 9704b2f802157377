//! The place in which a signal handler leaves a guest's stack for another thread.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};

/// The most functions that are kept of a stack, from its innermost.
const DEPTH: usize = 256;

/// The indices of the functions on a guest's stack, innermost first.
pub(crate) type Stack = Vec<u32>;

/// One stack at a time. The handler writes it only while it is wanted, and the other thread reads it
/// only while it is not.
pub(crate) struct Sample {
    is_wanted: AtomicBool,
    len: AtomicUsize,
    functions: [AtomicU32; DEPTH],
}

impl Sample {
    /// What stands in a stack for code that is not the module's, such as a large copy's.
    pub(crate) const RUNTIME: u32 = u32::MAX;

    pub(crate) fn new() -> Self {
        Self {
            is_wanted: AtomicBool::new(false),
            len: AtomicUsize::new(0),
            functions: [const { AtomicU32::new(0) }; DEPTH],
        }
    }

    /// Takes the stack that the last signal has left, and lets the next leave another.
    pub(crate) fn take_and_renew(&self) -> Option<Stack> {
        if self.is_wanted.load(Ordering::Acquire) {
            return None;
        }
        let functions = &self.functions[..self.len.load(Ordering::Relaxed)];
        let stack: Stack = functions.iter().map(|one| one.load(Ordering::Relaxed)).collect();
        self.is_wanted.store(true, Ordering::Release);
        Some(stack).filter(|stack| !stack.is_empty())
    }

    /// Leaves a stack if one is wanted. A function that calls itself is kept once.
    pub(super) fn fill(&self, functions: impl Iterator<Item = u32>) {
        if !self.is_wanted.load(Ordering::Acquire) {
            return;
        }
        let mut last = None;
        let distinct = functions.filter(|function| last.replace(*function) != Some(*function));
        let kept = self.functions.iter().zip(distinct);
        let len = kept.map(|(place, function)| place.store(function, Ordering::Relaxed)).count();
        self.len.store(len, Ordering::Relaxed);
        self.is_wanted.store(false, Ordering::Release);
    }
}
