//! Which ranks and GPUs are free.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

/// How much work to keep queued on a rank, so that it never waits for the driver.
const LOOKAHEAD: Duration = Duration::from_millis(4);
/// A task longer than this gains nothing from having another queued behind it.
const LONG: Duration = Duration::from_millis(10);
const MAX_DEPTH: u32 = 512;

pub(crate) struct Layout {
    pub(crate) node_of_rank: Vec<u32>,
    pub(crate) gpus_on_node: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs {
    pub(crate) gpus: u32,
    /// Its arguments are too large to send to a rank that might give them back.
    pub(crate) bulky: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Seat {
    pub(crate) rank: u32,
    /// Positions among the node's GPUs.
    pub(crate) gpus: Vec<u32>,
}

struct Rank {
    node: usize,
    assigned: u32,
    /// How many tasks it should hold, the running one included.
    depth: u32,
    typical_run: Duration,
    hungry: bool,
}

pub(super) struct Pool {
    ranks: Vec<Rank>,
    free_gpus: Vec<BTreeSet<u32>>,
    idle: BTreeSet<u32>,
    /// Busy ranks that may have room, to be served in turn.
    hungry: VecDeque<u32>,
}

impl Pool {
    pub(super) fn new(layout: &Layout) -> Self {
        let rank = |node: &u32| Rank {
            node: *node as usize,
            assigned: 0,
            depth: 1,
            typical_run: Duration::ZERO,
            hungry: false,
        };
        Self {
            ranks: layout.node_of_rank.iter().map(rank).collect(),
            free_gpus: layout.gpus_on_node.iter().map(|gpus| (0..*gpus).collect()).collect(),
            idle: (0..layout.node_of_rank.len() as u32).collect(),
            hungry: VecDeque::new(),
        }
    }

    pub(super) fn book(&mut self, needs: Needs) -> Option<Seat> {
        let fits = |rank: &u32| {
            self.free_gpus[self.ranks[*rank as usize].node].len() >= needs.gpus as usize
        };
        let rank = match self.idle.iter().copied().find(fits) {
            Some(rank) => self.idle.take(&rank)?,
            None if needs.gpus == 0 && !needs.bulky => self.next_with_room()?,
            None => return None,
        };
        self.ranks[rank as usize].assigned += 1;
        self.offer(rank);
        let free = &mut self.free_gpus[self.ranks[rank as usize].node];
        Some(Seat { rank, gpus: (0..needs.gpus).filter_map(|_| free.pop_first()).collect() })
    }

    fn next_with_room(&mut self) -> Option<u32> {
        loop {
            let id = self.hungry.pop_front()?;
            let rank = &mut self.ranks[id as usize];
            rank.hungry = false;
            if rank.assigned < rank.depth {
                return Some(id);
            }
        }
    }

    fn offer(&mut self, id: u32) {
        let rank = &mut self.ranks[id as usize];
        if rank.assigned == 0 {
            self.idle.insert(id);
        } else if rank.assigned < rank.depth && !std::mem::replace(&mut rank.hungry, true) {
            self.hungry.push_back(id);
        }
    }

    /// `run_time` is `None` for a task that the rank gave back.
    pub(super) fn release(&mut self, seat: &Seat, run_time: Option<Duration>) {
        let rank = &mut self.ranks[seat.rank as usize];
        rank.assigned -= 1;
        rank.depth = match run_time {
            Some(run_time) if run_time < LONG => {
                rank.typical_run = (rank.typical_run * 7 + run_time) / 8;
                let fit = LOOKAHEAD.as_nanos() / rank.typical_run.as_nanos().max(1);
                (rank.depth + 1).min(fit.min(MAX_DEPTH.into()) as u32 + 2)
            }
            _ => 1,
        };
        self.free_gpus[rank.node].extend(&seat.gpus);
        self.offer(seat.rank);
    }
}
