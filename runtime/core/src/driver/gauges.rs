//! Numbers that the driver keeps up to date, for any thread to read.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

#[derive(Default)]
pub(super) struct Gauges {
    most_ranks: AtomicUsize,
    checkpoints_written: AtomicU64,
}

impl Gauges {
    pub(super) fn note_ranks(&self, ranks: usize) {
        self.most_ranks.fetch_max(ranks, Ordering::Relaxed);
    }

    /// The most ranks that the pool has had, and at least 1. It grows only if the pool queues jobs.
    pub(super) fn ranks(&self) -> usize {
        self.most_ranks.load(Ordering::Relaxed).max(1)
    }

    pub(super) fn note_checkpoint_written(&self) {
        self.checkpoints_written.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn checkpoints_written(&self) -> u64 {
        self.checkpoints_written.load(Ordering::Relaxed)
    }
}
