//! The caller's side of a pool: its handle, and the thread that owns its ranks.
//!
//! A [`Pool`] turns a task and its arguments into a [`Call`], and puts that on the driver thread's
//! queue. That thread hands each event to the `reactor`, which decides what becomes of calls and does
//! no I/O. What comes out goes to the cache's thread, or to the ranks of a `world`, whose supervisor
//! launches it and notices when it is lost.

mod admission;
mod backlog;
mod cache_thread;
mod call;
mod checkpoint_thread;
mod encoder_thread;
mod events;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod gauges;
mod handle;
mod info;
mod inputs;
mod pool;
mod reactor;
mod report;
mod reuse;
mod roster;
#[cfg(test)]
mod simulation;
mod thread;
mod topology;
mod window;
mod world;

use call::EncodedCall;
use events::{Event, Events, TICK};
use handle::Promise;
use report::Origin;

pub use backlog::Backlog;
pub use call::{Call, Expected, PreparedTask};
pub use handle::{CallHandle, Value};
pub use info::{Info, RankInfo};
pub use pool::{Pool, StartingPool};
pub use report::{Ran, RankSpan, Report, Running, Survey};
pub use thread::Control;
pub use window::Window;
