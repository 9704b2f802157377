//! The one queue through which everything reaches the driver's thread.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;

use super::reactor::ReactorEvent;
use super::world::{RankId, WorldEvent};
use crate::wire::protocol::ToDriver;

/// The time between two [`Event::Tick`]s.
pub(super) const TICK: Duration = Duration::from_millis(100);

pub(super) enum Event {
    /// Something from a caller or the cache's thread.
    Reactor(ReactorEvent),
    /// Messages from a rank. Part of a frame gives none, but is still a sign of life.
    Received(RankId, Vec<(ToDriver, Bytes)>),
    World(WorldEvent),
    /// It is time to look at heartbeats, the launcher and blocked ranks.
    Tick,
}

/// The sending end of the queue. Once the driver has ended, what is sent is dropped.
#[derive(Clone)]
pub(super) struct Events(mpsc::UnboundedSender<Event>);

/// The receiving end of the queue.
pub(super) type Inbox = mpsc::UnboundedReceiver<Event>;

impl Events {
    pub(super) fn queue() -> (Self, Inbox) {
        let (sender, inbox) = mpsc::unbounded_channel();
        (Self(sender), inbox)
    }

    pub(super) fn send(&self, event: Event) {
        let _ = self.0.send(event);
    }

    pub(super) fn tell_reactor(&self, event: ReactorEvent) {
        self.send(Event::Reactor(event));
    }

    pub(super) fn is_same_queue(&self, other: &Self) -> bool {
        self.0.same_channel(&other.0)
    }
}
