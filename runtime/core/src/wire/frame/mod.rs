//! Messages as frames on a byte stream.
//!
//! A frame is two little-endian `u32` lengths, a postcard message and a payload of raw bytes.
//! Small frames are coalesced, and a large payload is never copied.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;

use bytes::Bytes;
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::os::huge_pages;
use crate::task::limits;
use crate::text::units::{self, KIB, MIB};

const PREFIX: usize = 8;
const LARGE: usize = 64 * KIB;

/// Lets a large payload through a local socket in fewer turns, as far as the kernel allows.
pub(crate) fn grow_send_buffer(socket: impl AsFd) {
    let _ = rustix::net::sockopt::set_socket_send_buffer_size(socket, MIB);
}

/// The bytes that have arrived on a stream, from which whole frames are taken.
#[derive(Default)]
pub(crate) struct FrameReader {
    buffer: Vec<u8>,
    consumed: usize,
}

impl FrameReader {
    /// Reads from a socket once. Nothing to read yet is no error, but the end of the stream is.
    pub(crate) fn fill(&mut self, socket: impl AsFd, flags: RecvFlags) -> io::Result<()> {
        match recv(socket, spare_capacity(self.space()?), flags) {
            Ok((0, _)) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) | Err(Errno::AGAIN | Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Reads until a frame is whole. `go_on` is asked before each read, and may give up.
    pub(crate) fn read<M: DeserializeOwned>(
        &mut self,
        socket: impl AsFd,
        mut go_on: impl FnMut() -> io::Result<()>,
    ) -> io::Result<(M, Bytes)> {
        loop {
            go_on()?;
            match self.next()? {
                Some(frame) => return Ok(frame),
                None => self.fill(&socket, RecvFlags::empty())?,
            }
        }
    }

    /// Waits until an async stream has given some bytes. The end of the stream is an error.
    pub(crate) async fn fill_async(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<()> {
        match stream.read_buf(self.space()?).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    /// Reads from an async stream until a frame is whole.
    pub(crate) async fn read_async<M: DeserializeOwned>(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<(M, Bytes)> {
        loop {
            match self.next()? {
                Some(frame) => return Ok(frame),
                None => self.fill_async(stream).await?,
            }
        }
    }

    /// Takes the frames that are whole.
    pub(crate) fn frames<M: DeserializeOwned>(
        &mut self,
    ) -> impl Iterator<Item = io::Result<(M, Bytes)>> {
        std::iter::from_fn(|| self.next().transpose())
    }

    /// The buffer, with spare capacity to read into.
    fn space(&mut self) -> io::Result<&mut Vec<u8>> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let frame =
            lengths(&self.buffer)?.map_or(0, |(message, payload)| PREFIX + message + payload);
        let missing = frame.max(LARGE).saturating_sub(self.buffer.len());
        huge_pages::reserve(&mut self.buffer, missing.max(1))?;
        Ok(&mut self.buffer)
    }

    fn next<M: DeserializeOwned>(&mut self) -> io::Result<Option<(M, Bytes)>> {
        let Some((message, payload)) = lengths(&self.buffer[self.consumed..])? else {
            return Ok(None);
        };
        let start = self.consumed + PREFIX;
        let middle = start + message;
        let end = start + message + payload;
        if self.buffer.len() < end {
            return Ok(None);
        }
        let message = postcard::from_bytes(&self.buffer[start..middle])
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        if end - start < LARGE {
            self.consumed = end;
            return Ok(Some((message, Bytes::copy_from_slice(&self.buffer[middle..end]))));
        }
        let rest = Self { buffer: self.buffer[end..].to_vec(), consumed: 0 };
        Ok(Some((message, Bytes::from(std::mem::replace(self, rest).buffer).slice(middle..end))))
    }
}

/// The two lengths at the start of a frame, once they have arrived. It refuses a frame that is too
/// large, before any room is made for it.
fn lengths(bytes: &[u8]) -> io::Result<Option<(usize, usize)>> {
    let Some(prefix) = bytes.first_chunk::<PREFIX>() else { return Ok(None) };
    let [message, payload] = bytemuck::cast::<_, [u32; 2]>(*prefix).map(|len| len as usize);
    if message > limits::FRAME_MESSAGE_BYTES || payload > limits::FRAME_PAYLOAD_BYTES {
        let [message, payload] =
            [limits::FRAME_MESSAGE_BYTES, limits::FRAME_PAYLOAD_BYTES].map(units::size);
        let why =
            format!("a frame may have at most a message of {message} and a payload of {payload}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, why));
    }
    Ok(Some((message, payload)))
}

/// Frames that are waiting to be written.
#[derive(Default)]
pub(crate) struct FrameWriter {
    sealed: VecDeque<Bytes>,
    open: Vec<u8>,
}

impl FrameWriter {
    pub(crate) fn push(&mut self, message: &impl Serialize, payload: &Bytes) {
        let start = self.open.len();
        self.open.extend_from_slice(&[0; PREFIX]);
        self.open = postcard::to_extend(message, std::mem::take(&mut self.open))
            .expect("every message serialises");
        let lengths = [self.open.len() - start - PREFIX, payload.len()];
        let lengths =
            lengths.map(|len| u32::try_from(len).expect("limits keep a frame under 4 GiB"));
        self.open[start..][..PREFIX].copy_from_slice(lengths.map(u32::to_le_bytes).as_flattened());
        if payload.len() < LARGE {
            self.open.extend_from_slice(payload);
        } else {
            self.sealed.extend([std::mem::take(&mut self.open).into(), payload.clone()]);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sealed.is_empty() && self.open.is_empty()
    }

    /// The next bytes to write.
    pub(crate) fn pop(&mut self) -> Option<Bytes> {
        let open = &mut self.open;
        self.sealed.pop_front().or_else(|| (!open.is_empty()).then(|| std::mem::take(open).into()))
    }

    /// Takes back what could not be written.
    pub(crate) fn unpop(&mut self, rest: Bytes) {
        if !rest.is_empty() {
            self.sealed.push_front(rest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_that_claims_too_much_is_refused_before_room_is_made() {
        for lengths in [[limits::FRAME_MESSAGE_BYTES + 1, 0], [1, limits::FRAME_PAYLOAD_BYTES + 1]]
        {
            let mut incoming = FrameReader::default();
            incoming
                .space()
                .unwrap()
                .extend(lengths.map(|len| (len as u32).to_le_bytes()).as_flattened());
            assert!(
                incoming
                    .next::<()>()
                    .unwrap_err()
                    .to_string()
                    .contains("128.0 MiB and a payload of 3.0 GiB")
            );
            assert!(incoming.space().is_err() && incoming.buffer.capacity() <= LARGE);
        }
    }
}
