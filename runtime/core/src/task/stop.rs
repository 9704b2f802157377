//! A request to stop the running guest, and waits that honour it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use super::Fault;

/// The flag that asks one thread's guest to stop, and the means to make it notice.
pub struct Stop {
    requested: AtomicBool,
    /// True if the pool is ending, so that even a wait that other ranks rely on is given up.
    is_final: AtomicBool,
    thread: Thread,
    interrupt: Box<dyn Fn() + Send + Sync>,
}

impl Stop {
    /// Makes the flag for this thread's guests. `interrupt` makes a guest that is in its own code
    /// notice a request.
    pub(crate) fn for_this_thread(interrupt: Box<dyn Fn() + Send + Sync>) -> Self {
        Self {
            requested: AtomicBool::new(false),
            is_final: AtomicBool::new(false),
            thread: thread::current(),
            interrupt,
        }
    }

    /// Makes one attempt to stop the guest. It is to be repeated until the guest has ended.
    pub(crate) fn request(&self) {
        self.requested.store(true, Ordering::SeqCst);
        self.thread.unpark();
        self.interrupt();
    }

    /// Interrupts a guest that is in its own code, which then goes on unless it is to stop.
    pub(crate) fn interrupt(&self) {
        (self.interrupt)();
    }

    /// Sets the flag for the next guest. A signal that is still on its way then does nothing,
    /// unless that guest is to stop too.
    pub(crate) fn reset(&self, requested: bool) {
        self.requested.store(requested, Ordering::SeqCst);
    }

    pub(crate) fn make_final(&self) {
        self.is_final.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_final(&self) -> bool {
        self.is_final.load(Ordering::Relaxed)
    }

    pub(crate) fn flag(&self) -> &AtomicBool {
        &self.requested
    }

    /// Fails as cancelled once a stop has been requested. Whoever asked for it knows the real
    /// reason, and replaces this fault with that.
    pub fn check(&self) -> Result<(), Fault> {
        if self.requested.load(Ordering::Relaxed) { Err(Fault::Cancelled) } else { Ok(()) }
    }

    /// Waits on the guest's thread, and drops the future on a stop.
    pub(crate) fn block_on<F: Future>(self: &Arc<Self>, future: F) -> Result<F::Output, Fault> {
        let mut future = pin!(future);
        let waker = Waker::from(self.clone());
        loop {
            self.check()?;
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return Ok(output),
                Poll::Pending => thread::park(),
            }
        }
    }
}

impl Wake for Stop {
    fn wake(self: Arc<Self>) {
        self.thread.unpark();
    }
}
