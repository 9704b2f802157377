//! Communication between the ranks of a task, built so that no rank can be stranded.
//!
//! MPI cannot cancel a collective, and a mismatched one hangs or aborts the world. So:
//!
//! 1. Every collective opens with an *agreement*, in which each rank learns what every other is
//!    calling. Small data rides along. Only if all match does the [`Transport`]'s own collective
//!    run, and by then every rank is inside the call.
//! 2. That call is preceded by a *firm* agreement. A rank stays in one, even when it is being
//!    stopped, until it completes or some member is known to have ended without joining it. So
//!    either all go on, or none does. Every agreement of the whole task is firm. Ranks in firm
//!    agreements of two groups could wait for each other for ever, so a group's first is one that a
//!    rank may leave, and a firm one follows only once all are known to be in the same call.
//! 3. A rank that ends, in any way, tells each peer so after its last message, and waits to hear
//!    the same from each. Nothing is left for the next task.
//! 4. `send` copies and returns, and every wait takes in whatever arrives.
//! 5. A rank that has waited for a while tells the driver, which finds deadlocks.
//! 6. All of that trusts the network. So the driver also watches each rank's `Pulse`, and ends
//!    a world in which a whole team stands still.

mod agreement;
mod checkpoints;
mod collectives;
mod deadlock;
mod fold;
mod group;
mod mailbox;
mod messages;
mod packets;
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
pub(crate) use packets::HEAD_BYTES;
pub(crate) use pulse::Pulse;
pub(crate) use session::{News, Session, TeamLink};
pub use staging::Staging;
pub(crate) use threads::ThreadTransport;
pub use transport::Transport;
