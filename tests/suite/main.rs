//! The end-to-end tests, in one program so that wasmtime is linked once.

#[macro_use]
mod support;

mod backlog;
mod bundles;
mod c_guests;
mod cache;
mod cleanup;
mod code_cache;
mod command;
mod compiling;
mod dependencies;
mod docs;
mod examples;
mod exec;
mod flux;
mod full_disks;
mod gpus;
mod grids;
mod init;
mod launch;
mod layers;
mod library;
mod limits;
mod long_sweeps;
mod modules;
mod native;
mod porting;
mod records;
mod recovery;
mod released;
mod sandbox;
mod seeds;
mod sharing;
mod signals;
mod slurm;
mod stopping;
mod stored_formats;
mod sweeps;
mod tables;
mod team_faults;
mod teams;
mod traffic;
mod unfit_nodes;
mod values;
mod worlds_on_slurm;
