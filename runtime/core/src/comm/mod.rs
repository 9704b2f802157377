//! Communication between the ranks of a task, built so that no rank can be stranded.
//!
//! MPI cannot cancel a collective, and a mismatched one hangs or aborts the world. So:
//!
//! 1. Every collective opens with an *agreement*, in which each rank learns what every other is
//!    calling. Small data rides along. Only if all match does the [`Transport`]'s own collective
//!    run, and by then every rank is inside the call.
//! 2. A rank stays in an agreement, even when it is being stopped, until it completes or some
//!    rank is known to have ended without joining it. So either all go on, or none does.
//! 3. A rank that ends, in any way, tells each peer so after its last message, and waits to hear
//!    the same from each. Nothing is left for the next task.
//! 4. `send` copies and returns, and every wait takes in whatever arrives.
//! 5. A rank that has waited for a while tells the driver, which finds deadlocks.
//! 6. All of that trusts the network. So the driver also watches each rank's `Pulse`, and ends
//!    a world in which a whole team stands still.

mod agreement;
mod collectives;
mod deadlock;
mod fold;
mod mailbox;
mod messages;
mod pulse;
mod session;
mod staging;
#[cfg(test)]
mod tests;
mod threads;
mod transport;
mod waiting;

pub(crate) use deadlock::find_deadlock;
pub use fold::Reduction;
pub(crate) use pulse::Pulse;
pub(crate) use session::{News, Session, TeamLink};
pub use staging::Staging;
pub(crate) use threads::ThreadTransport;
pub use transport::Transport;
