//! Values on their way to and from a guest.
//!
//! postcard is not self-describing, so nothing is written or read without the task's [`Schema`].
//! One serializer and one deserializer, both directed by it, serve Rust values, JSON, CSV and Python objects.

mod arrays;
mod block;
mod canonical;
mod decode;
mod dense;
mod encode;
mod fit;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod json;
mod loose;
mod mismatch;
mod number;
mod schema;
pub(crate) mod seed;
mod spelling;
mod stored;
#[cfg(test)]
mod tests;
mod text;

pub use arrays::{ArrayForm, ArrayKind, Packed};
pub use block::Block;
pub(crate) use canonical::call_digest;
pub use decode::{check_result, decode_seeded, split_fields};
pub(crate) use decode::{check_result_type, decode_result, find_nan};
pub use dense::{Dense, Element};
pub use encode::FutureValue;
pub use encode::encode_arguments;
pub(crate) use encode::{CopiedArguments, INPUT_MARKER, path_of_failed_input};
pub use encode::{Dynamic, Shared, SharedByType, share};
pub use json::arguments_as_json;
pub use json::json_of;
pub use json::json_within;
pub use json::start_of_arguments;
pub use json::write_json;
pub use loose::Loose;
pub use mismatch::listed;
pub use number::put;
pub use schema::Schema;
pub use stored::Stored;
pub use text::Text;
pub use text::TextArguments;
