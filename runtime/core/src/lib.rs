//! The untyped core under wasmpi's library, command and worker. [`driver::Pool`] is the way in.
//!
//! This crate is internal to wasmpi, and changes without notice. But the types that the crate
//! `wasmpi` re-exports from it are released, with every public method and field that they have.

// Each module that needs it says so.
#![deny(unsafe_code)]

pub mod cache;
pub mod cluster;
pub mod comm;
pub mod driver;
pub mod error;
#[cfg(fuzzing)]
pub mod fuzz;
pub mod gpu;
pub mod module;
mod numerics;
pub mod os;
pub mod sandbox;
mod scheduler;
pub mod task;
#[cfg(any(test, fuzzing))]
mod testing;
pub mod text;
pub mod value;
pub mod wire;
pub mod worker;
