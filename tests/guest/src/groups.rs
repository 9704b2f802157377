//! Tasks for groups of ranks, and for receives that do not wait.

use wasmpi_guest::comm::{self, Op};
use wasmpi_guest::{host, task};

/// Checks every collective on `len` elements among the even and among the odd ranks, in reverse.
#[task]
fn in_halves(len: usize) -> Vec<u32> {
    let own = host::rank();
    let half = comm::split(own % 2, u32::MAX - own);
    let members = half.members();
    let part = |from: u32, to: u32| format!("{from}>{to};").repeat(len);
    let each = |make: &dyn Fn(u32) -> String| members.iter().map(|m| make(*m)).collect::<Vec<_>>();
    let sum = members.iter().sum();
    for (root, &first) in (0..).zip(members) {
        half.barrier();
        let mut value = part(own, 0);
        half.broadcast(root, &mut value);
        let mut numbers = vec![own; len];
        half.broadcast_slice(root, &mut numbers);
        assert!(value == part(first, 0) && numbers == vec![first; len]);
        numbers.fill(own);
        half.reduce(root, &mut numbers, Op::Sum);
        assert!(numbers == vec![if own == first { sum } else { own }; len]);
        assert!(half.scatter(root, &each(&|to| part(own, to))) == part(first, own));
        let gathered = half.gather(root, &part(own, 0));
        assert!(gathered == (own == first).then(|| each(&|from| part(from, 0))));
    }
    assert!(half.all_to_all(&each(&|to| part(own, to))) == each(&|from| part(from, own)));
    assert_eq!(half.split(half.rank(), 0).all_gather(&own), [own]);
    comm::barrier();
    members.to_vec()
}

/// Reduces in every order of the ranks, which are more groups than a transport keeps.
#[task]
fn in_many_groups() -> u32 {
    let mut numbers = vec![1u32; 1000];
    for order in 0..200u32 {
        numbers.fill(1);
        let key = (order + 1).wrapping_mul(2_654_435_761).rotate_left(host::rank() * 7);
        comm::split(0, key).all_reduce(&mut numbers, Op::Sum);
    }
    numbers[999]
}

/// On three ranks, a mistake with groups.
#[task]
fn group_fault(how: &str) {
    let own = host::rank();
    let without = [0, 1, 2].map(|left_out| comm::split((own == left_out).into(), 0));
    let copies = [(); 2].map(|()| comm::split(0, 0));
    let mut numbers = vec![0u8; 100_000];
    match (how, own) {
        ("cycle", _) => without[(own as usize + 1) % 3].all_reduce(&mut numbers, Op::Sum),
        ("order", _) => copies[usize::from(own == 0)].all_reduce(&mut numbers, Op::Sum),
        ("whole", 0) => comm::barrier(),
        ("whole", _) => copies[0].barrier(),
        ("mismatch", 1) | ("absent", 1) => without[0].barrier(),
        ("mismatch", 2) => without[0].broadcast_slice(0, &mut numbers),
        ("root", 1) => without[0].broadcast_slice(2, &mut numbers),
        ("endless", _) => loop {
            without.iter().for_each(|pair| pair.all_reduce(&mut numbers, Op::Max));
        },
        _ => {}
    }
}

/// Rank 0 finds nothing until it has asked rank 1 for a message.
#[task]
fn polled() -> Option<(u32, u32, String)> {
    if host::rank() == 1 {
        comm::recv::<()>(0, 0);
        comm::send(0, 4, "late");
        return None;
    }
    assert_eq!(comm::try_recv::<String>(None, None), None);
    comm::send(1, 0, &());
    let message = std::iter::repeat_with(|| comm::try_recv(Some(1), None)).flatten().next()?;
    Some((message.from, message.tag, message.value))
}
