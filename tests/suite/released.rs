//! The promise that a program written against a release keeps working.

#[path = "../released/library.rs"]
mod library;

use crate::support::command::Invocation;
use crate::support::*;

fn the_library_starts_pools_as_released() {
    library::pools()
}
fn the_library_makes_calls_as_released() {
    library::calls()
}
fn the_library_has_the_released_options_and_reports() {
    library::options_and_reports()
}
fn the_library_shares_values_as_released() {
    library::shared_values();
}
fn the_library_has_shaped_arrays_as_released() {
    library::shaped_arrays();
}
fn the_library_has_the_released_errors() {
    library::errors()
}
fn the_library_reads_clusters_as_released() {
    library::clusters()
}

fn the_command_has_every_released_flag_status_and_key() {
    let script = Invocation::of(root().join("tests/released/command"), &[]);
    script.like_a_user_in(&Folder::new()).with_gpus(2).run().ok();
}

tests!(
    the_library_starts_pools_as_released,
    the_library_makes_calls_as_released,
    the_library_has_the_released_options_and_reports,
    the_library_shares_values_as_released,
    the_library_has_shaped_arrays_as_released,
    the_library_has_the_released_errors,
    the_library_reads_clusters_as_released,
    the_command_has_every_released_flag_status_and_key
);
