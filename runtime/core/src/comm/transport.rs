//! What a launcher provides for ranks to reach each other: MPI, or channels between threads.

use wasmpi_abi::Pattern;

use super::{Reduction, Staging};

/// A rank's way to the others, for one task at a time. Ranks are numbered within the task.
///
/// The collectives block. They run in the group that was last chosen, and count ranks by their
/// positions in it. They are called only when every member is making the same call, on less than
/// 2 GiB.
pub trait Transport: Send {
    /// Starts a task on these ranks of the world, in ascending order. It must not wait for them.
    /// Some may still be ending the task before, whose id differs modulo `TASK_TAGS`.
    fn open(&mut self, task: u64, members: &[u32]);

    /// Ends the task. This rank has had every frame, and its own have been handed to the network.
    fn close(&mut self);

    /// Lets frames move that count as sent, but that MPI still queues. It must not wait.
    fn keep_moving(&mut self);

    /// Starts to send a frame. Frames between two ranks arrive in order.
    fn send(&mut self, to: u32, frame: Vec<u8>);

    /// A frame that has arrived, and its sender. It must not wait.
    fn poll(&mut self) -> Option<(u32, Vec<u8>)>;

    /// The memory still held for frames on their way out. 0 once there are none.
    fn unsent_bytes(&mut self) -> usize;

    /// Whether a frame for that rank still needs this one to make progress.
    fn is_sending_to(&mut self, rank: u32) -> bool;

    /// Whether it has, or has room for, what collectives among these ranks need.
    fn can_keep(&self, ranks: &[u32]) -> bool;

    /// Has the next collectives run among these ranks, which are all making this call. With `keep`,
    /// what is made for them lasts until the task ends.
    fn choose_group(&mut self, ranks: &[u32], keep: bool);

    /// Copies the root's bytes to all.
    fn broadcast(&mut self, root: u32, bytes: &mut Staging);

    /// Combines numbers in place: at the root, or everywhere if there is none.
    fn reduce(&mut self, root: Option<u32>, reduction: Reduction, numbers: &mut Staging);

    /// Moves parts of different lengths. `given` holds this rank's parts, and `taken` has room
    /// for one from each rank, each with its lengths. The pattern is not a broadcast.
    fn exchange(
        &mut self,
        pattern: Pattern,
        root: u32,
        given: (&Staging, &[u32]),
        taken: (&mut Staging, &[u32]),
    );
}
