//! The end-to-end tests, in one program so that wasmtime is linked once.

#[macro_use]
mod support;

mod cleanup;
mod code_cache;
mod command;
mod dependencies;
mod docs;
mod examples;
mod flux;
mod gpus;
mod launch;
mod library;
mod modules;
mod native;
mod recovery;
mod sandbox;
mod slurm;
mod stopping;
mod sweeps;
mod team_faults;
mod teams;
mod values;
