//! Puts every byte of an instance's memory back as it was before any call.
//!
//! Each page is either written over from a copy or discarded, so nothing depends on knowing which
//! pages a call has touched. That is only guessed, since a page that is discarded and then used again
//! costs a fault.

use std::ops::Range;

use crate::os::pages;
use crate::text::units::{KIB, MIB};

const LARGEST_MEMORY: usize = 16 * MIB;
/// The most that is written over. Calls that use more are better off with a new instance.
const MOST_COPIED: usize = 512 * KIB;
/// The resets after which the guess is made anew.
const RESETS_PER_GUESS: u32 = 1024;

pub(super) struct MemoryReset {
    len: usize,
    /// The parts that calls use, in order, as they were at first.
    copies: Vec<(Range<usize>, Vec<u8>)>,
    resets: u32,
}

impl MemoryReset {
    /// Takes a memory that no call has had. It gives `None` unless discarding its pages brings back what
    /// they hold, which is not so if wasmtime has copied the module's data in and not mapped it.
    pub(super) fn of(memory: &mut [u8]) -> Option<Self> {
        let first = (memory.len() <= LARGEST_MEMORY).then(|| memory.to_vec())?;
        if pages::discard(memory).is_err() || *memory != *first {
            memory.copy_from_slice(&first);
            return None;
        }
        pages::discard(memory).ok()?;
        Some(Self { len: memory.len(), copies: Vec::new(), resets: 0 })
    }

    /// Resets the memory. After `None`, it must not be used again.
    pub(super) fn apply(&mut self, memory: &mut [u8]) -> Option<()> {
        (memory.len() == self.len).then_some(())?;
        let turn = self.resets;
        self.resets = (turn + 1) % RESETS_PER_GUESS;
        if turn == 0 {
            return self.reset_and_guess(memory);
        }
        if self.resets == 0 {
            // With all discarded, the next call shows what it uses.
            self.copies.clear();
        }
        let mut done = 0;
        for (range, copy) in &self.copies {
            discard(&mut memory[done..range.start])?;
            memory[range.clone()].copy_from_slice(copy);
            done = range.end;
        }
        discard(&mut memory[done..])
    }

    fn reset_and_guess(&mut self, memory: &mut [u8]) -> Option<()> {
        let mapped = pages::find_mapped(memory).ok()?;
        discard(memory)?;
        let mut end = 0;
        for run in mapped.chunk_by(PartialEq::eq) {
            let range = end..end + run.len() * rustix::param::page_size();
            end = range.end;
            if run[0] {
                self.copies.push((range.clone(), memory[range].to_vec()));
            }
        }
        (self.copies.iter().map(|(range, _)| range.len()).sum::<usize>() <= MOST_COPIED)
            .then_some(())
    }
}

fn discard(part: &mut [u8]) -> Option<()> {
    if part.is_empty() { Some(()) } else { pages::discard(part).ok() }
}

#[test]
fn a_memory_whose_contents_are_not_mapped_is_left_as_it_is_and_never_reset() {
    let mut memory = memmap2::MmapMut::map_anon(64 * KIB).unwrap();
    assert!(MemoryReset::of(&mut memory).is_some());
    memory[5000] = 7;
    assert!(MemoryReset::of(&mut memory).is_none());
    assert_eq!(memory[5000], 7);
}
