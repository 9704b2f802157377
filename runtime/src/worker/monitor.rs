//! The thread that watches over a rank while its guest runs.

use std::thread;
use std::time::{Duration, Instant};

use super::Rank;
use super::desk::Status;
use super::link::Wait;

/// Between looks while tasks come and go. It bounds how long a result stays unsent.
const TICK: Duration = Duration::from_millis(2);
/// Between looks at one long task. A message wakes the monitor sooner.
const LONG_TICK: Duration = Duration::from_millis(10);
/// Between attempts to stop a guest, at first and once they have failed for a while.
const RETRY: Duration = Duration::from_micros(20);
const QUICK_RETRIES: u32 = 2000;

pub(super) fn watch(rank: &Rank, on_hangup: fn()) {
    let (mut begun, mut retries, mut on_hangup) = (0, 0, Some(on_hangup));
    loop {
        rank.receive(Wait::No);
        let now = Instant::now();
        let mut desk = rank.desk.lock();
        let status = desk.inspect(now, &rank.stop, &rank.link);
        let nothing_begun = std::mem::replace(&mut begun, desk.begun) == desk.begun;
        desk.monitor_asleep = nothing_begun && matches!(status, Status::Idle);
        let closed = desk.is_closed();
        drop(desk);

        rank.link.flush(Wait::No);
        if let Some(on_hangup) = on_hangup.take_if(|_| closed) {
            on_hangup();
        }
        retries = if nothing_begun && matches!(status, Status::Stopping) { retries + 1 } else { 0 };
        match status {
            Status::Over => return,
            Status::Stopping => thread::sleep(if retries < QUICK_RETRIES { RETRY } else { TICK }),
            Status::Idle if nothing_begun => thread::park(),
            Status::Running { deadline } if nothing_begun => {
                rank.link.wait_readable(deadline.map_or(LONG_TICK, |at| LONG_TICK.min(at - now)));
            }
            Status::Idle | Status::Running { .. } => thread::park_timeout(TICK),
        }
    }
}
