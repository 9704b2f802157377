//! A time limit that stands still while the process is suspended.

use std::time::{Duration, Instant};

/// The longest time between two looks by a countdown's owner.
pub(crate) const LOOK_EVERY: Duration = Duration::from_millis(10);
/// The most that the gap between two looks counts for. No clock of the system's leaves out
/// `SIGSTOP` or a frozen cgroup, but a longer gap means that the process was not running.
const LONGEST_GAP: Duration = Duration::from_millis(100);

pub(crate) struct Countdown {
    left: Duration,
    looked: Instant,
}

impl Countdown {
    pub(crate) fn start(limit: Duration, now: Instant) -> Self {
        Self { left: limit, looked: now }
    }

    /// How long to sleep before the next look, or None once the time is up.
    pub(crate) fn look(&mut self, now: Instant) -> Option<Duration> {
        let gap = now.saturating_duration_since(self.looked);
        self.left = self.left.saturating_sub(gap.min(LONGEST_GAP));
        self.looked = self.looked.max(now);
        (!self.left.is_zero()).then(|| self.left.min(LOOK_EVERY))
    }
}

/// Completes when the process has been awake for so long.
pub(crate) async fn run_out(limit: Duration) {
    let mut countdown = Countdown::start(limit, Instant::now());
    while let Some(nap) = countdown.look(Instant::now()) {
        tokio::time::sleep(nap).await;
    }
}
