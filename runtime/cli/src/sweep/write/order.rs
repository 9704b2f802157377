//! Puts finished rows back in order, in bounded memory however long one of them takes.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use wasmpi_core::text::units::MIB;

use super::spill::{SortedRun, Spill};
use super::tally::Tally;

const MEMORY_BYTES: usize = 4 * MIB;
/// About what holding a row costs beside its text.
const OVERHEAD: usize = 128;

/// The output, which takes one or more whole rows at a time.
pub(crate) type Out<'a> = dyn FnMut(&[u8]) -> io::Result<()> + 'a;

pub(crate) struct Order {
    /// The counts of the rows that have been written.
    pub(crate) written: Tally,
    /// The number of failures after which nothing is written.
    pub(crate) max_failures: u64,
    held: BTreeMap<u64, (Tally, Vec<u8>)>,
    held_bytes: usize,
    spill: Spill,
}

impl Order {
    /// An empty order. `folders` are where to try to spill, before the temporary folder.
    pub(crate) fn new(max_failures: u64, folders: Vec<PathBuf>) -> Self {
        Self {
            written: Tally::default(),
            max_failures,
            held: BTreeMap::new(),
            held_bytes: 0,
            spill: Spill::new(folders),
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.written.failed >= self.max_failures
    }

    /// The index that would be written at once.
    pub(crate) fn next(&self) -> u64 {
        self.written.rows()
    }

    pub(crate) fn add(
        &mut self,
        index: u64,
        tally: Tally,
        line: &[u8],
        out: &mut Out,
    ) -> io::Result<()> {
        if self.is_over() {
            return Ok(());
        }
        if index != self.next() {
            self.held_bytes += OVERHEAD + line.len();
            self.held.insert(index, (tally, line.to_vec()));
            return if self.held_bytes > MEMORY_BYTES { self.spill_held() } else { Ok(()) };
        }
        out(line)?;
        self.written.add(tally);
        while !self.is_over() {
            let next = self.next();
            let Some(tally) = self.write_held(next, out)? else { break };
            self.written.add(tally);
        }
        Ok(())
    }

    fn write_held(&mut self, index: u64, out: &mut Out) -> io::Result<Option<Tally>> {
        if let Some((tally, line)) = self.held.remove(&index) {
            self.held_bytes -= OVERHEAD + line.len();
            return out(&line).map(|()| Some(tally));
        }
        self.spill.take(index)?.map(|run| out(&run.lines).map(|()| run.tally)).transpose()
    }

    fn spill_held(&mut self) -> io::Result<()> {
        let mut runs: Vec<SortedRun> = Vec::new();
        for (first, (tally, lines)) in std::mem::take(&mut self.held) {
            // A failure ends a run if it may be the last row to write.
            let may_go_on =
                |run: &SortedRun| run.tally.failed == 0 || self.max_failures == u64::MAX;
            match runs.last_mut() {
                Some(run) if run.first + run.tally.rows() == first && may_go_on(run) => {
                    run.tally.add(tally);
                    run.lines.extend(lines);
                }
                _ => runs.push(SortedRun { first, tally, lines }),
            }
        }
        self.held_bytes = 0;
        self.spill.put(&runs).map_err(|error| {
            io::Error::other(format!(
                "the rows behind slow row {} do not fit in a temporary file ({error}): make room \
                 beside the output or in TMPDIR, or use --unordered",
                self.next()
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn rows_come_out_in_order_up_to_the_last_allowed_failure() {
        const ROWS: u64 = 200_000;
        let line = |index: u64| format!("{index}\n");
        let fails = |index: u64| index % 40_000 == 7;
        for (max_failures, expected) in [(u64::MAX, ROWS), (3, 80_008)] {
            // The first row is the slowest, and others lag by enough to miss a spill.
            let mut arrivals: Vec<u64> = (0..ROWS).collect();
            arrivals.sort_by_key(|index| {
                if *index == 0 { 170_000 } else { index + u64::from(index % 977 == 0) * 50_000 }
            });
            let mut order = Order::new(max_failures, Vec::new());
            let mut out = Vec::new();
            let mut spilled = false;
            for index in arrivals {
                let tally = Tally {
                    done: (!fails(index)).into(),
                    failed: fails(index).into(),
                    ..Tally::default()
                };
                order
                    .add(index, tally, line(index).as_bytes(), &mut |rows| out.write_all(rows))
                    .unwrap();
                assert!(order.held.len() * OVERHEAD <= MEMORY_BYTES);
                spilled |= !order.spill.is_empty();
            }
            assert!(spilled && out == (0..expected).map(line).collect::<String>().as_bytes());
            assert_eq!((order.next(), order.written.failed), (expected, max_failures.min(5)));
        }
    }
}
