//! The rows of a sweep, from files and grids.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod grid;
pub(crate) mod input;
mod json_rows;
pub(crate) mod row;
mod source;
pub(crate) mod steps;
mod table;
mod unused;
