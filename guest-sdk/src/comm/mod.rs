//! Messages and collectives between the ranks of one task.
//!
//! Every rank calls the same collectives in the same order. These functions return plain values:
//! a mismatch, a deadlock or another rank's failure ends the task with an error that says who
//! was doing what. Tags go from 0 to `u32::MAX - 1`.
//!
//! ```
//! use wasmpi_guest::{comm, host, task};
//!
//! #[task]
//! fn mean(x: f64) -> f64 {
//!     let mut sum = [x + f64::from(host::rank())];
//!     comm::all_reduce(&mut sum, comm::Op::Sum);
//!     sum[0] / f64::from(host::size())
//! }
//!
//! // Outside a sandbox a task is rank 0 of 1.
//! assert_eq!(mean(0.5), 0.5);
//! comm::send(0, 7, "hello");
//! assert_eq!(comm::recv::<String>(0, 7), "hello");
//! assert_eq!(comm::try_recv::<String>(None, None), None);
//! assert_eq!(comm::split(3, 0).all_gather(&1u8), [1]);
//! ```

mod group;
pub(crate) mod label;

use serde::Serialize;
use serde::de::DeserializeOwned;
pub use wasmpi_abi::Op;
use wasmpi_abi::{ANY, Element};

use crate::sys::comm as sys;
pub use group::Group;

/// What [`recv_any`] received.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<T> {
    /// The rank that sent it.
    pub from: u32,
    /// Its tag.
    pub tag: u32,
    /// What was sent.
    pub value: T,
}

/// Waits until every rank has called it.
pub fn barrier() {
    sys::barrier();
}

/// Sends a copy of a value, without waiting for it to be received. Messages from one rank
/// arrive in order. A `str` is received as a `String`, and a slice as a `Vec`.
pub fn send<T: Serialize + ?Sized>(to: u32, tag: u32, value: &T) {
    sys::send(to, tag, &label::of_value::<T>(), &encode(value, Vec::new()));
}

/// Waits for a message. It must have been sent as the same type.
pub fn recv<T: DeserializeOwned>(from: u32, tag: u32) -> T {
    recv_any(Some(from), Some(tag)).value
}

/// Waits for a message, from any rank or with any tag where `None` is given.
pub fn recv_any<T: DeserializeOwned>(from: Option<u32>, tag: Option<u32>) -> Message<T> {
    let from = from.map_or(ANY, exact);
    let tag = tag.map_or(ANY, exact);
    let [from, tag, len] = sys::receive(from, tag, &label::of_value::<T>(), u32::MAX as usize);
    Message { from, tag, value: decode(&take(len), 1).remove(0) }
}

/// Does what [`recv_any`] does if such a message has arrived, and otherwise gives `None` at once.
pub fn try_recv<T: DeserializeOwned>(from: Option<u32>, tag: Option<u32>) -> Option<Message<T>> {
    let from = from.map_or(ANY, exact);
    let tag = tag.map_or(ANY, exact);
    let [from, tag, len] = sys::try_receive(from, tag, &label::of_value::<T>())?;
    Some(Message { from, tag, value: decode(&take(len), 1).remove(0) })
}

/// Sends numbers as they are in memory, for [`recv_into`].
pub fn send_slice<T: Element>(to: u32, tag: u32, numbers: &[T]) {
    sys::send(to, tag, T::SLICE, bytemuck::cast_slice(numbers));
}

/// Waits for numbers from [`send_slice`], and says how many came. They must fit.
pub fn recv_into<T: Element>(from: u32, tag: u32, numbers: &mut [T]) -> usize {
    let [_, _, len] = sys::receive(exact(from), exact(tag), T::SLICE, size_of_val(numbers));
    sys::take(&mut bytemuck::cast_slice_mut(numbers)[..len as usize]);
    len as usize / size_of::<T>()
}

/// Replaces every rank's value with the root's.
pub fn broadcast<T: Serialize + DeserializeOwned>(root: u32, value: &mut T) {
    Group::whole().broadcast(root, value);
}

/// Replaces every rank's numbers with the root's, without serde. All have the same length.
pub fn broadcast_slice<T: Element>(root: u32, numbers: &mut [T]) {
    sys::broadcast(root, T::SLICE, bytemuck::cast_slice_mut(numbers));
}

/// Gives each rank one of the root's values, of which there is one for each. The other ranks'
/// `values` are not read.
pub fn scatter<T: Serialize + DeserializeOwned>(root: u32, values: &[T]) -> T {
    Group::whole().scatter(root, values)
}

/// Gives the root every rank's value in rank order, and the others nothing.
pub fn gather<T: Serialize + DeserializeOwned>(root: u32, value: &T) -> Option<Vec<T>> {
    Group::whole().gather(root, value)
}

/// Gives every rank every rank's value, in rank order.
pub fn all_gather<T: Serialize + DeserializeOwned>(value: &T) -> Vec<T> {
    Group::whole().all_gather(value)
}

/// Gives `values[r]` to rank `r`, and returns what each rank had for this one.
pub fn all_to_all<T: Serialize + DeserializeOwned>(values: &[T]) -> Vec<T> {
    Group::whole().all_to_all(values)
}

/// Combines the ranks' numbers, position by position, into the root's. The others' stay.
pub fn reduce<T: Element>(root: u32, numbers: &mut [T], op: Op) {
    sys::reduce(exact(root), op, numbers);
}

/// Combines the ranks' numbers, position by position, into every rank's.
///
/// Up to 256 bytes are folded in rank order. Sums and products of more floats may differ in
/// their last bits between launchers and MPIs.
pub fn all_reduce<T: Element>(numbers: &mut [T], op: Op) {
    sys::reduce(ANY, op, numbers);
}

/// Puts the ranks that give the same `color` in a group, in the order of their `key` and then of
/// their rank. It is a collective.
pub fn split(color: u32, key: u32) -> Group {
    Group::whole().split(color, key)
}

/// Refuses a number that is the ABI's wildcard. Rank 0's `rank - 1` wraps to that, and must not be
/// taken for it.
fn exact(number: u32) -> u32 {
    if number == ANY {
        sys::fail(&format!("{number} is out of range for a rank or a tag"));
    }
    number
}

fn take(len: u32) -> Vec<u8> {
    let mut bytes = vec![0; len as usize];
    sys::take(&mut bytes);
    bytes
}

fn encode<T: Serialize + ?Sized>(value: &T, onto: Vec<u8>) -> Vec<u8> {
    postcard::to_io(value, onto).unwrap_or_else(|error| cannot_carry::<T>(&error))
}

fn decode<T: DeserializeOwned>(bytes: &[u8], count: u32) -> Vec<T> {
    let mut from = postcard::Deserializer::from_bytes(bytes);
    let values = (0..count).map(|_| T::deserialize(&mut from)).collect();
    match (values, from.finalize()) {
        (Ok(values), Ok([])) => values,
        (Ok(_), _) => {
            cannot_carry::<T>(&"it is not read as it is written, as with `skip_deserializing`")
        }
        (Err(error), _) => cannot_carry::<T>(&error),
    }
}

fn cannot_carry<T: ?Sized>(error: &dyn std::fmt::Display) -> ! {
    sys::fail(&format!("postcard cannot carry {}: {error}", label::of_value::<T>()))
}
