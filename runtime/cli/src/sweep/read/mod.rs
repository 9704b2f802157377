//! The rows of a sweep, from files and grids.

pub(crate) mod echo;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod grid;
pub(crate) mod input;
mod json_rows;
mod parquet_rows;
pub(crate) mod row;
mod source;
pub(crate) mod steps;
mod table;
mod unused;
