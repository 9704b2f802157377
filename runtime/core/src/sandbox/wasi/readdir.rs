//! WASI's listing of a folder, in order of name, so that it is the same on every file system.

use std::collections::hash_map::Entry;

use wasmtime::Result;
use wasmtime_wasi::p1::wasi_snapshot_preview1::{self as preview1};

use crate::sandbox::guest::Guest;
use crate::sandbox::imports::host_calls::{Host, split};
use crate::sandbox::wasi;
use crate::task::{Fault, limits};
use crate::text::units::{self, KIB};

/// Where an entry has the next one's cookie. An inode, its name's length and a kind follow, and
/// then the name.
const COOKIE: std::ops::Range<usize> = 0..8;
const NAME_LEN_AT: usize = 16;
const NAME_AT: usize = 24;
/// Where the host's own call leaves its count, and then its entries.
const SCRATCH_HEAD: usize = 8;

pub(in crate::sandbox) struct FolderListing {
    entries: Vec<Box<[u8]>>,
    bytes: usize,
}

/// WASI's `fd_readdir`. The folder is read once for each pass, where wasmtime-wasi would read it
/// for each few entries.
pub(in crate::sandbox) fn fd_readdir(
    mut host: Host,
    fd: i32,
    to: u32,
    room: u32,
    cookie: u64,
    done: u32,
) -> Result<i32> {
    let (mut memory, guest) = split(&mut host)?;
    if cookie == 0 || !guest.wasi().listings.contains_key(&fd) {
        guest.wasi().listings.remove(&fd);
        match read(guest, fd)? {
            Ok(listing) => _ = guest.wasi().listings.insert(fd, listing),
            Err(errno) => return Ok(errno),
        }
    }
    let listings = &mut guest.wasi().listings;
    let mut written = 0;
    if let Entry::Occupied(listing) = listings.entry(fd) {
        let entries = listing.get().entries.get(cookie as usize..).unwrap_or_default();
        for (slot, byte) in memory.range(to, room)?.iter_mut().zip(entries.iter().flatten()) {
            (*slot, written) = (*byte, written + 1);
        }
        // A buffer that is not full ends the pass.
        if written < room {
            listing.remove();
        }
    }
    memory.range(done, 4)?.copy_from_slice(&written.to_le_bytes());
    Ok(0)
}

/// Reads a whole folder. The inner error is WASI's number for what went wrong.
fn read(guest: &mut Guest, fd: i32) -> Result<Result<FolderListing, i32>> {
    let stop = guest.stop.clone();
    let _entered = wasi::enter_runtime()?;
    // None can be dropped and read again, since a cookie is a position and the folder may have changed.
    let held: usize = guest.wasi().listings.values().map(|listing| listing.bytes).sum();
    let mut room = 512 * KIB;
    let (scratch, len) = loop {
        let mut scratch = vec![0u64; (SCRATCH_HEAD + room) / 8];
        let context = guest.wasi().fuelled(usize::MAX);
        let mut memory = wiggle::GuestMemory::Unshared(bytemuck::cast_slice_mut(&mut scratch));
        let call =
            preview1::fd_readdir(context, &mut memory, fd, SCRATCH_HEAD as i32, room as i32, 0, 0);
        match (stop.block_on(call)??, scratch[0] as usize) {
            (0, len) if len < room && held + len < limits::LISTING_BYTES => break (scratch, len),
            (0, len) if held + len < limits::LISTING_BYTES => room *= 8,
            (0, _) => {
                let limit = units::size(limits::LISTING_BYTES);
                return Err(Fault::trap(format_args!(
                    "the listings of the folders that are being read take more than {limit}"
                ))
                .into());
            }
            (errno, _) => return Ok(Err(errno)),
        }
    };
    let mut rest = &bytemuck::cast_slice(&scratch)[SCRATCH_HEAD..][..len];
    let mut listing = Vec::<Box<[u8]>>::new();
    while let Some(name_len) = rest.get(NAME_LEN_AT..).and_then(<[u8]>::first_chunk) {
        let Some(entry) = rest.split_off(..NAME_AT + u32::from_le_bytes(*name_len) as usize) else {
            break;
        };
        listing.push(entry.into());
    }
    listing.sort_by(|a, b| a[NAME_AT..].cmp(&b[NAME_AT..]));
    (1u64..)
        .zip(&mut listing)
        .for_each(|(next, entry)| entry[COOKIE].copy_from_slice(&next.to_le_bytes()));
    Ok(Ok(FolderListing { entries: listing, bytes: len }))
}
