//! Rank 0 hands out work to the other ranks as they become free.

use serde::{Deserialize, Serialize};
use wasmpi_guest::{comm, host, task};

const MASTER: u32 = 0;

// From a worker: it is free, it has a count, it is leaving. From the master: a block, or leave.
const READY: u32 = 0;
const START: u32 = 1;
const DONE: u32 = 2;
const EXIT: u32 = 3;

const BLOCK: u64 = 10_000;

#[derive(Serialize, Deserialize)]
struct Tally {
    primes: u64,
    blocks_by_rank: Vec<u32>,
}

/// Counts the primes below a limit, in blocks. It needs at least two ranks.
#[task]
fn count_primes(below: u64) -> Result<Option<Tally>, &'static str> {
    match host::rank() {
        _ if host::size() < 2 => Err("a master needs a worker: pass --ranks 2 or more"),
        MASTER => Ok(Some(master(below))),
        _ => {
            worker(below);
            Ok(None)
        }
    }
}

fn master(below: u64) -> Tally {
    let mut blocks = (0..below).step_by(BLOCK as usize);
    let mut tally = Tally { primes: 0, blocks_by_rank: vec![0; host::size() as usize] };
    let mut working = host::size() - 1;
    while working > 0 {
        let message = comm::recv_any::<u64>(None, None);
        match message.tag {
            READY => match blocks.next() {
                Some(start) => comm::send(message.from, START, &start),
                None => comm::send(message.from, EXIT, &0u64),
            },
            DONE => {
                tally.primes += message.value;
                tally.blocks_by_rank[message.from as usize] += 1;
            }
            _ => working -= 1,
        }
    }
    tally
}

fn worker(below: u64) {
    loop {
        comm::send(MASTER, READY, &0u64);
        let order = comm::recv_any::<u64>(Some(MASTER), None);
        if order.tag == EXIT {
            return comm::send(MASTER, EXIT, &0u64);
        }
        let is_prime =
            |n: &u64| *n >= 2 && (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
        let primes = (order.value..below.min(order.value + BLOCK)).filter(is_prime).count() as u64;
        comm::send(MASTER, DONE, &primes);
    }
}
