//! The tasks that the suite submits. The suite links this crate too, for its types.

mod behaviour;
mod faults;
mod native;
mod sweeps;
mod teams;
mod traffic;
pub mod values;
