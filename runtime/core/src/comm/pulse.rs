//! Lets another thread see whether a rank's communication is moving.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::task::PulseReading;

/// The signs that a rank's communication is moving. The rank's own thread writes them, and its
/// monitor reads them even while that thread is inside MPI.
#[derive(Default)]
pub(crate) struct Pulse {
    steps: AtomicU64,
    is_waiting: AtomicBool,
    moving_bytes: AtomicU64,
}

/// A wait for other ranks, which lasts until this is dropped.
pub(super) struct LongWait(Arc<Pulse>);

impl Pulse {
    pub(super) fn step(&self) {
        // There is one writer, so it needs no atomic addition.
        self.steps.store(self.steps.load(Relaxed) + 1, Relaxed);
    }

    pub(super) fn begin_wait(self: &Arc<Self>, moving_bytes: usize) -> LongWait {
        self.moving_bytes.store(moving_bytes as u64, Relaxed);
        self.is_waiting.store(true, Relaxed);
        LongWait(self.clone())
    }

    pub(crate) fn read(&self) -> PulseReading {
        PulseReading {
            steps: self.steps.load(Relaxed),
            is_waiting: self.is_waiting.load(Relaxed),
            moving_bytes: self.moving_bytes.load(Relaxed),
        }
    }
}

impl Drop for LongWait {
    fn drop(&mut self) {
        self.0.is_waiting.store(false, Relaxed);
        self.0.moving_bytes.store(0, Relaxed);
        self.0.step();
    }
}
