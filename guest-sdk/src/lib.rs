//! Write task functions for wasmpi.
//!
//! ```
//! use wasmpi_guest::{host, task};
//!
//! /// Says where it ran.
//! #[task]
//! fn greet(name: String) -> String {
//!     format!("hello {name} from rank {} of {}", host::rank(), host::size())
//! }
//!
//! // A task stays an ordinary function. Outside a sandbox it is rank 0 of 1.
//! assert_eq!(greet("Ada".into()), "hello Ada from rank 0 of 1");
//! ```
//!
//! `wasmpi build` compiles the crate to a module.

pub mod comm;
mod entry;
pub mod gpu;
pub mod host;
mod sys;
mod trace;

pub use wasmpi_abi::{Array, Bytes, Element, Raw};

/// Makes a function callable by `submit` and the `wasmpi` command.
///
/// Its parameters implement `Deserialize`. Its result implements `Serialize` and `Deserialize`,
/// or is a `Result<T, E: Display>` of such a `T`, in which case `Err` fails the task. The module
/// carries the signature and the doc comment.
pub use wasmpi_macros::task;

/// What `#[task]` expands to. Not an interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::entry::*;
}
