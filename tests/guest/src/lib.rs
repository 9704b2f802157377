//! The tasks that the suite submits. The suite links this crate too, for its types.

#[cfg(target_family = "wasm")]
mod arrays;
mod behaviour;
mod checkpoints;
mod faults;
mod groups;
mod native;
mod slow;
mod sweeps;
mod teams;
mod traffic;
pub mod values;
