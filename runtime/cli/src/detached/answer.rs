//! The answer to a request over `ssh`, marked off from what the remote shell prints before and after it.
//!
//! It is a line that names its protocol, and then pieces, each after its length as a little-endian
//! `u32`. An empty piece is the last.

use std::io::{self, BufRead, Read, Write};

use wasmpi_core::text::units::{KIB, MIB};

/// The version of requests and answers. Raise it when an older `wasmpi` could misread one.
pub(super) const PROTOCOL: u32 = 1;
const MARK: &str = "wasmpi answers in protocol ";
/// The most that a shell's start-up files may print.
const MOST_BEFORE: usize = 64 * MIB;
const LONGEST_PIECE: usize = 64 * KIB;

/// Sends all of `output` as an answer.
pub(super) fn send(mut output: impl Read, mut to_user: impl Write) -> io::Result<()> {
    write!(to_user, "\n{MARK}{PROTOCOL}\n")?;
    let mut piece = vec![0; LONGEST_PIECE];
    loop {
        let len = output.read(&mut piece)?;
        to_user.write_all(&[&(len as u32).to_le_bytes(), &piece[..len]].concat())?;
        if len == 0 {
            return Ok(());
        }
    }
}

/// Reads up to the pieces, and gives their protocol.
pub(super) fn find_start(from_host: impl BufRead) -> Option<u32> {
    let mut lines = from_host.take(MOST_BEFORE as u64).split(b'\n').map_while(Result::ok);
    lines.find_map(|line| str::from_utf8(&line).ok()?.strip_prefix(MARK)?.parse().ok())
}

/// Writes the pieces out, and gives true if the last has come. An error is the output's.
pub(super) fn receive(mut from_host: impl Read, mut out: impl Write) -> io::Result<bool> {
    let mut room = vec![0; LONGEST_PIECE];
    let mut next = |room: &mut [u8]| {
        let mut len = [0; 4];
        from_host.read_exact(&mut len).ok()?;
        let piece = room.get_mut(..u32::from_le_bytes(len) as usize)?;
        from_host.read_exact(piece).ok().map(|()| piece.len())
    };
    loop {
        match next(&mut room) {
            Some(0) => return Ok(true),
            Some(len) => out.write_all(&room[..len])?,
            None => return Ok(false),
        }
    }
}
