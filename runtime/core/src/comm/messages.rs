//! Messages from one rank to another.

use super::Session;
use super::mailbox::{Header, Message, OVERHEAD, type_name};
use super::session::PIECE;
use super::waiting::Waiting;
use crate::task::Fault;

impl Session {
    pub(crate) fn send(
        &mut self,
        to: u32,
        tag: Option<u32>,
        label: &[u8],
        bytes: &[u8],
    ) -> Result<(), Fault> {
        self.check_rank(to, "sends to")?;
        let tag = tag.ok_or_else(|| {
            self.misuse(format_args!("the tag {} for rank {to} is out of range", u32::MAX))
        })?;
        let header = Header::Message { tag, label, len: bytes.len() as u32 };
        let mut pieces = bytes.chunks(PIECE);
        let first = (header, pieces.next().unwrap_or_default());
        for (header, piece) in
            std::iter::once(first).chain(pieces.map(|piece| (Header::NextPiece, piece)))
        {
            self.make_room(piece.len() + OVERHEAD)?;
            self.post(to, header.frame(&[piece]));
        }
        Ok(())
    }

    /// Waits for messages on their way out, so that a slow receiver does not fail their sender.
    pub(crate) fn make_room_for_guest(
        &mut self,
        cap: usize,
        guest_memory: usize,
    ) -> Result<(), Fault> {
        self.set_budget(cap, guest_memory);
        if guest_memory + self.untaken_bytes() > cap {
            return Err(self.out_of_memory());
        }
        self.make_room(0).and_then(|()| self.check_room())
    }

    /// Waits until so many more bytes may be sent. This cannot deadlock: a peer takes frames in
    /// whenever it waits, whatever for.
    pub(super) fn make_room(&mut self, bytes: usize) -> Result<(), Fault> {
        self.stop.check()?;
        let mut waiting = Waiting::default();
        loop {
            match self.unsent_bytes() {
                unsent if self.mailbox.bytes + unsent + bytes <= self.room => return Ok(()),
                0 => return Err(self.out_of_memory()),
                _ => self.check_alive()?,
            }
            self.wait(&mut waiting, |_| None);
        }
    }

    /// Waits for a message and holds it for [`take`](Self::take). Gives its sender, tag and length.
    pub(crate) fn receive(
        &mut self,
        from: Option<u32>,
        tag: Option<u32>,
        label: &[u8],
        capacity: u32,
    ) -> Result<[u32; 3], Fault> {
        from.map_or(Ok(()), |from| self.check_rank(from, "waits for"))?;
        let doing = || {
            let from = from.map_or("any rank".into(), |from| format!("rank {from}"));
            format!(
                "waits for a message from {from}{}",
                tag.map(|tag| format!(" with tag {tag}")).unwrap_or_default()
            )
        };
        let mut waiting = Waiting::default();
        let mut searched = None;
        let message = loop {
            if searched.replace(self.mailbox.arrivals) != Some(self.mailbox.arrivals) {
                if let Some(message) = self.mailbox.take(from, tag) {
                    break message;
                }
                if self.senders(from).next().is_none() {
                    self.check_alive()?;
                    let why = match from {
                        Some(from) if from != self.rank => format!("rank {from} has finished"),
                        None if self.size > 1 => "every other rank has finished".into(),
                        _ => "it has sent itself none".into(),
                    };
                    return Err(Fault::Comm(format!("rank {} {}, but {why}", self.rank, doing())));
                }
            }
            self.check_alive()?;
            self.wait(&mut waiting, |this| Some((doing(), this.senders(from).collect())));
        };
        self.hold_message(message, label, capacity)
    }

    /// Does what [`receive`](Self::receive) does if such a message has arrived, and does not wait.
    pub(crate) fn try_receive(
        &mut self,
        from: Option<u32>,
        tag: Option<u32>,
        label: &[u8],
        capacity: u32,
    ) -> Result<Option<[u32; 3]>, Fault> {
        from.map_or(Ok(()), |from| self.check_rank(from, "asks for a message from"))?;
        loop {
            if let Some(message) = self.mailbox.take(from, tag) {
                return self.hold_message(message, label, capacity).map(Some);
            }
            self.check_alive()?;
            if !self.look() {
                return Ok(None);
            }
        }
    }

    fn hold_message(
        &mut self,
        message: Message,
        label: &[u8],
        capacity: u32,
    ) -> Result<[u32; 3], Fault> {
        let sent = || {
            format!(
                "rank {} sent {} with tag {}",
                message.from,
                type_name(&message.label),
                message.tag
            )
        };
        if message.label != label {
            return Err(Fault::Comm(format!(
                "{}, but rank {} receives it as {}",
                sent(),
                self.rank,
                type_name(label)
            )));
        }
        if message.len > capacity {
            let len = message.len;
            let rank = self.rank;
            return Err(Fault::Comm(format!(
                "{}, of {len} bytes, but rank {rank} has room for {capacity}",
                sent()
            )));
        }
        self.held = message.pieces;
        Ok([message.from, message.tag, message.len])
    }

    /// The ranks that may yet send something.
    fn senders(&self, from: Option<u32>) -> impl Iterator<Item = u32> {
        let ranks = from.map_or(0..self.size, |from| from..from + 1);
        ranks.filter(|rank| self.may_send(*rank))
    }

    pub(crate) fn take(&mut self, mut into: &mut [u8]) -> Result<(), Fault> {
        let held = self.untaken_bytes();
        if held != into.len() {
            return Err(Fault::trap(format_args!(
                "`comm_take` asked for {} bytes of {held}",
                into.len()
            )));
        }
        for piece in std::mem::take(&mut self.held) {
            self.stop.check()?;
            into.split_off_mut(..piece.len()).unwrap_or_default().copy_from_slice(&piece);
        }
        Ok(())
    }
}
