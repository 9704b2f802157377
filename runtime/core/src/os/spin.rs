//! A short wait that stays awake. Waking a sleeping CPU takes longer than a short task does.

use std::time::{Duration, Instant};

/// How long to stay awake. It is about one round trip, which is all that an idle thread wastes.
pub(crate) const LIMIT: Duration = Duration::from_micros(60);

/// Waits until `is_done` or for `LIMIT`, and gives way to other threads between tries.
pub fn briefly_until(is_done: impl Fn() -> bool) {
    let mut since = None;
    while !is_done() && since.get_or_insert_with(Instant::now).elapsed() < LIMIT {
        std::thread::yield_now();
    }
}
