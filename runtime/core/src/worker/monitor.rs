//! The thread that watches over a rank while its guest runs.

use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::SharedRank;
use super::link::Wait;
use super::state::Status;
use crate::wire::protocol::{HEARTBEAT, ToDriver};

/// The time between looks while tasks come and go. It bounds how long a result stays unsent.
const BUSY_POLL: Duration = Duration::from_millis(4);
/// The pause between the first [`QUICK_RETRIES`] attempts to stop a guest.
const STOP_RETRY: Duration = Duration::from_micros(20);
const QUICK_RETRIES: u32 = 2000;
/// Once the driver has gone, how long a rank waits for the rest of its team, who may be dead.
const TEAM_EXIT_LIMIT: Duration = Duration::from_millis(300);

pub(super) fn watch(rank: &SharedRank, on_hangup: fn()) {
    let mut begun = 0;
    let mut retries = 0;
    let mut last_beat = Instant::now();
    let mut hung_up = None;
    loop {
        rank.receive(Wait::No);
        let now = Instant::now();
        let mut state = rank.state.lock();
        let status = state.inspect(now, &rank.stop);
        state.show(now, &rank.live_output);
        let nothing_begun = std::mem::replace(&mut begun, state.begun) == state.begun;
        state.monitor_asleep = nothing_begun && matches!(status, Status::Idle);
        let closed = state.is_closed();
        let stall = state.stall(rank.pulse.read());
        drop(state);

        if now >= last_beat + HEARTBEAT {
            last_beat = now;
            rank.link.send(&ToDriver::Heartbeat(stall), &Bytes::new());
        }
        rank.link.flush(Wait::No);
        match hung_up {
            None if closed => {
                hung_up = Some(now);
                on_hangup();
            }
            Some(at) if now > at + TEAM_EXIT_LIMIT => rank.stop.make_final(),
            _ => {}
        }
        retries = if nothing_begun && matches!(status, Status::Stopping) { retries + 1 } else { 0 };
        match status {
            Status::Over => return,
            Status::Stopping => {
                thread::sleep(if retries < QUICK_RETRIES { STOP_RETRY } else { BUSY_POLL })
            }
            Status::Idle if nothing_begun => thread::park_timeout(HEARTBEAT),
            Status::Running { look_again_in } if nothing_begun => {
                rank.link.wait_readable(look_again_in)
            }
            Status::Idle | Status::Running { .. } => thread::park_timeout(BUSY_POLL),
        }
    }
}
