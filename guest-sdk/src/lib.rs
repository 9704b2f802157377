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

#[cfg(all(feature = "allocator", target_family = "wasm", not(target_feature = "atomics")))]
mod allocator;
pub mod checkpoint;
pub mod comm;
mod entry;
pub mod fft;
pub mod gpu;
pub mod host;
mod sys;
mod trace;

pub use wasmpi_abi::{Array, Bytes, Element, NdArray, Raw, ShapeError};

/// Makes a function callable by `submit` and the `wasmpi` command.
///
/// Its parameters implement `Deserialize`. Its result implements `Serialize` and `Deserialize`,
/// or is a `Result<T, E: Display>` of such a `T`, in which case `Err` fails the task. The module
/// carries the signature and the doc comment.
pub use wasmpi_macros::task;

/// Makes a function run once for a module. Every call then starts from a snapshot taken after it.
///
/// It takes no parameters and returns nothing or `Result<(), E: Display>`. It sees a bundle's
/// `/data` and fixed random numbers, and nothing of the caller: no environment, [`host`], [`comm`]
/// or [`gpu`]. A module may have one.
///
/// ```
/// use std::sync::LazyLock;
/// use wasmpi_guest::{init, task};
///
/// static SINES: LazyLock<Vec<f64>> = LazyLock::new(|| (0..1000).map(|i| f64::from(i).sin()).collect());
///
/// #[init]
/// fn tabulate() {
///     LazyLock::force(&SINES);
/// }
///
/// #[task]
/// fn sine(i: usize) -> f64 {
///     SINES[i]
/// }
///
/// // Outside a sandbox nothing calls `tabulate`, and the table is made on first use.
/// assert_eq!(sine(0), 0.0);
/// ```
pub use wasmpi_macros::init;

/// What the attributes expand to. Not an interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::entry::*;
}
