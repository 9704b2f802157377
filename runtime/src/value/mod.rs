//! Values on their way to and from a guest.
//!
//! postcard is not self-describing, so nothing is written or read without the task's [`Schema`].
//! One serializer and one deserializer, both directed by it, serve Rust values, JSON and CSV.

mod canonical;
mod decode;
mod encode;
mod fit;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod json;
mod mismatch;
mod number;
mod schema;
pub(crate) mod seed;
mod spelling;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use canonical::call_digest;
pub(crate) use decode::{check_result_type, decode_result, split_fields};
pub(crate) use encode::{FutureValue, INPUT_MARKER, encode_arguments, path_of_failed_input};
pub(crate) use json::{arguments_as_json, json_of, json_within, start_of_arguments, write_json};
pub(crate) use mismatch::listed;
pub(crate) use schema::Schema;
pub(crate) use text::{Text, TextArguments};
