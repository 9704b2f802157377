//! Guests that run in the caller's own process, outside any pool.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::{NodeShare, Sandbox, THREAD_STACK_BYTES};
use crate::os::countdown::Countdown;
use crate::os::machine;

const BETWEEN_REQUESTS: Duration = Duration::from_micros(100);

/// Runs `body` on a thread that can hold guests. Once it has called its second argument, they
/// have `limit` between them, and then end as cancelled.
pub(crate) fn run_in_process<T: Send, E: From<String> + Send>(
    limit: Option<Duration>,
    body: impl FnOnce(&Sandbox, &dyn Fn()) -> Result<T, E> + Send,
) -> Result<T, E> {
    thread::scope(|scope| {
        let (started, stop) = mpsc::channel();
        let guest =
            thread::Builder::new().stack_size(THREAD_STACK_BYTES).spawn_scoped(scope, move || {
                let share = NodeShare {
                    ranks_on_node: 1,
                    address_space: machine::free_address_space(),
                    memory: None,
                };
                let sandbox = Sandbox::new(share)?;
                body(&sandbox, &|| _ = started.send(sandbox.stop().clone()))
            });
        let guest = guest.map_err(|error| format!("cannot start a thread: {error}"))?;
        // The channel closes when the guest's thread ends.
        if let (Ok(handle), Some(limit)) = (stop.recv(), limit) {
            let mut countdown = Countdown::start(limit, Instant::now());
            let mut next_nap = || {
                countdown.look(Instant::now()).unwrap_or_else(|| {
                    handle.request();
                    BETWEEN_REQUESTS
                })
            };
            while matches!(stop.recv_timeout(next_nap()), Err(RecvTimeoutError::Timeout)) {}
        }
        guest.join().unwrap_or_else(|_| Err(String::from("running the module panicked").into()))
    })
}
