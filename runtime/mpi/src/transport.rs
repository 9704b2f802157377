//! A task's traffic over MPI.
//!
//! Frames travel on the world communicator, under a tag of the task's own. A long one is announced
//! there, and follows under a second tag. A group gets a
//! communicator when it first needs one of MPI's collectives, at which point all its ranks are
//! known to be there to make it. The task's end frees them all, so none can leak.
//!
//! MPI's errors stay fatal, and arguments have been validated before they get here.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::rc::Rc;

use mpi::datatype::{Partition, PartitionMut};
use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives, Group, Root, Source};
use wasmpi_abi::Pattern;
use wasmpi_core::comm::{Reduction, Staging, Transport};
use wasmpi_core::task::TASK_TAGS;

use crate::listener::{Listener, SHORT_BYTES};
use crate::reduce::Reducer;

/// What MPI itself is taken to hold for each frame on its way out.
const OVERHEAD: usize = 1024;
/// The length of the short message that announces a long frame, and holds its length.
const NOTICE_BYTES: usize = size_of::<c_int>();
/// How many communicators a task keeps. MPICH has room for about two thousand.
const KEPT_COMMUNICATORS: usize = 64;

/// An operation in progress, with the buffer that it uses.
struct Transfer {
    /// `None` once it is done.
    request: Option<ffi::MPI_Request>,
    frame: Vec<u8>,
    /// The frame's length once the operation is done. Until then one that is received is empty.
    len: usize,
}

impl Transfer {
    fn is_done(&mut self) -> bool {
        let Some(request) = &mut self.request else { return true };
        let mut done = 0;
        // SAFETY: the request is one that MPI made, and its buffer is still here.
        unsafe { ffi::MPI_Test(request, &mut done, ffi::RSMPI_STATUS_IGNORE) };
        if done != 0 {
            self.request = None;
            // SAFETY: MPI has written so many bytes, unless they were there before.
            unsafe { self.frame.set_len(self.len) };
        }
        done != 0
    }
}

pub(crate) struct MpiTransport {
    world: SimpleCommunicator,
    reducer: Reducer,
    tag: c_int,
    members: Vec<c_int>,
    listener: Option<Listener>,
    /// The communicators that last until the task ends, by their ranks.
    kept: BTreeMap<Vec<u32>, Rc<SimpleCommunicator>>,
    /// The communicator of the collectives.
    chosen: Option<Rc<SimpleCommunicator>>,
    /// For each rank of the task, the frames on their way to it, in order.
    sending: Vec<VecDeque<Transfer>>,
    /// The ranks for which there may be some, to be looked at in turn.
    receivers: VecDeque<u32>,
    /// For each rank, whether it is among those.
    is_receiver: Vec<bool>,
    unsent_bytes: usize,
    /// By sender, the frames that have begun to arrive, in order. A large one arrives only as its
    /// sender makes progress.
    receiving: BTreeMap<u32, VecDeque<Transfer>>,
}

// SAFETY: wasmtime wants what a guest's store holds to be `Send`, but a rank's sandbox and this
// transport never leave the thread that initialised MPI.
unsafe impl Send for MpiTransport {}

impl MpiTransport {
    pub(crate) fn new(world: SimpleCommunicator) -> Self {
        Self {
            world,
            reducer: Reducer::new(),
            tag: 0,
            members: Vec::new(),
            listener: None,
            kept: BTreeMap::new(),
            chosen: None,
            sending: Vec::new(),
            receivers: VecDeque::new(),
            is_receiver: Vec::new(),
            unsent_bytes: 0,
            receiving: BTreeMap::new(),
        }
    }

    fn communicator(&self) -> &SimpleCommunicator {
        self.chosen.as_ref().expect("a group is chosen before each collective")
    }

    /// The tag of the task's long frames. `TASK_TAGS` itself is for making communicators.
    fn long_tag(&self) -> c_int {
        self.tag + TASK_TAGS as c_int + 1
    }

    /// The next frame that has begun to arrive, and its sender.
    fn next_arrival(&mut self) -> Option<(u32, Transfer)> {
        let long_tag = self.long_tag();
        let (source, message) = self.listener.as_mut()?.poll()?;
        let from = self.members.binary_search(&source).expect("only members use the tag") as u32;
        let Ok(notice) = <[u8; NOTICE_BYTES]>::try_from(message) else {
            return Some((
                from,
                Transfer { request: None, len: message.len(), frame: message.into() },
            ));
        };
        let len = c_int::from_le_bytes(notice);
        let mut frame = Vec::<u8>::with_capacity(len as usize);
        let mut request = MaybeUninit::uninit();
        // SAFETY: the frame has room for the message, and stays with the request until that is done.
        let request = unsafe {
            let (start, world) = (frame.as_mut_ptr().cast(), self.world.as_raw());
            ffi::MPI_Irecv(
                start,
                len,
                ffi::RSMPI_UINT8_T,
                source,
                long_tag,
                world,
                request.as_mut_ptr(),
            );
            request.assume_init()
        };
        Some((from, Transfer { request: Some(request), frame, len: len as usize }))
    }

    fn start_sending(&mut self, to: u32, tag: c_int, frame: Vec<u8>) {
        let mut request = MaybeUninit::uninit();
        // SAFETY: the frame stays with the request until that is done.
        let request = unsafe {
            let (start, len) = (frame.as_ptr().cast(), frame.len() as c_int);
            let (member, world) = (self.members[to as usize], self.world.as_raw());
            ffi::MPI_Isend(
                start,
                len,
                ffi::RSMPI_UINT8_T,
                member,
                tag,
                world,
                request.as_mut_ptr(),
            );
            request.assume_init()
        };
        self.unsent_bytes += frame.len() + OVERHEAD;
        let queue = &mut self.sending[to as usize];
        if !std::mem::replace(&mut self.is_receiver[to as usize], true) {
            self.receivers.push_back(to);
        }
        queue.push_back(Transfer { request: Some(request), len: frame.len(), frame });
    }
}

impl Drop for MpiTransport {
    /// Leaks what MPI may still use. A transport is dropped in mid-task only when the world is
    /// ending, and freeing a communicator may then wait for ranks that are gone.
    fn drop(&mut self) {
        std::mem::forget((
            std::mem::take(&mut self.kept),
            self.chosen.take(),
            self.listener.take(),
            std::mem::take(&mut self.sending),
            std::mem::take(&mut self.receiving),
        ));
    }
}

impl Transport for MpiTransport {
    fn open(&mut self, task: u64, members: &[u32]) {
        self.tag = (task % TASK_TAGS) as c_int;
        self.members = members.iter().map(|member| *member as c_int).collect();
        self.listener = Some(Listener::new(self.world.as_raw(), self.tag));
        self.sending.resize_with(members.len(), VecDeque::new);
        self.is_receiver = vec![false; members.len()];
    }

    fn close(&mut self) {
        if let Some(listener) = self.listener.take() {
            listener.close();
        }
        self.chosen = None;
        self.kept.clear();
        // A burst leaves long queues behind.
        self.sending.clear();
        self.receivers.clear();
    }

    fn keep_moving(&mut self) {
        // The last task's tag matches nothing now, so this only makes progress.
        self.world.any_process().immediate_probe_with_tag(self.tag);
    }

    fn send(&mut self, to: u32, frame: Vec<u8>) {
        if frame.len() <= SHORT_BYTES && frame.len() != NOTICE_BYTES {
            return self.start_sending(to, self.tag, frame);
        }
        // The largest is an all-to-all's agreement, with a length for each pair of ranks.
        let len =
            c_int::try_from(frame.len()).expect("a task has too many ranks for an all-to-all");
        self.start_sending(to, self.tag, len.to_le_bytes().into());
        self.start_sending(to, self.long_tag(), frame);
    }

    fn poll(&mut self) -> Option<(u32, Vec<u8>)> {
        if let Some((from, mut transfer)) = self.next_arrival() {
            // A frame may not overtake one from the same rank.
            if !self.receiving.contains_key(&from) && transfer.is_done() {
                return Some((from, transfer.frame));
            }
            self.receiving.entry(from).or_default().push_back(transfer);
        }
        let (from, transfer) = (self.receiving.iter_mut())
            .find_map(|(from, queue)| Some((*from, queue.pop_front_if(Transfer::is_done)?)))?;
        if self.receiving[&from].is_empty() {
            self.receiving.remove(&from);
        }
        Some((from, transfer.frame))
    }

    fn unsent_bytes(&mut self) -> usize {
        while let Some(to) = self.receivers.pop_front() {
            if self.is_sending_to(to) {
                self.receivers.push_back(to);
                break;
            }
            self.is_receiver[to as usize] = false;
        }
        self.unsent_bytes
    }

    fn is_sending_to(&mut self, rank: u32) -> bool {
        let queue = &mut self.sending[rank as usize];
        while let Some(sent) = queue.pop_front_if(Transfer::is_done) {
            self.unsent_bytes -= sent.frame.len() + OVERHEAD;
        }
        !queue.is_empty()
    }

    fn can_keep(&self, ranks: &[u32]) -> bool {
        self.kept.len() < KEPT_COMMUNICATORS || self.kept.contains_key(ranks)
    }

    fn choose_group(&mut self, ranks: &[u32], keep: bool) {
        self.chosen = self.kept.get(ranks).cloned();
        if self.chosen.is_none() {
            let members: Vec<_> = ranks.iter().map(|rank| self.members[*rank as usize]).collect();
            let group = self.world.group().include(&members);
            let made = self.world.split_by_subgroup_with_tag(&group, TASK_TAGS as c_int);
            let made = self.chosen.insert(Rc::new(made.expect("this rank is a member")));
            self.kept.extend(keep.then(|| (ranks.to_vec(), made.clone())));
        }
    }

    fn broadcast(&mut self, root: u32, bytes: &mut Staging) {
        self.communicator().process_at_rank(root as c_int).broadcast_into(&mut bytes[..]);
    }

    fn reduce(&mut self, root: Option<u32>, reduction: Reduction, numbers: &mut Staging) {
        let reducer = self.reducer;
        reducer.reduce(self.communicator(), root, reduction, numbers);
    }

    fn exchange(
        &mut self,
        pattern: Pattern,
        root: u32,
        (given, given_lens): (&Staging, &[u32]),
        (taken, taken_lens): (&mut Staging, &[u32]),
    ) {
        let given = &given[..];
        let taken = &mut taken[..];
        let communicator = self.communicator();
        let is_root = communicator.rank() == root as c_int;
        let root = communicator.process_at_rank(root as c_int);
        let (given_counts, given_starts) = layout(given_lens);
        let (counts, starts) = layout(taken_lens);
        let parts = || Partition::new(given, &given_counts[..], &given_starts[..]);
        match pattern {
            Pattern::Scatter if is_root => root.scatter_varcount_into_root(&parts(), taken),
            Pattern::Scatter => root.scatter_varcount_into(taken),
            Pattern::Gather if is_root => {
                root.gather_varcount_into_root(given, &mut PartitionMut::new(taken, counts, starts))
            }
            Pattern::Gather => root.gather_varcount_into(given),
            Pattern::AllGather => communicator
                .all_gather_varcount_into(given, &mut PartitionMut::new(taken, counts, starts)),
            Pattern::AllToAll => communicator
                .all_to_all_varcount_into(&parts(), &mut PartitionMut::new(taken, counts, starts)),
            Pattern::Broadcast => unreachable!("a broadcast has a call of its own"),
        }
    }
}

/// MPI's counts and displacements for parts that follow one another.
fn layout(lens: &[u32]) -> (Vec<c_int>, Vec<c_int>) {
    let place = |next: &mut c_int, len: &u32| {
        Some((*len as c_int, std::mem::replace(next, *next + *len as c_int)))
    };
    lens.iter().scan(0, place).unzip()
}
