//! The end-to-end tests, in one program so that wasmtime is linked once.

#[macro_use]
mod support;

mod code_cache;
mod command;
mod docs;
mod examples;
mod gpus;
mod launch;
mod library;
mod modules;
mod sandbox;
mod stopping;
mod sweeps;
mod values;
