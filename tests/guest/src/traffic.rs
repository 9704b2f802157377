//! Correct tasks that send many messages, or large ones.

use wasmpi_guest::comm::{self, Op};
use wasmpi_guest::{host, task};

/// Each rank sends `count` messages of `len` floats to the next, and then takes as many.
#[task]
fn burst(count: u32, len: usize) {
    let rank = host::rank();
    let size = host::size();
    let mut numbers = vec![1.0f64; len];
    for _ in 0..count {
        comm::send_slice((rank + 1) % size, 1, &numbers);
    }
    for _ in 0..count {
        comm::recv_into((rank + size - 1) % size, 1, &mut numbers);
    }
}

/// Rank 0 first asks how many messages there are, which is sent last. With `own_tags` each has
/// another tag, and it takes the last first.
#[task]
fn count_last(count: u32, own_tags: bool) {
    let tag = |i: u32| if own_tags { 1 + i } else { 1 };
    if host::rank() == 1 {
        (0..count).for_each(|i| comm::send(0, tag(i), &i));
        return comm::send(0, 0, &count);
    }
    for taken in 0..comm::recv::<u32>(1, 0) {
        let i = if own_tags { count - 1 - taken } else { taken };
        assert_eq!(comm::recv::<u32>(1, tag(i)), i);
    }
}

/// Rank 0 sends a burst and ends. Given `next`, it instead waits for rank 1 to begin this call.
#[task]
fn burst_or_meet(next: bool) {
    match (host::rank(), next) {
        (0, false) => (0..3000).for_each(|_| comm::send_slice(1, 0, &[0u8; 100])),
        (0, true) => _ = crate::behaviour::meet("", "/t/begun").unwrap(),
        (_, false) => {}
        (_, true) => std::fs::write("/t/begun", "").unwrap(),
    }
}

/// Every rank waits for `/t/go`, and then passes its number to every other.
#[task]
fn greet_after_go() {
    crate::behaviour::meet(&format!("/t/started{}", host::rank()), "/t/go").unwrap();
    (0..host::size()).for_each(|to| comm::send(to, 0, &()));
    (0..host::size()).for_each(|from| comm::recv(from, 0));
}

/// A source of random numbers that are the same on every rank.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as u32 % bound
    }
}

/// Messages from one rank to another under one tag.
struct Stream {
    from: u32,
    to: u32,
    tag: u32,
    /// The length of each message, in numbers.
    lens: Vec<usize>,
}

impl Stream {
    fn random(dice: &mut Dice, tag: u32) -> Self {
        // On both sides of the sizes at which MPIs change their protocol.
        let (most_messages, longest) =
            [(4000, 8), (2000, 600), (1200, 2000), (40, 30_000), (3, 600_000)]
                [dice.below(5) as usize];
        let lens =
            (0..1 + dice.below(most_messages)).map(|_| dice.below(longest) as usize).collect();
        Self { from: dice.below(host::size()), to: dice.below(host::size()), tag, lens }
    }

    fn message(&self, position: usize) -> Vec<u32> {
        vec![self.tag << 16 | position as u32; self.lens[position]]
    }
}

/// Calls `step` for each message of the streams, in order within each, and switching between them
/// at random.
fn interleave(streams: Vec<&Stream>, dice: &mut Dice, mut step: impl FnMut(&Stream, usize)) {
    let mut left: Vec<_> =
        streams.into_iter().map(|stream| (stream, 0..stream.lens.len())).collect();
    while !left.is_empty() {
        let chosen = dice.below(left.len() as u32) as usize;
        let (stream, positions) = &mut left[chosen];
        positions.take(1 + dice.below(2000) as usize).for_each(|position| step(stream, position));
        left.retain(|(_, positions)| !positions.is_empty());
    }
}

/// Runs rounds of random streams, and checks every message. Gives how many this rank took.
#[task]
fn random_traffic(seed: u64, closing_collective: bool) -> u32 {
    let rank = host::rank();
    let mut shared = Dice(seed);
    let mut own = Dice(!seed + u64::from(rank));
    let mut taken = 0;
    let mut tags = 0..;
    for round in 0..1 + shared.below(3) {
        if round > 0 && shared.below(2) == 0 {
            comm::barrier();
        }
        let count = 1 + shared.below(2 * host::size()) as usize;
        let streams: Vec<_> =
            tags.by_ref().take(count).map(|tag| Stream::random(&mut shared, tag)).collect();
        let outgoing = streams.iter().filter(|stream| stream.from == rank).collect();
        interleave(outgoing, &mut own, |stream, position| {
            comm::send_slice(stream.to, stream.tag, &stream.message(position));
        });
        // Some streams are never read, which is allowed.
        let incoming =
            streams.iter().filter(|stream| stream.to == rank && own.below(8) > 0).collect();
        interleave(incoming, &mut own, |stream, position| {
            let mut numbers = vec![0u32; stream.lens[position]];
            assert_eq!(comm::recv_into(stream.from, stream.tag, &mut numbers), numbers.len());
            assert!(
                numbers == stream.message(position),
                "message {position} of tag {}",
                stream.tag
            );
            taken += 1;
        });
    }
    if closing_collective {
        let mut ones = vec![1u32; [1, 100_000][shared.below(2) as usize]];
        comm::all_reduce(&mut ones, Op::Sum);
        assert!(ones.iter().all(|sum| *sum == host::size()));
    }
    taken
}

/// Each of two ranks sends the other so many bytes before it receives.
#[task]
fn swap(bytes: usize) {
    let mut block = vec![0u8; bytes];
    comm::send_slice(1 - host::rank(), 0, &block);
    comm::recv_into(1 - host::rank(), 0, &mut block);
}
