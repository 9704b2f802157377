//! WASI's reads and writes, in pieces. wasmtime-wasi copies a whole buffer outside the memory cap.

use wasmtime::Result;
use wasmtime_wasi::p1::wasi_snapshot_preview1 as preview1;

use crate::sandbox::guest::Guest;
use crate::sandbox::imports::host_calls::{Host, Memory, split};
use crate::sandbox::wasi;
use crate::task::{Fault, Stop};
use crate::text::units::{KIB, MIB};

const PIECE: usize = 4 * MIB;
const PAIR_BYTES: usize = 64 * KIB;
/// The size of an entry, which names a buffer by its start and its length.
const ENTRY_BYTES: usize = 8;
/// Where the count of bytes moved lies in a scratch memory: after an entry, and before the piece.
const DONE_AT: usize = ENTRY_BYTES;
const PIECE_AT: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::sandbox) enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy)]
pub(in crate::sandbox) struct Transfer {
    pub(in crate::sandbox) direction: Direction,
    pub(in crate::sandbox) fd: i32,
    /// Where in the file to start, or `None` for the file's own position.
    pub(in crate::sandbox) offset: Option<i64>,
}

impl Transfer {
    /// Does the read or the write. Like wasmtime-wasi, it serves only the first buffer that is not
    /// empty, except in [a pair that is written](Self::write_pair).
    pub(in crate::sandbox) fn run(
        self,
        mut host: Host,
        buffers: u32,
        count: u32,
        done: u32,
    ) -> Result<i32> {
        let (mut memory, guest) = split(&mut host)?;
        let entries = memory.range(buffers, count.saturating_mul(ENTRY_BYTES as u32))?;
        if let (Direction::Write, Ok([first, first_len, second, second_len])) =
            (self.direction, bytemuck::try_pod_read_unaligned::<[u32; 4]>(entries))
            && first_len as usize + second_len as usize <= PAIR_BYTES
        {
            return self.write_pair(
                guest,
                memory,
                [(first, first_len), (second, second_len)],
                done,
            );
        }
        let Some((position, [start, len])) = first_buffer(entries, &guest.stop)? else {
            return self.once(guest, memory.0, buffers, 0, done);
        };
        if len as usize <= PIECE {
            return self.once(guest, memory.0, buffers + (position * ENTRY_BYTES) as u32, 1, done);
        }
        let mut words = vec![0u32; (PIECE_AT + PIECE) / 4];
        let mut total = 0;
        for piece in memory.range(start, len)?.chunks_mut(PIECE) {
            words[..2].copy_from_slice(&[PIECE_AT as u32, piece.len() as u32]);
            let scratch: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
            if self.direction == Direction::Write {
                scratch[PIECE_AT..][..piece.len()].copy_from_slice(piece);
            }
            let offset = self.offset.map(|offset| offset.saturating_add(total as i64));
            let moved =
                match (Self { offset, ..self }).once(guest, scratch, 0, 1, DONE_AT as u32)? {
                    0 => bytemuck::pod_read_unaligned::<u32>(&scratch[DONE_AT..][..4]) as usize,
                    errno if total == 0 => return Ok(errno),
                    // The next call will meet the error again.
                    _ => 0,
                };
            if self.direction == Direction::Read {
                piece[..moved].copy_from_slice(&scratch[PIECE_AT..][..moved]);
            }
            total += moved;
            if moved < piece.len() {
                break;
            }
        }
        memory.range(done, 4)?.copy_from_slice(&(total as u32).to_le_bytes());
        Ok(0)
    }

    /// Writes two buffers as one. A C library passes so what it has held back and what ends the
    /// line, and another rank's output must not come between them.
    fn write_pair(
        self,
        guest: &mut Guest,
        mut memory: Memory,
        buffers: [(u32, u32); 2],
        done: u32,
    ) -> Result<i32> {
        let len = buffers[0].1 + buffers[1].1;
        let mut words = vec![0u32; (PIECE_AT + len as usize).div_ceil(4)];
        words[..2].copy_from_slice(&[PIECE_AT as u32, len]);
        let scratch: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        let mut at = PIECE_AT;
        for (start, len) in buffers.into_iter().filter(|(_, len)| *len > 0) {
            scratch[at..][..len as usize].copy_from_slice(memory.range(start, len)?);
            at += len as usize;
        }
        let errno = self.once(guest, scratch, 0, 1, DONE_AT as u32)?;
        memory.range(done, 4)?.copy_from_slice(&scratch[DONE_AT..][..4]);
        Ok(errno)
    }

    fn once(
        self,
        guest: &mut Guest,
        memory: &mut [u8],
        entry: u32,
        count: i32,
        done: u32,
    ) -> Result<i32> {
        let stop = guest.stop.clone();
        let _entered = wasi::enter_runtime()?;
        let context = guest.wasi().fuelled(2 * PIECE);
        let memory = &mut wiggle::GuestMemory::Unshared(memory);
        let fd = self.fd;
        let entry = entry as i32;
        let done = done as i32;
        match (self.direction, self.offset) {
            (Direction::Read, None) => {
                stop.block_on(preview1::fd_read(context, memory, fd, entry, count, done))
            }
            (Direction::Write, None) => {
                stop.block_on(preview1::fd_write(context, memory, fd, entry, count, done))
            }
            (Direction::Read, Some(at)) => {
                stop.block_on(preview1::fd_pread(context, memory, fd, entry, count, at, done))
            }
            (Direction::Write, Some(at)) => {
                stop.block_on(preview1::fd_pwrite(context, memory, fd, entry, count, at, done))
            }
        }?
    }
}

/// The first buffer that is not empty, with its position among the entries.
fn first_buffer(entries: &[u8], stop: &Stop) -> Result<Option<(usize, [u32; 2])>, Fault> {
    for (position, entry) in entries.chunks_exact(ENTRY_BYTES).enumerate() {
        stop.check()?;
        let buffer @ [_, len]: [u32; 2] = bytemuck::pod_read_unaligned(entry);
        if len > 0 {
            return Ok(Some((position, buffer)));
        }
    }
    Ok(None)
}
