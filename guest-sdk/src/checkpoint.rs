//! Save a long task's state, so that it goes on from there after a lost worker or a job's time limit.
//!
//! ```
//! use wasmpi_guest::{checkpoint, task};
//!
//! #[task]
//! fn harmonic(terms: u64) -> f64 {
//!     let (mut done, mut sum) = checkpoint::load::<(u64, f64)>().unwrap_or((0, 0.0));
//!     while done < terms {
//!         done += 1;
//!         sum += 1.0 / done as f64;
//!         if checkpoint::due() {
//!             checkpoint::save(&(done, sum));
//!         }
//!     }
//!     sum
//! }
//!
//! // Outside a sandbox nothing is due, and there is nothing to load.
//! assert_eq!(harmonic(2), 1.5);
//! ```
//!
//! With several ranks [`due`] and [`save`] are collectives, and all ranks save the same type.

use std::any::type_name;
use std::hash::RandomState;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::comm::label;
use crate::sys;

/// The state that an earlier run of this call saved last, unless that is of another type or this
/// run has saved already. Under a seed, the host's random numbers then go on from where they were.
pub fn load<T: DeserializeOwned>() -> Option<T> {
    // std draws random numbers for its first hash map. Here, that happens at the same place in the
    // stream whether or not the call resumes.
    let _ = RandomState::new();
    sys::checkpoint::load(&label::of_value::<T>()).map(|bytes| decode(&bytes))
}

/// Whether it is time to [`save`]: the interval has passed, or the job is about to end.
pub fn due() -> bool {
    sys::checkpoint::due()
}

/// Replaces this call's checkpoint, and returns once that is stored. A state that could not be
/// loaded again ends the task.
pub fn save<T: Serialize + DeserializeOwned>(state: &T) {
    let bytes = postcard::to_stdvec(state).unwrap_or_else(|_| cannot_carry::<T>());
    decode::<T>(&bytes);
    sys::checkpoint::save(&label::of_value::<T>(), &bytes);
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    match postcard::take_from_bytes(bytes) {
        Ok((state, [])) => state,
        _ => cannot_carry::<T>(),
    }
}

fn cannot_carry<T>() -> ! {
    sys::fail(&format!(
        "a checkpoint cannot hold {}: postcard does not read it as it is written. Remove serde \
         attributes such as `skip_serializing_if`, `flatten` and `untagged`",
        type_name::<T>()
    ))
}
