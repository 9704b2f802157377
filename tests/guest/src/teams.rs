//! Tasks for several ranks.

use wasmpi_guest::comm::{self, Op};
use wasmpi_guest::{Element, host, task};

use crate::behaviour::meet;
use crate::faults::{crash, endless};

#[task]
fn place() -> [u32; 4] {
    [host::rank(), host::size(), host::local_rank(), host::pool_rank()]
}

/// Checks every collective on `len` elements, from every root.
#[task]
fn collectives(len: usize) {
    let rank = host::rank();
    let size = host::size();
    let part = |from: u32, to: u32| format!("{from}>{to};").repeat(len * (from as usize + 1) / 2);
    let all = |make: &dyn Fn(u32) -> String| (0..size).map(make).collect::<Vec<_>>();
    let numbers = |rank: u32| (0..len).map(|i| i as i64 - i64::from(rank)).collect::<Vec<_>>();
    let sums: Vec<i64> =
        (0..len as i64).map(|i| (0..i64::from(size)).map(|r| i - r).sum()).collect();
    for root in 0..size {
        comm::barrier();
        let mut value = part(rank, 0);
        comm::broadcast(root, &mut value);
        assert!(value == part(root, 0));
        let mut slice = numbers(rank);
        comm::broadcast_slice(root, &mut slice);
        assert!(slice == numbers(root));
        assert!(comm::scatter(root, &all(&|to| part(rank, to))) == part(root, rank));
        assert!(
            comm::gather(root, &part(rank, root))
                == (rank == root).then(|| all(&|from| part(from, root)))
        );
        let mut slice = numbers(rank);
        comm::reduce(root, &mut slice, Op::Sum);
        assert!(slice == if rank == root { sums.clone() } else { numbers(rank) });
    }
    assert!(comm::all_gather(&part(rank, 0)) == all(&|from| part(from, 0)));
    assert!(comm::all_to_all(&all(&|to| part(rank, to))) == all(&|from| part(from, rank)));
    let mut slice = numbers(rank);
    comm::all_reduce(&mut slice, Op::Sum);
    assert!(slice == sums);
}

/// Each operation on one of `values` from each rank, repeated `len` times.
fn reduced<T: Element + std::fmt::Debug>(values: [T; 3], len: usize) -> String {
    let results = [Op::Sum, Op::Product, Op::Min, Op::Max].map(|op| {
        let mut numbers = vec![values[host::rank() as usize]; len];
        comm::all_reduce(&mut numbers, op);
        assert!(numbers.iter().all(|number| format!("{number:?}") == format!("{:?}", numbers[0])));
        numbers[0]
    });
    format!("{results:?}")
}

#[task]
fn edge_reductions(len: usize) -> Vec<String> {
    vec![
        reduced([200u8, 100, 3], len),
        reduced([i16::MAX, 1, -1], len),
        reduced([i32::MIN, -1, 2], len),
        reduced([u64::MAX, 1, 2], len),
        reduced([1.0, f64::NAN, 2.0], len),
        reduced([0.0f32, -0.0, 0.0], len),
    ]
}

#[task]
fn sum(values: Vec<f64>) -> f64 {
    let mut sum = [values[host::rank() as usize]];
    comm::all_reduce(&mut sum, Op::Sum);
    sum[0]
}

/// Every rank sends before any receives, and receives in another order than was sent.
#[task]
fn ring(len: usize) {
    let rank = host::rank();
    let size = host::size();
    let next = (rank + 1) % size;
    let previous = (rank + size - 1) % size;
    comm::send_slice(next, 1, &vec![rank; len]);
    (0..1000u32).for_each(|i| comm::send(next, 2, &i));
    comm::send(next, 3, &["a", "b"][..]);
    assert_eq!(comm::recv::<Vec<String>>(previous, 3), ["a", "b"]);
    assert!((0..1000u32).all(|i| comm::recv::<u32>(previous, 2) == i));
    let mut received = vec![u32::MAX; len + 1];
    assert_eq!(comm::recv_into(previous, 1, &mut received), len);
    assert!(received[..len].iter().all(|number| *number == previous));
}

/// Leaves messages unread, checks that it sees none of another task's, and needs a communicator.
#[task]
fn litter(id: u32) -> u32 {
    let rank = host::rank();
    let size = host::size();
    (0..2).for_each(|_| comm::send((rank + 1) % size, 0, &id));
    comm::send_slice((rank + 1) % size, 1, &[id; 4096]);
    let mut ids = [comm::recv_any::<u32>(None, None).value; 100];
    comm::all_reduce(&mut ids, Op::Sum);
    ids[99] / size
}

/// Rank 1 goes wrong in one way while the others wait in another.
#[task]
fn one_fails(how: &str, wait: &str, started: &str) -> Result<(), &'static str> {
    match (host::rank(), how, wait) {
        (1, "return", _) => {}
        (1, "err", _) => return Err("bad luck"),
        (1, "spin", _) => endless(how, started),
        (1, ..) => _ = crash(how),
        (_, _, "barrier") => comm::barrier(),
        (_, _, "all-reduce") => comm::all_reduce(&mut [0.0; 1000], Op::Sum),
        (_, _, "message") => comm::recv(1, 0),
        _ => endless("spin", ""),
    }
    Ok(())
}

#[task]
fn disagree(how: &str) {
    let rank = host::rank();
    match (how, rank) {
        ("collective", 1) => comm::barrier(),
        ("type", 1) => comm::all_reduce(&mut [0i64; 100], Op::Sum),
        ("length", 1) => comm::all_reduce(&mut [0.0; 101], Op::Sum),
        ("op", 1) => comm::all_reduce(&mut [0.0; 100], Op::Max),
        ("collective" | "type" | "length" | "op", _) => comm::all_reduce(&mut [0.0; 100], Op::Sum),
        ("root", _) => comm::broadcast(rank % 2, &mut 0u8),
        ("value", 1) => _ = comm::all_gather(&0u8),
        ("value", _) => _ = comm::all_gather(&0i8),
        ("parts", _) => _ = comm::all_to_all(&vec![0u8; 3 + usize::from(rank == 1)]),
        ("rank", 1) => comm::send(3, 0, &()),
        ("wrapped", 0) => comm::recv(rank.wrapping_sub(1), 0),
        ("tag", 1) => comm::send(0, u32::MAX, &()),
        ("far root", 1) => comm::broadcast_slice(9, &mut [0u8]),
        ("message", 1) => comm::send(0, 4, &-1i32),
        ("message", 0) => _ = comm::recv::<u32>(1, 4),
        ("long", 1) => comm::send_slice(0, 4, &[0.0; 3]),
        ("long", 0) => _ = comm::recv_into(1, 4, &mut [0.0; 2]),
        ("self", 0) => comm::recv(0, 4),
        ("nobody", 0) => comm::recv_any(None, None).value,
        ("cycle", 0 | 1) => comm::recv(1 - rank, 7),
        ("cycle", _) => endless("sleep", ""),
        ("barrier", 0) => comm::recv(1, 7),
        ("barrier", _) => comm::barrier(),
        _ => {}
    }
}

/// Rank 0 sends for ever, to a rank that waits for something else.
#[task]
fn pile_up(bytes: usize) {
    let block = vec![0u8; bytes];
    while host::rank() == 0 {
        comm::send_slice(1, 0, &block);
    }
    comm::barrier();
}

/// Rank 0 sends more than rank 1 can hold while that is in a barrier, which then succeeds.
#[task]
fn overflow_in_a_barrier() {
    if host::rank() == 0 {
        (0..40).for_each(|_| comm::send_slice(1, 0, &vec![0u8; 1 << 19]));
    }
    comm::barrier();
    endless("spin", "");
}

#[task]
fn make_bytes(len: usize) -> wasmpi_guest::Bytes {
    vec![0; len].into()
}

/// Communicates for ever, in small and large ways.
#[task]
fn chatter(len: usize) {
    let mut numbers = vec![1u32; len];
    loop {
        comm::all_reduce(&mut numbers, Op::Product);
        comm::send_slice((host::rank() + 1) % host::size(), 0, &numbers);
        comm::recv_into((host::rank() + host::size() - 1) % host::size(), 0, &mut numbers);
    }
}

/// Rank 0 meets another task while the others wait for it in a barrier.
#[task]
fn team_meets(mine: &str, theirs: &str) -> u32 {
    if host::rank() == 0 {
        meet(mine, theirs).unwrap();
    }
    comm::barrier();
    println!("rank {}", host::rank());
    host::pool_rank()
}

/// Writes its pool rank to a new file on each attempt, for the test to kill it.
#[task]
fn deadly() {
    let attempt = std::fs::read_dir("/t").unwrap().count();
    std::fs::write("/t/draft", host::pool_rank().to_string()).unwrap();
    std::fs::rename("/t/draft", format!("/t/{attempt}")).unwrap();
    endless("sleep", "");
}

#[task]
fn slow_square(i: u64) -> u64 {
    std::thread::sleep(std::time::Duration::from_millis(1));
    i * i
}

/// Rank 0 needs the memory that its messages hold, until rank 1 gets round to them.
#[task]
fn grow_after_sending() -> usize {
    let mut block = vec![0u8; 1 << 20];
    if host::rank() == 0 {
        (0..12).for_each(|_| comm::send_slice(1, 0, &block));
        return std::hint::black_box(vec![1u8; 8 << 20]).len() >> 20;
    }
    std::thread::sleep(std::time::Duration::from_millis(200));
    (0..12).map(|_| comm::recv_into(0, 0, &mut block)).sum()
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Lopsided {
    #[serde(skip_deserializing)]
    unread: u8,
    read: u8,
}

#[task]
fn pass_lopsided(as_message: bool) -> u8 {
    let value = Lopsided { unread: 1, read: 2 };
    comm::send(host::rank(), 0, &value);
    if as_message {
        comm::recv::<Lopsided>(host::rank(), 0).read
    } else {
        comm::all_gather(&value)[0].read
    }
}
