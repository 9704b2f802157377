//! Sessions over threads: what they hand to a transport, and how they end.

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use wasmpi_abi::{Number, Op, Pattern};

use super::{Reduction, Session, Staging, TeamLink, ThreadTransport, Transport};
use crate::task::{Fault, Stop};
use crate::text::units::MIB;

const DEADLINE: Duration = Duration::from_secs(60);

fn open(rank: u32, size: u32, mut transport: Box<dyn Transport>) -> Session {
    transport.open(0, &Vec::from_iter(0..size));
    let team_link =
        TeamLink { transport, report: Box::new(drop), pulse: Arc::default(), crowded: true };
    let stop = Arc::new(Stop::for_this_thread(Box::new(|| {})));
    let mut session = Session::new(rank, size, Some(team_link), stop);
    session.set_budget(usize::MAX, 0);
    session
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr().addr()..bytes.as_ptr_range().end.addr()
}

/// A transport that records each buffer that it is given, by the call's name.
struct Recording(ThreadTransport, mpsc::Sender<(&'static str, Range<usize>)>);

impl Recording {
    fn record(&mut self, call: &'static str, bytes: &[u8]) -> &mut ThreadTransport {
        self.1.send((call, addresses(bytes))).unwrap();
        &mut self.0
    }
}

impl Transport for Recording {
    fn open(&mut self, task: u64, members: &[u32]) {
        self.0.open(task, members)
    }

    fn close(&mut self) {}

    fn keep_moving(&mut self) {}

    fn send(&mut self, to: u32, frame: Vec<u8>) {
        self.record("send", &frame).send(to, frame)
    }

    fn poll(&mut self) -> Option<(u32, Vec<u8>)> {
        self.0.poll()
    }

    fn unsent_bytes(&mut self) -> usize {
        self.0.unsent_bytes()
    }

    fn is_sending_to(&mut self, rank: u32) -> bool {
        self.0.is_sending_to(rank)
    }

    fn can_keep(&self, ranks: &[u32]) -> bool {
        self.0.can_keep(ranks)
    }

    fn choose_group(&mut self, ranks: &[u32], keep: bool) {
        self.0.choose_group(ranks, keep)
    }

    fn broadcast(&mut self, root: u32, bytes: &mut Staging) {
        self.record("broadcast", bytes).broadcast(root, bytes)
    }

    fn reduce(&mut self, root: Option<u32>, reduction: Reduction, numbers: &mut Staging) {
        assert!(numbers.as_ptr().cast::<u64>().is_aligned());
        self.record("reduce", numbers).reduce(root, reduction, numbers)
    }

    fn exchange(
        &mut self,
        pattern: Pattern,
        root: u32,
        given: (&Staging, &[u32]),
        taken: (&mut Staging, &[u32]),
    ) {
        self.record("exchange", given.0);
        self.record("exchange", taken.0).exchange(pattern, root, given, taken)
    }
}

fn use_every_call(session: &mut Session, rank: u32, memory: &mut [u8]) {
    let sum = Reduction { op: Op::Sum, number: Number::U8 };
    memory.fill(rank as u8 + 1);
    session.reduce(None, sum, memory).unwrap();
    session.reduce(Some(1), sum, memory).unwrap();
    assert!(memory.iter().all(|byte| *byte == [3, 6][rank as usize]));
    session.broadcast(1, b"", memory).unwrap();
    assert!(memory.iter().all(|byte| *byte == 6));
    session.send(1 - rank, Some(0), b"", memory).unwrap();
    session.receive(None, None, b"", u32::MAX).unwrap();
    session.take(memory).unwrap();
    use Pattern::*;
    for pattern in [Broadcast, Scatter, Gather, AllGather, AllToAll] {
        let lens = vec![MIB as u32; session.parts_given(pattern, 0)];
        session.exchange(pattern, 0, b"", &memory[..lens.len() * MIB], &lens).unwrap();
    }
}

#[test]
fn a_transport_never_gets_an_address_in_guest_memory() {
    // More than one piece, and no multiple of a part.
    let memories = [(); 2].map(|()| vec![0u8; 17 * MIB + 8]);
    let guests = memories.each_ref().map(|memory| addresses(memory));
    let (recorder, recorded) = mpsc::channel();
    let mut ranks = Vec::new();
    for ((rank, transport), mut memory) in (0..).zip(ThreadTransport::world(2)).zip(memories) {
        let transport = Box::new(Recording(transport, recorder.clone()));
        ranks.push(std::thread::spawn(move || {
            let mut session = open(rank, 2, transport);
            use_every_call(&mut session, rank, &mut memory);
            session.close(false, Duration::ZERO);
            // It stays allocated, so that no later buffer can take its place.
            memory
        }));
    }
    drop(recorder);
    let buffers: Vec<_> = std::iter::from_fn(|| recorded.recv_timeout(DEADLINE).ok()).collect();
    assert_eq!(recorded.try_recv(), Err(mpsc::TryRecvError::Disconnected), "the ranks hang");
    ranks.into_iter().for_each(|rank| _ = rank.join().unwrap());
    for call in ["send", "broadcast", "reduce", "exchange"] {
        assert!(buffers.iter().any(|(name, _)| *name == call), "nothing called {call}");
    }
    for (call, buffer) in buffers {
        let is_apart =
            |guest: &Range<usize>| buffer.end <= guest.start || guest.end <= buffer.start;
        assert!(guests.iter().all(is_apart), "{call} was given guest memory");
    }
}

#[test]
fn a_rank_that_has_failed_ends_only_the_waits_that_need_it() {
    let (said, heard) = mpsc::channel();
    for (rank, transport) in (0..).zip(ThreadTransport::world(3)) {
        let said = said.clone();
        std::thread::spawn(move || {
            let mut session = open(rank, 3, Box::new(transport));
            if rank != 1 {
                assert_eq!(session.await_packet(&[1], "waits"), Err(Fault::Cancelled));
            }
            if rank == 2 {
                // Rank 0 has heard of the failure before this is sent.
                session.await_packet(&[0], "waits").unwrap();
                session.post_packet(0, &Default::default(), b"late").unwrap();
            } else if rank == 0 {
                session.post_packet(2, &Default::default(), b"").unwrap();
                said.send(session.await_packet(&[2], "waits")).unwrap();
            }
            session.close(rank == 1, DEADLINE);
        });
    }
    assert_eq!(heard.recv_timeout(DEADLINE), Ok(Ok(())));
}
