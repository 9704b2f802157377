//! The transport between ranks that are threads of one process.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use wasmpi_abi::Pattern;

use super::mailbox::OVERHEAD;
use super::{Reduction, Staging, Transport};

/// A sender's rank within the task, and bytes.
type Parcel = (u32, Vec<u8>);

struct Recipient {
    /// The channel for frames, each with its task's id.
    frames: Sender<(u64, Parcel)>,
    collectives: Sender<Parcel>,
    unsent: AtomicUsize,
    gone: AtomicBool,
}

pub(crate) struct ThreadTransport {
    world: Arc<[Recipient]>,
    own: u32,
    frames: Receiver<(u64, Parcel)>,
    /// Frames of the next task, from ranks that have begun it already.
    ahead: VecDeque<(u64, Parcel)>,
    task: u64,
    collectives: Receiver<Parcel>,
    /// Parcels of a collective that came before their turn.
    early: VecDeque<Parcel>,
    members: Vec<u32>,
    rank: u32,
    /// The ranks of the collectives, and this one's position among them.
    group: Vec<u32>,
    position: u32,
}

impl ThreadTransport {
    pub(crate) fn world(size: u32) -> impl Iterator<Item = Self> {
        let ends = (0..size).map(|_| {
            let (frames, own_frames) = mpsc::channel();
            let (collectives, own_collectives) = mpsc::channel();
            (
                Recipient { frames, collectives, unsent: 0.into(), gone: false.into() },
                (own_frames, own_collectives),
            )
        });
        let (world, receivers): (Vec<_>, Vec<_>) = ends.unzip();
        let world: Arc<[Recipient]> = world.into();
        (0..).zip(receivers).map(move |(own, (frames, collectives))| Self {
            world: world.clone(),
            own,
            frames,
            ahead: VecDeque::new(),
            task: 0,
            collectives,
            early: VecDeque::new(),
            members: Vec::new(),
            rank: 0,
            group: Vec::new(),
            position: 0,
        })
    }

    fn address(&self, rank: u32) -> &Recipient {
        &self.world[self.members[rank as usize] as usize]
    }

    fn others(&self) -> impl Iterator<Item = u32> + use<> {
        let own = self.position;
        (0..self.group.len() as u32).filter(move |other| *other != own)
    }

    fn give(&self, to: u32, bytes: &[u8]) {
        let _ = self.address(self.group[to as usize]).collectives.send((self.rank, bytes.to_vec()));
    }

    /// Waits for a collective's parcel from one member, or gives `None` if the pool ends first.
    fn get(&mut self, member: u32) -> Option<Vec<u8>> {
        let from = self.group[member as usize];
        loop {
            if let Some(position) = self.early.iter().position(|(sender, _)| *sender == from) {
                return self.early.remove(position).map(|(_, bytes)| bytes);
            }
            match self.collectives.recv_timeout(Duration::from_millis(50)) {
                Ok(parcel) => self.early.push_back(parcel),
                Err(_) if self.address(from).gone.load(Ordering::Relaxed) => return None,
                Err(_) => {}
            }
        }
    }

    fn get_into(&mut self, from: u32, into: &mut [u8]) {
        if let Some(bytes) = self.get(from) {
            into.copy_from_slice(&bytes);
        }
    }
}

impl Drop for ThreadTransport {
    fn drop(&mut self) {
        self.world[self.own as usize].gone.store(true, Ordering::Relaxed);
    }
}

impl Transport for ThreadTransport {
    fn open(&mut self, task: u64, members: &[u32]) {
        self.task = task;
        self.members = members.to_vec();
        self.rank = members.partition_point(|member| *member < self.own) as u32;
    }

    fn close(&mut self) {}

    fn keep_moving(&mut self) {}

    fn send(&mut self, to: u32, frame: Vec<u8>) {
        self.address(self.rank).unsent.fetch_add(frame.len() + OVERHEAD, Ordering::Relaxed);
        let _ = self.address(to).frames.send((self.task, (self.rank, frame)));
    }

    fn poll(&mut self) -> Option<(u32, Vec<u8>)> {
        let (task, (from, frame)) = self
            .ahead
            .pop_front_if(|(task, _)| *task == self.task)
            .or_else(|| self.frames.try_recv().ok())?;
        if task != self.task {
            self.ahead.push_back((task, (from, frame)));
            return None;
        }
        self.address(from).unsent.fetch_sub(frame.len() + OVERHEAD, Ordering::Relaxed);
        Some((from, frame))
    }

    fn unsent_bytes(&mut self) -> usize {
        self.address(self.rank).unsent.load(Ordering::Relaxed)
    }

    fn is_sending_to(&mut self, _: u32) -> bool {
        false
    }

    fn can_keep(&self, _: &[u32]) -> bool {
        true
    }

    fn choose_group(&mut self, ranks: &[u32], _: bool) {
        self.group = ranks.to_vec();
        self.position = ranks.iter().take_while(|rank| **rank != self.rank).count() as u32;
    }

    fn broadcast(&mut self, root: u32, bytes: &mut Staging) {
        match self.position == root {
            true => self.others().for_each(|to| self.give(to, bytes)),
            false => self.get_into(root, bytes),
        }
    }

    fn reduce(&mut self, root: Option<u32>, reduction: Reduction, numbers: &mut Staging) {
        match root.unwrap_or(0) {
            folder if folder == self.position => self
                .others()
                .for_each(|from| reduction.fold(numbers, &self.get(from).unwrap_or_default())),
            folder => self.give(folder, numbers),
        }
        if root.is_none() {
            self.broadcast(0, numbers);
        }
    }

    fn exchange(
        &mut self,
        pattern: Pattern,
        root: u32,
        (given, given_lens): (&Staging, &[u32]),
        (taken, taken_lens): (&mut Staging, &[u32]),
    ) {
        let mut given = &given[..];
        let mut taken = &mut taken[..];
        for to in 0..self.group.len() as u32 {
            let part = match pattern {
                Pattern::Gather if to != root => &[],
                Pattern::Broadcast | Pattern::Gather | Pattern::AllGather => given,
                Pattern::Scatter | Pattern::AllToAll => {
                    let len = given_lens.get(to as usize).map_or(0, |len| *len as usize);
                    given.split_off(..len).unwrap_or_default()
                }
            };
            if !part.is_empty() {
                self.give(to, part);
            }
        }
        for (from, len) in (0..).zip(taken_lens).filter(|(_, len)| **len > 0) {
            self.get_into(from, taken.split_off_mut(..*len as usize).unwrap_or_default());
        }
    }
}
