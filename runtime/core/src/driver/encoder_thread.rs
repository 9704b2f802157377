//! The thread that encodes deferred calls with large arguments, so that they never stall the driver.

use std::io;
use std::sync::mpsc;

use super::Events;
use super::reactor::{PendingEncoding, ReactorEvent};

/// The driver's end of the thread, which starts with the first such call.
pub(super) struct EncoderThread {
    events: Events,
    calls: Option<mpsc::Sender<PendingEncoding>>,
}

impl EncoderThread {
    pub(super) fn new(events: Events) -> Self {
        Self { events, calls: None }
    }

    pub(super) fn encode(&mut self, call: PendingEncoding) -> io::Result<()> {
        let calls = match &self.calls {
            Some(calls) => calls,
            None => self.calls.insert(start(self.events.clone())?),
        };
        calls.send(call).map_err(io::Error::other)
    }
}

fn start(events: Events) -> io::Result<mpsc::Sender<PendingEncoding>> {
    let (calls, inbox) = mpsc::channel();
    let serve = move || {
        for encoded in inbox.into_iter().filter_map(PendingEncoding::run) {
            events.tell_reactor(ReactorEvent::Encoded(Box::new(encoded)));
        }
    };
    std::thread::Builder::new().name("wasmpi-encoder".into()).spawn(serve).map(|_| calls)
}
